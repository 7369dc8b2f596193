"""From a snapshot to scored words: hear it, measure it, and fuse the measures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.acoustics.networks import AdaptedWhisper, PhoneNetwork, WhisperHead, whisper
from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.errors import InputError
from sphinx_confidence.fusion.model import ModeModel
from sphinx_confidence.measures.corrected import corrected_snapshot
from sphinx_confidence.measures.evidence import Evidence, gather
from sphinx_confidence.measures.hearing import Hearing, searched
from sphinx_confidence.measures.instruments import Search
from sphinx_confidence.options import Options
from sphinx_confidence.records import Mode
from sphinx_confidence.scoring.fusing import Fuser, Scored, with_stock_probs
from sphinx_confidence.scoring.models import model_for, with_thresholds
from sphinx_confidence.search.scores import gaussian_posteriors
from sphinx_confidence.snapshot import Snapshot


class Scorer:
    """One confidence model, for one decoder's settings."""

    def __init__(self, config: Mapping[str, Any], options: Options) -> None:
        if config["logspec"] or config["smoothspec"]:
            raise InputError("log spectral features cannot be scored. Use a model with cepstra.")
        self.options = options
        self.bank = Filterbank.from_config(config)
        self.acoustic = load_acoustic_model(config)
        self.model = model_for(options, self.acoustic, self.bank)
        network = self.model.instruments.network
        self.needs_samples = bool(network and network.needs_samples)
        if isinstance(network, AdaptedWhisper | WhisperHead):
            _ = network.encoder  # if it is missing, say so now
        self.modes = {mode: with_thresholds(fitted, options) for mode, fitted in self.model.modes.items()}
        self.corrected = {mode: with_thresholds(fitted, options) for mode, fitted in self.model.corrected.items()}

    def posteriors(self, snapshot: Snapshot) -> Posteriors:
        """The network's posteriors for the snapshot's frames, or without a network those of the Gaussians."""
        network = self._network_for(snapshot)
        if not network:
            return gaussian_posteriors(self.acoustic, snapshot.cepstra)
        frames, bank = len(snapshot.log_mel), self.bank
        if not network.needs_samples or (bank.samprate, bank.frame_shift) == (whisper.RATE, whisper.SHIFT):
            return network.posteriors(snapshot.log_mel, snapshot.samples)
        import soxr  # few decoders have another rate

        assert snapshot.samples is not None
        samples = soxr.resample(snapshot.samples[bank.samples_under(slice(0, frames))], bank.samprate, whisper.RATE)
        steps = (
            (np.arange(frames) * bank.frame_shift / bank.samprate * whisper.RATE / whisper.SHIFT).round().astype(int)
        )
        return network.posteriors(np.empty((steps[-1] + 1, 0)), samples).at(steps)

    def foreground(self, posteriors: Posteriors) -> Posteriors:
        """The posteriors of the main voice alone: another one behind it is a pause."""
        mdef = self.acoustic.mdef
        return posteriors.foreground(mdef.fillers.repeat(mdef.states_per_phone), mdef.silence * mdef.states_per_phone)

    def examine(self, snapshot: Snapshot, search: Search = None, posteriors: Posteriors | None = None) -> "Examination":
        """`posteriors` are the network's for this snapshot, if the caller has them already."""
        instruments, mdef = self.model.instruments, self.acoustic.mdef
        network = instruments.network if posteriors else self._network_for(snapshot)
        if not network:
            return Examination(self, snapshot, search, None, None)
        posteriors = posteriors or self.posteriors(snapshot)
        if snapshot.mode in (Mode.GRAMMAR, Mode.KEYWORD):
            posteriors = self.foreground(posteriors)
        hearing = searched(Hearing.of(posteriors, network.log_priors, mdef), snapshot, search, instruments, mdef)
        return Examination(self, snapshot, search, hearing, corrected_snapshot(snapshot, search, hearing, self.bank))

    def _network_for(self, snapshot: Snapshot) -> PhoneNetwork | None:
        """None also if the network needs samples, and the caller has fed the decoder cepstra."""
        return None if self.needs_samples and snapshot.samples is None else self.model.instruments.network


@dataclass(frozen=True, eq=False)
class Examination:
    """A snapshot that has been heard, and that needs nothing more from the decoder. Its words are scored on request."""

    scorer: Scorer
    snapshot: Snapshot
    search: Search
    hearing: Hearing | None
    second: Snapshot | None  # with the second search's words

    @cached_property
    def stock(self) -> Scored:
        """The decoder's own words."""
        return self.score(self.snapshot, self.scorer.modes[self.snapshot.mode])

    @cached_property
    def corrected(self) -> Scored | None:
        """None if there was no second search, or the model has no fusions for its words."""
        fitted = self.scorer.corrected.get(self.snapshot.mode)
        if not fitted or not self.second:
            return None
        scored = self.score(self.second, fitted)
        return replace(scored, words=with_stock_probs(scored.words, self.snapshot, self.scorer.bank.frate))

    def measure(self, snapshot: Snapshot) -> Evidence:
        stock = self.snapshot if snapshot is self.second else None
        return gather(self.scorer.acoustic, self.scorer.model.instruments, snapshot, self.search, self.hearing, stock)

    def score(self, snapshot: Snapshot, fitted: ModeModel) -> Scored:
        if not snapshot.words:
            return Scored(())
        scorer = self.scorer
        fuser = Fuser(fitted, scorer.model.paper, scorer.options, scorer.acoustic.mdef, scorer.bank.frate)
        return fuser(snapshot, self.measure(snapshot), self.search, self.hearing)
