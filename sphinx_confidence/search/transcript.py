"""Aligns a second recogniser's words with the network's scores, and drops those that were not said."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.whisper_decoder import HeardWord
from sphinx_confidence.grammars.graph import Arc, WordGraph
from sphinx_confidence.lexicon.g2p import guessed, listed, variants
from sphinx_confidence.lexicon.text import without_accents
from sphinx_confidence.search.grammar import GrammarSearch
from sphinx_confidence.search.lattice import UNKNOWN, TranscriptWord
from sphinx_confidence.search.proposals import OpenVocabulary
from sphinx_confidence.search.scores import FrameScores
from sphinx_confidence.search.trellis import Jumps, Penalties, best_path, compile_graph, viterbi
from sphinx_confidence.snapshot import Pronunciation

PENALTIES = Penalties(grammar_weight=1.0, word=0.0, other_speech=-30.0)
SKIP_LOG_PROB = -30.0  # of each word that is left out
BLOCK_WORDS = 60  # at most; a block's cost grows with the square of its length

Speller = OpenVocabulary | GrammarSearch  # each has `lookup` and `known_form`


def align_transcript(
    heard: Sequence[HeardWord], vocabulary: Speller, scores: FrameScores, mdef: ModelDefinition, frame_rate: int
) -> tuple[TranscriptWord, ...]:
    """Returns the words that the network hears too, in its times."""
    aligned = []
    gaps = (round((before.end + after.start) / 2 * frame_rate) for before, after in pairwise(heard))
    cuts = [0, *gaps, len(scores)]
    for block in _blocks(heard):
        words, first, last = heard[block], cuts[block.start], cuts[block.stop]
        sounds = {word.text: _pronunciations(word.text, vocabulary, mdef) for word in words}
        arcs = tuple(Arc(i, i + 1, word.text) for i, word in enumerate(words))
        nodes = np.arange(len(words) + 1)
        finals = {node: SKIP_LOG_PROB * (len(words) - node) for node in nodes.tolist()}
        jumps = Jumps(nodes, 0.0, SKIP_LOG_PROB)
        graph = compile_graph(WordGraph(len(nodes), arcs, finals, sounds), mdef, PENALTIES, jumps)
        for step in best_path(graph, viterbi(graph.states, scores.at(slice(first, last)))):
            if phones := step.chain.phones:
                word = words[step.chain.arc.source]
                name = vocabulary.known_form(_plain(word.text)) or UNKNOWN
                times = first + step.start, first + step.end
                fit = step.score / (step.end - step.start)
                aligned.append(TranscriptWord(name, word.text, phones, *times, word.probability, fit))
    return tuple(aligned)


def _blocks(heard: Sequence[HeardWord]) -> Iterator[slice]:
    """Yields runs of words, cut at the longest pauses."""
    first = 0
    while first < len(heard):
        last = len(heard)
        if last - first > BLOCK_WORDS:
            places = range(first + BLOCK_WORDS // 2, first + BLOCK_WORDS)
            last = max(places, key=lambda i: heard[i].start - heard[i - 1].end)
        yield slice(first, last)
        first = last


def _pronunciations(text: str, vocabulary: Speller, mdef: ModelDefinition) -> tuple[Pronunciation, ...]:
    lookup, form = vocabulary.lookup, vocabulary.known_form(_plain(text))
    found = variants(lookup, form) if form else listed(_plain(text), lookup) or guessed(text, lookup)
    return tuple(phones for phones in found if mdef.ids.keys() >= set(phones))


def _plain(text: str) -> str:
    return without_accents(text.lower())
