"""Lines of SphinxTrain's pair of files. The ids stay as they are, since SphinxTrain finds its audio by them."""

from collections.abc import Sequence
from pathlib import Path

from sphinx_confidence.formats.corpora.sphinxtrain import IDS, TEXTS
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.subsets.rows import Subset
from sphinx_confidence.formats.textfile import read_lines


def subset_writer(_: Path, all_rows: Sequence[Recording], __: Path) -> Subset:
    ids_file, texts_file = all_rows[0].tables
    ids = dict(read_lines(ids_file))
    texts = {source: line for source, (_, line) in zip(ids, read_lines(texts_file), strict=True)}

    def subset(name: str, rows: Sequence[Recording]) -> dict[str, str]:
        return {
            f"{name}.{IDS}": "".join(ids[row.source] + "\n" for row in rows),
            f"{name}.{TEXTS}": "".join(texts[row.source] + "\n" for row in rows),
        }

    return subset
