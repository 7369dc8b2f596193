"""Wake on a phrase, take a command with its slots, and ask back when it is in doubt. Stop with Ctrl-C."""

import argparse
from contextlib import suppress

import sounddevice

from sphinx_confidence import Listener, Result

RATE = 16000
CHUNK = 1024  # samples
YES_OR_NO = "#JSGF V1.0; grammar answer; public <answer> = yes [please] | no [thanks];"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("wake", help='such as "hello computer"')
parser.add_argument("grammar", help="a JSGF file, with tags such as {state=on} on the parts that matter")
arguments = parser.parse_args()

listener = Listener(arguments.wake, RATE, jsgf=arguments.grammar)


def carry_out(command: Result) -> None:
    """Put your own actions here."""
    print(f"doing: {command.text}", command.slots, flush=True)


def respond(result: Result, in_doubt: Result | None) -> Result | None:
    """Acts on a result, which answers the question about `in_doubt` if there is one. Returns what is in doubt now."""
    if result.mode == "keyword":
        print("listening", flush=True)
    elif in_doubt and result.verdict == "accept" and result.text.startswith("yes"):  # all else, or silence, is a no
        carry_out(in_doubt)
    elif not in_doubt and result.verdict == "accept":
        carry_out(result)
    elif not in_doubt and result.verdict == "confirm":
        print(f'did you mean "{result.text}"?', flush=True)
        listener.expect(jsgf=YES_OR_NO)
        return result
    else:
        print("sorry, nothing done", flush=True)
    return None


with suppress(KeyboardInterrupt), sounddevice.RawInputStream(RATE, channels=1, dtype="int16") as microphone:
    in_doubt = None
    while True:
        pcm, _ = microphone.read(CHUNK)
        for result in listener.feed(pcm):
            in_doubt = respond(result, in_doubt)
