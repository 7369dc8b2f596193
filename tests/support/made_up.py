"""Frame scores without audio, for a language in which each letter is a phone, and plain alignments to check against."""

from types import SimpleNamespace

import numpy as np

from sphinx_confidence.acoustics.alignment import lexical
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.grammars.jsgf import parse_jsgf
from sphinx_confidence.lexicon.text import LONGEST_ENTRY_PHONES, NO_PHONE, Lexicon
from sphinx_confidence.search.scores import FrameScores, frame_scores

LETTERS = "abcdefghijklmnopqrstuvwxyz"
PHONE_FRAMES = 6


def definition(letters, states):
    names = ("SIL", *letters)
    senones = np.arange(len(names) * states).reshape(-1, states)
    no_triphones = np.zeros((0, 4), np.uint8)
    return ModelDefinition(names, np.arange(len(names)) == 0, no_triphones, senones, senones[:, 0], senones.size)


MDEF = definition(LETTERS, 3)
MODEL = SimpleNamespace(mdef=MDEF, stay=np.log(np.full(MDEF.senones.shape, 0.5)))


def ids(letters):
    """An underscore is a pause, and a space is nothing."""
    return np.array([MDEF.ids.get(letter, MDEF.silence) for letter in letters.replace(" ", "")], dtype=np.intp)


def spelt(word):
    return (tuple(word),)


def look_up(word):
    """A dictionary's look-up, with one pronunciation for every word."""
    return None if "(" in word else " ".join(word)


def posteriors_of(said, noise=0.0):
    """Each letter lasts `PHONE_FRAMES`, and is 12 nats likelier than any other. Its neighbours are not told."""
    states = MDEF.senones[ids(said)].ravel().repeat(PHONE_FRAMES // 3)
    logits = np.zeros((len(states), MDEF.senones.size + 2 * len(MDEF.names)), np.float32)
    logits[np.arange(len(states)), states] = 12
    logits[:, : MDEF.senones.size] += np.random.default_rng(0).normal(0, noise, (len(states), MDEF.senones.size))
    return Posteriors.from_logits(logits, MDEF.senones.size)


def scores_of(said, noise=0.0):
    return frame_scores(posteriors_of(said, noise), 0.0, MDEF)


def random_scores(rng, frames, mdef):
    """In 64ths of a nat, which the search does not round."""
    widths = mdef.senones.size + 2, len(mdef.names) + 1, len(mdef.names) + 1
    return FrameScores(*(rng.integers(-400, 1, (frames, width)) / 64 for width in widths))


def words_in(text):
    """The words of a text such as "_ cat _ dog", in the frames that `posteriors_of` gives them."""
    parts = text.split()
    edges = PHONE_FRAMES * np.cumsum([0, *map(len, parts)])
    pronunciations = [[["SIL"]] if "_" in part else spelt(part) for part in parts]
    bounds = [None if "_" in part else (edges[i], edges[i + 1]) for i, part in enumerate(parts)]
    return lexical(MODEL, pronunciations, bounds)


def lexicon(words):
    words = sorted(words, key=lambda word: len(ids(word)))
    phones = np.array([[*ids(word), *[NO_PHONE] * (LONGEST_ENTRY_PHONES - len(ids(word)))] for word in words], np.uint8)
    return Lexicon(tuple(words), phones.T, (phones != NO_PHONE).sum(axis=1), np.full(len(words), -9.0))


def grammar_of(rule):
    return parse_jsgf(f"#JSGF V1.0; grammar g; public <g> = {rule};")


def emissions(scores, phones, mdef, left=None, right=None):
    """[frame, state] of a string of phones. Without `left` or `right`, any phone may stand there."""
    anything = len(mdef.names)
    string = [anything if left is None else left, *phones, anything if right is None else right]
    columns = []
    for before, phone, after in zip(string, string[1:], string[2:], strict=False):
        for state in mdef.senones[phone]:
            if phone == mdef.silence:
                columns.append(scores.pause + scores.left[:, anything] + scores.right[:, anything])
            else:
                columns.append(scores.states[:, state] + scores.left[:, before] + scores.right[:, after])
    return np.column_stack(columns)


def aligned(emitted):
    """The best score of passing through all states in all frames, by the textbook's recursion."""
    best = np.full(emitted.shape[1], -np.inf)
    best[0] = emitted[0, 0]
    for frame in emitted[1:]:
        best = np.maximum(best, np.append(-np.inf, best[:-1])) + frame
    return best[-1]
