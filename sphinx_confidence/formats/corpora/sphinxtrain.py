"""SphinxTrain's pair of files: NAME.fileids, and NAME.transcription with the same utterances in the same order."""

import re
from pathlib import Path, PurePosixPath

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import Manifest, Rows, audio_path, refuse_choices, spoken_words
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.suffixes import AUDIO_SUFFIXES
from sphinx_confidence.formats.textfile import read_lines

IDS = "fileids"
TEXTS = "transcription"
CLOSING_ID = re.compile(r"(?<![^\s>])\(([^()]*)\)$")
FRAME_RANGE = re.compile(r"\s\d+\s+-?\d+(?:\s|$)")


def read(path: Path, require_text: bool) -> Manifest:
    ids_file = texts_file = path
    if path.name.lower().endswith(IDS):
        texts_file = path.with_name(path.name[: -len(IDS)] + TEXTS)
    else:
        ids_file = path.with_name(path.name[: -len(TEXTS)] + IDS)
    ids = list(read_lines(ids_file))
    texts = list(read_lines(texts_file)) if require_text or texts_file.exists() else [("", "")] * len(ids)
    folders = [path.parent, path.parent / "wav", path.resolve().parent.parent / "wav"]  # the last: beside etc/
    rows = []
    for (source, file_id), (text_source, line) in zip(ids, texts, strict=False):
        if FRAME_RANGE.search(file_id):
            raise InputError(f"{source}: frame ranges are not read. Use a CSV file with path, text, start and end.")
        name = PurePosixPath(file_id.replace("\\", "/"))
        closing = CLOSING_ID.search(line)
        if closing and PurePosixPath(closing[1].strip()).name.lower() not in (name.name.lower(), name.stem.lower()):
            raise InputError(
                f"{text_source}: the text of {closing[1]!r}, but {source} is {file_id!r}. Put both in the same order."
            )
        audio = audio_path(file_id, folders, source, [""] if name.suffix in AUDIO_SUFFIXES else AUDIO_SUFFIXES)
        text = spoken_words(CLOSING_ID.sub("", line))
        rows.append(Recording(audio, text, name.parent.name or None, source=source, tables=(ids_file, texts_file)))
    if len(ids) != len(texts):
        source, _ = max(ids, texts, key=len)[min(len(ids), len(texts))]
        raise InputError(
            f"{source}: {ids_file.name} has {len(ids)} lines and {texts_file.name} has {len(texts)}. "
            "Give one transcript for each file."
        )

    def subset(name: str, chosen: Rows, _: Path) -> dict[str, str]:
        """The ids stay as they are, since SphinxTrain finds its audio by them."""
        refuse_choices(chosen, f"{path}: SphinxTrain's files")
        files = {IDS: ids, TEXTS: texts}
        return {f"{name}.{suffix}": "".join(lines[i][1] + "\n" for i in chosen) for suffix, lines in files.items()}

    return Manifest(rows, subset)
