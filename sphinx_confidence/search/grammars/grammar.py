"""What a grammar can be asked, whichever format it came in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import Tag
from sphinx_confidence.search.grammars.automaton import Automaton
from sphinx_confidence.search.grammars.derivation import Deriver, tags_on
from sphinx_confidence.search.grammars.nearby import part_around
from sphinx_confidence.search.grammars.prefixes import share_prefixes
from sphinx_confidence.search.grammars.suffixes import share_suffixes
from sphinx_confidence.search.graph import WordGraph
from sphinx_confidence.snapshot import Pronunciation

Pronounce = Callable[[str], Sequence[Pronunciation]]


@dataclass(frozen=True, eq=False)
class Grammar:
    """The sentences that may be spoken, with their probabilities and tags.

    Sentences have no fillers, and have `a` where the grammar has the pronunciation variant `a(2)`.
    """

    written: Automaton = field(repr=False)  # with fillers and variants
    source: str  # names the grammar in messages
    files: tuple[Path, ...] = ()  # its own and those that it imports
    fillers: frozenset[str] = frozenset()
    language_weighted: bool = False  # PocketSphinx multiplies an FSG's log probabilities by `lw`, but not a JSGF's

    @property
    def words(self) -> tuple[str, ...]:
        return self._spoken.words

    @cached_property
    def has_tags(self) -> bool:
        return any(transition.tag for transition in self.written.transitions)

    def parse(self, words: Sequence[str]) -> tuple[Tag, ...] | None:
        """The tags on the likeliest derivation of the words. None unless they are a whole sentence."""
        path = self._deriver.path([base_word(word) for word in words])
        return None if path is None else tags_on(path)

    def graph(self, pronounce: Pronounce) -> WordGraph:
        """All sentences, in few arcs. `pronounce` must give each word at least one pronunciation."""
        return replace(self.bare_graph, pronunciations={word: tuple(pronounce(word)) for word in self.words})

    def graph_around(self, words: Sequence[str], pronounce: Pronounce, most_arcs: int) -> WordGraph:
        """The sentences that sound most like the words, which may be none or only the start of a sentence.

        The words' own sentence is always there, and `most_arcs` is passed by one sentence's length at most.
        """
        return part_around(self.graph(pronounce), [base_word(word) for word in words], most_arcs)

    def respelled(self, spellings: Mapping[str, str]) -> "Grammar":
        """With other words in place of these written ones."""
        return replace(self, written=self.written.respelled(lambda word: spellings.get(word, word)))

    @cached_property
    def bare_graph(self) -> WordGraph:
        """`graph` without the pronunciations."""
        return self._compact(self._spoken)

    def written_graph(self) -> WordGraph:
        """`bare_graph` with the fillers and variants that the grammar names."""
        return self.bare_graph if self._spoken is self.written else self._compact(self.written)

    @cached_property
    def _spoken(self) -> Automaton:
        return self.written.respelled(lambda word: None if word in self.fillers else base_word(word))

    @cached_property
    def _deriver(self) -> Deriver:
        return Deriver(self._spoken)

    def _compact(self, automaton: Automaton) -> WordGraph:
        graph = share_prefixes(automaton)
        if graph is None:
            raise InputError(
                f"{self.source}: too many words can follow each other. "
                "Put fewer optional parts in a row, or use a language model."
            )
        return share_suffixes(graph)
