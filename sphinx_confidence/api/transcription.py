"""One call from audio to a result."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sphinx_confidence.api.stretches import Stretch, stretches
from sphinx_confidence.decoding.cache import decoder_for
from sphinx_confidence.formats.audio import Audio, stream_audio
from sphinx_confidence.records import Mode, OovRegion, Result, Tag, Word
from sphinx_confidence.scoring.verdicts import joint_verdict

if TYPE_CHECKING:
    from sphinx_confidence import Decoder


def transcribe(
    audio: Audio,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    track: int | None = None,
    **options: Any,
) -> Result:
    """The words of a file or an array, with times and confidences.

    `sample_rate` is an array's own rate, if it is not the decoder's. `options` are the keyword arguments of `Decoder`.
    `channel` picks one channel, counted from 0, in place of their mix, and `track` one of a file's sound tracks.
    Audio of more than 30 seconds is split at pauses, and the results are joined. Under a grammar it is one
    sentence, of up to ten minutes.
    """
    decoder = decoder_for(options)
    rate = int(decoder.config["samprate"])
    blocks = stream_audio(audio, rate, sample_rate=sample_rate, channel=channel, track=track)
    name = os.fspath(audio) if isinstance(audio, str | os.PathLike) else "the array"
    return join([decode(decoder, stretch) for stretch in stretches(blocks, rate, decoder.search_mode(), name)])


def decode(decoder: "Decoder", stretch: Stretch) -> Result:
    decoder.reinit_feat()  # or the noise estimate would carry over from whatever came before
    decoder.start_utt()
    try:
        if len(stretch.samples):
            decoder.process_raw(stretch.samples.tobytes(), full_utt=True)
    finally:
        decoder.end_utt()  # the decoder is used again, also after Ctrl-C
    result = decoder.result()
    return result.shifted(stretch.start) if stretch.start else result


def join(results: Sequence[Result]) -> Result:
    """Consecutive stretches as one utterance. Stretches in which nothing was heard count only towards its length."""
    spoken = [result for result in results if result.words] or results[:1]
    whole = replace(spoken[0], start=results[0].start, end=results[-1].end)
    if len(spoken) == 1:
        return whole
    words: list[Word] = []
    regions: list[OovRegion] = []
    tags: list[Tag] = []
    for result in spoken:
        tags += (replace(tag, first=tag.first + len(words), last=tag.last + len(words)) for tag in result.tags)
        regions += (replace(r, first=r.first + len(words), last=r.last + len(words)) for r in result.oov_regions)
        words += result.words
    confidences = [result.confidence for result in spoken]
    return replace(
        whole,
        words=tuple(words),
        oov_regions=tuple(regions),
        tags=tuple(tags),
        alternatives=(),
        extra_speech=tuple(part for result in spoken for part in result.extra_speech),
        prob=_combined([result.prob for result in spoken], math.prod),
        confidence=_combined(confidences, max if whole.mode == Mode.KEYWORD else math.prod),
        expected_accuracy=_mean((result.expected_accuracy, len(result.words)) for result in spoken),
        out_of_domain=_mean((result.out_of_domain, result.end - result.start) for result in spoken),
        verdict=joint_verdict(whole.mode, [result.verdict for result in spoken]),
    )


def _combined(values: list[float | None], combine: Callable[[list[float]], float]) -> float | None:
    return None if None in values else combine([value for value in values if value is not None])


def _mean(weighted: Iterable[tuple[float | None, float]]) -> float | None:
    known = [(value, weight) for value, weight in weighted if value is not None]
    total = sum(weight for _, weight in known)
    return sum(value * weight for value, weight in known) / total if total else None
