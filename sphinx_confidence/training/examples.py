"""Measured trials with their labels: what the fusions learn from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sphinx_confidence.arrays import Bools, Ints, group_means
from sphinx_confidence.lexicon.text import base_word, comparable
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.records import Mode
from sphinx_confidence.snapshot import Token
from sphinx_confidence.training.forced import Utterance
from sphinx_confidence.trials.cache import Cache
from sphinx_confidence.trials.decodes import scorer_for
from sphinx_confidence.trials.labels import label_words
from sphinx_confidence.trials.trial import Trial, snapshots
from sphinx_confidence.trials.vocabulary import vocabulary

SAME_PHONE = 0.4  # of a phone's frames must carry it in the transcript's alignment


@dataclass(frozen=True, eq=False)
class Measured:
    """One snapshot's evidence, without the arrays over frames."""

    mode: Mode
    tokens: list[Token]
    words: Measures
    phones: Measures
    word_of_phone: Ints
    phone_ids: Ints
    phone_lengths: Ints
    frames: Ints  # [word frame], from the start of the utterance
    unknown: frozenset[str]  # the words of the transcript that this search cannot output


@dataclass(frozen=True, eq=False)
class Example:
    measured: Measured
    speaker: str
    right: Bools  # [word]
    oov: Bools
    joined: Bools
    phones_right: Bools | None  # None if the trial has no forced alignment to compare with
    exact: bool  # the hypothesis is the transcript
    out_of_domain: bool
    natural: bool  # no word was taken out of the dictionary


def measure_trial(model: Path, trial: Trial, cache: Cache) -> list[Measured]:
    """With the tables and the network of the given model file."""
    taken, measured = snapshots(trial, cache), []
    scorer = scorer_for({**trial.options, "confidence_model": model})
    is_known = vocabulary(trial.search_options)
    if trial.search:
        is_known = set(comparable(trial.search[1].rpartition("=")[2])).__contains__
    unknown = frozenset(word for word in comparable(trial.recording.text) if not is_known(word))
    for snapshot in taken:
        found = scorer.measure(snapshot)
        words, frames = found.lexical, found.lexical.frames + snapshot.first_frame
        phones = words.word_of_phone, words.phones, found.path.phone_lengths
        measured += [Measured(snapshot.mode, snapshot.words, found.words, found.phones, *phones, frames, unknown)]
    return measured


def label_example(
    measured: Measured, trial: Trial, utterance: Utterance, states_per_phone: int, natural: bool
) -> Example:
    names = [base_word(token.word) for token in measured.tokens]
    labels = label_words(trial.recording.text, names, lambda word: word not in measured.unknown)
    right, same = labels.right, None
    if utterance.alignment and not trial.pieces:
        truth = utterance.alignment.labels[:, 0].take(measured.frames, mode="clip") // states_per_phone
        phone = np.arange(len(measured.phone_ids)).repeat(measured.phone_lengths)
        same = group_means(truth == measured.phone_ids[phone], phone, len(measured.phone_ids)) >= SAME_PHONE
    if measured.mode == Mode.KEYWORD:
        right = np.array([_was_said(measured.tokens[0], utterance)])
    elif measured.mode == Mode.ALLPHONE and same is not None:
        right = same
    elif measured.mode == Mode.GRAMMAR and labels.spoken > 2 * len(names):
        right = np.zeros_like(right)  # a word that merely occurs in other talk is no command
    phones_right = None if same is None else same | right[measured.word_of_phone]
    other = not utterance.words
    exact = not labels.errors
    return Example(
        measured, trial.recording.group, right, labels.oov, labels.joined, phones_right, exact, other, natural
    )


def _was_said(hit: Token, utterance: Utterance) -> bool:
    if not utterance.alignment:
        return False
    phrase, bounds = tuple(hit.word.split()), utterance.alignment.word_spans
    middle = (hit.start_frame + hit.end_frame) / 2
    return any(
        utterance.words[i : i + len(phrase)] == phrase and bounds[i, 0] <= middle < bounds[i + len(phrase) - 1, 1]
        for i in range(len(utterance.words))
    )
