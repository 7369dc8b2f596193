"""From a snapshot to scored words: run the network and the second search, measure, and fuse the measures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sphinx_confidence.acoustics import whisper
from sphinx_confidence.acoustics.frontend import Filterbank, batch_cepstra
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.acoustics.network import AdaptedWhisper, PhoneNetwork, Posteriors
from sphinx_confidence.arrays import Samples
from sphinx_confidence.confidence.fusion import Fuser, Scored, with_stock_probs
from sphinx_confidence.confidence.legacy import WhisperHead, add_rescored_measures
from sphinx_confidence.confidence.model import ModeModel
from sphinx_confidence.confidence.modelfile import model_for, with_thresholds
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.measures.catalogue import ALL_GROUPS, Group
from sphinx_confidence.measures.evidence import Evidence, ModelParts, Search, gather
from sphinx_confidence.measures.network import NetworkOutput
from sphinx_confidence.options import Options
from sphinx_confidence.records import InputError, Mode
from sphinx_confidence.search.dictation import (
    CLOSED_WEIGHTS,
    ExpandedLattice,
    Language,
    expand,
    ngram_log_probs,
    rescore,
)
from sphinx_confidence.search.grammar import GrammarSearch
from sphinx_confidence.search.lattice import SearchResult, word_links
from sphinx_confidence.search.proposals import propose
from sphinx_confidence.search.scores import FrameScores, frame_scores, gaussian_posteriors
from sphinx_confidence.snapshot import LanguageScores, Snapshot

if TYPE_CHECKING:
    from sphinx_confidence.acoustics.whisper_decoder import HeardWord
    from sphinx_confidence.search.transcript import Speller


LEAST_SPEECH_FRAMES = 6.0  # a grammar would turn even silence into a sentence

Recognise = Callable[[Samples], "Sequence[HeardWord]"]  # Whisper's words for 16 kHz audio


def ask_whisper(samples: Samples) -> "Sequence[HeardWord]":
    from sphinx_confidence.acoustics.whisper_decoder import load_recogniser  # only the large network needs it

    return load_recogniser().recognise(samples)


class Scorer:
    """One confidence model, for one decoder's settings."""

    def __init__(self, config: Mapping[str, Any], options: Options) -> None:
        if config["logspec"] or config["smoothspec"]:
            raise InputError("log spectral features cannot be scored. Use a model with cepstra.")
        self.options = options
        self.bank = Filterbank.from_config(config)
        self.acoustic = load_acoustic_model(config)
        self.model = model_for(options, self.acoustic, self.bank)
        network = self.model.parts.network
        self.needs_samples = bool(network and network.needs_samples)
        if isinstance(network, AdaptedWhisper | WhisperHead):
            _ = network.encoder  # if it is missing, say so now
        if self.model.parts.asks_whisper:
            whisper.locate(whisper.VOCABULARY)  # likewise
        self.modes = {mode: with_thresholds(fitted, options) for mode, fitted in self.model.modes.items()}
        self.corrected = {mode: with_thresholds(fitted, options) for mode, fitted in self.model.corrected.items()}

    def posteriors(self, snapshot: Snapshot) -> Posteriors:
        """Returns the network's posteriors for the snapshot's frames, or without a network the Gaussians'."""
        network = self._network_for(snapshot)
        if not network:
            return gaussian_posteriors(self.acoustic, snapshot.cepstra)
        frames, bank = len(snapshot.log_mel), self.bank
        if not network.needs_samples or (bank.samprate, bank.frame_shift) == (whisper.RATE, whisper.SHIFT):
            return network.posteriors(snapshot.log_mel, snapshot.samples)
        seconds = np.arange(frames) * bank.frame_shift / bank.samprate
        steps = (seconds * whisper.RATE / whisper.SHIFT).round().astype(int)
        return network.posteriors(np.empty((steps[-1] + 1, 0)), self.whisper_samples(snapshot)).at(steps)

    def whisper_samples(self, snapshot: Snapshot) -> Samples:
        """Returns the samples under the snapshot's frames, at Whisper's rate."""
        assert snapshot.samples is not None
        samples = snapshot.samples[self.bank.samples_under(slice(0, len(snapshot.log_mel)))]
        if self.bank.samprate == whisper.RATE:
            return samples
        import soxr  # few decoders have another rate

        return soxr.resample(samples, self.bank.samprate, whisper.RATE)

    def frame_scores(self, posteriors: Posteriors) -> FrameScores:
        """Returns the scores that the second search runs on, for what `posteriors` has returned."""
        network = self.model.parts.network
        return frame_scores(posteriors, network.log_priors if network else 0.0, self.acoustic.mdef)

    def foreground(self, posteriors: Posteriors) -> Posteriors:
        """Returns the posteriors of the main voice alone: another one behind it is a pause."""
        mdef = self.acoustic.mdef
        return posteriors.foreground(mdef.fillers.repeat(mdef.states_per_phone), mdef.silence * mdef.states_per_phone)

    def score_utterance(
        self,
        snapshot: Snapshot,
        search: Search = None,
        posteriors: Posteriors | None = None,
        recognise: Recognise = ask_whisper,
    ) -> "ScoredUtterance":
        """Returns the snapshot, heard and searched again. `posteriors` are the network's, if the caller has them."""
        parts, mdef = self.model.parts, self.acoustic.mdef
        network = parts.network if posteriors else self._network_for(snapshot)
        if not network:
            return ScoredUtterance(self, snapshot, search, None, None)
        posteriors = posteriors or self.posteriors(snapshot)
        if snapshot.mode in (Mode.GRAMMAR, Mode.KEYWORD):
            posteriors = self.foreground(posteriors)
        output = NetworkOutput.of(posteriors, network.log_priors, mdef)
        vocabulary = search.vocabulary if isinstance(search, Language) else None
        if parts.asks_whisper and snapshot.lattice and vocabulary and vocabulary.open:
            output = self.with_transcript(output, snapshot, vocabulary.open, recognise)
        output = replace(output, search_result=run_second_search(output, snapshot, search, parts, mdef))
        second = corrected_snapshot(snapshot, search, output, self.bank)
        return ScoredUtterance(self, snapshot, search, output, second, recognise)

    def with_transcript(
        self, output: NetworkOutput, snapshot: Snapshot, speller: "Speller", recognise: Recognise
    ) -> NetworkOutput:
        """Returns the output with Whisper's words aligned."""
        from sphinx_confidence.search.transcript import align_transcript  # only the large network needs it

        heard = recognise(self.whisper_samples(snapshot))
        transcript = align_transcript(heard, speller, output.scores, self.acoustic.mdef, self.bank.frate)
        return replace(output, transcript=transcript)

    def _network_for(self, snapshot: Snapshot) -> PhoneNetwork | None:
        """Returns the network, unless it needs samples and the caller has fed the decoder cepstra."""
        return None if self.needs_samples and snapshot.samples is None else self.model.parts.network


def run_second_search(
    network_output: NetworkOutput, snapshot: Snapshot, search: Search, parts: ModelParts, mdef: ModelDefinition
) -> SearchResult | None:
    """Returns the second search's result, if there is a grammar or a lattice to search."""
    if isinstance(search, GrammarSearch):
        return search(network_output.scores, [base_word(token.word) for token in snapshot.words])
    if not snapshot.lattice or search is None or parts.rescoring is None:
        return None
    return rescore(expansion(network_output, snapshot, search, parts, mdef), parts.rescoring)


def expansion(
    network_output: NetworkOutput, snapshot: Snapshot, language: Language, parts: ModelParts, mdef: ModelDefinition
) -> ExpandedLattice:
    """Returns the second search's lattice, for a snapshot that has the stock one."""
    lattice, scores = snapshot.lattice, network_output.scores
    assert lattice and parts.rescoring is not None
    proposals = propose(lattice, snapshot.tokens, language.vocabulary, scores, mdef, network_output.transcript)
    weights = parts.rescoring if parts.has_open_search else CLOSED_WEIGHTS
    return expand(proposals, word_links(lattice, lattice.posteriors), scores, mdef, language.model, weights)


def corrected_snapshot(
    snapshot: Snapshot, search: Search, network_output: NetworkOutput, bank: Filterbank
) -> Snapshot | None:
    """Returns the second search's words, if any, as a snapshot, so that they are measured like the decoder's."""
    if not network_output.search_result:
        return None
    corrected = replace(snapshot, tokens=network_output.search_result.tokens)
    if isinstance(search, Language) and snapshot.language:
        log_probs = ngram_log_probs(search.model, [token.word for token in corrected.words])
        return replace(corrected, language=LanguageScores(snapshot.language.signature, log_probs))
    if network_output.speech @ network_output.speech < LEAST_SPEECH_FRAMES:
        return replace(corrected, tokens=())
    # Nothing of the decoder's is left, so its live cepstral mean need not be put up with either.
    return replace(corrected, cepstra=batch_cepstra(snapshot.log_mel @ bank.to_cepstra))


@dataclass(frozen=True, eq=False)
class ScoredUtterance:
    """A snapshot that has been heard, and that needs nothing more from the decoder. Its words are scored on request."""

    scorer: Scorer
    snapshot: Snapshot
    search: Search
    network_output: NetworkOutput | None
    second: Snapshot | None  # with the second search's words
    recognise: Recognise = ask_whisper

    @cached_property
    def stock(self) -> Scored:
        """The decoder's own words."""
        return self.score(self.snapshot, self.scorer.modes[self.snapshot.mode])

    @cached_property
    def corrected(self) -> Scored | None:
        """The second search's words; None if it did not run, or the model has no fusions for them."""
        fitted = self.scorer.corrected.get(self.snapshot.mode)
        if not fitted or not self.second:
            return None
        scored = self.score(self.second, fitted)
        if Group.WHISPER in fitted.groups and scored.confidence >= fitted.reject and (rivalled := self.with_rival()):
            scored = rivalled.score(self.second, fitted)  # it is slow, and so comes last
        return replace(scored, words=with_stock_probs(scored.words, self.snapshot, self.scorer.bank.frate))

    def with_rival(self) -> "ScoredUtterance | None":
        """Returns a command with Whisper's words beside it, which may be those that the grammar lacks.

        None if Whisper cannot judge. It would object to any word of the user's own, which it cannot spell.
        """
        output, search = self.network_output, self.search
        if not (output and self.second and isinstance(search, GrammarSearch) and self.scorer.model.parts.asks_whisper):
            return None
        names = [base_word(token.word) for token in self.second.words]
        if not names or search.added.intersection(names):
            return None
        return replace(self, network_output=self.scorer.with_transcript(output, self.snapshot, search, self.recognise))

    def measure(self, snapshot: Snapshot, groups: frozenset[Group] = ALL_GROUPS) -> Evidence:
        """Returns the evidence for `self.snapshot` or `self.second`."""
        acoustic, parts, output = self.scorer.acoustic, self.scorer.model.parts, self.network_output
        stock = self.snapshot if snapshot is self.second else None
        evidence = gather(acoustic, parts, snapshot, self.search, output, stock, groups)
        if Group.RESCORING in groups and snapshot.lattice and parts.network and output and not output.search_result:
            add_rescored_measures(evidence, snapshot.lattice, output, parts.network, acoustic.mdef)
        return evidence

    def score(self, snapshot: Snapshot, fitted: ModeModel) -> Scored:
        if not snapshot.words:
            return Scored(())
        scorer = self.scorer
        evidence, mdef = self.measure(snapshot, scorer.model.groups), scorer.acoustic.mdef
        fuser = Fuser(fitted, scorer.model.paper, scorer.options, mdef, scorer.bank.frate, snapshot, evidence)
        return fuser.score(self.search, self.network_output)
