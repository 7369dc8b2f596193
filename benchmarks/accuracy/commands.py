"""Commands under a grammar, and wake phrases."""

import random
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
from scipy.signal import fftconvolve

from benchmarks.accuracy.alignment import accepted_by_kind, faulty_texts, sentences, vowels
from benchmarks.common import (
    RATE,
    Figures,
    Run,
    align_all,
    compare,
    decode,
    decode_all,
    decoder,
    in_parallel,
    resampled,
    samples,
    transcribed,
)
from sphinx_confidence import Listener

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
ORDER_SNRS = (6, 9, 12, 15, 18, 21, 24)  # dB
TALK_SNRS = (15, 20, 25)
NEAREST_VALUES = {
    "sixteen ounce": ["sixty ounce", "fifteen ounce"],
    "eight ounce": ["eighty ounce", "eighteen ounce"],
    "twelve ounce": ["two ounce", "ten ounce"],
    "twenty ounce": ["thirty ounce", "seventy ounce"],
    "light roast": ["white roast"],
    "dark roast": ["duck roast"],
    "single shot": ["simple shot"],
    "double shot": ["bubble shot"],
    "triple shot": ["little shot"],
}


class Heard(NamedTuple):
    text: str
    confidence: float
    accepted: bool  # stock accepts whatever it returns


def _hear(run: Run, rate: int, job: tuple[np.ndarray, str]) -> Heard:
    clip, path = job
    if not run.stock:
        result = transcribed({"jsgf": path, **run.options}, clip, rate)
        return Heard(result.text, result.confidence or 0.0, result.verdict == "accept")
    plain = decoder(True, lm=None, bestpath=False)  # with bestpath, some clips take minutes
    try:
        plain.add_jsgf_file("g", path)
    except RuntimeError:  # the grammar has a word that the dictionary lacks
        return Heard("", 0.0, False)
    plain.activate_search("g")
    text = decode(plain, resampled(clip / 32768, rate))["text"]
    return Heard(text, 0.0, bool(text))


def under_rules(run: Run, jobs: Sequence[tuple[np.ndarray, str]], rate: int = RATE) -> list[Heard]:
    """Each clip under its JSGF rule. Equal rules share a file, so that they share a decoder."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {rule: Path(folder, f"{i}.gram") for i, (_, rule) in enumerate(jobs)}
        for rule, path in paths.items():
            path.write_text(f"#JSGF V1.0;\ngrammar g;\npublic <c> = {rule};\n", "utf-8")
        return in_parallel(partial(_hear, run, rate), [(clip, str(paths[rule])) for clip, rule in jobs])


def outcomes(right: Iterable[bool], heard: Sequence[Heard]) -> Figures:
    """The shares, each of all inputs."""
    is_right = np.array(list(right))
    accepted = np.array([one.accepted for one in heard])
    return {
        "n": len(heard),
        "mean_confidence": np.mean([one.confidence for one in heard]),
        "right": is_right.mean(),
        "accepted_right": np.mean(is_right & accepted),
        "accepted_wrong": np.mean(~is_right & accepted),
    }


def mixed(speech: np.ndarray, noise: np.ndarray, decibels: float) -> np.ndarray:
    """The sum, with levels set as in the benchmark that the orders come from: by each side's loudest 2,048 samples."""

    def peak(signal: np.ndarray) -> float:
        return (signal[: len(signal) // 2048 * 2048].reshape(-1, 2048) ** 2.0).sum(axis=1).max()

    both = speech + noise * np.sqrt(peak(speech) / peak(noise) / 10 ** (decibels / 10))
    return (both * 16384 / np.abs(both).max()).astype("<i2")


def in_kitchen(
    run: Run, clips: Iterable[np.ndarray], snrs: Sequence[int], rng: np.random.Generator
) -> list[np.ndarray]:
    noise = samples(run.corpus / "test" / run.setup["order_noise"])
    return [
        mixed(clip, noise[rng.integers(len(noise) - len(clip)) :][: len(clip)], snrs[i % len(snrs)])
        for i, clip in enumerate(clips)
    ]


def order_rule(slots: Mapping[str, Sequence[str]]) -> str:
    tagged = ([f"({value}) {{{slot}={value}}}" for value in values] for slot, values in slots.items())
    size, roast, shots, drink, milk, sugar = (f"({' | '.join(options)})" for options in tagged)
    return (
        "(brew | can i get | can i have | i want | get me | give me | i'd like | make me | may i have) (a | an) "
        + f"[{size} | {roast} | {shots}] " * 3
        + f"{drink} [with ({milk} [and {sugar}] | {sugar} [and {milk}])]"
    )


def _judged_orders(run: Run, clips: Iterable[np.ndarray]) -> Figures:
    slots = run.setup["slots"]
    heard = under_rules(run, [(clip, order_rule(slots)) for clip in clips])
    values = sorted((value for options in slots.values() for value in options), key=len, reverse=True)
    found = [sorted(re.findall(rf"\b({'|'.join(values)})\b", one.text)) for one in heard]
    wanted = [sorted(row["slots"].values()) for row in run.rows("orders")]
    return outcomes((a == b for a, b in zip(found, wanted, strict=True)), heard)


def orders(run: Run) -> Figures:
    """Coffee orders in kitchen noise. Every slot must be right."""
    return _judged_orders(run, in_kitchen(run, run.clips("orders"), ORDER_SNRS, np.random.default_rng(0)))


def rooms(run: Run) -> Figures:
    """The orders, through the measured responses of real rooms."""
    responses = [samples(row["path"]) for row in run.all_rows("rooms")]
    rng = np.random.default_rng(0)
    clips = []
    for i, clip in enumerate(run.clips("orders")):
        echoing = fftconvolve(clip / 1.0, responses[i % len(responses)])[: len(clip) + RATE // 4]
        clips.append(mixed(echoing, rng.normal(size=len(echoing)), 40))
    return _judged_orders(run, clips)


def talk(run: Run) -> Figures:
    """The orders, with another voice 15 to 25 dB down."""
    others = run.all_rows("audiobooks")
    clips = []
    for i, clip in enumerate(run.clips("orders")):
        speech = np.pad(clip, RATE // 2)
        voice = np.resize(samples(others[i * 5 % len(others)]["path"]), len(speech))
        clips.append(mixed(speech, voice, TALK_SNRS[i % len(TALK_SNRS)]))
    return _judged_orders(run, clips)


def absent(run: Run) -> Figures:
    """Orders with a value that the grammar lacks, although it has similar ones."""
    rng = random.Random(0)
    slots = run.setup["slots"]
    jobs = []
    for row in run.rows("orders"):
        if said := [(slot, value) for slot, value in row["slots"].items() if value in NEAREST_VALUES]:
            slot, value = rng.choice(said)
            values = [other for other in slots[slot] if other != value] + NEAREST_VALUES[value]
            jobs.append((samples(row["path"]), order_rule(slots | {slot: values})))
    return {"n": len(jobs), "accepted": np.mean([one.accepted for one in under_rules(run, jobs)])}


def letters(run: Run) -> Figures:
    """Six-word commands that differ in one letter, digit or colour."""

    def tagged(words: Iterable[str]) -> str:
        return f"({' | '.join(f'{word} {{{word}}}' for word in words)})"

    def meaning(text: str) -> list[str]:
        return [word.replace("zed", "z") for i, word in enumerate(text.split()) if i in (1, 3, 4)]

    slots = f"{tagged(['blue', 'green', 'red', 'white'])} (at | by | in | with) "
    slots += f"{tagged([*'abcdefghijklmnopqrstuvxy', 'zed'])} {tagged(DIGITS)}"
    rule = f"(bin | lay | place | set) {slots} (again | now | please | soon)"
    heard = under_rules(run, [(clip, rule) for clip in run.clips("grid")])
    pairs = zip(run.rows("grid"), heard, strict=True)
    return outcomes((meaning(one.text) == meaning(row["text"]) for row, one in pairs), heard)


def names(run: Run) -> Figures:
    """One of 68 drug names, most of which the dictionary lacks."""
    rule = " | ".join(sorted({row["text"] for row in run.all_rows("names")}))
    heard = under_rules(run, [(clip, rule) for clip in run.clips("names")])
    return outcomes((one.text == row["text"] for row, one in zip(run.rows("names"), heard, strict=True)), heard)


def pins(run: Run) -> Figures:
    """Four digits at 8 kHz, under a grammar of any number of them."""
    rng = np.random.default_rng(0)
    by_speaker = defaultdict(list)
    for row in run.rows("digits"):
        by_speaker[row["speaker"]].append(row)
    texts, jobs = [], []
    for own in list(by_speaker.values()) * (200 // len(by_speaker)):
        chosen = [own[i] for i in rng.integers(len(own), size=4)]
        parts = [soundfile.read(row["path"], dtype="int16")[0] for row in chosen]
        gaps = [np.zeros(rng.integers(400, 2400)) for _ in range(5)]
        joined = np.concatenate([piece for pair in zip(gaps, parts, strict=False) for piece in pair] + gaps[-1:])
        hiss = rng.normal(0, np.abs(joined).max() / 300, len(joined))
        texts.append(" ".join(row["text"] for row in chosen))
        jobs.append(((joined + hiss).clip(-32768, 32767).astype("<i2"), f"({' | '.join(DIGITS)})+"))
    heard = under_rules(run, jobs, 8000)
    return outcomes((one.text == text for text, one in zip(texts, heard, strict=True)), heard)


def nearmiss(run: Run) -> Figures:
    """A grammar of one sentence, with that sentence or nearly that one spoken."""
    rng = random.Random(0)
    kinds, jobs = [], []
    for path, words in sentences(run, 3, 12):
        texts = faulty_texts(words, rng)
        clip = samples(path)
        kinds += texts
        jobs += [(clip, " ".join(text)) for text in texts.values()]
    heard = under_rules(run, jobs)
    return accepted_by_kind(kinds, [one.confidence for one in heard], [one.accepted for one in heard])


def grammar(run: Run) -> Figures:
    """The drop-in decoder under six words, on those, other words, speech and noise."""
    allowed = tuple(run.setup["grammar"])
    strays = {"commands": "other_words", "crowd": "other_speech", "noise": "noise"}
    rows = [row | {"set": name} for name in strays for row in run.rows(name)]
    accepted, commands = defaultdict(list), []
    for row, result in zip(rows, decode_all(run, rows, grammar=allowed, lm=None), strict=True):
        right = row["set"] == "commands" and result["text"] == row["text"]
        is_accepted = bool(result["words"]) if run.stock else result["verdict"] == "accept"
        if right:
            accepted["right"].append(is_accepted)
        elif row["text"] not in allowed:
            accepted[strays[row["set"]]].append(is_accepted)
        elif result["words"]:
            accepted["wrong_command"].append(is_accepted)
        if row["set"] == "commands" and result["words"]:
            commands.append(result | {"right": right})
    return compare(run, commands) | {"accepted": {name: np.mean(group) for name, group in accepted.items()}}


def keyword(run: Run) -> Figures:
    """The drop-in decoder's keyword hits, at a loose threshold."""
    rows = [row for name in ("wakewords", "audiobooks", "crowd") for row in run.rows(name)]
    hits = []
    spoken = other_seconds = 0
    for phrase in run.setup["keyphrases"]:
        clear = [row for row in rows if row["text"] == phrase or phrase not in row["text"].lower()]
        results = decode_all(run, clear, keyphrase=phrase, kws_threshold=1e-60, lm=None)
        for row, result in zip(clear, results, strict=True):
            right = row["text"] == phrase
            spoken += right
            other_seconds += 0 if right else soundfile.info(row["path"]).duration
            if words := result["words"]:
                best = max(words, key=lambda word: word["confidence"] or 0.0)
                hits.append(best | {"prob": max(word["prob"] for word in words), "right": right})
    accepted = [hit["right"] for hit in hits if run.stock or hit["verdict"] == "accept"]
    return compare(run, hits) | {
        "spotted": sum(hit["right"] for hit in hits) / spoken,
        "accepted": sum(accepted) / spoken,
        "false_accepts_per_hour": accepted.count(False) * 3600 / other_seconds,
    }


def _listen(options: Mapping[str, Any], phrase: str, clips: Sequence[np.ndarray]) -> list[int]:
    listener = Listener(wake=phrase, keyphrase=phrase, **options)
    return [sum(result.verdict == "accept" for result in listener.feed(clip) + listener.close()) for clip in clips]


def _wakings(run: Run, phrase: str, clips: Sequence[np.ndarray]) -> list[int]:
    """How often the phrase wakes a listener in each clip, in no order."""
    shares = in_parallel(partial(_listen, run.options, phrase), [clips[i::8] for i in range(8)])
    return [count for share in shares for count in share]


def wake(run: Run) -> Figures:
    """`Listener` on wake phrases in noise, on the same cut short, and on other talk."""
    rng = np.random.default_rng(0)
    other = [clip for name in ("audiobooks", "crowd", "chapters") for clip in run.clips(name)]
    whole, partly, false = [], [], []
    for phrase in run.setup["keyphrases"]:
        said = [samples(row["path"]) for row in run.rows("wakewords") if row["text"] == phrase]
        whole += _wakings(run, phrase, in_kitchen(run, (np.pad(clip, RATE) for clip in said), [10], rng))
        begun = [
            np.pad(clip[: int(RATE * own[-2].end)], RATE)
            for clip, result in zip(said, align_all(run, [(clip, [phrase]) for clip in said]), strict=True)
            if len(own := vowels(result.words[-1])) > 1
        ]
        partly += _wakings(run, phrase, begun)
        false += _wakings(run, phrase, other)
    hours = len(run.setup["keyphrases"]) * sum(map(len, other)) / RATE / 3600
    return {
        "woken_in_noise": np.mean(np.array(whole) > 0),
        "woken_by_a_part": np.mean(np.array(partly) > 0),
        "false_per_hour": sum(false) / hours,
        "hours": hours,
    }
