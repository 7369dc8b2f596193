"""Find the words that the decoder does not know, let a person review them, add them, and show what that changes.

Further options, such as --network large, go to `sphinx-confidence transcribe`. A rerun does only what is outdated.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

Words = list[dict[str, Any]]  # as the JSON has them

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("audio", nargs="+", help="files, folders or manifests")
parser.add_argument("--folder", type=Path, default=Path("oov-run"), help="for the list and both transcripts")
arguments, options = parser.parse_known_args()
folder = arguments.folder
words, page = folder / "words.txt", folder / "words.html"
if any(option.partition("=")[0] == "--words" for option in options):
    parser.error(f"the second run takes its words from {words}. Leave out --words, and add yours there.")


def transcribe(run: str, *more: str | Path) -> None:
    command = [sys.executable, "-m", "sphinx_confidence", "transcribe", *arguments.audio, *options, *more]
    if status := subprocess.run([*command, "--format", "json", "-o", f"{folder / run}/"], check=False).returncode:
        sys.exit(status)


def words_in(path: Path) -> Words:
    stretches = map(json.loads, path.read_text("utf-8").splitlines())
    return [word | {"file": stretch["file"]} for stretch in stretches for word in stretch["w"]]


def changes(before: Words, after: Words) -> Iterator[str]:
    old, new = ([word["t"] for word in run] for run in (before, after))
    for kind, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            first = after[k] if k < m else before[i]
            yield f'{first["file"]} {first["b"]:.2f} s: "{" ".join(old[i:j])}" -> "{" ".join(new[k:m])}"'


transcribe("before", "--oov-list", page)
transcribe("before", "--oov-list", words)  # this decodes nothing again, and leaves a list that has been edited
if sys.stdin.isatty():
    input(f"Edit {words}, or open {page} and save its download there. Then press Enter. ")
transcribe("after", "--words", words)

count = 0
for path in sorted((folder / "after").rglob("*.jsonl")):
    earlier = folder / "before" / path.relative_to(folder / "after")
    for change in changes(words_in(earlier), words_in(path)):
        print(change)
        count += 1
print(f"{count} places changed.")
