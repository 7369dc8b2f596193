"""Decoding a stretch while it is spoken, so that little work is left when it ends."""

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import FrontEnd
from sphinx_confidence.api.stretches import Stretch
from sphinx_confidence.api.transcription import decode
from sphinx_confidence.arrays import Samples
from sphinx_confidence.decoding.decoder import Decoder
from sphinx_confidence.records import Result


class LiveDecoder:
    """Follows one stretch at a time, with a decoder that nobody else uses.

    A streaming decoder cannot know the utterance's cepstral mean, and PocketSphinx's first guess can double the
    errors. So the mean is measured on the audio that has come when `follow` is first called.
    """

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        config = decoder.config
        self.rate = int(config["samprate"])
        self._bank = Filterbank.from_config(config)
        self._has_mean = config["cmn"] != "none"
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

    def so_far(self) -> Result:
        """The provisional result of the stretch that is being followed."""
        return Result() if self._start is None else self._decoder.result().shifted(self._start)

    def settled_seconds(self) -> float:
        """For how much of the latest audio the words have stayed the same; 0 without words. Ask after each `follow`."""
        hypothesis = None if self._start is None else self._decoder.hyp()
        text = hypothesis.hypstr if hypothesis else ""
        if not text or text != self._text:
            self._text = text
            self._changed = self._taken
        return (self._taken - self._changed) / self.rate

    def finish(self, stretch: Stretch) -> Result:
        """The result of a stretch that has ended. One that was not followed is decoded whole."""
        if stretch.start != self._start:
            self.abandon()
            return decode(self._decoder, stretch)
        self._catch_up(stretch)
        self._end_utterance()
        return self._decoder.result().shifted(stretch.start)

    def abandon(self) -> None:
        """Stops following, without a result."""
        if self._start is not None:
            self._end_utterance()

    def _begin(self, stretch: Stretch) -> None:
        self.abandon()
        self._decoder.reinit_feat()  # so that no result depends on the stretches before it
        if self._has_mean:
            self._set_mean(stretch.samples)
        self._decoder.start_utt()
        self._start = stretch.start
        self._taken = self._changed = 0
        self._text = ""

    def _set_mean(self, samples: Samples) -> None:
        cepstra = FrontEnd(self._bank).feed(samples) @ self._bank.to_cepstra
        audible = cepstra[cepstra[:, 0] >= 0]  # as in the decoder, digital silence does not count
        if len(audible):
            self._decoder.set_cmn(",".join(f"{value:.4f}" for value in audible.mean(axis=0)))

    def _catch_up(self, stretch: Stretch) -> None:
        if len(stretch.samples) > self._taken:
            self._decoder.process_raw(stretch.samples[self._taken :].tobytes())
            self._taken = len(stretch.samples)

    def _end_utterance(self) -> None:
        self._start = None
        self._decoder.end_utt()
