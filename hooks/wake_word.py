"""Listen for a wake word, and act only on hits that the confidence bears out. Stop with Ctrl-C."""

import argparse
from contextlib import suppress

import sounddevice

from sphinx_confidence import Listener

RATE = 16000
CHUNK = 1024  # samples

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("phrase", help='such as "hello computer"')
arguments = parser.parse_args()

listener = Listener(sample_rate=RATE, keyphrase=arguments.phrase)
with suppress(KeyboardInterrupt), sounddevice.RawInputStream(RATE, channels=1, dtype="int16") as microphone:
    while True:
        pcm, _ = microphone.read(CHUNK)
        for result in listener.feed(pcm):
            for hit in result.words:
                print("awake:" if hit.verdict == "accept" else "ignored:", hit.word, flush=True)
