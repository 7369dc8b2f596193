"""LJSpeech's metadata.csv, and the lists for speech synthesis that copy it: `id|text|normalised text`, unquoted."""

import csv
import os
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import Manifest, Rows, audio_path, plain_name, refuse_choices
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.suffixes import AUDIO_SUFFIXES
from sphinx_confidence.formats.textfile import read_lines


def read(path: Path, require_text: bool) -> Manifest:
    """Every line has its text, so `require_text` is always met."""
    folders = [path.parent / "wavs", path.parent / "wav", path.parent, path.resolve().parent.parent / "wavs", Path()]

    def audio(name: str, source: str) -> Path:
        return audio_path(name, folders, source, [""] if name.lower().endswith(AUDIO_SUFFIXES) else AUDIO_SUFFIXES)

    def is_heading(numbered: tuple[str, str]) -> bool:
        """A title or a header names no recording, and has no transcript."""
        name, _, rest = numbered[1].partition("|")
        has_no_text = plain_name(rest.partition("|")[0]) in ("", "text", "transcript", "transcription", "speaker")
        return has_no_text and not os.path.isfile(audio(name or ".", numbered[0]))  # noqa: PTH113 (a name may be long)

    lines = [(source, line) for source, line in read_lines(path) if line.strip("| ") and not line.startswith("#")]
    lines = list(dropwhile(is_heading, lines))
    table = [_cells(line, source) for source, line in lines]
    # Lists of several speakers have the speaker in one of the two columns. It is far shorter than the text.
    second, third = (sum(len(cells[i] or cells[3 - i]) for cells in table) for i in (1, 2))
    speaker_at = 1 if 3 * second < third else 2 if 3 * third < second else None
    rows = []
    for (source, _), cells in zip(lines, table, strict=True):
        text = cells[3 - speaker_at] if speaker_at else cells[2] or cells[1]
        speaker = cells[speaker_at] if speaker_at else ""
        rows.append(Recording(audio(cells[0], source), text, speaker or None, source=source))

    def subset(name: str, chosen: Rows, _: Path) -> dict[str, str]:
        """The ids stay as they are, since trainers find the audio by them."""
        refuse_choices(chosen, f"{path}: LJSpeech's format")
        return {name + path.suffix: "".join(lines[i][1] + "\n" for i in chosen)}

    return Manifest(rows, subset)


def _cells(line: str, source: str) -> list[str]:
    """Returns the line's three cells, of which the last may be empty."""
    cells = line.split("|")
    if line.startswith('"'):  # a program has quoted every cell; elsewhere a quote is text
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter="|"))
    cells = [cell.strip() for cell in cells]
    if len(cells) < 2 or any(cells[3:]):
        raise InputError(
            f"{source}: {len(cells)} cells, and no header above them. "
            'Write id|text or id|text|normalised text, or name the columns in a first line such as "path|text".'
        )
    return [*cells, ""][:3]
