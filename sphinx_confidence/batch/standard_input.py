"""Raw samples from a pipe."""

import io
import re
from collections.abc import Iterator

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.media import is_frame_stream

READ_BYTES = 1 << 16
HEAD_BYTES = 1 << 13  # several frames of any codec, yet less audio than the shortest stretch
SIGNATURES = (
    *(rb"RIF[FX]", rb"RF64", rb"riff", rb"FORM", rb"\.snd", rb"caff", rb"NIST_1A", rb"fLaC", rb"OggS", rb"wvpk"),
    *(rb"MAC ", rb"#!AMR", rb"FLV\x01", rb"ID3[\x02-\x04]\x00", rb"....(?:ftyp|styp|moov|mdat)"),
    rb"\x1a\x45\xdf\xa3",  # Matroska and WebM
    rb"\x30\x26\xb2\x75",  # Windows Media
    rb"\x00\x00\x01\xba",  # an MPEG program stream
    rb"G\x40[\x00\x11].{185}G.{187}G",  # an MPEG transport stream
    *(rb"\x1f\x8b\x08", rb"PK\x03\x04", rb"\xfd7zXZ", rb"\x28\xb5\x2f\xfd", rb"BZh.1AY"),  # archives
)
FILE_START = re.compile(b"|".join(SIGNATURES), re.DOTALL)


def raw_chunks(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """Bytes as they arrive. Any bytes pass for samples, so a file would be heard as noise if it were not refused."""
    chunk = stream.read(HEAD_BYTES)
    if FILE_START.match(chunk) or is_frame_stream(chunk):
        raise InputError(
            "standard input holds an audio file or compressed data, not raw samples. "
            "Give the file's name instead of -, or /dev/stdin to read it from the pipe."
        )
    while chunk:
        yield chunk
        chunk = stream.read1(READ_BYTES)
