"""A damaged acoustic model is an error that names the file, and any model that stock can use still works."""

import shutil
import zlib
from pathlib import Path

import numpy as np
import pocketsphinx
import pytest

from sphinx_confidence import Decoder, InputError
from sphinx_confidence.acoustics import files
from sphinx_confidence.acoustics.files import model_settings

from support.material import AN4, TESTDATA, TIDIGITS, feed, needs_testdata, raw
from support.robot_task import DICT, GRAMMAR, ROOT, SAMPLES, python
from support.shared import small, stock_view, write_transform

BUNDLED = Path(pocketsphinx.Config()["hmm"])
START = SAMPLES[:14000]


@pytest.fixture
def model(tmp_path):
    return Path(shutil.copytree(BUNDLED, tmp_path / "model"))


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize("name", ["mdef", "means", "variances", "transition_matrices", "sendump", "feat.params"])
def test_a_cut_or_missing_file_is_named(model, name):
    edit(model / name, lambda data: data[: len(data) // 2])
    with pytest.raises(InputError, match=name):
        small(hmm=str(model), lm=None)
    (model / name).unlink()
    with pytest.raises(RuntimeError, match=name):  # which is what a script for stock catches
        small(hmm=str(model), lm=None)


def test_one_changed_bit_fails_the_checksum_and_the_decoder_goes_on_with_its_old_model(model):
    edit(model / "means", lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:])
    decoder = small()
    with pytest.raises(InputError, match="means: the checksum"):
        decoder.reinit(pocketsphinx.Config(hmm=str(model)))
    assert feed(decoder, START).result() == feed(small(), START).result()


def test_the_files_that_skip_the_checksum_are_the_bundled_ones_and_pass_it(monkeypatch):
    paths = [BUNDLED / "means", BUNDLED / "variances"]
    assert {zlib.crc32(path.read_bytes()) for path in paths} == files.KNOWN_GOOD
    monkeypatch.setattr(files, "KNOWN_GOOD", ())
    for path in paths:
        files.read_gaussians(path)


@pytest.mark.parametrize(
    "fault", [{"cmn": "bat"}, {"agc": "no"}, {"feat": "1"}, {"svspec": "0-12/13-"}, {"upperf": 68}], ids=str
)
def test_a_setting_that_would_end_the_process_is_named(model, fault):
    [(key, value)] = fault.items()
    edit(model / "feat.params", lambda data: data + f"-{key} {value}\n".encode())
    with pytest.raises(InputError, match=f"feat.params.*{key}"):
        small(hmm=str(model), lm=None)
    decoder = small()
    decoder.config[key] = value
    with pytest.raises(InputError, match=key):
        decoder.reinit_feat()


def test_settings_are_completed_as_stock_completes_them(model):
    extra = b'# -nfilt 3\r\n-cmninit "41,2"\r\n--wlen 0.025 -remove_dc true -unknown 1\r\n'
    edit(model / "feat.params", lambda data: data + extra)
    config = pocketsphinx.Config(hmm=str(model), lm=None, dict=None, nfilt=30, loglevel="FATAL")
    assert model_settings(config) == dict(pocketsphinx.Decoder(config).config.items())


@pytest.mark.parametrize(
    "header", [b"1.0\nmade long ago\n*end_comment*\n", b"s3\n# not the endhdr\nversion 1.0\nendhdr \r\n"]
)
def test_any_header_that_stock_reads_gives_the_same_result(model, header):
    for name in ("means", "variances", "transition_matrices"):
        edit(model / name, lambda data: header + data.partition(b"endhdr\n")[2][:-4])  # without the checksum
    ours, stock = (feed(small(kind, hmm=str(model), jsgf=GRAMMAR), SAMPLES) for kind in (Decoder, pocketsphinx.Decoder))
    assert stock_view(ours) == stock_view(stock)
    assert ours.result() == feed(small(jsgf=GRAMMAR), SAMPLES).result()


def test_a_model_that_only_stock_can_use_gives_words_without_confidences(model, caplog):
    not_a_number = np.float32("nan").tobytes()
    edit(model / "means", lambda data: data.replace(b"chksum0 yes\n", b"")[:-8] + not_a_number)
    hyp = feed(Decoder(hmm=str(model), dict=DICT, keyphrase="go", loglevel="FATAL"), START).hyp()
    assert hyp.hypstr.startswith("go") and hyp.confidence is None and "not finite" in caplog.text


@needs_testdata
def test_files_of_another_model_are_named(tmp_path):
    others = {"mean": BUNDLED / "means", "mdef": BUNDLED / "mdef", "tmat": Path(TIDIGITS["hmm"], "transition_matrices")}
    others["lda"] = write_transform(tmp_path / "transform", np.eye(26))
    for key, path in others.items():
        with pytest.raises(InputError, match="does not fit") as error:
            small(lm=None, **AN4, **{key: str(path)})
        assert str(path) in str(error.value)
    with pytest.raises(InputError, match="mllr_matrices"):
        small(lm=None, mllr=str(TESTDATA / "mllr_matrices"))


@needs_testdata
def test_a_map_of_senones_is_checked(tmp_path):
    options = {**AN4, "dict": str(TESTDATA / "turtle.dic"), "keyphrase": "forward", "senmgau": str(tmp_path / "map")}
    (tmp_path / "map").write_bytes(
        b"s3\nversion 1.2\nendhdr\n" + np.r_[0x11223344, 102, 102, :102].astype("<i4").tobytes()
    )
    ours, stock = (feed(small(kind, **options), raw("goforward.raw")) for kind in (Decoder, pocketsphinx.Decoder))
    assert stock_view(ours) == stock_view(stock)
    edit(tmp_path / "map", lambda data: data[:-4])
    with pytest.raises(InputError, match="map: the file ends"):
        small(**options)


@needs_testdata
@pytest.mark.parametrize("options", [AN4, TIDIGITS], ids=["continuous", "semi-continuous"])
def test_random_damage_never_crashes_or_exits(tmp_path, options):
    run = python("-m", "support.damaged_models", options["hmm"], tmp_path, 15, cwd=ROOT / "tests")
    assert run.returncode == 0, run.stdout[-200:] + run.stderr[-2000:]
    assert "named" in run.stdout and run.stdout.endswith("decoded\n")
