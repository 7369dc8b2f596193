"""Makes a decoder know the words that a user wrote. The lexicon says how they sound."""

import itertools
import logging
import multiprocessing
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from pocketsphinx import Decoder as Stock

from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.decoding.generic_oov import PROBE
from sphinx_confidence.decoding.searches import arpa_words, dictionary_words, in_nats, word_test
from sphinx_confidence.decoding.word_list import MOST_PHONES, MOST_WORDS, ListedWord, model_phone, single_words
from sphinx_confidence.errors import InputError
from sphinx_confidence.lexicon.pronouncing import variants
from sphinx_confidence.lexicon.readings import TextItem, read_text_items
from sphinx_confidence.lexicon.text import base_word, dictionary_form
from sphinx_confidence.snapshot import Pronunciation

WORD_PROBABILITY = 1e-3  # of each added word in the language model, unless the model's average word has more
ADDED_SHARE = 0.05  # of all added words together, at most
MOST_PRONUNCIATIONS = 6
PUNCTUATION = ".,:;!?¡¿…\"'“”‘’«»"
BARE_WORD = re.compile(rf"(?:(?<!\.)\.(?=\d)|[^{PUNCTUATION}])(?:.*[^{PUNCTUATION}])?")  # ".5" keeps its point
NOT_IN_MODEL = -(1 << 28)  # a language model's score for an unknown word lies below this
NEVER_SPOKEN = "<rebuild>"
SHOWN_GUESSES = 20

logger = logging.getLogger(__name__)


class Vocabulary:
    """Adds to one decoder's dictionary. A search that is added afterwards can use the new words."""

    def __init__(self, decoder: Stock) -> None:
        self.decoder = decoder
        self.guesses: dict[str, Pronunciation] = {}
        self.variants: dict[str, list[str]] = {}  # of each word, those with phones that were given or worked out here
        self._adopted = 0

    def add_listed(self, listed: Sequence[ListedWord]) -> None:
        """To the dictionary and, in dictation, to the language model."""
        listed = [word for line in listed for word in single_words(line, self._model_phones, _note_once)]
        phones = {each: self._checked_phones(each) for each in listed if each.phones}
        names = {each: self._name_of(base_word(each.word)) for each in listed}
        if self.decoder.get_lm():  # first, or stock would add each word with a probability of its own choosing
            self._add_to_language_model(dict.fromkeys(names.values()))
        for each, own in phones.items():
            self._add(names[each], own)
        for each in listed:
            self.spelling(base_word(each.word), each.place)

    def add_cased(self, path: str) -> None:
        """The words of this language model that the dictionary has only in another letter case."""
        lookup = self.decoder.lookup_word
        words = dict.fromkeys(arpa_words(path))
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
        """So that it hears the added words. Stock rebuilds its search only along with a new word."""
        if language_model := self.decoder.get_lm():
            language_model.add_word(NEVER_SPOKEN, 1e-30)
            self.decoder.add_word(NEVER_SPOKEN, "SIL", update=True)

    def require_shared_word(self, path: str) -> None:
        """Stock starts with a language model of which it can pronounce nothing, and then hears nothing."""
        config = self.decoder.config
        in_model = word_test(in_nats(self.decoder.get_lm().prob, config["logbase"]))
        words, _ = dictionary_words(config)
        if not any(map(in_model, itertools.chain(self.variants, words))):
            raise InputError(
                f"{path}: none of the language model's words is in the dictionary, {config['dict']}. "
                "Give a dictionary of the same language and letter case."
            )

    def spelling(self, written: str, place: str) -> str:
        """The dictionary's word for a written one. If it has none, it gets one."""
        name = self._name_of(written)
        if not self.decoder.lookup_word(name):
            self._adopt(name, written, place)
        return name

    def report_guesses(self) -> None:
        """A batch's workers start the same decoder as their parent did, so they keep quiet."""
        if not self.guesses or multiprocessing.parent_process():
            return
        shown = [f"{word} as {' '.join(phones)}" for word, phones in self.guesses.items()][:SHOWN_GUESSES]
        more = f", and {len(self.guesses) - len(shown)} more" if len(self.guesses) > len(shown) else ""
        _note_once(
            f"Note: guessed the phones of words that the dictionary lacks: {', '.join(shown)}{more}. "
            "If a guess is wrong, give the phones with --words, or words= in Python."
        )

    def _name_of(self, written: str) -> str:
        """As the dictionary spells it, or else in lower case and without the punctuation around it."""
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

    def _add(self, name: str, phones: Pronunciation) -> None:
        """As the word's next variant, unless it has one with these phones."""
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
            phone = model_phone(written, self._model_phones)
            if phone is None:
                raise InputError(
                    f"{listed.place}: {written[:40]!r}, after {listed.word[:60]!r}, is not a phone. Give one word at "
                    f"a time, alone or with phones from: {' '.join(self._model_phones)}."
                )
            phones.append(phone)
        return tuple(phones)

    def _add_to_language_model(self, words: Iterable[str]) -> None:
        """Stock offers no way to change the probability of a word that the model has."""
        model = self.decoder.get_lm()
        new = [word for word in words if model.prob([word]) < NOT_IN_MODEL]
        # A new word's probability is its weight over the vocabulary's size, which PocketSphinx shows in no other way.
        model.add_word(PROBE, 1.0)
        size = 1 / self.decoder.get_logmath().exp(model.prob([PROBE]))
        for added, word in enumerate(new, start=1):
            probability = min(WORD_PROBABILITY, ADDED_SHARE / len(new))
            model.add_word(word, max(probability * (size + added), 1.0))

    @cached_property
    def _model_phones(self) -> list[str]:
        mdef = load_acoustic_model(self.decoder.config).mdef
        return [name for name, filler in zip(mdef.names, mdef.fillers, strict=True) if not filler]


def _pronunciations(items: Sequence[TextItem]) -> list[Pronunciation]:
    """Of the items said in a row, as the two in "living-room" are. Each reading's first comes before any second."""
    if not items:
        return []
    readings = itertools.islice(itertools.product(*(item.readings for item in items)), MOST_PRONUNCIATIONS)
    ways = [itertools.product(*(word.pronunciations for part in reading for word in part)) for reading in readings]
    in_turn = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*ways)))
    return [tuple(itertools.chain(*parts)) for parts in itertools.islice(in_turn, MOST_PRONUNCIATIONS)]


@lru_cache(maxsize=64)
def _note_once(message: str) -> None:
    """One run may start several decoders with the same words."""
    logger.warning(message)
