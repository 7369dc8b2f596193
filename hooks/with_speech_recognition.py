"""Confidences from the SpeechRecognition package's `recognize_sphinx`."""

import argparse

import speech_recognition

import sphinx_confidence

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("audio", help="a WAV, AIFF or FLAC file")
arguments = parser.parse_args()

sphinx_confidence.install()

recognizer = speech_recognition.Recognizer()
with speech_recognition.AudioFile(arguments.audio) as source:
    audio = recognizer.record(source)
decoder = recognizer.recognize_sphinx(audio, show_all=True)
for segment in decoder.seg() or ():
    if segment.confidence is not None:  # fillers have none
        print(f"{segment.word:20} {segment.confidence:.2f}")
