"""Print each word of a recording with its time and confidence."""

import argparse

from sphinx_confidence import transcribe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("audio", help="a WAV, FLAC, Ogg or MP3 file")
arguments = parser.parse_args()

for word in transcribe(arguments.audio).words:
    confidence = "?" if word.confidence is None else f"{word.confidence:.2f}"
    print(f"{word.start:7.2f}  {word.word:20} {confidence}  {word.verdict}")
