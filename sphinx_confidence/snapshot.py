"""A decoder's result and features, detached from the decoder. Everything after the decoder works on these."""

from dataclasses import dataclass

from sphinx_confidence.arrays import Floats, Ints, Samples
from sphinx_confidence.records import Mode

Pronunciation = tuple[str, ...]
GENERIC_OOV = "<oov>"  # its pieces are the dictionary entries "<oov>AA", "<oov>AE" and so on


@dataclass(frozen=True)
class Token:
    """One stock segment, or a word or filler of the second search."""

    word: str
    start_frame: int
    end_frame: int  # inclusive
    prob: float | None  # PocketSphinx's own; None on a word that it did not output
    pronunciations: tuple[Pronunciation, ...]  # one for each word of a keyphrase; none for "(NULL)"
    filler: bool


@dataclass(frozen=True, eq=False)
class Lattice:
    """The stock word lattice. A link stands for its source node's word, which ends where the target node starts."""

    words: tuple[str, ...]  # [entry]; empty for fillers
    pronunciations: tuple[Pronunciation, ...]  # [entry]
    entries: Ints  # [node]
    frames: Ints  # [node], rising; the first node starts every path and the last ends it
    sources: Ints  # [link], rising
    targets: Ints
    acoustic: Floats  # nats
    posteriors: Floats

    @property
    def starts(self) -> Ints:
        return self.frames[self.sources]

    @property
    def ends(self) -> Ints:
        return self.frames[self.targets]


@dataclass(frozen=True, eq=False)
class LanguageScores:
    signature: tuple[int, ...]  # tells language models apart
    log_probs: Floats  # [word, then the sentence end; (unigram, bigram, trigram)], in nats


@dataclass(frozen=True, eq=False)
class Snapshot:
    mode: Mode
    tokens: tuple[Token, ...]
    first_frame: int  # of the features; above 0 for a window around a keyword
    log_mel: Floats  # [frame, band]
    cepstra: Floats  # [frame, coefficient], less the mean that the decoder used
    lattice: Lattice | None = None
    language: LanguageScores | None = None
    samples: Samples | None = None  # at the decoder's rate, from the start of `first_frame`; kept only on request

    @property
    def words(self) -> list[Token]:
        return [token for token in self.tokens if not token.filler]
