"""What the network and the second search make of an utterance, whichever words are then judged."""

from dataclasses import dataclass, field, replace

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.arrays import Floats
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.measures.instruments import Instruments, Language, Search
from sphinx_confidence.measures.lattice import network_link_scores, rescored_posteriors
from sphinx_confidence.search.lattices import word_links
from sphinx_confidence.search.opinion import Opinion
from sphinx_confidence.search.proposals import propose
from sphinx_confidence.search.rescoring import Expansion, expand, rescore
from sphinx_confidence.search.scores import FrameScores, frame_scores
from sphinx_confidence.search.sentences import GrammarSearch
from sphinx_confidence.search.slots import WordLinks
from sphinx_confidence.snapshot import Lattice, Snapshot


@dataclass(frozen=True, eq=False)
class Hearing:
    posteriors: Posteriors
    log_priors: Floats  # [base state]
    scores: FrameScores
    phones: Floats  # probabilities [frame, phone]
    speech: Floats  # [frame], the probability that it is no pause or noise
    rescorings: dict[str, WordLinks] = field(default_factory=dict)  # of the stock lattice
    opinion: Opinion | None = None

    @classmethod
    def of(cls, posteriors: Posteriors, log_priors: Floats, mdef: ModelDefinition) -> "Hearing":
        """Before any search."""
        phones = posteriors.phones(mdef.states_per_phone)
        return cls(posteriors, log_priors, frame_scores(posteriors, log_priors, mdef), phones, phones @ ~mdef.fillers)


def searched(
    hearing: Hearing, snapshot: Snapshot, search: Search, instruments: Instruments, mdef: ModelDefinition
) -> Hearing:
    """With the second search's opinion, if there is a grammar or a lattice to search."""
    if isinstance(search, GrammarSearch):
        return replace(hearing, opinion=search(hearing.scores, [base_word(token.word) for token in snapshot.words]))
    if not snapshot.lattice:
        return hearing
    if search is None or instruments.rescoring is None:
        return _with_rescorings(hearing, snapshot.lattice, mdef)
    return replace(hearing, opinion=rescore(expansion(hearing, snapshot, search, mdef), instruments.rescoring))


def expansion(hearing: Hearing, snapshot: Snapshot, language: Language, mdef: ModelDefinition) -> Expansion:
    """For a snapshot with a lattice."""
    lattice = snapshot.lattice
    assert lattice
    proposals = propose(lattice, snapshot.tokens, language.vocabulary, hearing.scores, mdef)
    return expand(proposals, word_links(lattice, lattice.posteriors), hearing.scores, mdef, language.model)


def _with_rescorings(hearing: Hearing, lattice: Lattice, mdef: ModelDefinition) -> Hearing:
    """What the fusions of a format 1 file take, which has no weights for the second search."""
    scores = network_link_scores(lattice, mdef, hearing.posteriors.states, hearing.log_priors)
    posteriors = rescored_posteriors(lattice, scores)
    return replace(hearing, rescorings={name: word_links(lattice, values) for name, values in posteriors.items()})
