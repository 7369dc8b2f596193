"""Time and memory of `align` on one long recording, made by joining a manifest's rows. Run it on an idle machine."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import resource
import tempfile
import time
from pathlib import Path

import click
import soundfile

from sphinx_confidence import align
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.formats.manifests import read_manifest

RATE = 16000


@click.command()
@click.argument("manifest", type=click.Path(exists=True, path_type=Path))
@click.option("--minutes", default=60.0)
@click.option("--network", default="small")
def main(manifest: Path, minutes: float, network: str) -> None:
    texts = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.wav")
        with soundfile.SoundFile(path, "w", RATE, 1) as file:
            for recording in read_manifest(manifest):
                if file.frames >= minutes * 60 * RATE:
                    break
                file.write(read_audio(recording.path, RATE))
                texts.append(recording.text)
        started = time.process_time()
        result = align(path, " ".join(texts), network=network)
        used = time.process_time() - started
    placed = sum(word.mark != "skipped" for word in result.words)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    click.echo(f"{result.end / 60:.0f} minutes: {placed} of {len(result.words)} words placed")
    click.echo(f"{used / result.end:.3f} CPU seconds per second of audio, {peak:.0f} MB at the peak")


if __name__ == "__main__":
    main()
