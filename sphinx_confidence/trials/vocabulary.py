"""What a decoder can output, and a dictionary with words taken out to make them unknown."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from sphinx_confidence.formats.textfile import read_text
from sphinx_confidence.lexicon.text import SHORT_FORMS, base_word, dictionary_form
from sphinx_confidence.trials.cache import Cache
from sphinx_confidence.trials.decodes import without_search
from sphinx_confidence.trials.split import rank
from sphinx_confidence.trials.trial import hook_for

SHORTEST_REMOVED = 5  # letters; unknown words are seldom short ones
NOT_IN_MODEL = -(1 << 28)  # a language model's score for an unknown word lies below this
LONG_FORMS = {short: long for long, short in SHORT_FORMS.items()}


def removed_by_share(share: float) -> Callable[[str], bool]:
    return lambda word: len(word) >= SHORTEST_REMOVED and rank(f"removed:{word}") < share


def without_words(options: Mapping[str, Any], is_removed: Callable[[str], bool], store: Cache) -> dict[str, Any]:
    lines = read_text(Path(hook_for(without_search(options)).config["dict"])).splitlines(keepends=True)
    kept = [line for line in lines if line.strip() and not is_removed(base_word(line.split()[0]).lower())]
    return {**options, "dict": str(store.text_file("".join(kept), ".dict"))}


def with_words(options: Mapping[str, Any], words: set[str], store: Cache) -> dict[str, Any]:
    return without_words(options, lambda word: word not in words, store)


def vocabulary(search_options: Mapping[str, Any]) -> Callable[[str], bool]:
    """Whether a word is in the dictionary, and in the language model or grammar."""
    hook = hook_for(search_options)
    language_model, grammar = hook.get_lm(), hook.get_fsg()

    def in_search(form: str) -> bool:
        if not hook.lookup_word(form):
            return False
        if language_model:
            return language_model.prob([form]) > NOT_IN_MODEL
        return grammar is None or grammar.word_id(form) >= 0

    def known_form(word: str) -> str | None:
        """In the letter case that the dictionary and the search share."""
        return dictionary_form(lambda form: form if in_search(form) else None, word)

    @cache
    def is_known(word: str) -> bool:
        return any(map(known_form, {word, LONG_FORMS.get(word, word)}))

    return is_known
