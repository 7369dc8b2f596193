"""Measure a `Listener` that is left running, and write the tables of docs/results.md. Run it on an idle machine."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.accuracy.commands import order_rule
from benchmarks.common import RATE, Figures, Run, command, decoder, in_parallel, samples, tokens
from sphinx_confidence import Listener, Result
from sphinx_confidence.api.listener import WakeListener
from sphinx_confidence.arrays import span_amplitudes, to_samples

CHUNK = 1024  # samples, as a microphone gives them
SPEECH_LEVEL = 4000.0  # the amplitude of the speaker's loudest `LEVEL_SAMPLES`
LEVEL_SAMPLES = 2048
OTHER_SPEECH = ("audiobooks", "crowd", "learners", "an4")  # of CORPUS/train, as the test sets last only an hour
STREAMS = 32
TIMED_CLIPS = 20


def _false_wakes(run: Run, paths: Sequence[Path]) -> tuple[list[str], float]:
    """The phrases that woke a listener in these clips, played as one stream, and its hours."""
    listener = WakeListener(run.setup["keyphrases"], **run.options)
    hits, length = [], 0
    for clip in map(samples, paths):
        hits += listener.feed(clip)
        length += len(clip)
    return [hit.text for hit in hits + listener.close()], length / RATE / 3600


def overheard(run: Run) -> Figures:
    """False wakes of one listener with all the phrases, over ten hours of speech. No audio counts twice."""
    phrases = run.setup["keyphrases"]
    rows = [row for name in OTHER_SPEECH for row in run.rows(name, "train")]
    paths = [row["path"] for row in rows if not any(phrase in " ".join(tokens(row["text"])) for phrase in phrases)]
    streams = in_parallel(partial(_false_wakes, run), [paths[i::STREAMS] for i in range(min(STREAMS, len(paths)))])
    hours = sum(hours for _, hours in streams)
    counts = {phrase: sum(hits.count(phrase) for hits, _ in streams) for phrase in phrases}
    rates = {"all_per_hour": sum(counts.values()) / hours, "worst_per_hour": max(counts.values()) / hours}
    return {"hours": hours, "wakes": counts, **rates}


def _chunks(audio: np.ndarray) -> list[np.ndarray]:
    return np.split(audio, range(CHUNK, len(audio), CHUNK))


def waiting(run: Run) -> Figures:
    """The CPU time of waiting for a phrase in talk, beside stock's keyword search. They take turns, clip by clip."""
    phrase, rows = run.setup["keyphrases"][0], run.rows("audiobooks")
    clips = [samples(row["path"]) for row in rows[:: max(len(rows) // TIMED_CLIPS, 1)]]
    listener, plain = Listener(phrase, keyphrase=phrase, **run.options), decoder(True, keyphrase=phrase)
    sides = listener.feed, lambda chunk: (plain.process_raw(chunk.tobytes()), plain.hyp())
    spent = np.zeros(2)
    plain.start_utt()
    for clip in clips:
        for i, side in enumerate(sides):
            started = time.process_time()
            list(map(side, _chunks(clip)))
            spent[i] += time.process_time() - started
    plain.end_utt()
    return {"xrt": spent[0] * RATE / sum(map(len, clips)), "over_stock": spent[0] / spent[1]}


def _levelled(signal: np.ndarray) -> np.ndarray:
    return signal * (SPEECH_LEVEL / span_amplitudes(signal, LEVEL_SAMPLES).max(initial=1))


def _spoken(clip: np.ndarray) -> np.ndarray:
    """The clip at the speaker's level, with a tenth of a second before its first loud sound and after its last."""
    signal = _levelled(clip)
    loud = np.flatnonzero(np.abs(signal) > SPEECH_LEVEL / 8)
    return signal[max(loud[0] - RATE // 10, 0) : loud[-1] + RATE // 10]


def scenes(
    calls: Sequence[np.ndarray], orders: Sequence[np.ndarray], backdrops: Sequence[np.ndarray]
) -> Iterator[tuple[np.ndarray, int]]:
    """Yields for each order a part of one stream, and the sample of it at which the order ends."""
    rng, played = np.random.default_rng(0), 0
    for call, order in zip(cycle(calls), orders):
        gap = np.zeros(round(rng.uniform(0, 1.5) * RATE))
        spoken = np.concatenate([np.zeros(2 * RATE), _spoken(call), gap, _spoken(order)])
        scene = np.pad(spoken, (0, 3 * RATE))
        for backdrop in backdrops:
            part = backdrop.take(played + np.arange(len(scene)), mode="wrap")
            scene += _levelled(part) / 10 ** (rng.uniform(15, 25) / 20)
        played += len(scene)
        yield to_samples(scene), len(spoken)


def heard(listener: Listener, scene: np.ndarray, end: int) -> Iterator[tuple[Result, float, float]]:
    """Yields each result, with the seconds of audio and of CPU that have passed since this sample."""
    fed, spent = 0, 0.0
    for chunk in _chunks(scene):
        started = time.process_time()
        results = listener.feed(chunk)
        fed += len(chunk)
        spent += (time.process_time() - started) * (fed > end)
        yield from ((result, (fed - end) / RATE, spent) for result in results)


def television(run: Run) -> Figures:
    """Wake phrases and coffee orders in one stream, with talk and kitchen noise each 15 to 25 dB down."""
    phrases, rows = run.setup["keyphrases"], run.rows("orders")
    grammar = f"#JSGF V1.0; grammar g; public <c> = {order_rule(run.setup['slots'])};"
    listener = Listener(phrases, jsgf=grammar, **run.options)
    calls = [samples(row["path"]) for row in run.rows("wakewords") if row["text"] in phrases]
    calls = [calls[i] for i in np.random.default_rng(0).permutation(len(calls))]
    backdrops = np.concatenate(run.clips("audiobooks")), samples(run.corpus / "test" / run.setup["order_noise"])
    outcomes, costs = [], []
    for row, (scene, end) in zip(rows, scenes(calls, run.clips("orders"), backdrops), strict=True):
        found = list(heard(listener, scene, end))
        answers = [result for result, _, _ in found if result.mode != "keyword"]
        right = [result.slots == row["slots"] for result in answers if result.verdict == "accept"]
        outcomes.append((len(found) > len(answers), right == [True], not all(right)))
        costs += [(delay, 1000 * spent) for result, delay, spent in found if result.slots == row["slots"]]
    shares = dict(zip(("woken", "accepted_right", "accepted_wrong"), np.mean(outcomes, axis=0), strict=True))
    delay, cost = np.median(costs or [(np.nan, np.nan)], axis=0)
    return {"n": len(rows), **shares, "seconds_to_answer": delay, "cpu_ms_to_answer": cost}


main = command(__doc__, (overheard, waiting, television), only={"stock": (), "large": ("waiting", "television")})

if __name__ == "__main__":
    main()
