"""Fit what goes with a network: how often it slips, and the weights of the second search in dictation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.decoding.hook import Hook
from sphinx_confidence.decoding.searches import in_nats
from sphinx_confidence.formats.textfile import read_text
from sphinx_confidence.lexicon.common import LONGEST, NO_PHONE, CommonWords
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.measures.hearing import expansion
from sphinx_confidence.measures.instruments import Language
from sphinx_confidence.search.links import Links
from sphinx_confidence.search.rescoring import Expansion
from sphinx_confidence.search.weighing import USUAL_WEIGHTS
from sphinx_confidence.training.examples import Question, aligned_texts
from sphinx_confidence.training.forced import Utterance, force_align
from sphinx_confidence.training.measuring import source_digest
from sphinx_confidence.trials.cache import Arrays, Cache, content_key
from sphinx_confidence.trials.decodes import examinations, scorer_for, scorer_with
from sphinx_confidence.trials.trial import Trial

COMMON_WORDS = 30000  # pronunciations
UNSEEN_SLIPS = 0.3  # counted for every pair of phones
FIRST_STEPS = np.array([0.02, 0.15, 0.4, 0.5, 0.05, 0.3, 0.015, 0.01, 0.01, 0.003])  # from the usual weights
SHORTEST_PAUSE = 15  # frames; a word in the middle of one is an error
LOST_WORD = 0.03  # added to each spoken word's posterior, so that one that is hopeless weighs no more than this
EVALUATIONS = 100


def common_words(hook: Hook, mdef: ModelDefinition) -> CommonWords | None:
    """The likeliest words of the decoder's dictionary, by its language model."""
    if not (stock := hook.get_lm()) or not hook.config["dict"]:
        return None
    language = in_nats(stock.prob, hook.config["logbase"])
    lines = (line.split() for line in read_text(Path(hook.config["dict"])).splitlines())
    entries = [
        (language((base_word(word),)), base_word(word), [mdef.ids[phone] for phone in phones])
        for word, *phones in filter(None, lines)
        if 0 < len(phones) <= LONGEST and base_word(word).replace("'", "").isalpha() and mdef.ids.keys() >= set(phones)
    ]
    likeliest = sorted(entries, reverse=True)[:COMMON_WORDS]
    if not likeliest:
        return None
    log_probs, words, sounds = zip(*sorted(likeliest, key=lambda entry: len(entry[2])), strict=True)
    phones = np.array([own + [NO_PHONE] * (LONGEST - len(own)) for own in sounds], dtype=np.uint8).T.copy()
    return CommonWords(words, phones, np.array(list(map(len, sounds))), np.array(log_probs))


def count_slips(model: Path, question: Question, cache: Cache) -> Ints:
    """[phone or none, (phone or none, then the number of chances)]: how often an edit beats the true text."""

    def compute() -> Arrays:
        scorer = scorer_for({**question.trial.options, "confidence_model": model})
        none = len(scorer.acoustic.mdef.names)
        counts = np.zeros((none + 1, none + 2), dtype=np.int32)
        for examination, snapshot in aligned_texts(question, scorer, cache):
            evidence = examination.measure(snapshot)
            assert evidence.rivals
            slips, phones = evidence.rivals.slips, evidence.lexical.phones
            np.add.at(counts, (phones[:, None], slips.changed_to), slips.change_gains > 0)
            np.add.at(counts[none], slips.added, slips.addition_gains > 0)
            np.add.at(counts[:, -1], phones, 1)
            counts[none, -1] += len(slips.added)
        return {"counts": counts}

    key = ["slips", source_digest(), content_key(model), question.trial.key(), question.further]
    return cache.get(key, compute)["counts"]


def slip_rates(counts: Ints) -> Floats:
    """As `rival_measures` takes them. No pair is held to be rarer than one in a thousand."""
    return np.log((counts[:, :-1] + UNSEEN_SLIPS) / (counts[:, -1:] + 50)).clip(-7, None)


@dataclass(frozen=True, eq=False)
class LabelledLattice:
    sources: Ints  # [link]; node 0 starts every path, and node 1 ends it
    targets: Ints
    starts: Ints
    scores: Floats  # [link, score]
    spoken: Ints  # [link]: the word or pause of the transcript that it gets right, or -1


def label_lattice(model: Path, guide: Mapping[str, Any], trial: Trial, cache: Cache) -> LabelledLattice | None:
    """With the second search's links for this trial. None if there are none, or no alignment to label them by."""

    def compute() -> Arrays:
        scorer = scorer_with(model, guide)
        utterance = force_align(Trial(trial.recording, guide), cache)
        for examined in examinations(trial, scorer, cache):
            lattice, search = examined.snapshot.lattice, examined.search
            if utterance.alignment and examined.hearing and lattice and isinstance(search, Language):
                expanded = expansion(examined.hearing, examined.snapshot, search, scorer.acoustic.mdef)
                return vars(labelled(expanded, utterance))
        return {}

    arrays = cache.get(["lattice", source_digest(), content_key(model), trial.key(), trial.recording.text], compute)
    return LabelledLattice(**arrays) if arrays and len(arrays["sources"]) else None


def labelled(expanded: Expansion, utterance: Utterance) -> LabelledLattice:
    """A link gets a word right if it has its spelling and covers its middle. So does a filler a pause."""
    assert utterance.alignment
    proposals, links, said = expanded.proposals, expanded.links, utterance.alignment.word_spans
    gaps = np.concatenate([[0], said.ravel(), [len(expanded.fits)]]).reshape(-1, 2)
    pauses = gaps[gaps[:, 1] - gaps[:, 0] >= SHORTEST_PAUSE]
    names = np.array(proposals.words)[proposals.entries]
    spoken = np.full(len(names), -1)
    middles = np.concatenate([pauses, said]).mean(axis=1)
    for i, (word, middle) in enumerate(zip([""] * len(pauses) + list(utterance.words), middles, strict=True)):
        spoken[(names == word) & (proposals.starts <= middle) & (middle < proposals.ends)] = i
    scores = expanded.scores.astype(np.float32)
    return LabelledLattice(links.sources, links.targets, links.starts, scores, spoken[expanded.originals])


def fit_rescoring(lattices: Sequence[LabelledLattice]) -> Floats:
    """The weights that give the spoken words the highest posteriors. All lattices are searched as one."""
    if not lattices:
        return USUAL_WEIGHTS
    parts = np.arange(len(lattices)).repeat([len(lattice.starts) for lattice in lattices])
    first_nodes = np.cumsum([0, *(max(lattice.sources.max(), lattice.targets.max()) + 2 for lattice in lattices)])
    first_words = np.cumsum([0, *(lattice.spoken.max() + 1 for lattice in lattices)])
    order = np.argsort(np.concatenate([lattice.starts for lattice in lattices]), kind="stable")
    sources, targets, starts, scores, spoken = (
        np.concatenate([vars(lattice)[name] for lattice in lattices])[order] for name in vars(lattices[0])
    )
    parts = parts[order]
    links = Links(
        sources + first_nodes[parts], targets + first_nodes[parts], starts, first_nodes[:-1], first_nodes[:-1] + 1
    )
    right = np.flatnonzero(spoken >= 0)
    words = spoken[right] + first_words[parts[right]]

    def loss(steps: Floats) -> float:
        posteriors = links.posteriors(scores @ (USUAL_WEIGHTS + steps * FIRST_STEPS), parts)
        return -np.log(np.bincount(words, posteriors[right]) + LOST_WORD).sum()

    best = minimize(loss, np.zeros(len(FIRST_STEPS)), method="COBYQA", options={"maxfev": EVALUATIONS})
    return (USUAL_WEIGHTS + best.x * FIRST_STEPS).round(4)
