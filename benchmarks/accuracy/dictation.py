"""Dictation: word error, the words' confidences, and unknown words."""

import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path

import jiwer
import numpy as np
import soundfile
from rapidfuzz.distance import Levenshtein
from sklearn.metrics import roc_auc_score

from benchmarks.common import (
    RATE,
    Figures,
    Row,
    Run,
    aligned,
    compare,
    decode_all,
    in_parallel,
    language_model,
    quality,
    ranking,
    samples,
    tokens,
    transcribed,
)
from sphinx_confidence import Result

LM_UNKNOWN = -5e8  # the language model's score for an unknown word lies below this
LONGEST_OOV_ERROR = 3  # spoken words
ALIKE = 0.45  # the share of letters in which two spellings of one word may differ


@cache
def dictated(run: Run, name: str) -> list[Row]:
    """The drop-in decoder's decode of a set, which several tasks share."""
    return decode_all(run, run.rows(name), **({} if run.stock else {"correct": True, "flag_oov": True}))


def is_unknown(word: str) -> bool:
    return language_model().prob([word]) < LM_UNKNOWN


def word_error(references: Iterable[str], texts: Iterable[str]) -> float:
    return jiwer.wer(*([" ".join(tokens(text)) for text in side] for side in (references, texts)))


def _edits(reference: str, words: Iterable[str]) -> list[jiwer.AlignmentChunk]:
    return jiwer.process_words(reference, " ".join(word.replace(" ", "-") for word in words)).alignments[0]


def labelled(transcript: str, words: Sequence[Row]) -> Iterator[Row]:
    """The words, marked `right` or not, and `oov` if they stand in a short error over an unknown word."""
    if not words:
        return
    text = f" {' '.join(tokens(transcript))} "
    for word in words:  # "brand-new" is one word to the decoder and two to the transcript
        text = text.replace(f" {word['word']} ", f" {word['word'].replace(' ', '-')} ")
    for right, group in groupby(_edits(text, (word["word"] for word in words)), lambda edit: edit.type == "equal"):
        edits = list(group)
        spoken = text.split()[edits[0].ref_start_idx : edits[-1].ref_end_idx]
        oov = not right and len(spoken) <= LONGEST_OOV_ERROR and any(map(is_unknown, spoken))
        for word in words[edits[0].hyp_start_idx : edits[-1].hyp_end_idx]:
            yield word | {"right": right, "oov": oov}


def _drop_in(run: Run, rows: Sequence[Row], results: Sequence[Row]) -> Figures:
    words = [word for row, result in zip(rows, results, strict=True) for word in labelled(row["text"], result["words"])]
    report = {"wer": word_error((row["text"] for row in rows), (result["text"] for result in results))}
    report |= compare(run, words)
    oov = [word["oov"] for word in words]
    if any(oov):
        report["right_against_oov"] = compare(run, [word for word in words if word["right"] or word["oov"]], ranking)
        report["oov_against_rest"] = {"n_oov": sum(oov), "prob": roc_auc_score(oov, [-word["prob"] for word in words])}
        if any(scores := [word["oov_score"] or 0.0 for word in words]):
            report["oov_against_rest"]["oov_score"] = roc_auc_score(oov, scores)
    return report


def audiobooks(run: Run) -> Figures:
    """The drop-in decoder's confidences on read books."""
    return _drop_in(run, run.rows("audiobooks"), dictated(run, "audiobooks"))


def crowd(run: Run) -> Figures:
    """The drop-in decoder's confidences on volunteers' own microphones."""
    return _drop_in(run, run.rows("crowd"), dictated(run, "crowd"))


def paper(run: Run) -> Figures:
    """The audiobooks again, under the paper's own fuzzy system."""
    rows = run.rows("audiobooks")
    return _drop_in(run, rows, decode_all(run, rows, fusion="paper"))


def _offered(transcript: str, result: Result) -> Iterator[bool]:
    """For each substituted word, whether the spoken one is among its first three alternatives."""
    reference = tokens(transcript)
    for edit in _edits(" ".join(reference), (" ".join(tokens(word.word)) for word in result.words)):
        if edit.type == "substitute":
            spoken = reference[edit.ref_start_idx : edit.ref_end_idx]
            for true, word in zip(spoken, result.words[edit.hyp_start_idx :], strict=False):
                yield true in [other.word for other in word.alternatives[:3]]


def dictation(run: Run) -> Figures:
    """Word error, confidences and alternatives of the corrected words."""
    report = {}
    for name in ("audiobooks", "crowd"):
        texts = [row["text"] for row in run.rows(name)]
        results = in_parallel(partial(transcribed, run.options), [row["path"] for row in run.rows(name)])
        words, offered = [], []
        for text, result in zip(texts, results, strict=True):
            heard = [{"word": " ".join(tokens(word.word)), "confidence": word.confidence} for word in result.words]
            words += labelled(text, heard)
            offered += _offered(text, result)
        report[name] = {
            "wer": word_error(texts, (result.text for result in results)),
            "confidence": quality([word["right"] for word in words], [word["confidence"] or 0.0 for word in words]),
            "right_word_in_3_alternatives": np.mean(offered),
        }
    return report


def foreign(run: Run) -> Figures:
    """`out_of_domain` for other languages, against English on like microphones."""
    other, english = (dictated(run, name) for name in ("foreign", "crowd"))
    scores = [heard["corrected"].out_of_domain or 0.0 for heard in other + english]
    return {"n": len(scores), **quality([True] * len(other) + [False] * len(english), scores)}


def _oov_run(run: Run, recordings: Sequence[np.ndarray]) -> tuple[list[list[Row]], list[str], list[list[Row]]]:
    """The command's JSON lines for each recording, the words of its list, and the lines with those words added."""
    with tempfile.TemporaryDirectory() as folder:
        for i, audio in enumerate(recordings):
            soundfile.write(Path(folder, f"{i}.wav"), audio, RATE)
        command = [sys.executable, "-m", "sphinx_confidence", "transcribe", folder, "--format", "json"]
        command += [f"--{key}={value}" for key, value in run.options.items()]

        def transcribed(*more: str | Path) -> list[list[Row]]:
            lines = [json.loads(line) for line in subprocess.check_output([*command, *more]).splitlines()]
            return [[line for line in lines if Path(line["file"]).stem == str(i)] for i in range(len(recordings))]

        listing = Path(folder, "list")
        before = transcribed("--flag-oov", "--oov-list", listing)
        entries = [line for line in listing.read_text("utf-8").splitlines() if line.strip() and line[0] != "#"]
        return before, [entry.split()[0].lower() for entry in entries], transcribed("--words", listing)


def _has_alike(word: str, others: Iterable[str]) -> bool:
    return any(Levenshtein.normalized_distance(word, other) <= ALIKE for other in others)


def unknown(run: Run) -> Figures:
    """An OOV run on whole chapters, through the command, and a second run with its list unedited.

    A region is right if it covers a third of an unknown word. A listed word is right if it is spelt much like one.
    """
    by_speaker = defaultdict(list)
    for row in run.all_rows("chapters"):
        by_speaker[row["speaker"]].append(row)
    chapters = list(by_speaker.values())[:: run.every]
    recordings = [np.concatenate([samples(row["path"]) for row in rows]) for rows in chapters]
    texts = [" ".join(row["text"] for row in rows) for rows in chapters]
    alignments = in_parallel(partial(aligned, {}), zip(recordings, map(tokens, texts), strict=True))
    truth = [[word for word in result.words if is_unknown(word.word)] for result in alignments]
    results, listed, again = _oov_run(run, recordings)
    found, right, spelt = [], [], []
    for words, stretches in zip(truth, results, strict=True):
        regions = [region for stretch in stretches for region in stretch["oov_regions"]]
        covering = [
            [r for r in regions if min(w.end, r["b"] + r["d"]) - max(w.start, r["b"]) > (w.end - w.start) / 3]
            for w in words
        ]
        found += map(bool, covering)
        right += [any(region in own for own in covering) for region in regions]
        for word, own in zip(words, covering, strict=True):
            spelt.append(any((region.get("spelling") or "").lower() == word.word for region in own))
    counts = Counter(word.word for words in truth for word in words)
    recurring = [word for word, count in counts.items() if count > 1]
    return {
        "unknown_words": len(found),
        "flagged": np.mean(found),
        "regions_right": np.mean(right),
        "spelt_right": np.mean(spelt),
        "recurring": len(recurring),
        "recurring_listed": np.mean([_has_alike(word, listed) for word in recurring]),
        "list": len(listed),
        "list_right": np.mean([_has_alike(entry, counts) for entry in listed] or [0]),
        "wer": word_error(texts, (" ".join(stretch["t"] for stretch in stretches) for stretches in results)),
        "wer_with_list": word_error(texts, (" ".join(stretch["t"] for stretch in stretches) for stretches in again)),
    }
