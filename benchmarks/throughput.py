"""Throughput of `transcribe` with one worker and with two, and its time and memory on long audio.

The audio is the synthetic example clip, repeated. Run it on an idle Linux machine with two cores or more.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).resolve().parent.parent
CLIP = ROOT / "examples" / "hello.wav"
GRAMMAR = ROOT / "tests" / "data" / "robot" / "robot.gram"


def measure(audio: Path, workers: int) -> tuple[float, float]:
    """Seconds on the clock, and the peak resident megabytes of the largest process, start-up included."""
    command = [sys.executable, "-m", "sphinx_confidence", "transcribe", str(audio), "--grammar", str(GRAMMAR)]
    start = time.perf_counter()
    process = subprocess.Popen([*command, "--format=json", f"--workers={workers}"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"transcribe failed on {audio}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def compare_workers(folder: Path, clips: int) -> None:
    for number in range(clips):
        shutil.copy(CLIP, folder / f"{number}.wav")
    (one, _), (two, _) = measure(folder, 1), measure(folder, 2)
    print(f"{clips} clips: {one:.1f} s with one worker, {two:.1f} s with two: {one / two:.2f} times the throughput")


def measure_long_audio(path: Path, minutes: float) -> None:
    samples, rate = soundfile.read(CLIP, dtype="int16")
    sentence = np.concatenate([samples, np.zeros(rate, dtype=np.int16)])
    with soundfile.SoundFile(path, "w", rate, 1) as file:
        for _ in range(round(minutes * 60 * rate / len(sentence))):
            file.write(sentence)
    seconds, megabytes = measure(path, 1)
    print(f"{minutes:g} minutes in one file, one worker: {seconds:.1f} s, {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=600)
    parser.add_argument("--minutes", type=float, nargs="*", default=[6, 60])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare_workers(Path(folder), arguments.clips)
        for minutes in arguments.minutes:
            measure_long_audio(Path(folder, "long.wav"), minutes)


if __name__ == "__main__":
    main()
