"""Measure time and memory beside stock's, and write the tables of docs/results.md. Run it on an idle Linux machine."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pocketsphinx
import soundfile
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncTcpClient

from benchmarks.common import RATE, Figures, Run, command, decode, decoder, samples, tokens, transcribed
from sphinx_confidence import Decoder, Listener, align, transcribe
from sphinx_confidence.integrations.wyoming import Server

PROGRAM = """
import sys
from {package} import Decoder
decoder = Decoder(**{options})
decoder.start_utt(), decoder.process_raw(sys.stdin.buffer.read(), full_utt=True), decoder.end_utt()
decoder.hyp(), list(decoder.seg())
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
STOCK = partial(pocketsphinx.Decoder, loglevel="FATAL")
TRANSCRIBING = "transcribe all.wav --track 0", "transcribe clips -o out --words words.txt --oov-list list.txt"
COMMANDS = *TRANSCRIBING, "align all.wav all.srt --oov-list list.html", "check rows.csv -o kept --oov-list list.txt"


def _clips(run: Run, name: str, step: int) -> list[np.ndarray]:
    return [samples(row["path"]) for row in run.rows(name)[::step]]


def _race(sides: Sequence[Callable[..., Any]], clips: Sequence[np.ndarray], turns: int) -> tuple[np.ndarray, list]:
    """The least CPU seconds and the results of two sides, as [side][clip]. They take turns to go first."""
    fastest = np.full((2, len(clips)), np.inf)
    results = [[None] * len(clips) for _ in sides]
    for turn in range(turns):
        for j, clip in enumerate(clips):
            for i in (0, 1) if (turn + j) % 2 else (1, 0):
                started = time.process_time()
                results[i][j] = sides[i](clip)
                fastest[i, j] = min(fastest[i, j], time.process_time() - started)
    return fastest, results


def speed(run: Run) -> Figures:
    """The drop-in decoder's CPU time over stock's: best of four, median over clips."""
    report = {}
    for mode, clips, config in (
        ("dictation", _clips(run, "audiobooks", 25), {}),
        ("grammar", _clips(run, "commands", 4), {"grammar": tuple(run.setup["grammar"]), "lm": None}),
    ):
        pair = decoder(True, **config), decoder(False, **config, **run.options)
        (stock, ours), results = _race([partial(decode, side) for side in pair], clips, 4)
        words = [[(w["word"], w["span"], w["prob"]) for result in side for w in result["words"]] for side in results]
        report[mode] = {
            "ratio": np.median(ours / stock),
            "stock_xrt": stock.sum() * RATE / sum(map(len, clips)),
            "same_result": words[0] == words[1],
        }
    return report


def cost(run: Run) -> Figures:
    """`transcribe()`'s CPU time in dictation over stock's: the better of two turns."""
    clips = _clips(run, "audiobooks", 20)
    (stock, ours), _ = _race([partial(decode, decoder(True)), partial(transcribed, run.options)], clips, 2)
    return {"over_stock": ours.sum() / stock.sum(), "xrt": ours.sum() * RATE / sum(map(len, clips))}


def _new_process(package: str, options: dict[str, Any], clip: np.ndarray) -> tuple[float, float]:
    """Seconds on the clock, and megabytes at the peak."""
    program = PROGRAM.format(package=package, options=options)
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", program], input=clip.tobytes())
    return time.perf_counter() - started, int(peak) / 1024


def startup(run: Run) -> Figures:
    """A new process: its time to the result of one second, and its memory for 30."""
    word = samples(run.all_rows("commands")[0]["path"])
    talk = np.concatenate([samples(row["path"]) for row in run.all_rows("audiobooks")[::24]])[: 30 * RATE]
    report = {}
    for side, package, options in (("stock", "pocketsphinx", {}), ("ours", "sphinx_confidence", run.options)):
        seconds = min(_new_process(package, options, word)[0] for _ in range(3))
        report[side] = {"seconds": seconds, "megabytes": _new_process(package, options, talk)[1]}
    return report


def _cpu(action: Callable[[], Any]) -> tuple[float, Any]:
    """The CPU seconds of an action, with those of its child processes, and its value."""
    started = time.process_time() + sum(os.times()[2:4])
    value = action()
    return time.process_time() + sum(os.times()[2:4]) - started, value


def _timed(start: Callable[[], Any], use: Callable[[Any, np.ndarray], Any], clip: np.ndarray) -> Figures:
    """The better of two later utterances, and the start-up, with all that only the first utterance costs."""
    starting, made = _cpu(start)
    first, *later = (_cpu(partial(use, made, clip))[0] for _ in range(3))
    return {"start": starting + first - min(later), "each": min(later)}


def _listen(listener: Listener, clip: np.ndarray) -> list:
    return [*map(listener.feed, np.array_split(clip, len(clip) // 1024)), listener.close()]


async def _ask(server: Server, clip: np.ndarray) -> None:
    async with await server.start("127.0.0.1", 0) as own, AsyncTcpClient(*own.sockets[0].getsockname()) as client:
        for chunk in np.array_split(clip, len(clip) // 1024):
            await client.write_event(AudioChunk(RATE, 2, 1, chunk.tobytes()).event())
        await client.write_event(AudioStop().event())
        await client.read_event()


def _searches(run: Run, count: int, top: int, folder: Path) -> Figures:
    """A command to one of `count` devices, with a number up to `top`. `Decoder` goes first, and fills the caches."""
    subprocess.check_call(["flite", "-voice", "rms", "-t", "set hall north desk fan to seven", "-o", folder / "a.wav"])
    clip = np.pad(samples(folder / "a.wav"), (RATE // 2, RATE))
    parts = "hall den attic garden porch", "north south east west", "desk floor wall", "lamp fan light heater blind"
    names = [" ".join(words) for words in product(*map(str.split, parts))][:count]
    jsgf = f"#JSGF V1.0; grammar g; public <c> = set ({' | '.join(names)}) {{name}} to (0..{top}) {{level}};"
    lists = {"name": {"values": names}, "level": {"range": {"from": 0, "to": top}}}
    sentences = {"intents": {"Set": {"data": [{"sentences": ["set {name} to {level}"]}]}}, "lists": lists}
    digit = "(one | two | three | four | five | six | seven | eight | nine)"
    number = f"[{digit} thousand] [{digit} hundred] [twenty | thirty | forty | fifty] " * (top > 99) + digit
    (folder / "plain.gram").write_text(jsgf.replace(f"(0..{top})", f"({number})"))
    wake = [f"hey {name}" for name in names[: max(count // 30, 1)]]
    (folder / "wake.txt").write_text("".join(f"{phrase} /1e-20/\n" for phrase in wake))
    report = {"stock": _timed(partial(STOCK, jsgf=str(folder / "plain.gram"), bestpath=False), decode, clip)}
    for name, search in ("jsgf", {"jsgf": jsgf, "ignore": ["please"]}), ("sentences", {"sentences": sentences}):
        options, listener = search | run.options, Listener(lm=None, **run.options)
        report[name] = {
            "Decoder": _timed(partial(Decoder, loglevel="FATAL", **options), decode, clip),
            "transcribe": _timed(options.copy, lambda given, clip: transcribe(clip, **given), clip),
            "Listener": _timed(partial(Listener, **options), _listen, clip),
            "serve": _timed(partial(Server, options), lambda server, clip: asyncio.run(_ask(server, clip)), clip),
            "set_search": _cpu(partial(listener.set_search, **search))[0],
        }
    report["wake"] = _timed(partial(Listener, wake, jsgf=jsgf, **run.options), _listen, clip)
    return report | {"stock_wake": _timed(partial(STOCK, kws=str(folder / "wake.txt")), decode, clip)}


def _recordings(run: Run, count: int, folder: Path) -> Figures:
    """`count` recordings, in a folder and as one file. A command's time is that of all its processes."""
    rows = run.all_rows("audiobooks")[::24][:count]
    clips, texts = [samples(row["path"]) for row in rows], [" ".join(tokens(row["text"])) for row in rows]
    whole, text = np.concatenate(clips), " ".join(texts)
    (folder / "clips").mkdir()
    for path, clip in [("all.wav", whole), *((f"clips/{i}.wav", clip) for i, clip in enumerate(clips))]:
        soundfile.write(folder / path, clip, RATE)
    (folder / "rows.csv").write_text("path,text\n" + "".join(f"clips/{i}.wav,{t}\n" for i, t in enumerate(texts)))
    (folder / "all.srt").write_text(f"1\n00:00:00,000 --> 00:01:00,000\n{text}\n")
    (folder / "words.txt").write_text("\n".join(["kubernetes", *text.split()]))
    report = {"seconds": len(whole) / RATE, "stock_dictation": _cpu(lambda: decode(STOCK(), whole))[0]}
    report["align"] = _timed(run.options.copy, lambda given, clip: align(clip, text, **given), whole)
    program, network = [sys.executable, "-m", "sphinx_confidence"], ["--network", "large"] * (run.system == "large")
    call = partial(subprocess.run, cwd=folder, capture_output=True, check=True)
    return report | {line: _cpu(partial(call, [*program, *line.split(), *network]))[0] for line in COMMANDS}


def interfaces(run: Run) -> Figures:
    """CPU seconds of each interface beside stock's, for a small and a large input."""
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small = _searches(run, 3, 10, Path(one)) | _recordings(run, 1, Path(one))
        return {"small": small, "large": _searches(run, 300, 9999, Path(other)) | _recordings(run, 8, Path(other))}


main = command(__doc__, (speed, cost, startup, interfaces), only={"stock": ()})

if __name__ == "__main__":
    main()
