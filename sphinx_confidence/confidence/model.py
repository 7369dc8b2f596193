"""A confidence model: what was fitted, and the acoustic model that it was fitted for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from sphinx_confidence.acoustics.frontend import Filterbank
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.arrays import Floats, sigmoid
from sphinx_confidence.confidence.sugeno import PaperFis, Sugeno
from sphinx_confidence.measures.catalogue import MEASURES, Group
from sphinx_confidence.measures.evidence import ModelParts
from sphinx_confidence.measures.paper import Measures, drawn_durations, drawn_likelihoods
from sphinx_confidence.records import Mode, SpanModel, Thresholds

FRAME_RATE_RANGE = 1.3  # within this factor, another frame rate is just faster or slower speech


@dataclass(frozen=True, eq=False)
class Baseline:
    """A linear classifier or tanh perceptron that `evaluate` compares the fuzzy system with."""

    inputs: tuple[str, ...]
    layers: tuple[Floats, ...]  # [input and then the bias, output]

    def __call__(self, measures: Mapping[str, Floats]) -> Floats:
        values = np.array([measures[name] for name in self.inputs]).T
        for layer in self.layers[:-1]:
            values = np.tanh(values @ layer[:-1] + layer[-1])
        return sigmoid(values @ self.layers[-1][:-1] + self.layers[-1][-1])[:, 0]


class Target(StrEnum):
    """What a fusion gives the probability of."""

    WORD = "word"  # the word is right
    PHONE = "phone"  # the phone is right
    COMPLETE = "complete"  # if all words are right, nothing else was said
    OOV = "oov"  # if the word is wrong, the speaker said one that the decoder cannot output
    OUT_OF_DOMAIN = "out_of_domain"  # the utterance is noise or another language
    UTTERANCE = "utterance"  # all words, or all tags, are right, and nothing else was said
    OTHER_WORD = "other_word"  # if the word is wrong, this candidate was said
    OTHER_SENTENCE = "other_sentence"  # if the sentence is wrong, this one of the grammar was said


@dataclass(frozen=True)
class Identity:
    """What tells acoustic models apart."""

    definition: int  # digest of the phones and their senones
    gaussians: int
    front_end: str
    frame_rate: int

    @classmethod
    def of(cls, model: AcousticModel, bank: Filterbank) -> "Identity":
        front_end = f"{bank.nfilt} bands, {bank.lowerf:.0f}-{bank.upperf:.0f} Hz, {bank.transform}, {bank.ncep} cepstra"
        return cls(model.mdef.digest, model.gaussians_digest, front_end, bank.frate)

    def is_related(self, other: "Identity") -> bool:
        """Returns whether the other is the same model, or an adapted copy of it."""
        similar_rate = 1 / FRAME_RATE_RANGE < self.frame_rate / other.frame_rate < FRAME_RATE_RANGE
        return (self.definition, self.front_end) == (other.definition, other.front_end) and similar_rate


@dataclass(frozen=True, eq=False)
class ModeModel:
    """The fusions and thresholds of one kind of search."""

    fusions: Mapping[Target, tuple[Sugeno, ...]]  # for each target, from most evidence to least
    accept: float
    reject: float
    oov: float  # flags an `oov_score` of this or more
    span: SpanModel

    def fusion(self, target: Target, measures: Measures) -> Sugeno | None:
        """Returns the target's first system that has all its inputs."""
        return next((system for system in self.fusions.get(target, ()) if measures.keys() >= set(system.inputs)), None)

    @cached_property
    def groups(self) -> frozenset[Group]:
        """The groups of the measures that its systems name."""
        return _groups_of(system for systems in self.fusions.values() for system in systems)

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.accept, self.reject)

    def portable(self) -> "ModeModel":
        fusions = {target: tuple(filter(_is_portable, systems)) for target, systems in self.fusions.items()}
        return replace(self, fusions=fusions)


@dataclass(frozen=True, eq=False)
class ConfidenceModel:
    identity: Identity
    parts: ModelParts
    paper: PaperFis
    modes: Mapping[Mode, ModeModel]
    baselines: Mapping[str, Baseline]
    corrected: Mapping[Mode, ModeModel] = field(default_factory=dict)  # for the second search's own words

    @cached_property
    def groups(self) -> frozenset[Group]:
        """The groups of the measures that its systems name. No others need be computed."""
        of_modes = (fitted.groups for fitted in (*self.modes.values(), *self.corrected.values()))
        return _groups_of(self.baselines.values()).union(*of_modes)

    def carried_over(self, model: AcousticModel, identity: Identity) -> "ConfidenceModel":
        """Returns what still applies to the given acoustic model, with the rest drawn from that model itself."""
        if not self.identity.is_related(identity):
            parts = ModelParts(drawn_likelihoods(model), drawn_durations(model), None, ())
            modes = {mode: fitted.portable() for mode, fitted in self.modes.items()}
            return ConfidenceModel(identity, parts, self.paper, modes, {})
        if identity.gaussians == self.identity.gaussians:
            return self
        parts = replace(self.parts, likelihoods=drawn_likelihoods(model))
        return replace(self, identity=identity, parts=parts)


def _groups_of(systems: Iterable[Sugeno | Baseline]) -> frozenset[Group]:
    return frozenset(group for system in systems for name in system.inputs for group in MEASURES[name].groups)


def _is_portable(system: Sugeno) -> bool:
    return all(MEASURES[name].portable for name in system.inputs)
