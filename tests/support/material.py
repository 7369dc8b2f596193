"""Real speech and other acoustic models, where the machine has them, and ways to run the decoder and the command."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from sphinx_confidence.cli.main import main
from sphinx_confidence.formats.audio import read_audio

from support.robot_task import ROOT

CORPUS = Path(os.environ.get("CORPUS", ROOT.parent / "shared" / "corpus"))
TESTDATA = Path("/usr/share/pocketsphinx/test/data")
AN4 = {"hmm": str(TESTDATA / "an4_ci_cont")}
TIDIGITS = {"hmm": str(TESTDATA / "tidigits/hmm"), "dict": str(TESTDATA / "tidigits/lm/tidigits.dic")}

needs_corpus = pytest.mark.needs_corpus
needs_testdata = pytest.mark.skipif(not TESTDATA.is_dir(), reason="needs Debian's pocketsphinx-testdata")


def raw(name):
    return np.fromfile(TESTDATA / name, "<i2")


def corpus_rows(name):
    path = CORPUS / f"{name}.jsonl"
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [{**row, "audio_filepath": str(path.parent / row["audio_filepath"])} for row in rows]


def samples_of(row):
    return read_audio(row["audio_filepath"], 16000)


def write_manifest(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def feed(decoder, samples, chunk=0):
    """One utterance: whole, or in chunks of this many bytes."""
    audio = samples.tobytes()
    decoder.start_utt()
    for start in range(0, len(audio), chunk or len(audio) + 1):
        decoder.process_raw(audio[start : start + (chunk or len(audio))], full_utt=not chunk)
    decoder.end_utt()
    return decoder


def grammar(rule):
    return f"#JSGF V1.0; grammar g; public <g> = {rule};"


def command(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result
