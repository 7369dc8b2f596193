"""From a snapshot to confidences: measure, fuse, and make records."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.model import AcousticModel, load_acoustic_model
from sphinx_confidence.arrays import Floats
from sphinx_confidence.errors import InputError
from sphinx_confidence.fusion.explain import explain
from sphinx_confidence.fusion.model import ConfidenceModel, Identity, ModeModel, Target
from sphinx_confidence.fusion.modelfile import default_model_path, read_model
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.evidence import Evidence, gather
from sphinx_confidence.measures.fused import phone_inputs, with_confidence
from sphinx_confidence.options import Options
from sphinx_confidence.records import Phone, Word
from sphinx_confidence.snapshot import GENERIC_OOV, Snapshot, Token


@dataclass(frozen=True)
class Scored:
    """The words of one snapshot, and what is known of them together."""

    words: tuple[Word, ...]
    heard: tuple[tuple[str, ...], ...] = ()  # for each word, a phone loop's phones; only when flagging OOV words
    complete: float = 1.0
    out_of_domain: float | None = None


class Scorer:
    def __init__(self, config: Mapping[str, Any], options: Options) -> None:
        if config["logspec"] or config["smoothspec"]:
            raise InputError("log spectral features cannot be scored. Use a model with cepstra.")
        self.options, self.frame_rate = options, config["frate"]
        self.acoustic = load_acoustic_model(config)
        identity = Identity.of(self.acoustic, Filterbank.from_config(config))
        path = Path(options.confidence_model or default_model_path()).absolute()
        changed = path.stat().st_mtime_ns if path.exists() else 0
        self.model = _model_for(path, changed, self.acoustic, identity, options.confidence_model is not None)
        self.modes = {mode: _with_thresholds(fitted, options) for mode, fitted in self.model.modes.items()}

    def measure(self, snapshot: Snapshot) -> Evidence:
        return gather(self.acoustic, self.model.instruments, snapshot)

    def score(self, snapshot: Snapshot) -> Scored:
        return self.fuse(snapshot, self.measure(snapshot))

    def fuse(self, snapshot: Snapshot, evidence: Evidence) -> Scored:
        fitted, options, tokens = self.modes[snapshot.mode], self.options, snapshot.words
        learned = fitted.fusion(Target.WORD, evidence.words)
        if learned is None:
            raise InputError(f"the confidence model has no fusion for this {snapshot.mode} result. Train it again.")
        system = self.model.paper if options.fusion == "paper" else learned
        generic = np.array([token.word.startswith(GENERIC_OOV) for token in tokens])
        possible = ~(evidence.silent | generic)
        calibrated = learned(evidence.words) * possible
        confidences = calibrated if system is learned else system(evidence.words) * possible
        measures = with_confidence(evidence.words, calibrated)

        oov_scores = self._oov_scores(fitted, measures, calibrated) * ~evidence.silent if options.flag_oov else None
        flags = generic if oov_scores is None else generic | (oov_scores >= fitted.oov)
        explanations = explain(system, measures) if options.explain else [None] * len(tokens)
        phones = self._phones(snapshot, evidence, calibrated, confidences)
        words = tuple(
            replace(
                bare_word(token, self.frame_rate),
                confidence=confidence,
                verdict=fitted.verdict(confidence),
                oov=bool(flags[i]) if options.flag_oov or options.generic_oov else None,
                oov_score=None if oov_scores is None else float(oov_scores[i]),
                phones=phones[i],
                explanation=explanations[i],
                acoustic_cm=measures["acoustic_cm"].item(i),
                duration_cm=measures["duration_cm"].item(i),
                hybrid_cm=measures["hybrid_cm"].item(i),
                lsr=measures["lsr"].item(i),
            )
            for i, (token, confidence) in enumerate(zip(tokens, confidences.tolist(), strict=True))
        )
        first = {name: values[:1] for name, values in measures.items()}
        complete, foreign = (fitted.fusion(target, first) for target in (Target.COMPLETE, Target.OUT_OF_DOMAIN))
        return Scored(
            words,
            self._heard(evidence) if flags.any() else (),
            complete(first).item() if complete and system is learned else 1.0,
            max(foreign(first).item(), float(evidence.silent.all())) if foreign else None,
        )

    def _oov_scores(self, fitted: ModeModel, measures: Measures, confidences: Floats) -> Floats:
        """Without a fusion, as in keyword search, whatever was said in place of the word is out of vocabulary."""
        system = fitted.fusion(Target.OOV, measures)
        return (1 - confidences) * (system(measures) if system else 1.0)

    def _phones(
        self, snapshot: Snapshot, evidence: Evidence, calibrated: Floats, confidences: Floats
    ) -> list[tuple[Phone, ...]]:
        words, path = evidence.lexical, evidence.path
        inputs = phone_inputs(evidence.phones, words.word_of_phone, calibrated)
        paper = self.options.fusion == "paper"
        system = self.model.paper if paper else self.modes[snapshot.mode].fusion(Target.PHONE, inputs)
        sure = (system(inputs) * ~evidence.silent[words.word_of_phone]) if system else confidences[words.word_of_phone]
        rate, edges = self.frame_rate, np.append(0, path.phone_lengths.cumsum()).tolist()
        phones: list[list[Phone]] = [[] for _ in words.starts]
        for i, (first, last) in enumerate(pairwise(edges)):
            start = words.frames.item(min(first, edges[-1] - 1)) + snapshot.first_frame
            end = start + last - first
            phone = Phone(
                name=self.acoustic.mdef.names[words.phones[i]],
                start=start / rate,
                end=end / rate,
                start_frame=start,
                end_frame=end - 1,
                confidence=sure.item(i),
                acoustic_cm=inputs["acoustic_cm"].item(i),
                duration_cm=inputs["duration_cm"].item(i),
                hybrid_cm=inputs["hybrid_cm"].item(i),
                states=tuple(path.senones[first:last].tolist()),
                frame_cm=tuple(evidence.frame_cm[first:last].tolist()),
            )
            phones[words.word_of_phone[i]].append(phone)
        return list(map(tuple, phones))

    def _heard(self, evidence: Evidence) -> tuple[tuple[str, ...], ...]:
        mdef, states = self.acoustic.mdef, evidence.heard
        phones = states // mdef.states_per_phone
        starts = np.flatnonzero(np.diff(phones, prepend=-1))
        middles = (starts + np.append(starts[1:], len(states))) // 2
        heard: list[list[str]] = [[] for _ in evidence.silent]
        for frame in middles[~mdef.fillers[phones[middles]]]:
            heard[evidence.lexical.word_of_frame[frame]].append(mdef.names[phones[frame]])
        return tuple(map(tuple, heard))


def bare_word(token: Token, frame_rate: float) -> Word:
    """Frames become seconds here."""
    return Word(
        base_word(token.word.strip()), token.start_frame / frame_rate, (token.end_frame + 1) / frame_rate, token.prob
    )


@lru_cache(maxsize=2)
def _model_for(path: Path, changed: int, acoustic: AcousticModel, identity: Identity, chosen: bool) -> ConfidenceModel:
    model = read_model(path)
    if chosen and not model.identity.is_related(identity):
        raise InputError(
            f"{path} was trained for another acoustic model or front end ({model.identity.front_end}). "
            "Use the one that it belongs to, or train a confidence model for this one."
        )
    return model.carried_over(acoustic, identity)


def _with_thresholds(fitted: ModeModel, options: Options) -> ModeModel:
    """A threshold that the user gives pushes the other one out of its way."""
    accept = max(fitted.accept, options.reject or 0) if options.accept is None else options.accept
    return replace(
        fitted, accept=accept, reject=min(fitted.reject, accept) if options.reject is None else options.reject
    )
