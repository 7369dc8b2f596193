"""Recognise a command in each recording, and reject whatever is not one."""

import argparse

from sphinx_confidence import transcribe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("grammar", help="a JSGF file")
parser.add_argument("audio", nargs="+")
arguments = parser.parse_args()

for path in arguments.audio:
    result = transcribe(path, jsgf=arguments.grammar)
    if result.verdict == "accept":
        print(f"{path}: {result.text}")
    elif result.verdict == "confirm":
        print(f'{path}: did you say "{result.text}"?')
    else:
        print(f"{path}: not a command")
