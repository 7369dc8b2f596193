"""Wake on a phrase, take a command with its tags, and ask back when it is in doubt. Stop with Ctrl-C."""

import argparse
from contextlib import suppress

import sounddevice

from sphinx_confidence import Listener, Result

RATE = 16000
CHUNK = 1024  # samples
ANSWER_SECONDS = 5

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("wake", help='such as "hello computer"')
parser.add_argument("grammar", help="a JSGF file, with tags such as {on} on the parts that matter")
arguments = parser.parse_args()

commands = Listener(arguments.wake, RATE, jsgf=arguments.grammar)
answers = Listener(sample_rate=RATE, keyphrase="yes")


def carry_out(command: Result) -> None:
    """Put your own actions here."""
    print(f"doing: {command.text}", *(f"{{{tag.text}}}" for tag in command.tags), flush=True)


def is_confirmed(command: Result) -> bool:
    """Only a sure "yes" counts. Any other answer, or none, is a no."""
    print(f'did you mean "{command.text}"?', flush=True)
    answers.reset()
    for _ in range(ANSWER_SECONDS * RATE // CHUNK):
        pcm, _ = microphone.read(CHUNK)
        if results := answers.feed(pcm):
            return results[0].verdict == "accept"
    return any(result.verdict == "accept" for result in answers.close())


with suppress(KeyboardInterrupt), sounddevice.RawInputStream(RATE, channels=1, dtype="int16") as microphone:
    while True:
        pcm, _ = microphone.read(CHUNK)
        for result in commands.feed(pcm):
            if result.mode == "keyword":
                print("listening", flush=True)
            elif result.verdict == "accept" or (result.verdict == "confirm" and is_confirmed(result)):
                carry_out(result)
            else:
                print("sorry, nothing done", flush=True)
