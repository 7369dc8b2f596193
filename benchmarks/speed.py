"""Measure time and memory beside stock's, and write the tables of docs/results.md. Run it on an idle Linux machine."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.common import RATE, Figures, Run, command, decode, decoder, samples, transcribed

PROGRAM = """
import sys
from {package} import Decoder
decoder = Decoder(**{options})
decoder.start_utt(), decoder.process_raw(sys.stdin.buffer.read(), full_utt=True), decoder.end_utt()
decoder.hyp(), list(decoder.seg())
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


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


main = command(__doc__, (speed, cost, startup), only={"stock": ()})

if __name__ == "__main__":
    main()
