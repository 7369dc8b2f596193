"""Damaged model files and lattices end in a result or a clear error. FUZZ_ROUNDS makes the run longer."""

import contextlib
import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pocketsphinx
import pytest

from sphinx_confidence import InputError
from sphinx_confidence.acoustics.model import LOADING_KEYS, load_acoustic_model
from sphinx_confidence.confidence.legacy import rescored_posteriors
from sphinx_confidence.confidence.modelfile import read_model
from sphinx_confidence.decoder.stock import parse_lattice
from sphinx_confidence.measures.catalogue import MEASURES
from sphinx_confidence.measures.lattice import lattice_measures
from sphinx_confidence.search.lattice import word_links

from support.material import AN4, TESTDATA, TIDIGITS, needs_testdata
from support.shared import LATTICE, PHONES, ROUNDS, mutations, words_at
from support.tiny_models import saved, tiny_model

MEMORY_CAP = 400 << 20
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def capped_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < MEMORY_CAP


@needs_testdata
@pytest.mark.parametrize(
    ("model", "key"),
    [
        *((AN4, key) for key in ("mdef", "mean", "var", "mixw", "tmat", "mllr")),
        (TIDIGITS, "mdef"),
        (TIDIGITS, "sendump"),
    ],
)
def test_acoustic_model_files(tmp_path, model, key):
    more = {"mllr": str(TESTDATA / "mllr_matrices")} if key == "mllr" else {}
    config = json.loads(
        pocketsphinx.Decoder(hmm=model["hmm"], lm=None, dict=None, loglevel="FATAL", **more).config.dumps()
    )
    errors = 0
    for i, data in enumerate(mutations(Path(config[key]).read_bytes())):
        (path := tmp_path / str(i)).write_bytes(data)
        try:
            load_acoustic_model(dict.fromkeys(LOADING_KEYS) | config | {key: path})
        except InputError:
            errors += 1
        path.unlink()
    assert errors


def test_confidence_model_bytes(tmp_path):
    for data in mutations(saved(tiny_model(), tmp_path / "m").read_bytes()):
        (tmp_path / "m").write_bytes(data)
        with contextlib.suppress(InputError):
            assert read_model(tmp_path / "m").modes


def test_confidence_model_description(tmp_path):
    """The archive's checksums stop the other test's changes at the door; these are made inside it."""
    with np.load(saved(tiny_model(), tmp_path / "m.npz")) as archive:
        arrays = dict(archive)
    for data in mutations(arrays.pop("description").tobytes()):
        np.savez(buffer := io.BytesIO(), description=np.frombuffer(data, np.uint8), **arrays)
        (tmp_path / "m.npz").write_bytes(buffer.getvalue())
        with contextlib.suppress(InputError):
            for fitted in read_model(tmp_path / "m.npz").modes.values():
                assert all(
                    np.isfinite(system(dict.fromkeys(MEASURES, np.ones(1)))) for system in fitted.fusions["word"]
                )


def test_lattices():
    for data in mutations(LATTICE, 20 * ROUNDS):
        try:
            lattice = parse_lattice(data, PHONES.get, 100, 25)
        except ValueError:  # the reader logs it, and scoring goes on without the lattice
            continue
        for posteriors in rescored_posteriors(lattice, np.zeros(len(lattice.sources))).values():
            found = lattice_measures(word_links(lattice, posteriors), ["a", "c"], words_at([1, 10], [9, 10]), "x")
            assert np.isfinite(list(found.values())).all()
