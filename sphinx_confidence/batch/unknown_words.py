"""Unknown regions that recur, grouped by sound: candidates for the dictionary."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.records import Result

Phones = tuple[str, ...]
Sighting = tuple[Phones, str]  # the phones heard, and the words that the decoder wrote there

SIMILARITY = 0.6  # 1 less the edit distance over the longer length
FEWEST_PHONES = 3  # shorter strings are alike by chance
MOST_PHONES = 30  # longer ones are not a word
GROUPS_PER_KEY = 32  # keeps the time linear


@dataclass(frozen=True)
class UnknownWord:
    count: int
    phones: Phones  # of those heard, the nearest to all the others
    written: str  # what the decoder wrote most often


def sightings(result: Result) -> list[Sighting]:
    return [
        (region.phones, " ".join(word.word for word in result.words[region.first : region.last + 1]))
        for region in result.oov_regions
    ]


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


def dictionary_lines(words: Iterable[UnknownWord]) -> list[str]:
    """Entries for a PocketSphinx dictionary, under comments that it skips. The spelling is the user's to supply."""
    return [
        line
        for number, word in enumerate(words, 1)
        for line in (f'## {word.count} times, written as "{word.written}"', f"unknown{number} {' '.join(word.phones)}")
    ]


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
    return min(group, key=lambda phones: sum(counts[other] * Levenshtein.distance(phones, other) for other in group))
