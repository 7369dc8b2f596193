"""What else may have been said: one phone changed, added or dropped, a common word that sounds alike, or nothing."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints, distinct, squash
from sphinx_confidence.lexicon.common import NO_PHONE, CommonWords, function_words, sound_alikes
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.search.edits import IMPOSSIBLE, Edit, Units, edit_gains
from sphinx_confidence.search.scores import FrameScores

CHANGES = 3  # phones that are tried in each phone's place
ADDITIONS = 2  # and before each phone
ALIKES = 6  # words that are tried in each word's place
INSERTIONS = 2  # short words that are tried between two words
LONGEST_ENDING = 3  # phones that a word before a pause is tried without
NAT = 10.0  # about as much of the frame scores is worth one nat of probability
USUAL_SLIP = -3.0  # the log rate of a slip that needs no allowance either way


@dataclass(frozen=True, eq=False)
class Slips:
    """The gain of each edit that was tried, in nats of frame score. Additions come before a phone or a pause."""

    changed_to: Ints  # [phone, change]; the last is the number of base phones, and stands for a dropped phone
    change_gains: Floats
    added: Ints  # [place, addition]
    addition_gains: Floats


@dataclass(frozen=True)
class SoundAlike:
    word: str
    gain: float
    log_prob: float


@dataclass(frozen=True, eq=False)
class Rivals:
    slips: Slips
    units: Units
    alikes: list[list[SoundAlike]]  # [word]
    omission_gains: Floats  # [word]
    insertion_gains: Floats  # [word]: of the best short word before or after it
    ending_gains: Floats  # [word]: of breaking it off, if a pause follows


def find_rivals(
    scores: FrameScores,
    phone_probabilities: Floats,
    words: Lexical,
    units: Units,
    common: CommonWords | None,
    mdef: ModelDefinition,
) -> Rivals:
    """The network's posteriors [frame, phone] propose the rivals, and an alignment of each decides."""
    summed = np.vstack([np.zeros(len(mdef.names)), (phone_probabilities * ~mdef.fillers).cumsum(axis=0)])

    def masses(starts: Ints, ends: Ints) -> Floats:
        return summed.take(ends, axis=0, mode="clip") - summed.take(starts, axis=0, mode="clip") - mdef.fillers

    own = units.of_phone
    in_place = masses(units.starts[own] - 1, units.ends[own] + 1)
    in_place[np.arange(len(own)), words.phones] = -1
    changed_to = np.argsort(-in_place, axis=1)[:, :CHANGES]
    places = np.arange(1, len(units.phones))
    between = masses(units.starts[places] - 7, units.starts[places] + 7)
    between[places - 1, units.phones[places]] = between[places - 1, units.phones[places - 1]] = -1
    added = np.argsort(-between, axis=1)[:, :ADDITIONS]
    firsts, lasts = own[words.first_phones].tolist(), (own[words.first_phones + words.sizes - 1] + 1).tolist()
    in_word = masses(words.starts - 5, words.starts + words.lengths + 5)
    entries = [
        _likeliest_alikes(common, tuple(units.phones[first:last].tolist()), mass) if common else []
        for first, last, mass in zip(firsts, lasts, in_word, strict=True)
    ]

    edits: list[Edit] = []
    for unit, phones in zip(own.tolist(), changed_to.tolist(), strict=True):
        edits += [*((unit, unit + 1, (phone,)) for phone in phones), (unit, unit + 1, ())]
    edits += [(unit, unit, (phone,)) for unit, phones in enumerate(added.tolist(), 1) for phone in phones]
    edits += [(first, last, ()) for first, last in zip(firsts, lasts, strict=True)]
    for first, last, chosen in zip(firsts, lasts, entries, strict=True):
        edits += [(first, last, common.pronunciation(entry)) for entry in chosen if common]
    joints = distinct(np.array(firsts), np.array(lasts))
    insertions = _insertions(common, joints, masses(units.starts[joints] - 12, units.starts[joints] + 12))
    endings: list[Edit] = [
        (last - dropped, last, ())
        for first, last in zip(firsts, lasts, strict=True)
        for dropped in range(1, min(LONGEST_ENDING + 1, last - first))
        if units.phones[last] == mdef.silence
    ]
    counts = np.cumsum([changed_to.size + len(own), added.size, len(firsts), sum(map(len, entries)), len(insertions)])
    gains_by_kind = np.split(edit_gains(scores, units, [*edits, *insertions, *endings], mdef), counts)
    changes, additions, omissions, others, inserted, ended = gains_by_kind
    inserted, ended = _best_by_end(insertions, inserted, units), _best_by_end(endings, ended, units)

    changed_to = np.column_stack([changed_to, np.full(len(own), len(mdef.names))])
    slips = Slips(changed_to, changes.reshape(changed_to.shape), added, additions.reshape(added.shape))
    gains = iter(others.tolist())
    alikes = [
        [SoundAlike(common.words[entry], next(gains), common.log_probs.item(entry)) for entry in chosen if common]
        for chosen in entries
    ]
    return Rivals(slips, units, alikes, omissions, np.maximum(inserted[firsts], inserted[lasts]), ended[lasts])


def rival_measures(rivals: Rivals, words: Lexical, names: list[str], slip_rates: Floats) -> tuple[Measures, Measures]:
    """Of the words and of the phones. A margin is how far the best rival falls short; below 0 it fits better.

    `slip_rates` [phone or none, phone or none] is the log of how often the network prefers the second to the first
    when the first is right. A slip that it often makes is allowed for, and one that it seldom makes counts more.
    """
    slips, own = rivals.slips, rivals.units.of_phone
    allowance = NAT / 2 * (slip_rates - USUAL_SLIP)
    changes = slips.change_gains - allowance[words.phones[:, None], slips.changed_to]
    additions = (slips.addition_gains - allowance[-1, slips.added]).max(axis=1)
    changed, dropped = changes[:, :-1].max(axis=1), changes[:, -1]
    beside = np.maximum(additions[own - 1], additions[own])
    worst = np.maximum(np.maximum(changed, dropped), beside)
    alikes = [
        [other for other in found if other.word != name] for found, name in zip(rivals.alikes, names, strict=True)
    ]
    alike = np.array([max((other.gain for other in found), default=IMPOSSIBLE) for found in alikes])
    # A rare word that fits a little better is less of a threat than a frequent one.
    likely = [max((other.gain + NAT / 4 * (other.log_prob + 9) for other in found), default=-80) for found in alikes]
    summed = np.add.reduceat(np.logaddexp(0, np.maximum(changed, dropped) / NAT), words.first_phones)
    phones = {
        "change_margin": _margin(changed),
        "plain_change_margin": _margin(slips.change_gains[:, :-1].max(axis=1)),
        "drop_margin": _margin(dropped),
        "addition_margin": _margin(beside),
    }
    measures = {f"worst_{name}": words.lowest(values) for name, values in phones.items()} | {
        "worst_slip_margin": words.lowest(_margin(worst)),
        "slip_evidence": np.log(summed + 0.01),
        "alike_margin": _margin(alike),
        "likely_alike_margin": _margin(np.array(likely)),
        "omission_margin": _margin(rivals.omission_gains),
        "insertion_margin": _margin(rivals.insertion_gains),
        "ending_margin": _margin(rivals.ending_gains),
        "broken_off": np.log1p(np.logaddexp(0, rivals.ending_gains / (NAT / 4))),
    }
    return measures, phones


def _margin(gains: Floats) -> Floats:
    """Beyond some distance, a rival is simply out of the question."""
    return squash(np.minimum(-gains, 80) / (2 * NAT))


def _insertions(common: CommonWords | None, joints: Ints, masses: Floats) -> list[Edit]:
    """The short words whose phones the network heard best around each joint, for masses [joint, phone]."""
    if not common:
        return []
    short = function_words(common)
    heard = np.full((len(joints), NO_PHONE + 1), np.inf)
    heard[:, : masses.shape[1]] = masses
    ranks = np.log(heard[:, short.phones].min(axis=1).clip(0.01, 4)) + 0.3 * short.log_probs + 0.5 * short.sizes
    chosen = np.argsort(-ranks, axis=1)[:, :INSERTIONS].tolist()
    return [
        (joint, joint, short.pronunciation(i)) for joint, own in zip(joints.tolist(), chosen, strict=True) for i in own
    ]


def _best_by_end(edits: list[Edit], gains: Floats, units: Units) -> Floats:
    """[unit]: the best gain of the edits that end before it."""
    best = np.full(len(units.phones), IMPOSSIBLE)
    np.maximum.at(best, np.array([edit[1] for edit in edits], dtype=np.intp), gains)
    return best


def _likeliest_alikes(common: CommonWords, phones: tuple[int, ...], masses: Floats) -> list[int]:
    """Those whose phones the network heard in the word's frames, in whatever order."""
    entries, distances = sound_alikes(common, phones)
    worth = np.zeros(NO_PHONE + 1)
    worth[: len(masses)] = np.log(np.maximum(masses, 0) + 0.05) - 0.5
    ranks = worth[common.phones[:, entries]].sum(axis=0) - distances + 0.2 * common.log_probs[entries]
    return entries[np.argsort(-ranks)[:ALIKES]].tolist()
