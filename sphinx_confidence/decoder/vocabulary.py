"""Makes a decoder know the words that a user wrote, in a grammar, a text or the `words` option."""

import fileinput
import math
import multiprocessing
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, dropwhile, islice, product, takewhile, zip_longest
from pathlib import Path

from sphinx_confidence.decoder.keyphrases import Keyphrase
from sphinx_confidence.decoder.language import (
    NOT_IN_MODEL,
    dictionary_words,
    in_nats,
    speech_phones,
    vocabulary_size,
    word_test,
)
from sphinx_confidence.decoder.observer import SnapshotDecoder
from sphinx_confidence.decoder.searches import filler_test
from sphinx_confidence.grammars.grammar import Grammar
from sphinx_confidence.grammars.syntax import listed_lines, note_once, with_plain_spaces
from sphinx_confidence.lexicon.g2p import VOWELS, variants
from sphinx_confidence.lexicon.readings import TextItem, read_text_items
from sphinx_confidence.lexicon.text import base_word, dictionary_form
from sphinx_confidence.records import InputError
from sphinx_confidence.snapshot import Pronunciation

MOST_WORDS = 10_000
MOST_PHONES = 200  # in one word
FIELD = re.compile(r'[^\s,;"]+')
COLUMN_END = re.compile(r"[\t,;]")  # a spreadsheet puts one between the word and its phones
LONE_MARK = re.compile(r"[-–—/.:!?]+")
LETTERS_PER_PHONE = 3  # at most, as in "though"
LONGEST_PHONE_CHARACTERS = 3  # as in "AH0"

WORD_PROBABILITY = 1e-3  # of each added word in the language model, unless the model's average word has more
ADDED_SHARE = 0.05  # of all added words together, at most
MOST_PRONUNCIATIONS = 6
MOST_KEYPHRASE_VARIANTS = 16
PUNCTUATION = ".,:;!?¡¿…\"'“”‘’«»"
BARE_WORD = re.compile(rf"(?:(?<!\.)\.(?=\d)|[^{PUNCTUATION}])(?:.*[^{PUNCTUATION}])?")  # ".5" keeps its point
NEVER_SPOKEN = "<rebuild>"
SHOWN_GUESSES = 20


WordList = str | os.PathLike[str] | Iterable[str] | Mapping[str, str | None]


@dataclass(frozen=True)
class ListedWord:
    """One line of the `words` option, as the user wrote it."""

    word: str
    phones: tuple[str, ...]  # none if they are to be looked up or guessed
    place: str  # names it in messages
    is_in_columns: bool = False  # if not, the phones may be the other words of a phrase


def as_path_or_lines(words: WordList) -> str | list[str]:
    """Returns the option as a value that JSON can hold: the name of a file, or the lines that one would have."""
    if isinstance(words, str | os.PathLike):
        return os.fspath(words)
    if isinstance(words, Mapping):
        words = [f"{word}\t{_joined(phones)}" for word, phones in words.items()]
    lines = list(words) if isinstance(words, Iterable) else [words]
    if not all(isinstance(line, str) for line in lines):
        raise InputError('words takes a file, a list such as ["Mycroft"], or a dict from words to their phones.')
    return sorted(lines) if isinstance(words, set | frozenset) else lines


def read_words(words: str | list[str]) -> list[ListedWord]:
    if isinstance(words, str) and not os.path.exists(words):  # noqa: PTH110 (`Path.exists` raises for a long name)
        raise InputError(f"{words[:200]}: no such file of words. Check the path, or give the words as a list.")
    lines = listed_lines(Path(words)) if isinstance(words, str) else [("words", line) for line in words]
    listed = []
    for place, line in lines:
        columns = [found for cell in COLUMN_END.split(with_plain_spaces(line)) if (found := FIELD.findall(cell))]
        fields = list(chain.from_iterable(columns))
        if fields:
            if len(columns) > 1 and len(columns[0]) > 1:
                phrase = " ".join(columns[0])[:60]
                raise InputError(f"{place}: {phrase!r} is a phrase. Give phones for one word at a time.")
            listed.append(ListedWord(fields[0], tuple(fields[1:]), place, is_in_columns=len(columns) > 1))
        if len(fields) > 1 + MOST_PHONES:
            raise InputError(f"{place}: passes the limit of {MOST_PHONES} phones. Give one word at a time.")
        if len(listed) > MOST_WORDS:
            raise InputError(f"{place}: passes the limit of {MOST_WORDS:,} words. Put them in a dictionary instead.")
    return listed


def _single_words(line: ListedWord, phones: Collection[str]) -> list[ListedWord]:
    """Returns the line if it is a word with its phones, and its words if it is a phrase. `phones` are the model's."""
    rest = line.phones
    known = [field for field in rest if _model_phone(field, phones)]
    if line.is_in_columns or not rest:
        return [line]
    if len(known) < len(rest):
        is_mistyped = 2 * len(known) > len(rest) and max(map(len, rest)) <= LONGEST_PHONE_CHARACTERS
        if is_mistyped:
            return [line]
    else:
        are_too_few = len(base_word(line.word)) > LETTERS_PER_PHONE * len(rest)
        are_initials = max(map(len, rest)) == 1 and VOWELS.issubset(phones)  # where no vowel is one letter
        if not (are_too_few or are_initials):
            return [line]
        note_once(
            f"Note: {line.place}: took {' '.join([line.word, *rest])[:80]!r} for a phrase. "
            f"If it is {line.word[:60]!r} with its phones, put a tab or a comma before them."
        )
    return [ListedWord(word, (), line.place) for word in (line.word, *rest) if not LONE_MARK.fullmatch(word)]


def _model_phone(written: str, phones: Collection[str]) -> str | None:
    """Returns the phone in the model's own case, and without a stress digit that the model lacks."""
    forms = (written, written.upper(), written.upper().rstrip("012"))
    return next((form for form in forms if form in phones), None)


def _joined(phones: str | Iterable[str] | None) -> str:
    return phones if isinstance(phones, str) else " ".join(phones or ())


class DecoderVocabulary:
    """The words added to one decoder's dictionary. A search that is added afterwards can use them."""

    def __init__(self, decoder: SnapshotDecoder) -> None:
        self.decoder = decoder
        self.guesses: dict[str, Pronunciation] = {}
        self.variants: dict[str, list[str]] = {}  # of each word, those with phones that were given or worked out here
        self._adopted = 0

    def add_listed(self, listed: Sequence[ListedWord]) -> None:
        """Adds the words to the dictionary and, in dictation, to the language model."""
        listed = [word for line in listed for word in _single_words(line, self._model_phones)]
        phones = {each: self._checked_phones(each) for each in listed if each.phones}
        names = {each: self._name_of(base_word(each.word)) for each in listed}
        if listed and self.decoder.get_lm():  # first, or stock would choose each word's probability
            self._add_to_language_model(dict.fromkeys(names.values()))
        for each, own in phones.items():
            self._add(names[each], own)
        for each in listed:
            self.spelling(base_word(each.word), each.place)

    def add_cased(self, path: str) -> None:
        """Adds the words of this language model that the dictionary has only in another letter case."""
        lookup = self.decoder.lookup_word
        words = dict.fromkeys(_arpa_words(path))
        forms = {word: dictionary_form(lookup, word.lower()) for word in words if not lookup(word)}
        lost = {word: form for word, form in forms.items() if form and form not in words}
        if len(lost) > MOST_WORDS:  # stock takes longer over each word that it adds
            word, form = next(iter(lost.items()))
            raise InputError(
                f"{path}: over {MOST_WORDS:,} of its words differ from the dictionary's in letter case, "
                f"as {word!r} from {form!r}. Convert the language model or the dictionary to the other's case."
            )
        for word, form in lost.items():
            for phones in variants(lookup, form):
                self._add(word, phones)

    def rebuild_dictation(self) -> None:
        """Makes dictation hear the added words. Stock rebuilds its search only along with a new word."""
        if language_model := self.decoder.get_lm():
            language_model.add_word(NEVER_SPOKEN, 1e-30)
            self.decoder.add_word(NEVER_SPOKEN, "SIL", update=True)

    def require_shared_word(self, path: str) -> None:
        """Refuses a language model with no word in the dictionary. Stock would start, and hear nothing."""
        config = self.decoder.config
        in_model = word_test(in_nats(self.decoder.get_lm().prob, config["logbase"]))
        words, _ = dictionary_words(config)
        if not any(map(in_model, chain(self.variants, words))):
            raise InputError(
                f"{path}: none of the language model's words is in the dictionary, {config['dict']}. "
                "Give a dictionary of the same language and letter case."
            )

    def spelling(self, written: str, place: str) -> str:
        """Returns the dictionary's word for a written one, which is added if there is none."""
        name = self._name_of(written)
        if not self.decoder.lookup_word(name):
            self._adopt(name, written, place)
        return name

    def spelled_grammar(self, grammar: Grammar) -> Grammar:
        """Returns the grammar in the dictionary's words."""
        spellings = {word: self.spelling(word, grammar.source) for word in grammar.written_words}
        fillers = frozenset(filter(filler_test(self.decoder), spellings.values()))
        spelled = replace(grammar.respelled(spellings), fillers=fillers)
        if not spelled.words:
            raise InputError(f"{grammar.source}: has no words, which leaves nothing to hear. Add some.")
        return spelled

    def ways_to_say(self, phrase: Keyphrase) -> list[Keyphrase]:
        """Returns a phrase for each pronunciation that was given or guessed, as stock listens for only one."""
        words = [self.spelling(word, phrase.place) for word in phrase.words]
        ways = product(*(self.variants.get(word, [word]) for word in words))
        return [replace(phrase, words=way) for way in islice(ways, MOST_KEYPHRASE_VARIANTS)]

    def report_guesses(self) -> None:
        """Logs the guessed phones. A batch's workers start the same decoder as their parent, and keep quiet."""
        if not self.guesses or multiprocessing.parent_process():
            return
        shown = [f"{word} as {' '.join(phones)}" for word, phones in self.guesses.items()][:SHOWN_GUESSES]
        more = f", and {len(self.guesses) - len(shown)} more" if len(self.guesses) > len(shown) else ""
        note_once(
            f"Note: guessed the phones of words that the dictionary lacks: {', '.join(shown)}{more}. "
            "If a guess is wrong, give the phones with --words, or words= in Python."
        )

    def _name_of(self, written: str) -> str:
        """Returns the word as the dictionary spells it, or else in lower case and without punctuation around it."""
        lookup = self.decoder.lookup_word
        if lookup(written):
            return written
        lower = written.lower().replace("’", "'")
        bare = match[0] if (match := BARE_WORD.search(lower)) else lower
        return dictionary_form(lookup, bare) or dictionary_form(lookup, lower) or base_word(bare) or bare

    def _adopt(self, name: str, written: str, place: str) -> None:
        self._adopted += 1
        if self._adopted > MOST_WORDS:
            raise InputError(f"{place}: the dictionary lacks over {MOST_WORDS:,} of its words. Add them to it.")
        items = read_text_items(written, self.decoder.lookup_word, self._model_phones)
        pronunciations = [phones for phones in _pronunciations(items) if len(phones) <= MOST_PHONES]
        if not pronunciations:
            raise InputError(
                f"{place}: the dictionary lacks {written[:60]!r}, and its phones cannot be guessed. "
                "Remove it, or give its phones with --words, or words= in Python."
            )
        for phones in pronunciations:
            self._add(name, phones)
        if any(item.unknown for item in items):
            self.guesses[name] = pronunciations[0]
            self.decoder.note_guess(name)

    def _add(self, name: str, phones: Pronunciation) -> None:
        """Adds the phones as the word's next variant, unless it has one with these phones."""
        variant = name
        number = 1
        while (known := self.decoder.lookup_word(variant)) and tuple(known.split()) != phones:
            number += 1
            variant = f"{name}({number})"
        if not known:
            self.decoder.add_word(variant, " ".join(phones), update=False)
        self.variants.setdefault(name, []).append(variant)

    def _checked_phones(self, listed: ListedWord) -> Pronunciation:
        phones = []
        for written in listed.phones:
            phone = _model_phone(written, self._model_phones)
            if phone is None:
                raise InputError(
                    f"{listed.place}: {written[:40]!r}, after {listed.word[:60]!r}, is not a phone. Give one word at "
                    f"a time, alone or with phones from: {' '.join(self._model_phones)}."
                )
            phones.append(phone)
        return tuple(phones)

    def _add_to_language_model(self, words: Collection[str]) -> None:
        """Adds the words that the model lacks. Stock cannot raise the others, so the second search does."""
        self.decoder.favour_words(words, math.log(min(WORD_PROBABILITY, ADDED_SHARE / len(words))))
        model = self.decoder.get_lm()
        new = [word for word in words if model.prob([word]) < NOT_IN_MODEL]
        size = vocabulary_size(self.decoder)
        for added, word in enumerate(new, start=1):
            probability = min(WORD_PROBABILITY, ADDED_SHARE / len(new))
            model.add_word(word, max(probability * (size + added), 1.0))

    @cached_property
    def _model_phones(self) -> list[str]:
        return speech_phones(self.decoder)


def _arpa_words(path: str) -> list[str]:
    """Returns the words of a language model in ARPA's text format, without markers. A binary one gives none."""
    with fileinput.hook_compressed(path, "rb") as file:
        lines = islice(dropwhile(lambda line: line.strip() != b"\\1-grams:", file), 1, None)
        rows = [line.split() for line in takewhile(lambda line: not line.startswith(b"\\"), lines)]
    return [row[1].decode(errors="replace") for row in rows if len(row) > 1 and row[1][:1] not in b"<["]


def _pronunciations(items: Sequence[TextItem]) -> list[Pronunciation]:
    """Returns the ways to say the items in a row, as in "living-room". Each reading's first precedes any second."""
    if not items:
        return []
    readings = islice(product(*(item.readings for item in items)), MOST_PRONUNCIATIONS)
    ways = [product(*(word.pronunciations for part in reading for word in part)) for reading in readings]
    in_turn = filter(None, chain.from_iterable(zip_longest(*ways)))
    return [tuple(chain(*parts)) for parts in islice(in_turn, MOST_PRONUNCIATIONS)]
