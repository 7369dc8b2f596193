"""The list of OOV words: an entry for each group of occurrences, spelt, ranked, and with any objection to it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.batch.oov_groups import MOST_HEARD, WORD_SHARE, SoundGroup, best_phones, grouped, sounds_at
from sphinx_confidence.batch.oov_places import OovOccurrence, OovPlace, place_order
from sphinx_confidence.confidence.scorer import Scorer
from sphinx_confidence.decoder.language import in_nats, word_test
from sphinx_confidence.decoder.starting import decoder_for
from sphinx_confidence.decoder.vocabulary import MOST_WORDS
from sphinx_confidence.lexicon.g2p import guessed, listed, proposed_spelling
from sphinx_confidence.lexicon.text import Lookup, base_word
from sphinx_confidence.options import split_options
from sphinx_confidence.snapshot import Pronunciation

DEFAULT_THRESHOLD = 0.5
SAFE_PHONES = 4  # a shorter word would turn up all over the next run
LONG_PHONES = 14  # a longer string, said once, would only hide the known words in it
ONE_WORD = re.compile(r"[^\s,;\"#()\x00-\x1f\ufffd]{1,100}")  # as `--words` reads it


@dataclass(frozen=True)
class UnknownWord:
    """An entry of the list."""

    spelling: str
    phones: Pronunciation
    probability: float
    places: tuple[OovPlace, ...]
    objection: str = ""  # why it should not be added unless a person says so


def unknown_words(places: Sequence[OovPlace], options: Mapping[str, Any], threshold: float) -> list[UnknownWord]:
    """Returns the entries: first those that can be added as they are, then the others, each the likeliest first."""
    if not places:
        return []
    decoder = decoder_for(options)
    scorer = Scorer(decoder.config, split_options(dict(options))[0])
    mdef, model = scorer.acoustic.mdef, decoder.get_lm()
    in_model = word_test(in_nats(model.prob, decoder.config["logbase"])) if model else bool
    groups = grouped(sounds_at(list(dict.fromkeys(places)), scorer, decoder.config), mdef)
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
    phones = best_phones(group.sounds, mdef, WORD_SHARE, guesses.get(spelling, ()))
    # A reader's slip, taken for the word's pronunciation, would pass the next check.
    is_slip = len(occurrences) == 1 and guesses.get(spelling) and likeness(spelling, phones) < 0.5
    probability = round(1 - math.prod(1 - one.probability for one in occurrences), 2)  # that any one is unknown
    places = tuple(sorted((sound.place for sound in group.sounds), key=place_order))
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
