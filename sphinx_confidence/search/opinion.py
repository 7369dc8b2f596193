"""What the second search makes of an utterance."""

from collections.abc import Sequence
from dataclasses import dataclass

from sphinx_confidence.arrays import Floats
from sphinx_confidence.search.compiling import PAUSE
from sphinx_confidence.search.paths import Step
from sphinx_confidence.search.slots import WordLinks
from sphinx_confidence.snapshot import Token

Words = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Opinion:
    tokens: tuple[Token, ...]  # its best words, with the fillers between them
    links: WordLinks
    sentences: dict[Words, float]  # under a grammar: the likeliest, in order, with their posteriors
    fits: Floats  # [frame]: how well the words that fit best do so, in nats against the likeliest phones
    expected: Floats | None = None  # in dictation: [frame, (network, language model)], the mean scores of its words


def filler_token(start: int, end: int) -> Token:
    return Token(PAUSE, start, end - 1, None, (("SIL",),), filler=True)


def tokens_of(steps: Sequence[Step]) -> tuple[Token, ...]:
    """A word whose sounds nobody knows is a filler too."""
    return tuple(
        Token(step.chain.arc.word, step.start, step.end - 1, None, (step.chain.phones,), filler=False)
        if step.chain.phones
        else filler_token(step.start, step.end)
        for step in steps
    )
