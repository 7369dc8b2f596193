"""What measuring needs besides the snapshot: a part of the confidence model, and the decoder's search."""

from dataclasses import dataclass

from sphinx_confidence.acoustics.networks import PhoneNetwork
from sphinx_confidence.arrays import Floats
from sphinx_confidence.lexicon.common import CommonWords
from sphinx_confidence.measures.tables import DurationTable, LikelihoodTable
from sphinx_confidence.search.histories import LanguageModel
from sphinx_confidence.search.proposals import Vocabulary
from sphinx_confidence.search.sentences import GrammarSearch


@dataclass(frozen=True, eq=False)
class Instruments:
    """What a confidence model brings. The last three belong to its network."""

    likelihoods: LikelihoodTable
    durations: DurationTable
    network: PhoneNetwork | None
    language_signature: tuple[int, ...]  # of the language model that the fusions were fitted with
    common_words: CommonWords | None = None
    slip_rates: Floats | None = None  # see `rival_measures`
    rescoring: Floats | None = None  # a weight for each of `Expansion.scores`


@dataclass(frozen=True, eq=False)
class Language:
    """A decoder's language model, and what is known of its vocabulary."""

    model: LanguageModel
    is_small: bool  # made for commands, not for dictation
    unknown_share: float | None  # of running text that it cannot output; None without a list of common words
    vocabulary: Vocabulary | None  # likewise


Search = GrammarSearch | Language | None  # None for keywords, a text or phones
