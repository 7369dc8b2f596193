"""Memory and open files over very many utterances, and over one very long one. Linux only."""

import tempfile
from pathlib import Path

import click
import numpy as np
import soundfile

from sphinx_confidence import Decoder

ROOT = Path(__file__).parent.parent
TASK = ROOT / "tests" / "data" / "robot"


def report(when: str) -> None:
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    files = len(list(Path("/proc/self/fd").iterdir())), len(list(Path(tempfile.gettempdir()).iterdir()))
    click.echo(
        f"{when}: {int(status['VmRSS'].split()[0]) / 1024:.1f} MB, {files[0]} open and {files[1]} temporary files"
    )


@click.command(help=__doc__)
@click.option("--utterances", default=10_000)
@click.option("--minutes", default=120)
def main(utterances: int, minutes: int) -> None:
    clip, _ = soundfile.read(ROOT / "examples" / "hello.wav", dtype="int16")
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        decoder = Decoder(dict=str(TASK / "robot.dict"), lm=str(TASK / "robot.lm"))
        for i in range(1, utterances + 1):
            decoder.start_utt()
            decoder.process_raw(clip[2000:6000].tobytes(), full_utt=True)
            decoder.end_utt()
            if decoder.hyp().confidence is None:
                raise click.ClickException(f"utterance {i} has no confidence")
            if i in (utterances // 10, utterances):
                report(f"After {i} utterances")

        decoder = Decoder(dict=str(TASK / "robot.dict"), keyphrase="turn left")
        minute = np.concatenate([clip, np.resize(clip[:22000], 60 * 16000 - len(clip))])
        decoder.start_utt()
        for i in range(1, minutes + 1):
            for piece in np.split(minute, 60):
                decoder.process_raw(piece.tobytes())
            if i in (minutes // 10, minutes):
                accepted = sum(word.verdict == "accept" for word in decoder.result().words)
                report(f"After {i} minutes of one keyword utterance, with {accepted} hits accepted")


if __name__ == "__main__":
    main()
