"""Spoken digits under a grammar: word error, and the CPU time from the last word to the result, whole and live."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import math
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np

from sphinx_confidence import Listener, Result, transcribe
from sphinx_confidence.api.transcription import join
from sphinx_confidence.arrays import Samples
from sphinx_confidence.evaluation.labels import label_words
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.formats.manifests import read_manifest

RATE = 16000
CHUNK = 1024  # samples
DIGITS = ("zero", "oh", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")

Way = Callable[[Samples], tuple[Result, float]]


def whole(grammar: Path, samples: Samples) -> tuple[Result, float]:
    started = time.process_time()
    result = transcribe(samples, jsgf=grammar)
    return result, time.process_time() - started


def live(listener: Listener, samples: Samples) -> tuple[Result, float]:
    """The time is that of every chunk that ends after the last word, and of `close`."""
    results = []
    clock = []
    for start in range(0, len(samples), CHUNK):
        clock.append(time.process_time())
        results += listener.feed(samples[start : start + CHUNK])
    result = join(results + listener.close() or [Result()])
    ended = time.process_time()
    last_chunk = int(result.words[-1].end * RATE / CHUNK) if result.words else len(clock)
    return result, ended - clock[min(last_chunk, len(clock) - 1)]


def table_row(name: str, way: Way, clips: list[tuple[str, Samples]]) -> str:
    way(clips[0][1])  # the first call loads the models
    errors = spoken = 0
    seconds = []
    for text, samples in clips:
        result, cpu = way(samples)
        labels = label_words(text, [word.word for word in result.words])
        errors += labels.errors
        spoken += labels.spoken
        seconds.append(cpu)
    median, slow = np.percentile(seconds, [50, 95])
    return f"| {name} | {errors} in {spoken} | {median:.3f} s | {slow:.3f} s |"


@click.command(help=__doc__)
@click.argument("manifests", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(manifests: tuple[Path, ...]) -> None:
    recordings = [recording for manifest in manifests for recording in read_manifest(manifest)]
    clips = [
        (row.text, read_audio(row.path, RATE, row.offset, row.duration, channel=row.channel))
        for row in recordings
        if row.text and set(row.text.lower().split()) <= set(DIGITS)
    ]
    if not clips:
        raise click.ClickException("no row is made of digits alone.")
    print(f"{len(clips)} clips of {np.mean([len(samples) for _, samples in clips]) / RATE:.1f} s on average\n")
    print("| | Word errors | CPU after the last word, median | 95th percentile |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        grammar = Path(folder, "digits.gram")
        grammar.write_text(f"#JSGF V1.0;\ngrammar digits;\npublic <number> = ({' | '.join(DIGITS)})+;\n")
        print(table_row("`transcribe`", partial(whole, grammar), clips))
        print(table_row("`Listener`", partial(live, Listener(pause=math.inf, jsgf=grammar)), clips))


if __name__ == "__main__":
    main()
