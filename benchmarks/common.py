"""What the tasks share: the corpus, the ways to decode it, the metrics and the command line."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pocketsphinx
import soundfile
from scipy.signal import resample_poly
from sklearn.metrics import roc_auc_score, roc_curve

import sphinx_confidence
from benchmarks import tables
from sphinx_confidence import Result

RATE = 16000
SAME_WORD = {"mister": "mr", "missus": "mrs", "dr": "doctor", "st": "saint"}

Row = dict[str, Any]  # of a manifest, or a decoded word or utterance
Figures = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """The system under test, and the part of the corpus that it gets."""

    corpus: Path
    system: str = "default"  # or "stock" or "large"
    every: int = 1

    @property
    def stock(self) -> bool:
        return self.system == "stock"

    @property
    def options(self) -> dict[str, Any]:
        return {"network": "large"} if self.system == "large" else {}

    @property
    def setup(self) -> dict[str, Any]:
        return json.loads((self.corpus / "test/setup.json").read_text("utf-8"))

    def rows(self, name: str, part: str = "test") -> list[Row]:
        path = self.corpus / part / f"{name}.jsonl"
        if not path.is_file():
            raise click.ClickException(f"{path} is missing. Add that set, or name the tasks that do without it.")
        rows = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
        return [row | {"path": path.parent / row["audio_filepath"]} for row in rows[:: self.every]]

    def all_rows(self, name: str) -> list[Row]:
        return replace(self, every=1).rows(name)

    def clips(self, name: str) -> list[np.ndarray]:
        return [samples(row["path"]) for row in self.rows(name)]


def tokens(text: str) -> list[str]:
    words = re.findall(r"[\w']+", text.lower().replace("\u2019", "'"))
    return [SAME_WORD.get(word, word) for word in words]


def resampled(signal: np.ndarray, rate: int) -> np.ndarray:
    """16-bit samples at 16 kHz, of a signal between -1 and 1."""
    return (resample_poly(signal, RATE, rate) * 32768).round().clip(-32768, 32767).astype("<i2")


def samples(audio: Path | np.ndarray) -> np.ndarray:
    if not isinstance(audio, Path):
        return audio
    signal, rate = soundfile.read(audio, always_2d=True)
    return resampled(signal.mean(axis=1), rate)


# Decoding.


def in_parallel(function: Callable[[Any], Any], jobs: Iterable[Any]) -> list[Any]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(function, jobs, chunksize=4))


@cache
def decoder(stock: bool, grammar: tuple[str, ...] = (), **config: Any) -> pocketsphinx.Decoder:
    made = (pocketsphinx if stock else sphinx_confidence).Decoder(loglevel="FATAL", **config)
    if grammar:
        made.add_jsgf_string("g", f"#JSGF V1.0; grammar g; public <c> = {' | '.join(grammar)};")
        made.activate_search("g")
    return made


@cache
def lookup(word: str) -> str | None:
    """The word's phones in the bundled dictionary."""
    return decoder(True, lm=None).lookup_word(word)


@cache
def language_model() -> pocketsphinx.NGramModel:
    return pocketsphinx.NGramModel.readfile(pocketsphinx.get_model_path("en-us/en-us.lm.bin"))


def decode(used: pocketsphinx.Decoder, clip: np.ndarray) -> Row:
    """What `hyp()` and `seg()` give for one utterance. The front end is reset, so the order of files cannot matter."""
    used.reinit_feat()
    used.start_utt()
    used.process_raw(clip.tobytes(), full_utt=True)
    used.end_utt()
    hyp = used.hyp()
    words = [
        {
            "word": " ".join(tokens(re.sub(r"\(\d+\)$", "", seg.word))),
            "span": (seg.start_frame, seg.end_frame),
            "prob": seg.prob,
            **{field: getattr(seg, field, None) for field in ("confidence", "verdict", "oov_score")},
        }
        for seg in (used.seg() or [] if hyp else [])
        if seg.word[0] not in "<[("
    ]
    return {
        "words": words,
        "text": " ".join(word["word"] for word in words),
        "prob": hyp.prob if words else 0.0,
        "confidence": getattr(hyp, "confidence", None) if words else 0.0,
        "verdict": getattr(hyp, "verdict", None) if words else "reject",
    }


def _decode_row(run: Run, config: dict[str, Any], row: Row) -> Row:
    used = decoder(run.stock, **config, **run.options)
    if "align" in row:
        used.set_align_text(" ".join(row["align"]))
    heard = decode(used, samples(row["path"]))
    return heard | {"corrected": used.result()} if config.get("correct") else heard


def decode_all(run: Run, rows: Sequence[Row], **config: Any) -> list[Row]:
    """Each row through the drop-in decoder, or stock's. With `correct`, its `result()` is under "corrected"."""
    return in_parallel(partial(_decode_row, run, config), rows)


def transcribed(options: Mapping[str, Any], audio: Path | np.ndarray, rate: int = RATE) -> Result:
    return sphinx_confidence.transcribe(samples(audio), sample_rate=rate, **options)


def aligned(options: Mapping[str, Any], job: tuple[Path | np.ndarray, Sequence[str]]) -> Result:
    audio, words = job
    return sphinx_confidence.align(samples(audio), " ".join(words), sample_rate=RATE, **options)


def align_all(run: Run, jobs: Iterable[tuple[Path | np.ndarray, Sequence[str]]]) -> list[Result]:
    return in_parallel(partial(aligned, run.options), jobs)


# Metrics.


def ranking(right: Sequence[bool], scores: Sequence[float]) -> Figures:
    """The ROC area, and the paper's detection rates."""
    false_accepts, detections, _ = roc_curve(right, scores)
    rates = {f"det@{n}": np.interp(n / 100, false_accepts, detections) for n in (30, 20, 10)}
    return {"auc": roc_auc_score(right, scores), **rates}


def quality(right: Sequence[bool], scores: Sequence[float]) -> Figures:
    """The figures of `ranking`, with NCE and ECE."""
    labels = np.array(right, float)
    p = np.clip(np.array(scores, float), 1e-4, 1 - 1e-4)

    def entropy(q: np.ndarray) -> float:
        return -np.mean(labels * np.log(q) + (1 - labels) * np.log(1 - q))

    return {
        **ranking(right, scores),
        "nce": 1 - entropy(p) / entropy(labels.mean()),
        "ece": np.abs(np.bincount((p * 10).astype(int), p - labels)).sum() / len(p),
    }


def compare(run: Run, items: Sequence[Row], measure: Callable[..., Figures] = quality) -> Figures:
    """Stock's `prob` and our `confidence`, measured on the same items."""
    right = [item["right"] for item in items]
    fields = ["prob"] if run.stock else ["prob", "confidence"]
    scores = {field: measure(right, [item[field] or 0.0 for item in items]) for field in fields}
    missing = np.mean([item[fields[-1]] is None for item in items])
    return {"n": len(items), "right": np.mean(right), "missing": missing, **scores}


# The command line.


def rounded(value: Any) -> Any:
    """The figures as JSON can hold them. One that is undefined, such as a share of nothing, is None."""
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, float):
        return round(float(value), 5) if math.isfinite(value) else None
    return value


def command(
    description: str, tasks: Iterable[Callable[[Run], Figures]], only: Mapping[str, Collection[str]]
) -> click.Command:
    """A command that runs tasks by name. `only` lists the tasks of each system that cannot do them all."""
    by_name = {task.__name__: task for task in tasks}
    listing = "\n".join(f"{name:12}{task.__doc__.splitlines()[0]}" for name, task in by_name.items())

    @click.command(help=description, epilog=f"\b\nThe tasks, of which all run if none is named:\n{listing}")
    @click.argument("corpus", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
    @click.argument("names", metavar="[TASK]...", nargs=-1, type=click.Choice(list(by_name)))
    @click.option("--network", type=click.Choice(["small", "large"]), default="small", show_default=True)
    @click.option("--stock", is_flag=True, help="Measure plain PocketSphinx.")
    @click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Use every Nth recording.")
    @click.option("--dry-run", is_flag=True, help="Print the figures, and neither store them nor write the tables.")
    @click.option("--write", is_flag=True, help="Only write the tables, from the stored figures.")
    def main(
        corpus: Path | None, names: tuple[str, ...], network: str, stock: bool, every: int, dry_run: bool, write: bool
    ) -> None:
        if write:
            if corpus or dry_run:
                raise click.UsageError("--write stands alone. A run writes the tables without it.")
            tables.write()
            return
        if not (corpus and (corpus / "test/setup.json").is_file()):
            raise click.UsageError("CORPUS must be a folder with test/setup.json in it: see docs/results.md.")
        if stock and network == "large":
            raise click.UsageError("Stock has no network. Give --stock or --network large.")
        run = Run(corpus, "stock" if stock else network.replace("small", "default"), every)
        possible = only.get(run.system, by_name)
        if unfit := [name for name in names if name not in possible]:
            raise click.UsageError(f"There are no {run.system} figures for: {', '.join(unfit)}.")
        for name in names or possible:
            record = {"task": name, "system": run.system, "every": every, **rounded(by_name[name](run))}
            click.echo(json.dumps(record))
            if not dry_run:
                tables.store(record)

    return main
