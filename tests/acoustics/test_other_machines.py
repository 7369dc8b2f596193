"""What stock does differently under Windows, under another locale, or after another decoder in the same process."""

import locale
import subprocess
from dataclasses import asdict

import numpy as np
import pocketsphinx
import pytest

from sphinx_confidence.acoustics.frontend import parse_mean
from sphinx_confidence.decoder.observer import SnapshotDecoder
from sphinx_confidence.decoder.stock import parse_lattice

from support.material import feed
from support.robot_task import DICT, GRAMMAR, SAMPLES
from support.shared import LATTICE, PHONES, logged, small


@pytest.fixture
def use_decimal_comma(tmp_path, monkeypatch):
    """A real C locale, compiled here so that the machine need have none installed."""
    characters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    (tmp_path / "ascii").write_text(f"<code_set_name> ASCII\nCHARMAP\n{characters}END CHARMAP\n")
    (tmp_path / "source").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n')
    arguments = ["-c", "-f", tmp_path / "ascii", "-i", tmp_path / "source", tmp_path / "comma"]
    subprocess.run(["localedef", *arguments], capture_output=True)  # it complains of the missing categories
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    yield lambda: locale.setlocale(locale.LC_NUMERIC, "comma")
    locale.setlocale(locale.LC_NUMERIC, before)


def test_a_decimal_comma_changes_no_result(use_decimal_comma, caplog):
    def session():
        decoder = small()
        decoder.config["cmninit"] = "40.5,3.25,-1.5"
        decoder.reinit_feat()
        first = feed(decoder, SAMPLES[:20000], 4096).result()
        decoder.set_cmn("45.5,1.5")
        decoder.start_utt()
        decoder.process_raw(SAMPLES[:20000].tobytes())
        assert decoder.get_lattice()
        decoder.end_utt()
        return decoder.get_cmn(), first, decoder.result()

    mean, *expected = session()
    use_decimal_comma()
    mean_with_commas, *results = session()
    assert mean_with_commas == mean.replace(".", ",") != mean
    assert results == expected and results[0].confidence and not caplog.text


@pytest.mark.parametrize("text", ["40,3,-1", "", "x", "1.5e1, 2,3x,,.5", ",".join("1" * 20)])
def test_a_mean_is_read_as_stock_reads_it(text):
    stock = pocketsphinx.Decoder(lm=None, dict=None, loglevel="FATAL")
    stock.set_cmn(text)
    assert parse_mean(text, 13).tolist() == [float(value) for value in stock.get_cmn().split(",")]


@pytest.mark.parametrize(("line_end", "point"), [(b"\r\n", b"."), (b"\n", b","), (b"\r\n", b",")])
def test_a_lattice_is_the_same_however_it_is_printed(line_end, point):
    printed = LATTICE.replace(b"\n", line_end).replace(b".", point).replace(b"W=b", b"W=b,")
    expected = parse_lattice(LATTICE.replace(b"W=b", b"W=b,"), PHONES.get, 100, 25)
    assert "b," in expected.words
    np.testing.assert_equal(asdict(parse_lattice(printed, PHONES.get, 100, 25)), asdict(expected))


@pytest.mark.parametrize("kind", ["inverse_linear", "affine", "piecewise_linear"])
def test_a_warp_holds_after_an_unwarped_decoder(tmp_path, kind):
    options = {"dict": DICT, "jsgf": GRAMMAR, "warp_type": kind, "mfclogdir": str(tmp_path), "loglevel": "FATAL"}
    feed(pocketsphinx.Decoder(warp_params="1.03 10", **options), SAMPLES[:9000])
    warped = logged(tmp_path, 0)
    feed(pocketsphinx.Decoder(**options), SAMPLES[:9000])
    assert not np.allclose(logged(tmp_path, 0), warped, atol=0.1)
    hook = feed(SnapshotDecoder(warp_params="1.03 10", **options), SAMPLES[:9000])
    np.testing.assert_array_equal(logged(tmp_path, 0), warped)
    np.testing.assert_allclose(hook._sphinx_confidence.tracker.features()[1], warped - warped.mean(axis=0), atol=0.01)
    assert hook.config["warp_params"] == "1.03 10"
