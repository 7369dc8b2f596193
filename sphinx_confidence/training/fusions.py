"""Fit one search mode: a fusion for each target and each set of evidence that a result may come with."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from sklearn.metrics import precision_recall_curve

from sphinx_confidence.arrays import Bools, Floats, logit
from sphinx_confidence.fusion.model import ModeModel, Target
from sphinx_confidence.fusion.sugeno import Sugeno
from sphinx_confidence.measures.catalogue import MEASURES, Group
from sphinx_confidence.measures.fused import with_confidence
from sphinx_confidence.records import Mode, SpanModel
from sphinx_confidence.training.datasets import later_datasets, word_dataset
from sphinx_confidence.training.examples import Example
from sphinx_confidence.training.fuzzy.method import Dataset, Method
from sphinx_confidence.training.fuzzy.system import learn

PAPER_INPUTS = ("lsr", "hybrid_cm")
# Another acoustic model comes with another vocabulary and task, under which lengths and context mislead.
OWN_EVIDENCE = ("lattice_", "stock_prob", "base_", "worst_base_")
UTTERANCE_INPUTS = (
    *("utterance_", "log_words", "dynamic_range", "mean_offset", "sound_outside", "net_outside", "speech_"),
    *("worst_stretch_anywhere", "least_", "all_words", "meaning_posterior", "grammar_fit", "log_tags"),
    *("most_", "brief_background", "stock_same_", "stock_sentence_"),
)
# A word is as right with tags as without.
NOT_OF_WORDS = ("harmless_doubt", "meaning_posterior", "log_tags", "acted_on", "stock_same_meaning")
THRESHOLDS = {  # accept, reject
    Mode.DICTATION: (0.7, 0.3),
    Mode.GRAMMAR: (0.7, 0.2),
    Mode.KEYWORD: (0.5, 0.2),
    Mode.ALIGN: (0.6, 0.3),
    Mode.ALLPHONE: (0.7, 0.3),
}
LATER_TARGETS = {
    Mode.DICTATION: (Target.PHONE, Target.COMPLETE, Target.OOV, Target.OUT_OF_DOMAIN, Target.OTHER_WORD),
    Mode.GRAMMAR: (
        *(Target.PHONE, Target.UTTERANCE, Target.OOV, Target.OUT_OF_DOMAIN),
        *(Target.OTHER_WORD, Target.OTHER_SENTENCE),
    ),
    Mode.KEYWORD: (Target.PHONE,),
    Mode.ALIGN: (Target.PHONE, Target.UTTERANCE, Target.OTHER_WORD),
    Mode.ALLPHONE: (),
}
# With few examples and many weak inputs, all inputs under a strong ridge beat any selection of them.
WEAK_EVIDENCE = {Target.OOV: 1.0, Target.OUT_OF_DOMAIN: 0.04}
LOWEST_FLAG = 0.2  # of `oov_score`; below it, most flags are false however the rest score
LONGEST_SPAN = 6
# Whoever looks at an aligned text's phones has a learner before them, who gets far more wrong than our faulty texts.
MISREAD_PHONES = 0.15


@dataclass(frozen=True)
class Rung:
    """One set of evidence."""

    without: frozenset[Group] = frozenset()
    portable: bool = False
    word_inputs: tuple[str, ...] = ("",)  # prefixes of the names that the word's own fusion may take

    def inputs(self, names: Collection[str]) -> list[str]:
        known = ((name, MEASURES[name]) for name in sorted(names))
        return [name for name, kind in known if not kind.groups & self.without and kind.portable >= self.portable]


def ladder(mode: Mode, corrected: bool) -> list[Rung]:
    """From most evidence to least. The second search's own words always come with its evidence."""
    language, lattice = frozenset({Group.LANGUAGE}), frozenset({Group.LATTICE})
    network = frozenset({Group.NETWORK})  # it cannot hear cepstra that the caller has made
    if corrected:
        return [Rung(), Rung(language)]
    if mode == Mode.DICTATION:
        fitted = [Rung(), Rung(language), Rung(lattice), Rung(language | lattice), Rung(network)]
        return [*fitted, Rung(frozenset(), True, OWN_EVIDENCE), Rung(lattice, True, OWN_EVIDENCE)]
    # Where in the talk a keyword falls says nothing about it, and training would teach otherwise.
    without = frozenset({Group.CONTEXT} if mode == Mode.KEYWORD else ())
    return [Rung(without), Rung(without | {Group.SEARCH}), Rung(without | network), Rung(without, portable=True)]


def examples_for(rung: Rung, examples: Sequence[Example]) -> tuple[list[Example], list[str]]:
    """The examples that have all of this evidence, and the names of its measures."""
    names = rung.inputs({name for example in examples for name in example.words})
    needed = set(names)
    return [example for example in examples if example.words.keys() >= needed], names


def fit_mode(examples: Sequence[Example], method: Method) -> ModeModel | None:
    """For examples of one mode, all corrected or none. None if they are too few."""
    if not examples:
        return None
    mode = examples[0].mode
    fusions: dict[Target, list[Sugeno]] = {}
    tried: set[tuple[str, ...]] = set()
    settings = None
    for rung in ladder(mode, examples[0].corrected):
        usable, names = examples_for(rung, examples)
        if not usable or (Target.WORD, *names) in tried:
            continue
        tried.add((Target.WORD, *names))
        candidates = [name for name in names if name.startswith(rung.word_inputs) and name not in NOT_OF_WORDS]
        word = learn(word_dataset(usable), candidates, method, () if rung.portable else PAPER_INPUTS)
        if word is None:
            continue
        fusions.setdefault(Target.WORD, []).append(word)
        confidences = [word(example.words) for example in usable]
        for target, data in later_datasets(LATER_TARGETS[mode], usable, confidences):
            inputs = _later_inputs(target, rung, data)
            if inputs and (target, *inputs) not in tried and (system := _fit_later(target, data, inputs, method)):
                tried.add((target, *inputs))
                if (mode, target) == (Mode.ALIGN, Target.PHONE):
                    system = _assuming(system, data, MISREAD_PHONES)
                fusions.setdefault(target, []).append(system)
        if settings is None:
            settings = _oov_threshold(fusions.get(Target.OOV), usable, confidences), _span(usable, confidences)
    if settings is None:
        return None
    accept, reject = THRESHOLDS[mode]
    return ModeModel({target: tuple(systems) for target, systems in fusions.items()}, accept, reject, *settings)


def _later_inputs(target: Target, rung: Rung, data: Dataset) -> list[str]:
    if rung.portable and target in (Target.OTHER_WORD, Target.OTHER_SENTENCE):
        return []  # there are no candidates without a network
    names = rung.inputs(data.columns)
    if target in WEAK_EVIDENCE:
        names = [name for name in names if name != "mean_offset"]  # these trials are never streamed
    if target in (Target.COMPLETE, Target.UTTERANCE, Target.OUT_OF_DOMAIN):
        names = [name for name in names if name.startswith(UTTERANCE_INPUTS)]
    return names


def _fit_later(target: Target, data: Dataset, inputs: list[str], method: Method) -> Sugeno | None:
    if target in WEAK_EVIDENCE:
        method = replace(method, selection="all", ridge=WEAK_EVIDENCE[target] * np.sqrt(len(data.labels)))
    return learn(data, inputs, replace(method, inputs=None))


def _assuming(system: Sugeno, data: Dataset, wrong_share: float) -> Sugeno:
    """The system for another share of wrong input than its data had."""
    return system.rescaled(1.0, float(logit(np.array(1 - wrong_share)) - logit(data.labels.mean())))


def _oov_threshold(systems: list[Sugeno] | None, examples: Sequence[Example], confidences: Sequence[Floats]) -> float:
    """The one with the best F1."""
    spoken = [pair for pair in zip(examples, confidences, strict=True) if not pair[0].out_of_domain]
    if not systems:
        return 0.5
    scores = [(1 - sure) * systems[0](with_confidence(example.words, sure)) for example, sure in spoken]
    labels = np.concatenate([example.oov for example, _ in spoken])
    precision, recall, thresholds = precision_recall_curve(labels, np.concatenate(scores))
    best = thresholds[(precision * recall / (precision + recall + 1e-9))[:-1].argmax()]
    return max(round(float(best), 3), LOWEST_FLAG)


def _span(examples: Sequence[Example], confidences: Sequence[Floats]) -> SpanModel:
    rng, rows, right = np.random.default_rng(0), [], []
    for example, sure in zip(examples, confidences, strict=True):
        for first in range(len(sure) - 1):
            span = slice(first, first + rng.integers(2, LONGEST_SPAN + 1))
            rows.append(sure[span].tolist())
            right.append(example.right[span].all() and example.joined[span][1:].all())
    step = len(rows) // 5000 + 1
    candidates = [
        SpanModel(*point) for point in product((0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.3), (1.0, 0.995, 0.985, 0.97))
    ]
    return min(
        candidates, key=lambda model: _log_loss(np.array(list(map(model, rows[::step]))), np.array(right[::step]))
    )


def _log_loss(chances: Floats, labels: Bools) -> float:
    return float(-np.log(np.where(labels, chances, 1 - chances).clip(1e-4)).sum())
