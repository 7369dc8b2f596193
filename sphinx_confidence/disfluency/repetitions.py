"""The spans that may be a repetition: tries and chains of them, each with its measures."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import find_peaks

from sphinx_confidence.arrays import Floats, Ints, group_means, logit, spans
from sphinx_confidence.disfluency.frames import (
    LONGEST_PAUSE,
    CandidateSpans,
    Frames,
    around,
    mean,
    run_before,
    smooth,
    sound_shares,
    surroundings,
    total,
    voicing_at_break,
)
from sphinx_confidence.measures.paper import Measures

STEP_FRAMES = 2  # lengths and places in `Speech` count in such steps
SHORTEST_TRY = 2  # steps
LONGEST_TRY = 56
MATCH_STEPS = 64  # of the speech that a try is matched with
RESTARTS_AT_ONCE = 256
WARP_COST = 0.12  # for a step that is not diagonal
SPECTRUM_WEIGHT = 0.3
CHANCE_LIKENESS = 0.45  # the likeness that warping finds between unrelated sounds
PAUSE_BONUS = 0.3
LEAST_EVIDENCE = 0.25
TRIES_PER_RESTART = 2
DIP_DB = 5.0  # a fall in level after which a try may start

LEAST_CHANCE = 0.1  # of a try in a chain
TRY_SLACK = 4  # frames by which neighbouring tries may overlap, or lie apart


@dataclass(frozen=True, eq=False)
class Speech:
    """The recording without its pauses."""

    frames: Ints  # [step]
    directions: Floats
    cepstra: Floats
    paused: Floats  # frames left out before each step
    onsets: Ints  # the steps at which a try may start

    @classmethod
    def of(cls, frames: Frames) -> "Speech":
        spoken = np.flatnonzero(~frames.quiet)
        kept = spoken[::STEP_FRAMES]
        paused = np.diff(kept, prepend=-LONGEST_PAUSE) - STEP_FRAMES
        dips = find_peaks(-smooth(frames.level, 3), plateau_size=(1, 20), prominence=DIP_DB, wlen=41)[0]
        onsets = np.union1d(kept.searchsorted(np.append(np.flatnonzero(frames.changes), dips)), np.flatnonzero(paused))
        return cls(kept, frames.directions[kept], smooth(frames.cepstra, 3)[kept], paused, onsets[onsets < len(kept)])


@dataclass(frozen=True, eq=False)
class Matches:
    firsts: Ints  # [match]: the step at which the try starts
    restarts: Ints  # [match]
    likeness: Floats  # [match]
    partners: Ints  # for each step of each try in turn, the later step that it is matched with


def find_repetitions(frames: Frames, expected: Ints) -> CandidateSpans:
    """The tries: pieces of speech that sound like what follows them, each up to the start of the next.

    Pauses are taken out first, and dynamic time warping then matches a try with the speech after it.
    `expected` is [try, (start, restart)] in frames: candidates that come from elsewhere.
    """
    speech = Speech.of(frames)
    firsts, restarts = speech.frames.searchsorted(expected).clip(max=len(speech.frames) - 1).T
    given = np.column_stack([np.maximum(firsts, restarts - LONGEST_TRY), restarts])[restarts > firsts]
    points = np.union1d(speech.onsets, given[:, 1])
    parts = [_match(speech, points[i : i + RESTARTS_AT_ONCE], given) for i in range(0, len(points), RESTARTS_AT_ONCE)]
    if not sum(len(part.firsts) for part in parts):
        return CandidateSpans(expected[:0, 0], expected[:0, 1], {})
    matches = Matches(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})
    starts = speech.frames[matches.firsts]
    ends = speech.frames[matches.restarts]
    measures = _likeness(frames, speech, matches) | _shape(frames, speech, matches) | surroundings(frames, starts, ends)
    return CandidateSpans(starts, ends, measures)


def _match(speech: Speech, restarts: Ints, given: Ints) -> Matches:
    gains = _warp(speech, restarts)
    lengths = np.arange(LONGEST_TRY + 1)[:, None]
    likeness = gains[:, :, 0] / np.maximum(lengths, 1)
    firsts = restarts - lengths
    pauses = np.minimum(speech.paused.take(firsts, mode="clip"), 5) / 5
    evidence = (likeness - CHANCE_LIKENESS) * np.sqrt(lengths) + PAUSE_BONUS * (pauses[0] + pauses / 2)
    evidence[~np.isin(firsts, speech.onsets) | (lengths < SHORTEST_TRY)] = 0
    chosen = (evidence >= np.sort(evidence, axis=0)[-TRIES_PER_RESTART]) & (evidence > LEAST_EVIDENCE)
    first, restart = given[np.isin(given[:, 1], restarts)].T
    chosen[restart - first, restarts.searchsorted(restart)] = True
    column, length = np.nonzero(chosen.T)
    offsets = np.zeros((len(length), LONGEST_TRY), dtype=np.intp)
    for step in range(1, length.max(initial=0)):
        options = np.minimum(offsets[:, step - 1, None] + np.arange(3), MATCH_STEPS - 1)
        onward = gains[np.maximum(length - step, 0)[:, None], column[:, None], options] - [WARP_COST, 0, WARP_COST]
        offsets[:, step] = options[np.arange(len(length)), onward.argmax(axis=1)]
    partners = (restarts[column, None] + offsets)[np.arange(LONGEST_TRY) < length[:, None]]
    return Matches(firsts[length, column], restarts[column], likeness[length, column], partners)


def _warp(speech: Speech, restarts: Ints) -> Floats:
    """The most likeness that the steps before a restart gather from an offset after it: [length, restart, offset]."""
    before = restarts[:, None] - np.arange(LONGEST_TRY + 1)
    after = restarts[:, None] + np.arange(MATCH_STEPS)
    early, late = (speech.directions.take(steps, axis=0, mode="clip") for steps in (before, after))
    phonetic = early @ late.swapaxes(1, 2)
    early, late = (speech.cepstra.take(steps, axis=0, mode="clip") for steps in (before, after))
    squares = (early**2).sum(axis=2)[:, :, None] + (late**2).sum(axis=2)[:, None] - 2 * early @ late.swapaxes(1, 2)
    alike = (1 - SPECTRUM_WEIGHT) * phonetic + SPECTRUM_WEIGHT / (1 + squares)
    alike *= (after < len(speech.frames))[:, None]
    gains = np.zeros((LONGEST_TRY + 1, len(restarts), MATCH_STEPS + 2), dtype=np.float32)
    for length in range(1, LONGEST_TRY + 1):
        rest = gains[length - 1]
        onward = np.maximum(rest[:, 1:-1], np.maximum(rest[:, :-2], rest[:, 2:]) - WARP_COST)
        np.add(alike[:, length], onward, out=gains[length, :, :MATCH_STEPS])
    return gains


def _likeness(frames: Frames, speech: Speech, matches: Matches) -> Measures:
    """How well each try agrees with the next."""
    lengths = matches.restarts - matches.firsts
    count = len(matches.firsts)
    own = spans(matches.firsts, lengths)
    partners = matches.partners.clip(max=len(speech.frames) - 1)
    match = np.arange(count).repeat(lengths)
    ends = np.cumsum(lengths)
    starts = ends - lengths
    phonetic = (speech.directions[own] * speech.directions[partners]).sum(axis=1)
    spectral = np.log(0.1 + ((speech.cepstra[own] - speech.cepstra[partners]) ** 2).sum(axis=1))
    early = speech.frames[own]
    late = speech.frames[partners]
    same_phone = np.log(0.02 + (frames.phones[early] * frames.phones[late]).sum(axis=1))
    louder = frames.level[early] - frames.level[late]
    rarity = -np.log(frames.phones.mean(axis=0) / 2 + 0.5 / len(frames.names))[frames.heard[early]]
    evidence = (matches.likeness - CHANCE_LIKENESS) * np.sqrt(lengths)
    ending, starting = np.zeros((2, len(speech.frames) + 1))
    for best, steps in ((ending, matches.restarts), (starting, matches.firsts)):
        np.maximum.at(best, steps, evidence * (speech.paused[matches.restarts] > 0))
    matched_end = speech.frames[partners[ends - 1]]
    stretch = np.log((partners[ends - 1] - matches.restarts + 1) / lengths)
    head = (starts, np.minimum(starts + 3, ends))
    tail = (np.maximum(ends - 3, starts), ends)
    return {
        "likeness": matches.likeness,
        "evidence": evidence,
        "phonetic": group_means(phonetic, match, count),
        "phonetic_head": mean(phonetic, *head),
        "phonetic_half": mean(phonetic, starts, (starts + ends + 1) // 2),
        "phonetic_tail": mean(phonetic, *tail),
        "phonetic_worst": np.minimum.reduceat(phonetic, starts),
        "poor_match": np.minimum(matches.likeness - 0.65, 0),
        "long_match": np.maximum(evidence - 1, 0),
        "rare_matches": group_means(phonetic * rarity, match, count),
        "spectral": group_means(spectral, match, count),
        "spectral_head": mean(spectral, *head),
        "spectral_tail": mean(spectral, *tail),
        "spectral_worst": np.maximum.reduceat(spectral, starts),
        "same_phone": group_means(same_phone, match, count),
        "voicing_mismatch": group_means(np.abs(frames.voicing[early] - frames.voicing[late]), match, count),
        "louder": group_means(louder, match, count),
        "level_mismatch": group_means(np.abs(louder - group_means(louder, match, count)[match]), match, count),
        "stretch": stretch,
        "stretch_size": np.abs(stretch),
        "earlier_try": around(ending, matches.firsts, -1, 1).max(axis=1),
        "later_try": around(starting, matches.restarts, -1, 1).max(axis=1),
        "goes_on": mean(~frames.quiet, matched_end, matched_end + 20),
        "ends_with_phone": around(frames.changes, matched_end, 0, 4).any(axis=1).astype(float),
        "partner_paused": np.log1p(total(speech.paused, matches.restarts + 1, partners[ends - 1] + 1)),
        **sound_shares(frames, "sequel", matched_end + 2, matched_end + 7),
    }


def _shape(frames: Frames, speech: Speech, matches: Matches) -> Measures:
    """What each try is made of, and how it is set off from its neighbours."""
    firsts = matches.firsts
    restarts = matches.restarts
    starts = speech.frames[firsts]
    ends = speech.frames[restarts]
    stops = speech.frames[restarts - 1] + 1
    pause, lead = (np.minimum(speech.paused[steps], LONGEST_PAUSE) for steps in (restarts, firsts))
    peak = around(frames.level, starts, 0, 30).max(axis=1, where=np.arange(31) < (stops - starts)[:, None], initial=-99)
    syllables = frames.nuclei.searchsorted(stops) - frames.nuclei.searchsorted(starts)
    return {
        "length": np.log(restarts - firsts),
        "phones": np.log1p(total(frames.changes, starts + 2, stops)),
        "syllables": np.minimum(syllables, 3).astype(float),
        "has_vowel": (syllables > 0).astype(float),
        "variety": 1 - (mean(speech.directions, firsts, restarts) ** 2).sum(axis=1),
        "movement": np.log(mean(frames.movement, starts, stops) + 0.05),
        "movement_at_restart": np.log(around(frames.movement, ends, -4, 4).max(axis=1) + 0.05),
        "speech": 1 - mean(frames.sounds["silence"], ends, ends + 12),
        "clarity": mean(frames.phones.max(axis=1), starts, stops),
        "pause": np.log1p(pause),
        "long_pause": np.log1p(np.maximum(speech.paused[restarts] - 35, 0)),
        "pause_before": np.log1p(lead),
        "pause_inside": np.log1p(total(speech.paused, firsts + 1, restarts)),
        "likeness_with_pause": (matches.likeness - CHANCE_LIKENESS) * np.minimum(pause, 6),
        "peak": peak,
        "dip": peak - around(frames.level, ends, -4, 2).min(axis=1),
        "dip_before": peak - around(frames.level, starts, -4, 2).min(axis=1),
        "silence_at_restart": around(frames.sounds["silence"], ends, -6, 1).max(axis=1),
        "silence_at_start": around(frames.sounds["silence"], starts, -6, 1).max(axis=1),
        "last_phone": np.log1p(run_before(~frames.changes, stops - 2, 30)),
        **sound_shares(frames, "head", starts, np.minimum(starts + 5, stops)),
        **sound_shares(frames, "body", starts, stops),
        **sound_shares(frames, "tail", np.maximum(stops - 7, starts), stops),
        **voicing_at_break(frames, stops, ends),
    }


def find_chains(tries: CandidateSpans, chances: Floats, whole: Floats) -> CandidateSpans:
    """The runs of tries, each with its likeliest try's measures and its own. `whole` is a try's chance to be words."""
    chains: list[list[int]] = []
    for i in sorted(_without_overlaps(tries, chances), key=lambda i: tries.starts[i]):
        if chains and tries.starts[i] <= tries.ends[chains[-1][-1]] + TRY_SLACK:
            chains[-1].append(i)
        else:
            chains.append([i])
    ranked = [sorted(chain, key=lambda i: -chances[i]) for chain in chains]
    best = np.array([chain[0] for chain in ranked], dtype=np.intp)
    starts = tries.starts[[chain[0] for chain in chains]]
    ends = tries.ends[[chain[-1] for chain in chains]]
    # All tries that start inside a chain have a say, also those that it does not use.
    order = np.argsort(tries.starts, kind="stable")
    first, last = tries.starts[order].searchsorted([starts - TRY_SLACK, ends - TRY_SLACK])
    support = total(chances[order], first, last) + 0.01
    words = total((chances * logit(whole, 0.02))[order], first, last)
    measures = {
        "best_try": logit(chances[best]),
        "second_try": np.array([chances[chain[1]] if chain[1:] else 0.0 for chain in ranked]),
        "tries": np.log([chances[chain].sum() for chain in chains]),
        "support": np.log(support),
        "whole_words": words / support,
        "whole_word": logit(whole[best], 0.02),
        "chain_length": np.log(ends - starts),
    }
    return CandidateSpans(starts, ends, {name: values[best] for name, values in tries.measures.items()} | measures)


def _without_overlaps(tries: CandidateSpans, chances: Floats) -> list[int]:
    """The likeliest tries, and each further one that finds room beside them."""
    taken = np.zeros(tries.ends.max(), dtype=bool)
    kept = []
    for i in np.argsort(-chances, kind="stable")[: np.count_nonzero(chances >= LEAST_CHANCE)].tolist():
        span = taken[tries.starts[i] : tries.ends[i]]
        if span.sum() <= min(TRY_SLACK, len(span) // 3):
            span[:] = True
            kept.append(i)
    return kept
