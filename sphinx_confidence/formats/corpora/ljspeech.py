"""LJSpeech's metadata.csv, and the lists for speech synthesis that copy it: `id|text|normalised text`, unquoted."""

from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import Manifest, Rows, audio_path, plain_name, refuse_channel
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.suffixes import AUDIO_SUFFIXES
from sphinx_confidence.formats.textfile import read_lines


def read(path: Path, require_text: bool) -> Manifest:
    """Every line has its text, so `require_text` is always met."""
    lines = [(source, line) for source, line in read_lines(path) if line.strip("| ") and not line.startswith("#")]
    lines = [(source, line) for source, line in lines if plain_name(line.partition("|")[0]) != "id"]  # a header
    table = [_cells(line, source) for source, line in lines]
    # Lists of several speakers have the speaker in one of the two columns. It is far shorter than the text.
    second, third = (sum(len(cells[i] or cells[3 - i]) for cells in table) for i in (1, 2))
    speaker_at = 1 if 3 * second < third else 2 if 3 * third < second else None
    folders = [path.parent / "wavs", path.parent / "wav", path.parent, path.resolve().parent.parent / "wavs", Path()]
    rows = []
    for (source, _), cells in zip(lines, table, strict=True):
        suffixes = [""] if cells[0].lower().endswith(AUDIO_SUFFIXES) else AUDIO_SUFFIXES
        audio = audio_path(cells[0], folders, source, suffixes)
        text = cells[3 - speaker_at] if speaker_at else cells[2] or cells[1]
        speaker = cells[speaker_at] if speaker_at else ""
        rows.append(Recording(audio, text, speaker or None, source=source))

    def subset(name: str, chosen: Rows, _: Path) -> dict[str, str]:
        """The ids stay as they are, since trainers find the audio by them."""
        refuse_channel(chosen, f"{path}: LJSpeech's format")
        return {name + path.suffix: "".join(lines[i][1] + "\n" for i in chosen)}

    return Manifest(rows, subset)


def _cells(line: str, source: str) -> list[str]:
    """Returns the line's three cells, of which the last may be empty."""
    cells = [cell.strip() for cell in line.split("|")]
    if len(cells) < 2 or any(cells[3:]):
        raise InputError(
            f"{source}: {len(cells)} cells, and no header above them. "
            'Write id|text or id|text|normalised text, or name the columns in a first line such as "path|text".'
        )
    return [*cells, ""][:3]
