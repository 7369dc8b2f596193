"""A device that is left running: `python -m benchmarks.device --help`. Each task prints JSON lines."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import click
import numpy as np
import pocketsphinx

from benchmarks.common import RATE, Figures, rounded, samples, tokens
from sphinx_confidence import Listener, Result
from sphinx_confidence.api.listener import WakeListener

CHUNK = 1024  # samples, as a microphone gives them
SPEECH_LEVEL = 4000.0  # the amplitude of the speaker's loudest `LEVEL_SAMPLES`
LEVEL_SAMPLES = 2048
THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
STOCK_SECONDS = 60  # that stock's keyword search is timed on

Clip = tuple[str, Path]
manifest = click.Path(exists=True, dir_okay=False, path_type=Path)
minutes_option = click.option("--minutes", default=10.0, show_default=True, help="Of audio, at most.")
network_option = click.option("--network", type=click.Choice(["small", "large"]), default="small")


def clips(*manifests: Path) -> list[Clip]:
    """Returns the text and the file of each row, in a fixed random order."""
    rows = [(path, json.loads(line)) for path in manifests for line in path.read_text("utf-8").splitlines()]
    found = [(" ".join(tokens(row["text"])), path.parent / row["audio_filepath"]) for path, row in rows]
    return [found[i] for i in np.random.default_rng(0).permutation(len(found))]


def levelled(path: Path, decibels_down: float = 0.0) -> np.ndarray:
    signal = samples(path).astype(float)
    frames = np.pad(signal, (0, -len(signal) % LEVEL_SAMPLES)).reshape(-1, LEVEL_SAMPLES)
    return signal * SPEECH_LEVEL / max(frames.std(axis=1).max(), 1) / 10 ** (decibels_down / 20)


def trimmed(signal: np.ndarray) -> np.ndarray:
    loud = np.flatnonzero(np.abs(signal) > SPEECH_LEVEL / 8)
    return signal[max(loud[0] - RATE // 10, 0) : loud[-1] + RATE // 10]


def backdrop(source: Iterator[Clip], length: int, decibels_down: float) -> np.ndarray:
    """Returns so many samples of the next clips."""
    parts: list[np.ndarray] = []
    while sum(map(len, parts)) < length:
        parts.append(levelled(next(source)[1], decibels_down))
    return np.concatenate(parts)[:length]


def pcm(signal: np.ndarray) -> np.ndarray:
    return signal.clip(-32768, 32767).astype("<i2")


def heard(listener: Listener | WakeListener, audio: np.ndarray) -> Iterator[tuple[Result, float, float]]:
    """Yields each result, how far into the audio it came, and the CPU seconds of the call that gave it."""
    for start in range(0, len(audio), CHUNK):
        before = time.process_time()
        results = listener.feed(audio[start : start + CHUNK])
        spent = time.process_time() - before
        yield from ((result, (start + CHUNK) / RATE, spent) for result in results)


def stock_cost(phrase: str, audio: np.ndarray) -> float:
    """Returns the CPU seconds for each second of stock's keyword search."""
    decoder = pocketsphinx.Decoder(keyphrase=phrase, loglevel="FATAL")
    before = time.process_time()
    decoder.start_utt()
    for start in range(0, len(audio), CHUNK):
        decoder.process_raw(audio[start : start + CHUNK].tobytes())
        decoder.hyp()
    return (time.process_time() - before) * RATE / len(audio)


def median(values: Sequence[float]) -> float | None:
    return float(np.median(values)) if values else None


def report(figures: Figures) -> None:
    click.echo(json.dumps(rounded(figures)))


def first_minutes(source: Iterable[Clip], minutes: float) -> Iterator[np.ndarray]:
    left = round(60 * minutes * RATE)
    for _, path in source:
        if not left:
            return
        audio = pcm(levelled(path))[:left]
        left -= len(audio)
        yield audio


@click.group()
def main() -> None:
    """Measures a listener on long streams that are put together from manifests in JSON lines."""


@main.command()
@click.argument("wakes", type=manifest)
@click.argument("commands", type=manifest)
@click.argument("talk", type=manifest)
@click.argument("noise", type=manifest)
@click.option("--grammar", type=manifest, help="A JSGF file. By default, a list of the commands' texts.")
@minutes_option
@network_option
def television(
    wakes: Path, commands: Path, talk: Path, noise: Path, grammar: Path | None, minutes: float, network: str
) -> None:
    """Wake phrases and commands in one stream, with talk and clatter 15 to 25 dB down."""
    calls, orders = clips(wakes), clips(commands)
    listed = f"#JSGF V1.0; grammar g; public <c> = {' | '.join(sorted({text for text, _ in orders}))};"
    listener = Listener(sorted({text for text, _ in calls}), jsgf=grammar or listed, network=network)
    backdrops = cycle(clips(talk)), cycle(clips(noise))
    rng = np.random.default_rng(0)
    counts: dict[str, Any] = dict.fromkeys(("n", "woken", "right", "wrong"), 0)
    delays, costs = [], []
    seconds = 0.0
    for (_, call), (text, order) in zip(cycle(calls), cycle(orders)):
        if seconds >= 60 * minutes:
            break
        gap = np.zeros(round(rng.uniform(0, 1.5) * RATE))
        spoken = np.concatenate([np.zeros(2 * RATE), trimmed(levelled(call)), gap, trimmed(levelled(order))])
        scene = np.pad(spoken, (0, 4 * RATE))
        scene += sum(backdrop(source, len(scene), rng.uniform(15, 25)) for source in backdrops)
        found = list(heard(listener, pcm(scene)))
        answers = [each for each in found if each[0].mode != "keyword"]
        accepted = [result.text for result, _, _ in answers if result.verdict == "accept"]
        counts["n"] += 1
        counts["woken"] += len(found) > len(answers)
        counts["right"] += accepted == [text]
        counts["wrong"] += any(other != text for other in accepted)
        delays += [when - len(spoken) / RATE for result, when, _ in answers if result.text == text]
        costs += [spent for _, _, spent in answers]
        seconds += len(scene) / RATE
    shares = {name: counts[name] / counts["n"] for name in ("woken", "right", "wrong")}
    timing = {"seconds_to_answer": median(delays), "cpu_to_answer": median(costs)}
    report({"task": "television", "network": network, "minutes": seconds / 60, "n": counts["n"], **shares, **timing})


@main.command()
@click.argument("wakes", type=manifest)
@click.argument("noise", type=manifest)
@click.argument("talk", type=manifest, nargs=-1, required=True)
@click.option("--phrase", "phrases", multiple=True, help="One of the texts of WAKES. By default, each in turn.")
@minutes_option
@network_option
def waking(
    wakes: Path, noise: Path, talk: tuple[Path, ...], phrases: tuple[str, ...], minutes: float, network: str
) -> None:
    """For each phrase: misses in noise 10 dB down, false wakes in other talk, and the CPU that waiting takes."""
    calls, noises = clips(wakes), cycle(clips(noise))
    for phrase in phrases or sorted({text for text, _ in calls}):
        listener = WakeListener(phrase, accept=THRESHOLDS[0], network=network)
        true = []
        for call in (np.pad(levelled(path), RATE) for text, path in calls if text == phrase):
            hits = listener.feed(pcm(call + backdrop(noises, len(call), 10))) + listener.close()
            true.append(max((hit.confidence or 0.0 for hit in hits), default=0.0))
        others = [(text, path) for text, path in clips(*talk) if f" {phrase} " not in f" {text} "]
        false, seconds, spent = [], 0.0, 0.0
        for audio in first_minutes(others, minutes):
            before = time.process_time()
            false += [result.confidence for result, _, _ in heard(listener, audio)]
            spent += time.process_time() - before
            seconds += len(audio) / RATE
        stock = stock_cost(phrase, np.concatenate(list(first_minutes(others, min(minutes, STOCK_SECONDS / 60)))))
        by_threshold = {
            str(threshold): {
                "missed": np.mean(np.array(true) < threshold),
                "false_per_hour": np.sum(np.array(false) >= threshold) * 3600 / seconds,
            }
            for threshold in THRESHOLDS
        }
        cost = {"cpu": spent / seconds, "stock_cpu": stock}
        report(
            {"task": "waking", "network": network, "phrase": phrase, "hours": seconds / 3600, **cost, **by_threshold}
        )


if __name__ == "__main__":
    main()
