"""Groups the occurrences of OOV words by how each one's audio fits the others' phones, and pronounces each group."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, product
from typing import Any

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.acoustics.alignment import Chains, end_scores, phone_loop
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats
from sphinx_confidence.batch.oov_places import MOST_PHONES, OovOccurrence, OovPlace, excerpts, place_order
from sphinx_confidence.confidence.scorer import Scorer
from sphinx_confidence.decoder.tracker import wordless_snapshot
from sphinx_confidence.records import Mode
from sphinx_confidence.search.scores import PAUSE_COLUMN
from sphinx_confidence.snapshot import Pronunciation

HEARD_SECONDS = 1.0  # on each side of an occurrence, that the network is given
MARGIN_SECONDS = 0.25  # on each side, that its phones may reach into

# In nats. A fit is the score of the phones' best alignment, against each frame's best state.
LEFT_OUT = -2.0  # a frame of the occurrence that the phones do not cover
WORST_FRAME = -6.0  # so that one odd phone cannot part two occurrences, however sure the network is
WRONG_PHONE = -2.0  # a frame, where there is no audio and the phones heard stand for it
MOST_LOSS = 0.7  # a frame, when an occurrence takes the phones of another of the same word
PHONE_COST = 2.0  # in each occurrence, since more phones always fit better
EDIT_COST = 12.0  # for each phone that differs from what the spelling suggests
# Regions swallow their neighbours, so in choosing phones only a share of LEFT_OUT counts.
CORE_SHARE = 0.4  # keeps what nearly all occurrences have, by which a group finds its other parts
WORD_SHARE = 0.75  # keeps what most have

# These bound the work for one occurrence, so that the whole is linear.
LEAST_SIMILARITY = 0.35  # of two phone strings: 1 less the edit distance over the longer length
GROUPS_PER_KEY = 32
SHORTLIST = 6
NEAR_LOSS = 1.4  # up to which a third pronunciation is tried
MOST_HEARD = 12  # of a group's occurrences
MOST_EDITS = 4


@dataclass(frozen=True, eq=False)
class Sound:
    """An occurrence with the scores of its frames, and of a margin on each side."""

    place: OovPlace
    scores: Floats = field(repr=False)  # [frame, (each base state, what lies beside the word)]
    own: slice  # the frames without the margins

    @classmethod
    def of(cls, place: OovPlace, states: Floats, own: slice) -> "Sound":
        """Returns the sound for `FrameScores.states`. Half precision halves the memory."""
        scores = np.maximum(states[:, :-1], WORST_FRAME).astype(np.float16)
        scores[:, -1] = 0
        scores[own, -1] = np.maximum(states[own, PAUSE_COLUMN], LEFT_OUT)
        return cls(place, scores, own)

    @classmethod
    def imagined(cls, place: OovPlace, mdef: ModelDefinition) -> "Sound":
        """Returns the sound of the occurrence's phones, for when its audio is gone."""
        spoken = np.repeat(_states(tuple(place[1].phones.split()), mdef), 3)
        states = np.full((len(spoken), len(mdef.base_senones) + 2), WRONG_PHONE)
        states[np.arange(1, len(spoken) - 1), spoken[1:-1]] = 0
        return cls.of(place, states, slice(3, len(spoken) - 3))

    @property
    def occurrence(self) -> OovOccurrence:
        return self.place[1]

    @property
    def frames(self) -> int:
        return max(len(self.scores[self.own]), 1)


def sounds_at(places: Sequence[OovPlace], scorer: Scorer, config: Mapping[str, Any]) -> list[Sound]:
    """Returns the sounds. Results do not carry frame scores, so the network hears these few seconds again."""
    rate, sounds = scorer.bank.frate, {}
    margin = round(MARGIN_SECONDS * rate)
    for place, start, samples in excerpts(places, int(scorer.bank.samprate), HEARD_SECONDS):
        first, end = (round((time - start) * rate) for time in (place[1].start, place[1].end))
        if len(samples) > scorer.bank.frame_size + first * scorer.bank.frame_shift:
            posteriors = scorer.posteriors(wordless_snapshot(config, scorer.bank, samples, Mode.ALIGN))
            before = min(margin, first)
            states = scorer.frame_scores(posteriors.at(slice(first - before, end + margin))).states
            sounds[place] = Sound.of(place, states, slice(before, before + end - first))
    return [sounds.get(place) or Sound.imagined(place, scorer.acoustic.mdef) for place in places]


def _states(phones: Pronunciation, mdef: ModelDefinition) -> list[int]:
    beside, size = len(mdef.base_senones), mdef.states_per_phone
    return [beside, *(mdef.ids[phone] * size + state for phone in phones for state in range(size)), beside]


def _fits(pairs: Sequence[tuple[Pronunciation, Sound]], mdef: ModelDefinition, share: float = 1.0) -> Floats:
    """Returns how well each pair's phones fit its sound, when this share of `LEFT_OUT` counts."""
    sounds = list(dict.fromkeys(sound for _, sound in pairs))
    starts = dict(zip(sounds, np.cumsum([0, *(len(sound.scores) for sound in sounds)]), strict=False))
    table = np.concatenate([sound.scores for sound in sounds], dtype=np.float32)
    table[:, -1] *= share
    states = [_states(phones, mdef) for phones, _ in pairs]
    first, lengths, frames = np.array([(starts[sound], len(sound.scores), sound.frames) for _, sound in pairs]).T
    chains = Chains(first, lengths, np.array([len(own) for own in states]), np.concatenate(states))
    return np.maximum(end_scores([table], chains, np.arange(len(pairs)), lengths), WORST_FRAME * frames)


def _free_phones(sound: Sound, mdef: ModelDefinition) -> Pronunciation:
    """Returns the phones of a free loop through the sound."""
    scores = sound.scores[sound.own, :-1].astype(np.float32)
    stay = np.full((len(mdef.names), mdef.states_per_phone), math.log(0.8))
    path = phone_loop(scores, stay) // mdef.states_per_phone if len(scores) else ()
    return tuple(mdef.names[phone] for phone, _ in groupby(path) if not mdef.fillers[phone])


@dataclass(frozen=True, eq=False)
class SoundGroup:
    """The occurrences of one word, the surest first."""

    phones: Pronunciation
    sounds: list[Sound]

    @property
    def sample(self) -> list[Sound]:
        return self.sounds[:MOST_HEARD]


def best_phones(
    sounds: Sequence[Sound], mdef: ModelDefinition, share: float, guesses: Sequence[Pronunciation] = ()
) -> Pronunciation:
    """Returns the phones that fit all the sounds best. `guesses` come from the spelling, and count as a prior.

    It starts from the best string that was heard or guessed, and takes over single phones from the others.
    """
    sounds = sounds[:MOST_HEARD]
    heard = [tuple(sound.occurrence.phones.split()) for sound in sounds]
    free = [_free_phones(sound, mdef) for sound in sounds if sound.occurrence.spelling]
    sources = [phones for phones in dict.fromkeys([*guesses, *heard, *free]) if 0 < len(phones) <= MOST_PHONES]

    def best_of(candidates: Sequence[Pronunciation]) -> Pronunciation:
        if len(candidates) < 2:
            return next(iter(candidates), ())
        fits = _fits(list(product(candidates, sounds)), mdef, share).reshape(len(candidates), -1).sum(axis=1)
        sizes = np.array([len(phones) for phones in candidates])
        edits = [min((Levenshtein.distance(phones, guess) for guess in guesses), default=0) for phones in candidates]
        return candidates[int(np.argmax(fits - PHONE_COST * len(sounds) * sizes - EDIT_COST * np.array(edits)))]

    best = best_of(sources)
    for _ in range(MOST_EDITS):
        earlier = best
        best = best_of(list(dict.fromkeys([best, *(one for other in sources for one in _steps(best, other) if one)])))
        if best == earlier:
            break
    return best


def _steps(phones: Pronunciation, other: Pronunciation) -> Iterator[Pronunciation]:
    """Yields the strings that are one edit nearer to the other."""
    for edit in Levenshtein.editops(phones, other):
        new = () if edit.tag == "delete" else (other[edit.dest_pos],)
        yield phones[: edit.src_pos] + new + phones[edit.src_pos + (edit.tag != "insert") :]


def _losses(swaps: Sequence[tuple[SoundGroup, Pronunciation]], mdef: ModelDefinition) -> Floats:
    """Returns the nats a frame that each group's audio loses with those phones in place of its own."""
    pairs = [(phones, sound) for group, other in swaps for sound in group.sample for phones in (group.phones, other)]
    own, swapped = _fits(pairs, mdef).reshape(-1, 2).T
    lost = np.maximum(own - swapped, 0) / [sound.frames for _, sound in pairs[::2]]
    sizes = np.array([len(group.sample) for group, _ in swaps])
    return np.add.reduceat(lost, sizes.cumsum() - sizes) / sizes


def _same_word(group: SoundGroup, others: Sequence[SoundGroup], mdef: ModelDefinition) -> SoundGroup | None:
    """Returns the other group that fits best, if one pronunciation can serve both."""
    swaps = [swap for other in others for swap in ((group, other.phones), (other, group.phones))]
    losses = _losses(swaps, mdef).reshape(-1, 2).min(axis=1)
    best, loss = others[int(losses.argmin())], losses.min()
    if MOST_LOSS < loss <= NEAR_LOSS:  # each may have been misheard in another place
        between = best_phones([group.sounds[0], best.sounds[0]], mdef, 1.0)
        loss = _losses([(group, between), (best, between)], mdef).sum()
    return best if loss <= MOST_LOSS else None


def _merged(groups: Iterable[SoundGroup], mdef: ModelDefinition) -> list[SoundGroup]:
    """Returns the groups after each has joined the earlier one that it fits best, of a shortlist by phone strings."""
    joined: dict[SoundGroup, list[Sound]] = {}
    index: dict[Pronunciation, deque[SoundGroup]] = defaultdict(partial(deque, maxlen=GROUPS_PER_KEY))
    for group in sorted(groups, key=lambda group: -len(group.sounds)):
        phones = group.phones
        keys = [phones[i : i + size] for size in (2, 3) for i in range(len(phones) - size + 1)]
        near = {leader: leader.phones for key in keys for leader in index[key]}
        alike = process.extract(
            phones, near, scorer=Levenshtein.normalized_similarity, score_cutoff=LEAST_SIMILARITY, limit=SHORTLIST
        )
        leaders = [leader for _, _, leader in alike]
        if leaders and (same := _same_word(group, leaders, mdef)):
            joined[same] += group.sounds
        else:
            joined[group] = list(group.sounds)
            for key in keys:
                index[key].append(group)
    return [
        group if sounds == group.sounds else SoundGroup(best_phones(sounds, mdef, CORE_SHARE), sounds)
        for group, sounds in joined.items()
    ]


def grouped(sounds: Iterable[Sound], mdef: ModelDefinition) -> list[SoundGroup]:
    """Returns a group for each word, in whatever order the sounds come. One spelling is one word."""
    ordered = sorted(sounds, key=lambda sound: (-sound.occurrence.probability, place_order(sound.place)))
    # Phones that were guessed from a spelling may fit so badly that any other word's would lose nothing.
    groups = [SoundGroup(best_phones([sound], mdef, 1.0), [sound]) for sound in ordered]
    if not any(sound.occurrence.is_in_text for sound in ordered):  # two words of a text may sound alike
        groups = _merged(_merged(groups, mdef), mdef)  # with better phones, the parts of a word find each other
    overall = Counter(sound.occurrence.spelling for sound in ordered)
    spelt: dict[object, SoundGroup] = {}
    for group in sorted(groups, key=lambda group: -len(group.sounds)):
        votes = Counter(sound.occurrence.spelling for sound in group.sounds)
        *_, spelling = max((count, overall[spelling], spelling) for spelling, count in votes.items())
        spelt.setdefault(spelling or group, SoundGroup(group.phones, [])).sounds.extend(group.sounds)
    return list(spelt.values())
