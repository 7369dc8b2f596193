"""The recording as short MP3 clips. The browser decodes only those that it plays, so a long page opens at once."""

import base64
import io
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.outputs.values import seconds
from sphinx_confidence.formats.transcript import Transcript

RATE = 16000
BYTES_PER_SECOND = 2 * RATE
CLIP_SECONDS = 20
MP3_COMPRESSION = 0.9

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Clip:
    start: float
    end: float
    mp3: str  # in base64


def clips(transcript: Transcript) -> Iterator[Clip]:
    """A page is still of use without its audio, so audio that cannot be read again is only a warning."""
    if transcript.path is None or not transcript.path.is_file():  # a pipe cannot be read twice
        return
    try:
        for index, pcm in enumerate(_pcm(transcript.path, transcript)):
            start = transcript.offset + index * CLIP_SECONDS
            yield Clip(seconds(start), seconds(start + len(pcm) / BYTES_PER_SECOND), _mp3(pcm))
    except InputError as error:
        logger.warning("The page lacks audio: %s", error)


def _pcm(path: Path, transcript: Transcript) -> Iterator[bytearray]:
    from sphinx_confidence.formats.audio import stream_audio

    size = CLIP_SECONDS * BYTES_PER_SECOND
    pending = bytearray()
    for block in stream_audio(path, RATE, transcript.offset, transcript.duration, channel=transcript.channel):
        pending += block.tobytes()
        while len(pending) >= size:
            yield pending[:size]
            del pending[:size]
    if pending:
        yield pending


def _mp3(pcm: bytearray) -> str:
    """Every browser decodes MP3. At a variable bit rate it has the header that keeps times exact."""
    import soundfile

    mp3 = io.BytesIO()
    with soundfile.SoundFile(
        mp3, "w", RATE, 1, format="MP3", compression_level=MP3_COMPRESSION, bitrate_mode="VARIABLE"
    ) as file:
        file.buffer_write(pcm, "int16")
    return base64.b64encode(mp3.getvalue()).decode()
