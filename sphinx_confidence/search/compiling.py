"""A word graph as chains of states, with room for a pause and for other speech between any two words."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.search.graph import Arc, WordGraph
from sphinx_confidence.search.scores import other_speech_columns, pause_columns, word_columns
from sphinx_confidence.search.trellis import Jumps, StateGraph
from sphinx_confidence.snapshot import Pronunciation

PAUSE = "<sil>"
OTHER_SPEECH = "[SPEECH]"
PAUSE_LOG_PROB = -1.0
UNSPELT_FRAMES = 15  # the least that a word without phones lasts


@dataclass(frozen=True)
class Penalties:
    """In nats, on the scale of the frame scores, which count every 10 ms as if it were independent."""

    grammar_weight: float
    word: float
    other_speech: float


@dataclass(frozen=True, slots=True)
class Chain:
    """One pronunciation of an arc's word. A filler has none, and neither has a word whose sounds nobody knows."""

    arc: Arc
    variant: int = 0
    phones: Pronunciation = ()

    @property
    def is_filler(self) -> bool:
        return self.arc.source == self.arc.target and not self.phones


@dataclass(frozen=True, eq=False)
class CompiledGraph:
    chains: list[Chain]
    states: StateGraph


def compile_graph(
    graph: WordGraph, mdef: ModelDefinition, penalties: Penalties, jumps: Jumps | None = None
) -> CompiledGraph:
    chains = [
        Chain(arc, variant, phones)
        for arc in graph.arcs
        for variant, phones in enumerate(graph.pronunciations[arc.word] or [()])
    ]
    for node in range(graph.nodes):
        chains.append(Chain(Arc(node, node, PAUSE, PAUSE_LOG_PROB)))
        chains.append(Chain(Arc(node, node, OTHER_SPEECH, penalties.other_speech)))
    chains.sort(key=lambda chain: chain.arc.target)

    by_phones = {phones: word_columns(phones, mdef) for phones in {chain.phones for chain in chains} if phones}
    by_phones[()] = other_speech_columns(mdef, UNSPELT_FRAMES)
    fillers = {PAUSE: pause_columns(mdef), OTHER_SPEECH: other_speech_columns(mdef)}
    columns = [fillers[chain.arc.word] if chain.is_filler else by_phones[chain.phones] for chain in chains]
    log_probs = [
        chain.arc.log_prob if chain.is_filler else penalties.grammar_weight * chain.arc.log_prob + penalties.word
        for chain in chains
    ]
    finals = np.full(graph.nodes, -np.inf)
    finals[list(graph.finals)] = [penalties.grammar_weight * log_prob for log_prob in graph.finals.values()]
    states = StateGraph(
        sources=np.array([chain.arc.source for chain in chains]),
        targets=np.array([chain.arc.target for chain in chains]),
        log_probs=np.array(log_probs),
        sizes=np.array([len(part) for part in columns]),
        columns=np.concatenate(columns),
        finals=finals,
        jumps=jumps,
    )
    return CompiledGraph(chains, states)
