"""The spans that may be a prolongation or a block, each with its measures."""

import numpy as np
from scipy.ndimage import median_filter

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.disfluency.frames import (
    LAG,
    NEARBY,
    CandidateSpans,
    Frames,
    around,
    covered,
    mean,
    run_after,
    run_before,
    runs,
    smooth,
    sound_shares,
    surroundings,
    total,
    voicing_at_break,
)
from sphinx_confidence.measures.paper import Measures

# Prolongations
SHORTEST_PROLONGATION = 20  # frames
STEADY_MOVEMENTS = (0.12, 0.3, 0.7)  # limits of `Frames.movement`; the looser ones suit a rough or noisy voice
MOST_QUIET = 0.8  # a steady span with more quiet frames is a breath or the room
VOTING_FRAMES = 13  # that vote on which phone is being held

# Blocks
SHORTEST_BLOCK = 22  # frames
LONGEST_BLOCK = 500
SHORTEST_SOUND = 6  # a briefer one does not end a pause
SPEECH_LEVEL = -22.0  # dB; nor does one that stays fainter, unless it holds a vowel
LONGEST_PHRASE = 150  # frames; longer phrases count alike
LEAST_VOICING = 0.75
WIDEST_MELODY = 0.6  # octaves from the speaker's usual pitch


def find_prolongations(frames: Frames) -> CandidateSpans:
    """The sounds that stay the same for long. The network may take one for noise, so the spectrum leads."""
    cepstra = smooth(frames.cepstra, 5)
    movement = frames.movement
    held = smooth(frames.phones, VOTING_FRAMES).argmax(axis=1)
    found = [np.array(runs((np.diff(held, prepend=-1) == 0) & ~frames.quiet, SHORTEST_PROLONGATION))]
    for limit in STEADY_MOVEMENTS:
        first, last = runs((smooth(movement, 5) < limit) & frames.audible, SHORTEST_PROLONGATION - LAG)
        found.append(np.array([first - LAG // 2, last + LAG // 2]))
    starts, ends = np.unique(np.hstack(found).clip(0, len(frames)), axis=1)
    length = np.log(ends - starts)
    context = surroundings(frames, starts, ends)
    level = frames.level
    middles = (starts + ends) // 2
    inner = (starts + LAG, ends - LAG)
    purity = mean(frames.phones, starts, ends).max(axis=1)
    measures = {
        "length": length,
        "length_capped": np.minimum(length, np.log(45)),
        "length_for_pace": length - context["pace"],
        "length_of_vowel": (length - np.log(SHORTEST_PROLONGATION)) * mean(frames.sounds["vowel"], starts, ends),
        "length_before_pause": (length - np.log(SHORTEST_PROLONGATION)) * context["quiet_after"],
        "movement": np.log(mean(movement, *inner) + 0.05),
        "spread": np.log(_variance(cepstra, *inner) + 0.05),
        "drift": np.log(((mean(cepstra, starts, middles) - mean(cepstra, middles, ends)) ** 2).sum(axis=1) + 0.05),
        "variety": _variance(frames.directions, starts, ends),
        "purity": purity,
        "syllables": (frames.nuclei.searchsorted(ends) - frames.nuclei.searchsorted(starts)).astype(float),
        "level": mean(level, starts, ends),
        "level_spread": np.log1p(_variance(level[:, None], *inner)),
        "level_fall": mean(level, starts, middles) - mean(level, middles, ends),
        "level_capped": np.minimum(mean(level, starts, ends), -15),
        "dip_after": around(level, ends, -3, 10).min(axis=1) - mean(level, starts, ends),
        "dip_inside": np.minimum.reduceat(np.pad(level, (0, 1)), np.ravel(inner, "F"))[::2] - mean(level, *inner),
        "change_after": np.log(around(movement, ends, -2, 6).max(axis=1) + 0.05),
        "quiet": mean(frames.quiet, starts, ends),
        "tilt": mean(cepstra[:, 0], starts, ends),
        "level_after": mean(level, ends, ends + 15),
        "phones_nearby": np.log1p(
            total(frames.changes, starts - 100, starts) + total(frames.changes, ends, ends + 100)
        ),
        **sound_shares(frames, "body", starts, ends),
        **sound_shares(frames, "sequel", ends, ends + 10),
    }
    return CandidateSpans(starts, ends, measures | context).only(measures["quiet"] < MOST_QUIET)


def _variance(vectors: Floats, starts: Ints, ends: Ints) -> Floats:
    return np.maximum(mean((vectors**2).sum(axis=1), starts, ends) - (mean(vectors, starts, ends) ** 2).sum(axis=1), 0)


def find_blocks(frames: Frames) -> CandidateSpans:
    """The pauses, with measures of whether the speech before them led up to one.

    A phrase slows down, falls in pitch and dies away before an ordinary pause. Nothing inside the pause is measured
    but its length, as a block may hold silence, a gasp or a strained sound.
    """
    first, last = runs(~frames.quiet, SHORTEST_SOUND)
    syllables = frames.nuclei.searchsorted(last) - frames.nuclei.searchsorted(first)
    spoken = (syllables > 0) | (total(frames.level > SPEECH_LEVEL, first, last) > 2)
    paused = ~covered(first[spoken], last[spoken], len(frames))
    starts, ends = runs(paused, SHORTEST_BLOCK)
    kept = (starts > 0) & (ends < len(frames)) & (ends - starts <= LONGEST_BLOCK)
    in_phrase = ~covered(starts, ends, len(frames))
    starts = starts[kept]
    ends = ends[kept]
    level = frames.level
    context = surroundings(frames, starts, ends)
    length = np.log(ends - starts)
    nuclei = np.append([-2 * LONGEST_PHRASE, -LONGEST_PHRASE], frames.nuclei)
    latest = nuclei.searchsorted(starts) - 1
    others = (total(~in_phrase, starts - NEARBY, starts), total(~in_phrase, ends, ends + NEARBY))
    measures = {
        "length": length,
        "length_capped": np.minimum(length, np.log(45)),
        "phrase_before": np.log(run_before(in_phrase, starts, LONGEST_PHRASE) + 5),
        "phrase_after": np.log(run_after(in_phrase, ends, LONGEST_PHRASE) + 5),
        "pauses_nearby": sum(others) / (2 * NEARBY),
        "last_phone": np.log1p(run_before(~frames.changes, starts - 3, 30)),
        "last_syllable": np.log(np.minimum(starts - nuclei[latest], 50)),
        "last_beat": np.log(np.minimum(starts - nuclei[latest - 1], 90)),
        "last_phones": total(frames.changes, starts - 35, starts - 3),
        "last_vowels": total(frames.sounds["vowel"], starts - 30, starts),
        "clarity": mean(frames.phones.max(axis=1), starts - 15, starts),
        "level_end": mean(level, starts - 12, starts - 4),
        "level_before": mean(level, starts - 30, starts - 12),
        "level_earlier": mean(level, starts - 60, starts - 30),
        "level_after": mean(level, ends + 4, ends + 30),
        "tilt_end": mean(frames.cepstra[:, 0], starts - 15, starts - 3),
        **sound_shares(frames, "tail", starts - 9, starts - 1),
        **sound_shares(frames, "body", starts - 20, starts - 9),
        **sound_shares(frames, "sequel", ends, ends + 8),
        **voicing_at_break(frames, starts, ends),
        **_intonation(frames, starts, ends),
    }
    return CandidateSpans(starts, ends, measures | context)


def _intonation(frames: Frames, starts: Ints, ends: Ints) -> Measures:
    """The melody around each pause, in voiced frames and against the speaker's own pitch, so that any voice suits."""
    voiced = np.flatnonzero((frames.voicing > LEAST_VOICING) & frames.speech)
    pitch = frames.pitch[voiced]
    last, first = voiced.searchsorted([starts, ends])
    tracked, usual = (median_filter(pitch, min(size, len(pitch) | 1)) for size in (7, 301))
    melody = (tracked - usual).clip(-WIDEST_MELODY, WIDEST_MELODY)
    earlier = mean(melody, last - 25, last - 8)
    end = mean(melody, last - 7, last)
    return {
        "pitch_earlier": earlier,
        "pitch_end": end,
        "pitch_end_size": np.abs(end),
        "pitch_turn": np.abs(end - earlier),
        "pitch_after": mean(melody, first + 1, first + 12),
    }
