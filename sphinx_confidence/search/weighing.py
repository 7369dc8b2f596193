"""What speaks for each proposed word in dictation, before the words around it are known."""

from collections.abc import Sequence

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.search.fits import span_scores
from sphinx_confidence.search.histories import LanguageModel
from sphinx_confidence.search.proposals import Proposals
from sphinx_confidence.search.scores import FrameScores, phone_columns
from sphinx_confidence.search.slots import WordLinks
from sphinx_confidence.snapshot import Pronunciation

# A proposal's scores, each with about the weight that training gives it. Pruning goes by these.
SCORES = {
    "network": 0.11,
    "language model": 0.85,
    "is a word": 0.1,
    "is a filler": 0.5,
    "edges": 0.14,
    "phones": 1.5,
    "frames in a word": 0.04,
    "Gaussians": 0.03,
    "frames outside the lattice": -0.02,
    "frames, by the log of the word's posterior in the lattice": 0.004,
}
USUAL_WEIGHTS = np.array(list(SCORES.values()))
NETWORK, LANGUAGE, IS_WORD = range(3)
LEAST_POSTERIOR = 1e-3  # in the lattice; a lower one is as good as none
TOO_SHORT = -20.0  # the score for each frame of a word with fewer frames than states
EDGE_FRAMES = 5  # beside a word, in which the network tells its first or last phone


def proposal_scores(
    proposals: Proposals, lattice: WordLinks, frame_scores: FrameScores, mdef: ModelDefinition, language: LanguageModel
) -> Floats:
    """[proposal, each of SCORES], with unigrams for the language model."""
    used, entries = np.unique(proposals.entries, return_inverse=True)
    words = [proposals.words[entry] for entry in used.tolist()]
    sounds = [proposals.pronunciations[entry] for entry in used.tolist()]
    lengths = proposals.ends - proposals.starts
    is_word = np.array([bool(word) for word in words])[entries]
    posteriors = is_word * lattice.summed(lattice.ids(words)[entries], proposals.starts, proposals.ends) / lengths
    fits = span_scores(frame_scores.tables, *_columns(sounds, mdef), entries, proposals.starts, lengths)
    scores = [
        np.maximum(fits, TOO_SHORT * lengths),
        np.array([language((word,)) if word else 0.0 for word in words])[entries],
        is_word,
        ~is_word,
        _edge_scores(frame_scores, sounds, entries, proposals, mdef),
        np.array([len(phones) for phones in sounds])[entries],
        lengths * is_word,
        np.nan_to_num(proposals.gaussians),
        lengths * np.isnan(proposals.gaussians),
        lengths * np.log1p(posteriors.clip(0) / LEAST_POSTERIOR),
    ]
    return np.column_stack(scores)


def _columns(pronunciations: Sequence[Pronunciation], mdef: ModelDefinition) -> tuple[Ints, Ints]:
    """`word_columns` of all of them at once, and the number of states of each. A filler is one phone of pause."""
    edge = len(mdef.names)
    ids = [edge]
    for phones in pronunciations:
        ids += [mdef.ids[phone] for phone in phones] or [mdef.silence]
        ids.append(edge)
    row = np.array(ids)
    places = np.flatnonzero(row != edge)
    sizes = np.diff(np.flatnonzero(row == edge)) - 1
    return phone_columns(row[places], row[places - 1], row[places + 1], mdef), sizes * mdef.states_per_phone


def _edge_scores(
    scores: FrameScores, sounds: Sequence[Pronunciation], entries: Ints, proposals: Proposals, mdef: ModelDefinition
) -> Floats:
    """How well the speech before each proposal foresees its first phone, and the speech after it recalls its last."""
    ends = [(mdef.ids[phones[0]], mdef.ids[phones[-1]]) if phones else (mdef.silence,) * 2 for phones in sounds]
    first, last = np.array(ends)[entries].T
    is_speech = scores.pause[:, None] < 0
    right, left = (np.pad(table * is_speech, ((EDGE_FRAMES,) * 2, (0, 0))) for table in (scores.right, scores.left))
    offsets = np.arange(EDGE_FRAMES)[:, None]
    return (right[proposals.starts + offsets, first] + left[proposals.ends + EDGE_FRAMES + offsets, last]).sum(axis=0)
