"""Print what the microphone hears, with doubtful words in brackets. Stop with Ctrl-C."""

from contextlib import suppress

import sounddevice

from sphinx_confidence import Listener

RATE = 16000
CHUNK = 1024  # samples

listener = Listener(sample_rate=RATE)
with suppress(KeyboardInterrupt), sounddevice.RawInputStream(RATE, channels=1, dtype="int16") as microphone:
    while True:
        pcm, _ = microphone.read(CHUNK)
        for result in listener.feed(pcm):
            print(*(word.word if word.verdict == "accept" else f"[{word.word}]" for word in result.words), flush=True)
