"""Time and memory, ours beside stock in one run. Run it on an idle machine."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import pocketsphinx

import sphinx_confidence
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.formats.manifests import read_manifest

RATE, CHUNK = 16000, 2048
GRAMMAR = "#JSGF V1.0; grammar g; public <g> = go | stop | on | off | yes | no;"
PROGRAM = """
import sys
from {package} import Decoder
decoder = Decoder(**{options})
decoder.start_utt(), decoder.process_raw(open(sys.argv[1], "rb").read(), full_utt=True), decoder.end_utt()
decoder.hyp(), list(decoder.seg())
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def utterance(decoder: pocketsphinx.Decoder, audio: bytes, chunk: int, polling: bool) -> tuple[float, float]:
    """CPU seconds in all, and from `end_utt()` to the result."""
    started = time.process_time()
    decoder.reinit_feat()
    decoder.start_utt()
    for start in range(0, len(audio), chunk or len(audio)):
        decoder.process_raw(audio[start : start + (chunk or len(audio))], full_utt=not chunk)
        if polling:
            decoder.hyp()
    ending = time.process_time()
    decoder.end_utt()
    decoder.hyp(), list(decoder.seg() or ())
    return time.process_time() - started, time.process_time() - ending


def compare(clips: Sequence[bytes], chunk: int, rounds: int, network: str, **options: Any) -> np.ndarray:
    """[(total, wait), (stock, ours), clip], each the best of several rounds."""
    decoders = [
        pocketsphinx.Decoder(loglevel="FATAL", **options),
        sphinx_confidence.Decoder(loglevel="FATAL", network=network, **options),
    ]
    polling = "keyphrase" in options
    times = [[[utterance(each, clip, chunk, polling) for each in decoders] for clip in clips] for _ in range(rounds)]
    return np.min(times, axis=0).T


def new_process(audio: bytes, rounds: int, network: str) -> np.ndarray:
    """[(seconds, peak MB), (stock, ours)]"""

    def run(package: str, **options: str) -> tuple[float, float]:
        started = time.perf_counter()
        peak = subprocess.check_output(
            [sys.executable, "-c", PROGRAM.format(package=package, options=options), file.name]
        )
        return time.perf_counter() - started, int(peak) / 1024

    with tempfile.NamedTemporaryFile() as file:
        file.write(audio)
        file.flush()
        return np.min(
            [[run("pocketsphinx"), run("sphinx_confidence", network=network)] for _ in range(rounds)], axis=0
        ).T


def row(name: str, stock: float, ours: float, unit: str) -> None:
    click.echo(f"| {name} | {stock:.3g} {unit} | {ours:.3g} {unit} | {ours / stock:.2f} |")


@click.command()
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--network", default="small")
def main(corpus: Path, network: str) -> None:
    sentences, commands = (
        [
            read_audio(recording.path, RATE).tobytes()
            for recording in read_manifest(corpus / f"test/{name}.jsonl")[::step]
        ]
        for name, step in (("audiobooks", 12), ("commands", 12))
    )
    talk, few = b"".join(sentences[::2]), sentences[::6]
    click.echo("| | Stock | Ours | Ratio |\n| --- | --- | --- | --- |")
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(GRAMMAR)
        file.flush()
        for name, clips, chunk, options in (
            ("Dictation, streamed", few, CHUNK, {}),
            ("Keyword, polled, no hits", [talk], CHUNK, {"keyphrase": "open the pod bay doors"}),
        ):
            total, wait = compare(clips, chunk, 2, network, **options)
            row(f"{name}: CPU time per second", *total.sum(axis=1) / (sum(map(len, clips)) / 2 / RATE) * 1000, "ms")
            if clips is few:
                row(f"{name}: wait from `end_utt()` to the result", *wait.mean(axis=1) * 1000, "ms")
    row("New process, to the result of one second", *new_process(commands[0], 3, network)[0], "s")
    row("Peak memory, 30-second utterance", *new_process(talk[: 60 * RATE], 1, network)[1], "MB")


if __name__ == "__main__":
    main()
