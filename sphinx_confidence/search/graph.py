"""A graph of words, as the second search takes it."""

from collections.abc import Mapping
from dataclasses import dataclass

from sphinx_confidence.snapshot import Pronunciation


@dataclass(frozen=True, slots=True)
class Arc:
    """One word between two nodes."""

    source: int
    target: int
    word: str
    log_prob: float = 0.0  # nats


@dataclass(frozen=True, eq=False)
class WordGraph:
    """Nodes count from 0, where every sentence starts. There may be loops, but no arc without a word."""

    nodes: int
    arcs: tuple[Arc, ...]
    finals: Mapping[int, float]  # the nodes at which a sentence may end, with the log probability that it does
    pronunciations: Mapping[str, tuple[Pronunciation, ...]]  # of every word, in the order of the dictionary's variants
