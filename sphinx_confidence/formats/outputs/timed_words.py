"""A transcript as CTM."""

from typing import TextIO

from sphinx_confidence.formats.ctm import CtmWord, write_ctm
from sphinx_confidence.formats.outputs.values import number
from sphinx_confidence.formats.transcript import Transcript


def write(transcript: Transcript, out: TextIO) -> None:
    file = _file_id(transcript)
    channel = transcript.ctm_channel or str((transcript.channel or 0) + 1)  # CTM counts from 1
    for result in transcript.results:
        spoken = sorted((word for word in result.words if word.mark != "skipped"), key=lambda word: word.start)
        write_ctm((CtmWord(file, channel, w.start, w.end - w.start, w.word, number(w.confidence)) for w in spoken), out)
        out.flush()


def _file_id(transcript: Transcript) -> str:
    """References name a recording without its suffix, and all its parts alike: `talk.wav@3.0` is `talk`."""
    suffix = transcript.path.suffix if transcript.path else ""
    return (suffix and transcript.name.rpartition(suffix)[0]) or transcript.name
