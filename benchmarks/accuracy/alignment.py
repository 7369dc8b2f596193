"""Alignment: texts with faults, word boundaries, and pronunciation."""

import random
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pocketsphinx
from rapidfuzz.distance import Levenshtein

from benchmarks.common import (
    RATE,
    Figures,
    Run,
    align_all,
    aligned,
    compare,
    decode_all,
    language_model,
    lookup,
    ranking,
    samples,
    tokens,
)
from sphinx_confidence import Phone, Word

COMMON_WORD = -125000  # a unigram score; some thousands of words reach it


@cache
def pronunciations() -> dict[str, list[tuple[str, ...]]]:
    """The common words, each with all of its variants."""
    found = defaultdict(list)
    for line in Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict")).read_text("utf-8").splitlines():
        word, *phones = line.split()
        word = re.sub(r"\(\d+\)$", "", word)
        if word.isalpha() and language_model().prob([word]) > COMMON_WORD:
            found[word].append(tuple(phones))
    return dict(found)


@cache
def neighbours(word: str) -> list[str]:
    """The common words whose nearest pronunciation is one or two phones away."""
    own = pronunciations()[word]
    return [
        other
        for other, variants in pronunciations().items()
        if 1 <= min(Levenshtein.distance(a, b, score_cutoff=2) for a in own for b in variants) <= 2
    ]


def sentences(run: Run, shortest: int, longest: int) -> list[tuple[Path, list[str]]]:
    """The recordings of so many words, all of which the dictionary has."""
    spoken = [(row["path"], tokens(row["text"])) for name in ("audiobooks", "crowd") for row in run.rows(name)]
    return [(path, words) for path, words in spoken if shortest <= len(words) <= longest and all(map(lookup, words))]


def faulty_texts(words: list[str], rng: random.Random) -> dict[str, list[str]]:
    """The text with each kind of fault. Words of under four phones are left, as they are often not audibly there."""
    places = [i for i, word in enumerate(words) if len(pronunciations().get(word, [()])[0]) >= 4 and neighbours(word)]
    if not places:
        return {}
    i, j, k = (rng.choice(places) for _ in range(3))
    return {
        "true": words,
        "similar_word": [*words[:i], rng.choice(neighbours(words[i])), *words[i + 1 :]],
        "word_not_in_text": words[:j] + words[j + 1 :],
        "word_not_spoken": [*words[:k], rng.choice(neighbours(words[k])), *words[k:]],
    }


def accepted_by_kind(kinds: Sequence[str], confidences: Sequence[float], accepted: Sequence[bool]) -> Figures:
    shares = {kind: np.array(accepted)[np.array(kinds) == kind].mean() for kind in dict.fromkeys(kinds)}
    return {"n": len(kinds), "accepted": shares, "confidence": ranking([kind == "true" for kind in kinds], confidences)}


def vowels(word: Word) -> list[Phone]:
    return [phone for phone in word.phones if phone.name[0] in "AEIOU"]


def align(run: Run) -> Figures:
    """The drop-in decoder on texts with one word in ten swapped for a similar one."""
    rng = random.Random(0)
    books = [row | {"true": tokens(row["text"])} for row in run.rows("audiobooks")]
    books = [row for row in books if all(map(lookup, row["true"]))]
    phones = {word: lookup(word).split() for word in sorted({word for row in books for word in row["true"]})}

    def sound_alike(word: str) -> str:
        distance = {other: Levenshtein.distance(phones[word], sound) for other, sound in phones.items()}
        return rng.choice(sorted(filter(distance.get, phones), key=distance.get)[:10])

    for row in books:
        row["align"] = [sound_alike(word) if rng.random() < 0.1 else word for word in row["true"]]
    beams = dict.fromkeys(("beam", "wbeam", "pbeam"), 1e-120)
    words = [
        word | {"right": given == true}
        for row, result in zip(books, decode_all(run, books, lm=None, bestpath=False, **beams), strict=True)
        if len(result["words"]) == len(row["align"])
        for word, given, true in zip(result["words"], row["align"], row["true"], strict=True)
    ]
    return compare(run, words) | {"aligned": len(words) / sum(len(row["align"]) for row in books)}


def rows(run: Run) -> Figures:
    """`align()` as a filter for a data set with faulty transcripts."""
    rng = random.Random(1)
    kinds, jobs = [], []
    for path, words in sentences(run, 6, 20):
        if texts := faulty_texts(words, rng):
            texts["cut_short"] = words[: -rng.randint(2, len(words) // 2)]
            kinds += texts
            jobs += [(path, text) for text in texts.values()]
    results = align_all(run, jobs)
    return accepted_by_kind(kinds, [r.confidence or 0.0 for r in results], [r.verdict == "accept" for r in results])


def cut(run: Run) -> Figures:
    """`align()` on recordings that stop in their last vowel, before a consonant."""
    jobs = sentences(run, 4, 16)
    results = align_all(run, jobs)
    shortened = []
    for (path, words), result in zip(jobs, results, strict=True):
        own = vowels(result.words[-1]) if result.verdict == "accept" else []
        if own and own[-1] is not result.words[-1].phones[-1]:
            shortened.append((samples(path)[: int(RATE / 2 * (own[-1].start + own[-1].end))], words))
    return {
        "n": len(shortened),
        "whole_accepted": np.mean([result.verdict == "accept" for result in results]),
        "cut_accepted": np.mean([result.verdict == "accept" for result in align_all(run, shortened)]),
    }


def boundaries(run: Run) -> Figures:
    """`align()`'s word times against those that phoneticians placed."""
    marked = run.rows("timit")
    results = align_all(run, [(row["path"], row["text"].split()) for row in marked])
    offsets = [
        (word.start - start, word.end - end)
        for row, result in zip(marked, results, strict=True)
        for word, (_, start, end) in zip(result.words, row["words"], strict=True)
    ]
    errors = 1000 * np.abs(offsets)
    within = {f"within_{limit}_ms": np.mean(errors <= limit) for limit in (20, 50)}
    return {"words": len(errors), "mean_ms": errors.mean(), **within}


def sounds(run: Run) -> Figures:
    """A text with one phone changed: is that phone doubted, and the spoken one named?"""
    rng = random.Random(2)
    plain = {word: variants[0] for word, variants in pronunciations().items() if len(variants) == 1}
    by_gap = defaultdict(list)
    for word, phones in plain.items():
        for i, phone in enumerate(phones):
            by_gap[phones[:i], phones[i + 1 :]].append((word, phone))
    jobs, changes = [], []
    for path, words in sentences(run, 4, 20) * 2:
        options = [
            (w, i, other, spoken)
            for w, word in enumerate(words)
            if len(phones := plain.get(word, ())) >= 3
            for i, spoken in enumerate(phones)
            for other, phone in by_gap[phones[:i], phones[i + 1 :]]
            if phone != spoken
        ]
        if options:
            w, i, other, spoken = rng.choice(options)
            changes.append((w, i, spoken))
            jobs.append((path, [*words[:w], other, *words[w + 1 :]]))
    changed, named, others = [], [], []
    for (w, i, spoken), result in zip(changes, align_all(run, jobs), strict=True):
        phones = result.words[w].phones
        changed.append(phones[i].confidence if phones else 0.0)
        named.append(bool(phones) and phones[i].heard == spoken)
        others += [phone.confidence for word in result.words[:w] + result.words[w + 1 :] for phone in word.phones]
    return {
        "n": len(changed),
        "changed_under_half": np.mean(np.array(changed) < 0.5),
        "others_under_half": np.mean(np.array(others) < 0.5),
        "spoken_phone_named": np.mean(named),
        "confidence": ranking([False] * len(changed) + [True] * len(others), changed + others),
    }


def learners(run: Run) -> Figures:
    """Correlation with the pronunciation scores of the corpus's experts."""
    scored = run.rows("learners")
    results = align_all(run, [(row["path"], row["text"].split()) for row in scored])
    words, whole = [], []
    for row, result in zip(scored, results, strict=True):
        whole.append((result.expected_accuracy or 0.0, row["accuracy"]))
        if len(result.words) == len(row["word_accuracy"]):
            words += zip((word.confidence or 0.0 for word in result.words), row["word_accuracy"], strict=True)
    word_r, sentence_r = (np.corrcoef(pairs, rowvar=False)[0, 1] for pairs in (words, whole))
    return {"words": len(words), "word_r": word_r, "sentence_r": sentence_r}


def chapter(run: Run) -> Figures:
    """Minutes of audio, against a text that lacks every ninth sentence and adds as many."""
    audio, text, spans, extra = [], [], [], []
    now = 0.0
    for i, row in enumerate(run.rows("audiobooks")[:45]):
        span = None
        if i % 9 != 4:
            audio.append(samples(row["path"]))
            span = (now, now + len(audio[-1]) / RATE)
            now = span[1]
        if i % 9 == 0:
            extra.append(span)
        else:
            words = tokens(row["text"])
            text += words
            spans += [span] * len(words)
    started = time.process_time()
    result = aligned(run.options, (np.concatenate(audio), text))
    used = time.process_time() - started
    pairs = list(zip(result.words, spans, strict=True))
    placed = [w.mark != "skipped" and span[0] < (w.start + w.end) / 2 < span[1] for w, span in pairs if span]
    reported = [(part.start, part.end) for part in result.extra_speech]
    covered = np.array([sum(max(min(end, b) - max(start, a), 0.0) for a, b in reported) for start, end in extra], float)
    return {
        "seconds": now,
        "spoken_words_placed": np.mean(placed),
        "unspoken_words_skipped": np.mean([word.mark == "skipped" for word, span in pairs if not span]),
        "extra_sentences_found": np.mean(covered > [0.4 * (end - start) for start, end in extra]),
        "false_extra_seconds": sum(b - a for a, b in reported) - covered.sum(),
        "xrt": used / now,
    }
