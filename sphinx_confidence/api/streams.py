"""What every listener needs: chunks of audio turned into stretches, and a decoder that follows a growing one."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import soxr

from sphinx_confidence.acoustics.frontend import Filterbank, FrontEnd
from sphinx_confidence.api.transcription import Progress, Splitter, Stretch, decode
from sphinx_confidence.arrays import Samples, to_samples
from sphinx_confidence.decoder.decoder import Decoder
from sphinx_confidence.grammars.graph import Arc
from sphinx_confidence.records import InputError, Result

Pcm = bytes | bytearray | memoryview | Samples

LOWEST_RATE = 4000
HIGHEST_RATE = 384000
BLOCK_BYTES = 1 << 16  # converted at once, so that a huge chunk costs no more memory


class PcmStream:
    """A stream of 16-bit little-endian mono samples, brought to the decoder's rate. A chunk may end inside a sample."""

    def __init__(self, source_rate: int, rate: int) -> None:
        if not (isinstance(source_rate, int | float | np.integer) and LOWEST_RATE <= source_rate <= HIGHEST_RATE):
            raise InputError(
                f"a sample rate of {source_rate!r} cannot be used. Give {LOWEST_RATE} to {HIGHEST_RATE} Hz."
            )
        self._resampler = soxr.ResampleStream(source_rate, rate, 1)
        self._odd_byte = b""

    def feed(self, chunk: Pcm) -> Iterator[Samples]:
        data = _bytes_of(chunk)
        for start in range(0, len(data), BLOCK_BYTES):
            block = self._odd_byte + data[start : start + BLOCK_BYTES]
            samples = np.frombuffer(block, "<i2", len(block) // 2)
            self._odd_byte = block[samples.nbytes :]
            yield to_samples(self._resampler.resample_chunk(samples.astype(np.float32)))

    def close(self) -> Samples:
        """Returns what the resampler still holds."""
        return to_samples(self._resampler.resample_chunk(np.zeros(0, dtype=np.float32), last=True))


def _bytes_of(chunk: Pcm) -> bytes:
    """Returns the chunk's bytes. It refuses floats and a second channel, which would be heard as noise."""
    if isinstance(chunk, bytes):
        return chunk
    array = np.asarray(chunk)
    if array.itemsize == 1 and array.ndim == 1:
        return array.tobytes()
    if array.dtype.kind != "i" or array.itemsize != 2 or array.size not in (0, *array.shape):
        raise InputError(f"cannot use {array.dtype} samples of shape {array.shape}. Give int16 samples of one channel.")
    return array.astype("<i2").tobytes()


class LiveDecoder:
    """Follows one stretch at a time, with a decoder that nobody else uses.

    A streaming decoder cannot know the utterance's cepstral mean, and PocketSphinx's first guess can double the
    errors. So the mean is measured on the audio that has come when `follow` is first called.
    """

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.mode = decoder.search_mode()
        self._onward: dict[int, list[Arc]] = defaultdict(list)  # from each node of the grammar
        grammar = decoder.active_grammar()
        self._ignored = set(chain(*grammar.ignored)) if grammar else set()
        if grammar and self._ignored:  # these words could always follow, and are not worth waiting for
            grammar = replace(grammar, ignored=())
        for arc in grammar.bare_graph.arcs if grammar else ():
            self._onward[arc.source].append(arc)
        config = decoder.config
        self.rate = int(config["samprate"])
        self._bank = Filterbank.from_config(config)
        self._has_cmn = config["cmn"] != "none"
        self._can_stream = not config["varnorm"] and config["agc"] == "none"  # these need the whole utterance
        self._start: float | None = None  # of the stretch that the decoder has begun
        self._taken = 0  # samples of it
        self._text = ""  # its words when they were last looked at
        self._changed = 0  # `_taken` when they last changed

    def follow(self, stretch: Stretch) -> None:
        """Takes what is new in a stretch that is still growing."""
        if not self._can_stream:
            return
        if stretch.start != self._start:
            self._begin(stretch)
        self._catch_up(stretch)

    def can_go_on(self, result: Result) -> bool:
        """Returns whether a longer sentence of the grammar may begin with the result's words."""
        nodes = {0}
        for word in result.words:
            reached = {arc.target for node in nodes for arc in self._onward[node] if arc.word == word.word}
            nodes = reached | nodes if word.word in self._ignored else reached
        return not nodes or any(self._onward[node] for node in nodes)

    def settled_seconds(self) -> float:
        """Returns for how long the words have stayed the same, or 0 without words. Ask after each `follow`."""
        hypothesis = None if self._start is None else self.decoder.hyp()
        text = hypothesis.hypstr if hypothesis else ""
        if not text or text != self._text:
            self._text = text
            self._changed = self._taken
        return (self._taken - self._changed) / self.rate

    def finish(self, stretch: Stretch) -> Result:
        """Returns the result of a stretch that has ended. One that was not followed is decoded whole."""
        if stretch.start != self._start:
            self.abandon()
            return decode(self.decoder, stretch)
        self._catch_up(stretch)
        self.abandon()
        return self.decoder.result().shifted(stretch.start)

    def abandon(self) -> None:
        """Stops following, and ends the decoder's utterance."""
        if self._start is not None:
            self._start = None
            self.decoder.end_utt()

    def _begin(self, stretch: Stretch) -> None:
        self.abandon()
        self.decoder.reinit_feat()  # so that no result depends on the stretches before it
        if self._has_cmn:
            self._set_cmn(stretch.samples)
        self.decoder.start_utt()
        self._start = stretch.start
        self._taken = self._changed = 0
        self._text = ""

    def _set_cmn(self, samples: Samples) -> None:
        cepstra = FrontEnd(self._bank).feed(samples) @ self._bank.to_cepstra
        audible = cepstra[cepstra[:, 0] >= 0]  # as in the decoder, digital silence does not count
        if len(audible):
            self.decoder.set_cmn(",".join(f"{value:.4f}" for value in audible.mean(axis=0)))

    def _catch_up(self, stretch: Stretch) -> None:
        if len(stretch.samples) > self._taken:
            self.decoder.process_raw(stretch.samples[self._taken :].tobytes())
            self._taken = len(stretch.samples)


class Stream(ABC):
    """Splits chunks of audio at pauses, and lets a subclass hear each stretch while it grows."""

    def __init__(self, sample_rate: int, model_rate: int, pause: float) -> None:
        self._sample_rate = sample_rate
        self._model_rate = model_rate
        self._pause = pause
        self.reset()

    def feed(self, pcm: Pcm) -> list[Result]:
        """Takes 16-bit mono samples, and returns the results that they complete, timed from the stream's start."""
        return self._hear_all(chain.from_iterable(map(self._splitter.feed, self._pcm.feed(pcm))))

    def close(self) -> list[Result]:
        """Ends the stream, and returns its last results. Any further audio begins a new stream."""
        results = self._hear_all(self._splitter.feed(self._pcm.close()))
        results += self._hear_all(self._splitter.close())
        self.reset()
        return results

    def reset(self, sample_rate: int | None = None) -> None:
        """Forgets the stream, with any speech in hand. The next one may have another sample rate."""
        sample_rate = self._sample_rate if sample_rate is None else sample_rate
        self._pcm = PcmStream(sample_rate, self._model_rate)
        self._sample_rate = sample_rate
        self._splitter = Splitter(self._model_rate, self._pause)

    def _hear_all(self, steps: Iterable[Progress]) -> list[Result]:
        return [result for progress in steps for result in self._hear(progress)]

    @abstractmethod
    def _hear(self, progress: Progress) -> Iterator[Result]:
        """Yields the results that the latest frame of the splitter's stretch completes."""
