"""The list of OOV words: their occurrences, grouped by how each one's audio fits the others' phones, and spelt."""

import logging
import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.acoustics.alignment import Chains, end_scores, phone_loop
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Samples
from sphinx_confidence.batch.jobs import STDIN
from sphinx_confidence.confidence.scorer import Scorer
from sphinx_confidence.decoder.searches import in_nats, word_test
from sphinx_confidence.decoder.starting import decoder_for
from sphinx_confidence.decoder.tracker import wordless_snapshot
from sphinx_confidence.decoder.vocabulary import MOST_WORDS
from sphinx_confidence.formats.audio import stream_audio
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.g2p import guessed, listed, proposed_spelling
from sphinx_confidence.lexicon.text import Lookup, base_word
from sphinx_confidence.options import split_options
from sphinx_confidence.records import InputError, Mode, Result
from sphinx_confidence.search.scores import PAUSE_COLUMN
from sphinx_confidence.snapshot import Pronunciation

logger = logging.getLogger(__name__)

CONTEXT_WORDS = 4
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

DEFAULT_THRESHOLD = 0.5
FEWEST_PHONES = 3  # shorter strings are alike by chance
SAFE_PHONES = 4  # a shorter word would turn up all over the next run
LONG_PHONES = 14  # a longer string, said once, would only hide the known words in it
MOST_PHONES = 30  # longer strings are not a word
ONE_WORD = re.compile(r"[^\s,;\"#()\x00-\x1f\ufffd]{1,100}")  # as `--words` reads it


@dataclass(frozen=True, order=True)
class OovOccurrence:
    """One place where an unknown word was probably said. The resume log holds these."""

    start: float
    end: float
    phones: str  # with spaces between
    probability: float
    spelling: str  # or ""
    context: str  # the words around it, with its own in brackets
    is_in_text: bool = False  # its spelling is the user's, so only its phones are in doubt


OovPlace = tuple[Recording, OovOccurrence]


@dataclass(frozen=True)
class UnknownWord:
    """An entry of the list."""

    spelling: str
    phones: Pronunciation
    probability: float
    places: tuple[OovPlace, ...]
    objection: str = ""  # why it should not be added unless a person says so


def occurrences_in(result: Result) -> Iterator[OovOccurrence]:
    """Yields the result's OOV regions, and the spoken words of an aligned text that the dictionary lacks."""

    def context(first: int, last: int) -> str:
        parts = slice(max(first - CONTEXT_WORDS, 0), first), slice(first, last + 1)
        before, own = (" ".join(word.word for word in result.words[part]) for part in parts)
        after = " ".join(word.word for word in result.words[last + 1 : last + 1 + CONTEXT_WORDS])
        return f"{before} [{own}] {after}".strip()

    for region in result.oov_regions:
        if len(region.phones) <= MOST_PHONES and (region.spelling or len(region.phones) >= FEWEST_PHONES):
            score = 0.5 if region.score is None else float(region.score)  # the generic word has none
            times, around = (float(region.start), float(region.end)), context(region.first, region.last)
            yield OovOccurrence(*times, " ".join(region.phones), score, "".join(region.spelling.split()), around)
    for i, word in enumerate(result.words):
        if word.mark == "unknown":
            phones = " ".join(phone.name for phone in word.phones)
            yield OovOccurrence(float(word.start), float(word.end), phones, 1.0, word.word, context(i, i), True)


def noting_occurrences(results: Iterable[Result], seen: list[OovOccurrence]) -> Iterator[Result]:
    """Yields the results, and adds their occurrences to `seen`."""
    for result in results:
        seen += occurrences_in(result)
        yield result


def logged_occurrences(found: Any) -> list[OovOccurrence]:
    """Returns the occurrences that a resume log holds as JSON. It raises a `TypeError` for anything else."""
    return [OovOccurrence(**fields) for fields in found]


def excerpts(places: Iterable[OovPlace], rate: int, margin: float) -> Iterator[tuple[OovPlace, float, Samples]]:
    """Yields each place whose audio can be read again, with the start and the samples of its excerpt."""
    by_recording = defaultdict(list)
    for row, occurrence in places:
        by_recording[row].append(occurrence)
    for row, occurrences in by_recording.items():
        if row is STDIN or not row.path.is_file():  # a pipe cannot be read twice
            continue
        held, position = np.zeros(0, dtype=np.int16), 0
        try:
            blocks = stream_audio(row.path, rate, row.offset, row.duration, channel=row.channel, track=row.track)
            for occurrence in sorted(occurrences):
                start = max(round((occurrence.start - margin - row.offset) * rate), 0)
                end = round((occurrence.end + margin - row.offset) * rate)
                while position + len(held) < end and (block := next(blocks, None)) is not None:
                    passed = min(start - position, len(held))
                    held, position = np.concatenate([held[passed:], block]), position + passed
                yield (row, occurrence), row.offset + start / rate, held[start - position : end - position]
        except InputError as error:
            logger.warning("The list of unknown words lacks audio: %s", error)


# How well phones fit an occurrence's audio.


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


def _heard(places: Sequence[OovPlace], scorer: Scorer, config: Mapping[str, Any]) -> list[Sound]:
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


# Groups of occurrences, and their pronunciations.


@dataclass(frozen=True, eq=False)
class SoundGroup:
    """The occurrences of one word, the surest first."""

    phones: Pronunciation
    sounds: list[Sound]

    @property
    def sample(self) -> list[Sound]:
        return self.sounds[:MOST_HEARD]


def _best_phones(
    sounds: Sequence[Sound], mdef: ModelDefinition, share: float, guesses: Sequence[Pronunciation] = ()
) -> Pronunciation:
    """Returns the phones that fit all the sounds best. `guesses` come from the spelling, and count as a prior.

    It starts from the best string that was heard or guessed, and takes over single phones from the others.
    """
    sounds = sounds[:MOST_HEARD]
    heard = [tuple(sound.occurrence.phones.split()) for sound in sounds]
    free = [_free_phones(sound, mdef) for sound in sounds if sound.occurrence.is_in_text]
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
        between = _best_phones([group.sounds[0], best.sounds[0]], mdef, 1.0)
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
        group if sounds == group.sounds else SoundGroup(_best_phones(sounds, mdef, CORE_SHARE), sounds)
        for group, sounds in joined.items()
    ]


def grouped(sounds: Iterable[Sound], mdef: ModelDefinition) -> list[SoundGroup]:
    """Returns a group for each word, in whatever order the sounds come. One spelling is one word."""
    ordered = sorted(sounds, key=lambda sound: (-sound.occurrence.probability, _order(sound.place)))
    groups = [SoundGroup(tuple(sound.occurrence.phones.split()), [sound]) for sound in ordered]
    if not any(sound.occurrence.is_in_text for sound in ordered):  # two words of a text may sound alike
        groups = _merged(_merged(groups, mdef), mdef)  # with better phones, the parts of a word find each other
    overall = Counter(sound.occurrence.spelling for sound in ordered)
    spelt: dict[object, SoundGroup] = {}
    for group in sorted(groups, key=lambda group: -len(group.sounds)):
        votes = Counter(sound.occurrence.spelling for sound in group.sounds)
        *_, spelling = max((count, overall[spelling], spelling) for spelling, count in votes.items())
        spelt.setdefault(spelling or group, SoundGroup(group.phones, [])).sounds.extend(group.sounds)
    return list(spelt.values())


def _order(place: OovPlace) -> tuple[str, str, OovOccurrence]:
    return str(place[0].path), place[0].name, place[1]


# From groups to entries.


def unknown_words(places: Sequence[OovPlace], options: Mapping[str, Any], threshold: float) -> list[UnknownWord]:
    """Returns the entries: first those that can be added as they are, then the others, each the likeliest first."""
    if not places:
        return []
    decoder = decoder_for(options)
    scorer = Scorer(decoder.config, split_options(dict(options))[0])
    mdef, model = scorer.acoustic.mdef, decoder.get_lm()
    in_model = word_test(in_nats(model.prob, decoder.config["logbase"])) if model else bool
    groups = grouped(_heard(list(dict.fromkeys(places)), scorer, decoder.config), mdef)
    words = [entry_for(group, decoder.lookup_word, mdef) for group in groups]
    homophones = _words_that_sound_like({word.phones for word in words}, Path(decoder.config["dict"]))
    return ranked(words, homophones, lambda word: bool(decoder.lookup_word(word) and in_model(word)), threshold)


def entry_for(group: SoundGroup, lookup: Lookup, mdef: ModelDefinition) -> UnknownWord:
    """Returns the group's entry, with the spelling that most occurrences have, or none."""
    occurrences = [sound.occurrence for sound in group.sounds]
    votes = Counter(one.spelling for one in occurrences if ONE_WORD.fullmatch(one.spelling))
    if 1 < votes.total() == len(votes) and all(map(_is_spelt_by_ear, occurrences)):
        votes.clear()  # the group's phones are a better guide than any one occurrence's
    leading = [spelling for spelling, count in votes.most_common(MOST_HEARD) if count == max(votes.values())]
    guesses = {
        spelling: [one for one in listed(spelling, lookup) or guessed(spelling, lookup) if mdef.ids.keys() >= set(one)]
        for spelling in leading
    }

    def likeness(spelling: str, phones: Pronunciation) -> float:
        return max((Levenshtein.normalized_similarity(phones, guess) for guess in guesses[spelling]), default=0.0)

    spelling = max(leading, key=partial(likeness, phones=group.phones), default="")
    phones = _best_phones(group.sounds, mdef, WORD_SHARE, guesses.get(spelling, ()))
    # A reader's slip, taken for the word's pronunciation, would pass the next check.
    is_slip = len(occurrences) == 1 and guesses.get(spelling) and likeness(spelling, phones) < 0.5
    probability = round(1 - math.prod(1 - one.probability for one in occurrences), 2)  # that any one is unknown
    places = tuple(sorted((sound.place for sound in group.sounds), key=_order))
    return UnknownWord(spelling, phones, probability, places, "it sounds unlike its spelling" if is_slip else "")


def _is_spelt_by_ear(occurrence: OovOccurrence) -> bool:
    return not occurrence.is_in_text and occurrence.spelling == proposed_spelling(occurrence.phones.split())


def ranked(
    words: Iterable[UnknownWord],
    homophones: Mapping[Pronunciation, Sequence[str]],
    is_known: Callable[[str], bool],
    threshold: float,
) -> list[UnknownWord]:
    """Returns the entries in order, all spelt, and with an objection to each that could harm the next run."""
    words = sorted(words, key=lambda word: (-word.probability, -len(word.places), word.phones))
    entries = []
    for number, word in enumerate(words, 1):
        same_sound = homophones.get(word.phones, ())
        if not word.spelling:
            proposed = proposed_spelling(word.phones)
            proposals = (proposed,) if proposed in same_sound else (*same_sound, proposed)
            word = replace(word, spelling=next(filter(ONE_WORD.fullmatch, proposals), f"unknown{number}"))
        known = next(filter(is_known, (word.spelling, *same_sound)), "")
        too_many = f"--words takes {MOST_WORDS:,} at most" if number > MOST_WORDS else ""
        entries.append(replace(word, objection=_objection(word, known, threshold) or too_many))
    return sorted(entries, key=lambda word: bool(word.objection))


def _objection(word: UnknownWord, known: str, threshold: float) -> str:
    if not word.phones:
        return "no phones were heard"
    if word.places[0][1].is_in_text:
        return word.objection if word.spelling == word.places[0][1].spelling else "--words cannot take its spelling"
    if known:
        return f'the decoder knows "{known}"'
    if len(word.phones) + (len(word.places) > 2) < SAFE_PHONES:
        return "so short a word would replace others"
    if len(word.phones) > LONG_PHONES and len(word.places) == 1:
        return "it is as long as a phrase"
    return f"it is below the threshold of {threshold:g}" if word.probability < threshold else word.objection


def _words_that_sound_like(wanted: set[Pronunciation], dictionary: Path) -> dict[Pronunciation, list[str]]:
    found = defaultdict(list)
    # Stock takes a dictionary in any encoding, and a finished run must not fail over a spelling.
    with dictionary.open(encoding="utf-8-sig", errors="replace") as file:
        for spelling, *phones in filter(None, map(str.split, file)):
            if tuple(phones) in wanted:
                found[tuple(phones)].append(base_word(spelling))
    return found
