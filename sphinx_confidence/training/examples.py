"""Measured trials with their labels: what the fusions learn from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sphinx_confidence.arrays import Bools, Ints, group_means
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.readings import read_text_items
from sphinx_confidence.lexicon.text import base_word, comparable, split_words
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.alternatives import Candidates
from sphinx_confidence.measures.evidence import Evidence
from sphinx_confidence.measures.opinion import meaning
from sphinx_confidence.records import Mode
from sphinx_confidence.scoring.aligned import Reading, follow, passages_of
from sphinx_confidence.scoring.scorer import Examination, Scorer
from sphinx_confidence.search.sentences import GrammarSearch
from sphinx_confidence.snapshot import Snapshot, Token
from sphinx_confidence.training.forced import Utterance
from sphinx_confidence.trials.cache import Cache
from sphinx_confidence.trials.decodes import examinations, posteriors_of, without_search, wordless
from sphinx_confidence.trials.labels import label_words
from sphinx_confidence.trials.trial import Trial, hook_for
from sphinx_confidence.trials.vocabulary import vocabulary

SAME_PHONE = 0.3  # of a phone's frames must carry it in the transcript's alignment


@dataclass(frozen=True)
class Question:
    """A trial, and more grammars or texts for the same audio. Only the second search tries a text, which is cheap."""

    trial: Trial
    further: tuple[str, ...] = ()
    texts_only: bool = False  # the trial's own search is not run

    @property
    def recording(self) -> Recording:
        return self.trial.recording


@dataclass(frozen=True, eq=False)
class Example:
    """One snapshot's evidence, without the arrays over frames, and the truth about it."""

    mode: Mode
    corrected: bool  # the words are the second search's
    speaker: str
    words: Measures
    phones: Measures
    word_of_phone: Ints
    right: Bools  # [word]
    oov: Bools
    joined: Bools
    phones_right: Bools | None  # None if the trial has no forced alignment to compare with
    exact: bool  # the words, or their tags, are the transcript's
    complete: bool  # under a grammar, the words are a sentence of it
    out_of_domain: bool
    other_words: Candidates | None
    other_words_right: Bools | None
    other_sentences: Candidates | None
    other_sentences_right: Bools | None


def examples_of(question: Question, scorer: Scorer, utterance: Utterance | None, cache: Cache) -> Iterator[Example]:
    """`utterance` is the forced alignment of the question's recording, unless only pieces of it are used."""
    trial = question.trial
    if question.texts_only:
        for examination, snapshot in aligned_texts(question, scorer, cache):
            yield _example(examination, snapshot, True, trial, utterance)
        return
    for one in (trial, *(replace(trial, search=(Mode.GRAMMAR, grammar)) for grammar in question.further)):
        for examination in examinations(one, scorer, cache):
            for found in (examination.snapshot, examination.second):
                if found and found.words:
                    yield _example(examination, found, found is examination.second, one, utterance)


def aligned_texts(question: Question, scorer: Scorer, cache: Cache) -> Iterator[tuple[Examination, Snapshot]]:
    """The second search's words, for each of the question's texts."""
    trial, mdef = question.trial, scorer.acoustic.mdef
    audio = wordless(trial, scorer, Mode.ALIGN)
    if not len(audio.log_mel):
        return
    posteriors = posteriors_of(audio, scorer, cache) or scorer.posteriors(audio)
    reading = Reading(audio, posteriors, posteriors.phones(mdef.states_per_phone))
    for text in question.further:
        items = read_text_items(text, hook_for(without_search(trial.options)).lookup_word, mdef.names)
        passages = list(passages_of(follow(scorer, reading, items), audio))
        if len(passages) == 1:
            yield reading.examine(scorer, passages[0]), passages[0]


def _example(
    examined: Examination, snapshot: Snapshot, corrected: bool, trial: Trial, utterance: Utterance | None
) -> Example:
    evidence, text = examined.measure(snapshot), trial.recording.text
    names = [base_word(token.word) for token in snapshot.words]
    labels = label_words(text, names, _is_known(trial, examined))
    same = _same_phones(evidence, snapshot, trial, utterance, examined.scorer)
    right, exact, complete, sentences_right = labels.right, not labels.errors, True, None
    if snapshot.mode == Mode.KEYWORD:
        right = np.array([_was_said(snapshot.tokens[0], utterance)])
    elif snapshot.mode == Mode.ALLPHONE and same is not None:
        right = same
    elif isinstance(examined.search, GrammarSearch):
        grammar = examined.search.grammar
        right &= labels.spoken <= 2 * len(names)  # a word that merely occurs in other talk is no command
        said = meaning(grammar, utterance.words if utterance else text.split())
        complete = grammar.parse(names) is not None
        exact |= complete and meaning(grammar, names) == said
        if sentences := evidence.other_sentences:
            sentences_right = np.array([meaning(grammar, other.split()) == said for other in sentences.texts])
    words_right = None
    if words := evidence.other_words:
        pairs = zip(words.texts, words.owners.tolist(), strict=True)
        words_right = np.array([comparable(other) == comparable(labels.spoken_instead[i]) for other, i in pairs])
    return Example(
        mode=snapshot.mode,
        corrected=corrected,
        speaker=trial.recording.group,
        words=evidence.words,
        phones=evidence.phones,
        word_of_phone=evidence.lexical.word_of_phone,
        right=right,
        oov=labels.oov,
        joined=labels.joined,
        phones_right=None if same is None else same | right[evidence.lexical.word_of_phone],
        exact=exact,
        complete=complete,
        out_of_domain=not split_words(text),
        other_words=evidence.other_words,
        other_words_right=words_right,
        other_sentences=evidence.other_sentences,
        other_sentences_right=sentences_right,
    )


def _is_known(trial: Trial, examined: Examination) -> Callable[[str], bool] | None:
    if isinstance(examined.search, GrammarSearch):
        return set(comparable(" ".join(examined.search.grammar.words))).__contains__
    return None if trial.search else vocabulary(trial.search_options)


def _same_phones(
    evidence: Evidence, snapshot: Snapshot, trial: Trial, utterance: Utterance | None, scorer: Scorer
) -> Bools | None:
    """[phone]: whether the transcript's alignment has it in the same place."""
    if not utterance or not utterance.alignment:
        return None
    words, phone = evidence.lexical, evidence.path.phone_of_frame
    frames = words.frames + snapshot.first_frame - round(trial.pauses[0] * scorer.bank.frate)
    truth = utterance.alignment.labels[:, 0].take(frames, mode="clip") // scorer.acoustic.mdef.states_per_phone
    return group_means(truth == words.phones[phone], phone, len(words.phones)) >= SAME_PHONE


def _was_said(hit: Token, utterance: Utterance | None) -> bool:
    if not utterance or not utterance.alignment:
        return False
    phrase, bounds = tuple(hit.word.split()), utterance.alignment.word_spans
    middle = (hit.start_frame + hit.end_frame) / 2
    return any(
        utterance.words[i : i + len(phrase)] == phrase and bounds[i, 0] <= middle < bounds[i + len(phrase) - 1, 1]
        for i in range(len(utterance.words))
    )
