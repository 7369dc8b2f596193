"""Figures on the test corpus that `evaluate` alone does not give."""

import math
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import click
import numpy as np
import pocketsphinx

from sphinx_confidence.cli.main import main as sphinx_confidence
from sphinx_confidence.decoder.starting import KEYPHRASE_DEFAULTS
from sphinx_confidence.evaluation.cache import Cache
from sphinx_confidence.evaluation.labels import label_words
from sphinx_confidence.evaluation.metrics import measure
from sphinx_confidence.evaluation.trials import Runner, Trial, results, score_trial, with_words
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.text import split_words
from sphinx_confidence.records import Mode

AN4_MODEL = "/usr/share/pocketsphinx/test/data/an4_ci_cont"  # from Debian's pocketsphinx-testdata
AN4_PHONES = {"DH": "TH", "NG": "N", "OY": "AO IY", "SH": "CH", "UH": "UW", "ZH": "JH"}  # those that it lacks
DISCOUNT = 0.5


def show(name: str, right: Iterable[Any], scores: Iterable[Any]) -> None:
    labels, values = np.array(list(right), dtype=bool), np.array(list(scores), dtype=float).clip(0, 1)
    figures = measure(labels, values)
    cells = ", ".join(f"{metric} {figures[metric]:.3f}" for metric in ("roc_area", "nce", "ece"))
    click.echo(f"{name}: {len(labels)} items, {labels.mean():.1%} positive, {cells}")


def show_words(name: str, recordings: list[Recording], options: dict[str, Any]) -> None:
    heard = results(recordings, options | {"correct": False})  # so that both scores are of the same words
    labels = [
        label_words(row.text, [w.word for w in result.words]) for row, result in zip(recordings, heard, strict=True)
    ]
    for field in ("prob", "confidence"):
        scores = (getattr(word, field) for result in heard for word in result.words)
        show(f"{name}, words by {field}", np.concatenate([label.right for label in labels]), scores)
    show(f"{name}, whole utterances", (not label.errors for label in labels), (result.confidence for result in heard))


def bigram(texts: Iterable[str]) -> str:
    """ARPA text, with absolute discounting."""
    pairs = Counter(pair for text in texts for pair in pairwise(["<s>", *split_words(text), "</s>"]))
    before, counts, kinds, covered = Counter[str](), Counter({"<s>": 1}), Counter[str](), Counter[str]()
    for (first, second), count in pairs.items():
        before[first] += count
        counts[second] += count
        kinds[first] += 1
    for first, second in pairs:
        covered[first] += counts[second]
    total, lines = counts.total(), ["\\data\\", f"ngram 1={len(counts)}", f"ngram 2={len(pairs)}", "", "\\1-grams:"]
    for word in sorted(counts):
        back_off = DISCOUNT * kinds[word] / before[word] / (1 - covered[word] / total) if before[word] else 1
        lines.append(f"{math.log10(counts[word] / total):.4f} {word} {math.log10(back_off):.4f}")
    lines += ["", "\\2-grams:"]
    lines += [f"{math.log10((count - DISCOUNT) / before[a]):.4f} {a} {b}" for (a, b), count in sorted(pairs.items())]
    return "\n".join([*lines, "", "\\end\\", ""])


def an4_words(corpus: Path) -> dict[str, str]:
    lookup = pocketsphinx.Decoder(lm=None).lookup_word
    words = {word for row in read_manifest(corpus / "train/an4.jsonl") for word in split_words(row.text)}
    return {word: lookup(word) for word in sorted(words) if lookup(word)}


def spelling(corpus: Path, folder: Path) -> None:
    """AN4 under a grammar of any sequence of its letters, numbers and few other words."""
    (folder / "an4.gram").write_text(f"#JSGF V1.0; grammar an4; public <a> = ({' | '.join(an4_words(corpus))})+;")
    options = {"jsgf": str(folder / "an4.gram"), "bestpath": False}
    show_words("AN4 grammar", read_manifest(corpus / "test/an4.jsonl"), options)


def small_model(corpus: Path, folder: Path) -> None:
    """AN4 with a user's own language model: a bigram of the training transcripts."""
    (folder / "an4.lm").write_text(bigram(row.text for row in read_manifest(corpus / "train/an4.jsonl")))
    options = with_words({}, set(an4_words(corpus)), Cache(folder))
    show_words("AN4 bigram", read_manifest(corpus / "test/an4.jsonl"), options | {"lm": str(folder / "an4.lm")})


def other_model(corpus: Path, folder: Path) -> None:
    """The same with the continuous acoustic model an4_ci_cont, before and after `train`."""
    (folder / "an4.lm").write_text(bigram(row.text for row in read_manifest(corpus / "train/an4.jsonl")))
    spelt = {word: " ".join(AN4_PHONES.get(p, p) for p in phones.split()) for word, phones in an4_words(corpus).items()}
    (folder / "an4.dict").write_text("".join(f"{word} {phones}\n" for word, phones in spelt.items()))
    options = {"hmm": AN4_MODEL, "dict": str(folder / "an4.dict"), "lm": str(folder / "an4.lm")}
    test, model = read_manifest(corpus / "test/an4.jsonl"), str(folder / "an4.npz")
    show_words("an4_ci_cont untrained", test, options)
    flags = [f"--{key}={value}" for key, value in options.items()]
    sphinx_confidence(
        ["train", str(corpus / "train/an4.jsonl"), "-o", model, "--minutes=15", *flags], standalone_mode=False
    )
    show_words("an4_ci_cont trained", test, options | {"confidence_model": model})


def foreign(corpus: Path, _: Path) -> None:
    """`out_of_domain` for other languages against English on the same kind of microphones, with each network."""
    for network in ("small", "large"):
        options = {"network": network}
        other, english = (
            results(read_manifest(corpus / f"test/{name}.jsonl"), options) for name in ("foreign", "crowd")
        )
        labels = [True] * len(other) + [False] * len(english)
        show(f"foreign against crowd, {network}", labels, (result.out_of_domain for result in other + english))


def spans(corpus: Path, _: Path) -> None:
    """`span_confidence` for every run of three words."""
    recordings, right, scores = read_manifest(corpus / "test/audiobooks.jsonl"), [], []
    for row, result in zip(recordings, results(recordings, {}), strict=True):
        labels = label_words(row.text, [word.word for word in result.words])
        for first in range(len(result.words) - 2):
            right.append(labels.right[first : first + 3].all() and labels.joined[first + 1 : first + 3].all())
            scores.append(result.span_confidence(first, first + 2))
    show("spans of three words", right, scores)


def wake_phrases(corpus: Path, _: Path) -> None:
    """Two words of a sentence as a keyphrase: as they were said, and with another word in the second place."""
    lookup, rng = pocketsphinx.Decoder(lm=None).lookup_word, np.random.default_rng(0)
    recordings = read_manifest(corpus / "test/audiobooks.jsonl")
    sizes = {word: len((lookup(word) or "").split()) for row in recordings for word in split_words(row.text)}
    others = [word for word, size in sizes.items() if 3 <= size <= 5]
    searches: dict[str, list[tuple[Recording, str]]] = {"said": [], "only begun": []}
    for row in recordings:
        pairs = [pair for pair in pairwise(split_words(row.text)) if sizes[pair[0]] >= 4 and sizes[pair[1]] >= 3]
        if pairs:
            first, second = pairs[rng.integers(len(pairs))]
            other = rng.choice([word for word in others if word != second])
            searches["said"].append((row, f"{first} {second}"))
            searches["only begun"].append((row, f"{first} {other}"))
    for network, correct, kind in product(("small", "large"), (False, True), searches):
        options = {"lm": None, "network": network, "correct": correct, **KEYPHRASE_DEFAULTS}
        trials = [Trial(row, options, (Mode.KEYWORD, phrase)) for row, phrase in searches[kind]]
        accepted = [one.result.verdict == "accept" for one in Runner().map(score_trial, trials, "Decoding")]
        click.echo(f"{network}, correct={correct}, {kind}: {np.mean(accepted):.1%} of {len(trials)} accepted")


TASKS: dict[str, Callable[[Path, Path], None]] = {
    task.__name__: task for task in (spelling, small_model, other_model, foreign, spans, wake_phrases)
}


@click.command()
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.argument("tasks", nargs=-1, type=click.Choice(list(TASKS)))
def main(corpus: Path, tasks: tuple[str, ...]) -> None:
    for name in tasks or TASKS:
        with tempfile.TemporaryDirectory() as folder:
            TASKS[name](corpus, Path(folder))


if __name__ == "__main__":
    main()
