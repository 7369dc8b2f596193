"""Unknown regions that recur, grouped by sound: candidates for the dictionary."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.lexicon.guessing import bundled_dictionary, spellings
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import Result

Phones = tuple[str, ...]
Sighting = tuple[Phones, str]  # the phones heard, and the words that the decoder wrote there

SIMILARITY = 0.6  # 1 less the edit distance over the longer length
FEWEST_PHONES = 3  # shorter strings are alike by chance
MOST_PHONES = 30  # longer ones are not a word
GROUPS_PER_KEY = 32  # keeps the time linear


@dataclass(frozen=True)
class UnknownWord:
    """A group of regions that sound alike."""

    count: int
    phones: Phones  # of those heard, the nearest to all the others
    written: str  # what the decoder wrote most often


def noting_sightings(results: Iterable[Result], seen: list[Sighting]) -> Iterator[Result]:
    """Yields the results, and adds a sighting to `seen` for each of their unknown regions."""
    for result in results:
        for region in result.oov_regions:
            words = result.words[region.first : region.last + 1]
            seen.append((region.phones, " ".join(word.word for word in words)))
        yield result


def recurring(seen: Iterable[Sighting]) -> list[UnknownWord]:
    """Groups of two or more, the largest first. The order of `seen` makes no difference."""
    written: dict[Phones, Counter[str]] = defaultdict(Counter)
    for phones, text in seen:
        if FEWEST_PHONES <= len(phones) <= MOST_PHONES:
            written[phones][text] += 1
    counts = {phones: words.total() for phones, words in written.items()}
    found = []
    for group in _groups(sorted(counts, key=lambda phones: (-counts[phones], phones))):
        words: Counter[str] = Counter()
        for phones in group:
            words.update(written[phones])
        if words.total() > 1:
            commonest = min(words, key=lambda text: (-words[text], text))
            found.append(UnknownWord(words.total(), _medoid(group[:GROUPS_PER_KEY], counts), commonest))
    return sorted(found, key=lambda word: (-word.count, word.phones))


def dictionary_lines(words: Sequence[UnknownWord], dictionary: Path | None = None) -> list[str]:
    """Lines for `--words` or a dictionary: a comment, then a proposed spelling with the phones.

    The spelling is a word of the dictionary, PocketSphinx's own by default, if one has those phones.
    """
    if not words:
        return []
    homophones = _words_that_sound_like({word.phones for word in words}, dictionary or bundled_dictionary())
    taken: set[str] = set()
    lines = []
    for number, word in enumerate(words, 1):
        proposals = (*_proposals(word.phones, homophones[word.phones]), f"unknown{number}")
        spelling = next(proposal for proposal in proposals if proposal not in taken)
        taken.add(spelling)
        lines.append(f'## {word.count} times, written as "{word.written}"')
        lines.append(f"{spelling} {' '.join(word.phones)}")
    return lines


def _words_that_sound_like(wanted: set[Phones], dictionary: Path) -> dict[Phones, list[str]]:
    found: dict[Phones, list[str]] = {phones: [] for phones in wanted}
    # Stock takes a dictionary in any encoding, and a finished run must not fail over a spelling.
    with dictionary.open(encoding="utf-8-sig", errors="replace") as file:
        for spelling, *phones in filter(None, map(str.split, file)):
            if tuple(phones) in found:
                found[tuple(phones)].append(base_word(spelling))
    return found


def _proposals(phones: Phones, homophones: list[str]) -> list[str]:
    """Of several words with these phones, the one with the most regular spelling comes first."""
    guesses = spellings(phones)
    regular = [guess for guess in guesses if guess in homophones]
    return [*regular, *homophones, *filter(str.isalpha, guesses)]


def _groups(ordered: list[Phones]) -> list[list[Phones]]:
    """Each string joins the most similar earlier leader, of those that share two neighbouring phones with it."""
    groups: dict[Phones, list[Phones]] = {}
    index: dict[Phones, deque[Phones]] = defaultdict(lambda: deque(maxlen=GROUPS_PER_KEY))
    for phones in ordered:
        keys = [phones[i : i + size] for size in (2, 3) for i in range(len(phones) - size + 1)]
        leaders = list(dict.fromkeys(leader for key in keys for leader in index[key]))
        match = process.extractOne(phones, leaders, scorer=Levenshtein.normalized_similarity, score_cutoff=SIMILARITY)
        if match:
            groups[match[0]].append(phones)
        else:
            groups[phones] = [phones]
            for key in keys:
                index[key].append(phones)
    return list(groups.values())


def _medoid(group: list[Phones], counts: dict[Phones, int]) -> Phones:
    """The member with the least edit distance to all the sightings of the group."""
    return min(group, key=lambda phones: sum(counts[other] * Levenshtein.distance(phones, other) for other in group))
