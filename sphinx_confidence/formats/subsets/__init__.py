"""Some rows of a manifest as a new manifest: in its format, and with all their fields."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sphinx_confidence.formats import corpora
from sphinx_confidence.formats.manifest import reader_for
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.subsets import delimited, kaldi, librispeech, nemo, sphinxtrain
from sphinx_confidence.formats.subsets.rows import Subset

MAKERS: dict[object, Callable[[Path, Sequence[Recording], Path], Subset]] = {
    corpora.delimited.read: delimited.subset_writer,
    corpora.kaldi.read: kaldi.subset_writer,
    corpora.librispeech.read: librispeech.subset_writer,
    corpora.nemo.read: nemo.subset_writer,
    corpora.sphinxtrain.read: sphinxtrain.subset_writer,
}


def subset_writer(manifest: Path, rows: Sequence[Recording], folder: Path) -> Subset:
    """`rows` are all of the manifest's, and `folder` is where the new files will lie.

    The manifest is read now, so that a later edit cannot put another row in a row's place.
    """
    return MAKERS[reader_for(manifest)](manifest, rows, folder)
