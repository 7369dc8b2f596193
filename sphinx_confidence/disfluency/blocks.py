"""Blocks: pauses that the speech before them did not lead up to.

A phrase slows down, falls in pitch and dies away before an ordinary pause. Nothing inside the pause is measured but
its length, as a block may hold silence, a gasp or a strained sound.
"""

import numpy as np
from scipy.ndimage import median_filter

from sphinx_confidence.arrays import Ints
from sphinx_confidence.disfluency.frames import Frames
from sphinx_confidence.disfluency.spans import (
    NEARBY,
    Candidates,
    Measures,
    covered,
    mean,
    run_after,
    run_before,
    runs,
    sound_shares,
    surroundings,
    total,
    voicing_at_break,
)

SHORTEST = 22  # frames
LONGEST = 500
SHORTEST_SOUND = 6  # a briefer one does not end a pause
SPEECH_LEVEL = -22.0  # dB; nor does one that stays fainter, unless it holds a vowel
PHRASE = 150  # frames; longer phrases count alike
VOICED = 0.75
WIDEST = 0.6  # octaves from the speaker's usual pitch


def find_blocks(frames: Frames) -> Candidates:
    first, last = runs(~frames.quiet, SHORTEST_SOUND)
    syllables = frames.nuclei.searchsorted(last) - frames.nuclei.searchsorted(first)
    spoken = (syllables > 0) | (total(frames.level > SPEECH_LEVEL, first, last) > 2)
    paused = ~covered(first[spoken], last[spoken], len(frames))
    starts, ends = runs(paused, SHORTEST)
    kept = (starts > 0) & (ends < len(frames)) & (ends - starts <= LONGEST)
    in_phrase = ~covered(starts, ends, len(frames))
    starts = starts[kept]
    ends = ends[kept]
    level = frames.level
    context = surroundings(frames, starts, ends)
    length = np.log(ends - starts)
    nuclei = np.append([-2 * PHRASE, -PHRASE], frames.nuclei)
    latest = nuclei.searchsorted(starts) - 1
    others = (total(~in_phrase, starts - NEARBY, starts), total(~in_phrase, ends, ends + NEARBY))
    measures = {
        "length": length,
        "length_capped": np.minimum(length, np.log(45)),
        "phrase_before": np.log(run_before(in_phrase, starts, PHRASE) + 5),
        "phrase_after": np.log(run_after(in_phrase, ends, PHRASE) + 5),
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
    return Candidates(starts, ends, measures | context)


def _intonation(frames: Frames, starts: Ints, ends: Ints) -> Measures:
    """Over voiced frames only, and against the speaker's own pitch, so that it holds for any voice."""
    voiced = np.flatnonzero((frames.voicing > VOICED) & frames.speech)
    pitch = frames.pitch[voiced]
    last, first = voiced.searchsorted([starts, ends])
    tracked, usual = (median_filter(pitch, min(size, len(pitch) | 1)) for size in (7, 301))
    melody = (tracked - usual).clip(-WIDEST, WIDEST)
    earlier = mean(melody, last - 25, last - 8)
    end = mean(melody, last - 7, last)
    return {
        "pitch_earlier": earlier,
        "pitch_end": end,
        "pitch_end_size": np.abs(end),
        "pitch_turn": np.abs(end - earlier),
        "pitch_after": mean(melody, first + 1, first + 12),
    }
