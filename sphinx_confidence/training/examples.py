"""What the fusions learn from: measured trials with their labels, cached, and as rows for each target."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, Ints, group_means
from sphinx_confidence.confidence.aligned import TextAligner, follow, passages_of
from sphinx_confidence.confidence.model import Target
from sphinx_confidence.confidence.scorer import ScoredUtterance, Scorer
from sphinx_confidence.evaluation.cache import Arrays, Cache, content_key, seed
from sphinx_confidence.evaluation.labels import label_words
from sphinx_confidence.evaluation.trials import (
    Trial,
    posteriors_of,
    scored_utterances,
    scorer_for,
    scorer_with,
    snapshot_decoder_for,
    vocabulary,
    without_search,
    wordless,
)
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.readings import read_text_items
from sphinx_confidence.lexicon.text import base_word, comparable, split_words
from sphinx_confidence.measures.competitors import Candidates
from sphinx_confidence.measures.evidence import (
    Evidence,
    candidate_inputs,
    phone_inputs,
    utterance_inputs,
    with_confidence,
)
from sphinx_confidence.measures.lattice import meaning
from sphinx_confidence.measures.paper import Measures
from sphinx_confidence.records import Mode
from sphinx_confidence.search.grammar import GrammarSearch
from sphinx_confidence.snapshot import Snapshot, Token
from sphinx_confidence.training.forced import Utterance, force_align
from sphinx_confidence.training.fuzzy import Dataset

SAME_PHONE = 0.3  # of a phone's frames must carry it in the transcript's alignment
UNSEEN_EDITS = 0.3  # counted for every pair of phones

LabelledRows = tuple[Measures, Bools]


@dataclass(frozen=True)
class DecodeJob:
    """A trial, and more grammars or texts for the same audio. Only the second search tries a text, which is cheap."""

    trial: Trial
    further: tuple[str, ...] = ()
    texts_only: bool = False  # the trial's own search is not run
    corrected: bool | None = None  # only the second search's words are measured, or only the decoder's; None: both

    @property
    def recording(self) -> Recording:
        return self.trial.recording

    @property
    def mode(self) -> Mode:
        if self.texts_only:
            return Mode.ALIGN
        return self.trial.search[0] if self.trial.search else Mode.DICTATION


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


def examples_of(job: DecodeJob, scorer: Scorer, utterance: Utterance | None, cache: Cache) -> Iterator[Example]:
    """The job's examples. `utterance` is its recording's forced alignment, unless only pieces of that are used."""
    trial = job.trial
    if job.texts_only:
        for scored_utterance, snapshot in aligned_texts(job, scorer, cache):
            yield _example(scored_utterance, snapshot, True, trial, utterance)
        return
    for one in (trial, *(replace(trial, search=(Mode.GRAMMAR, grammar)) for grammar in job.further)):
        for scored_utterance in scored_utterances(one, scorer, cache):
            for found in (scored_utterance.snapshot, scored_utterance.second):
                corrected = found is scored_utterance.second
                if found and found.words and job.corrected in (None, corrected):
                    rivalled = scored_utterance.with_rival() if corrected else None
                    yield _example(rivalled or scored_utterance, found, corrected, one, utterance)


def aligned_texts(job: DecodeJob, scorer: Scorer, cache: Cache) -> Iterator[tuple[ScoredUtterance, Snapshot]]:
    """The second search's words, for each of the job's texts."""
    trial, mdef = job.trial, scorer.acoustic.mdef
    audio = wordless(trial, scorer, Mode.ALIGN)
    if not len(audio.log_mel):
        return
    posteriors = posteriors_of(audio, scorer, cache) or scorer.posteriors(audio)
    reading = TextAligner(audio, posteriors, posteriors.phones(mdef.states_per_phone))
    for text in job.further:
        items = read_text_items(text, snapshot_decoder_for(without_search(trial.options)).lookup_word, mdef.names)
        passages = list(passages_of(follow(scorer, reading, items), audio))
        if len(passages) == 1:
            yield reading.score_utterance(scorer, passages[0]), passages[0]


def _example(
    scored_utterance: ScoredUtterance, snapshot: Snapshot, corrected: bool, trial: Trial, utterance: Utterance | None
) -> Example:
    evidence, text = scored_utterance.measure(snapshot), trial.recording.text
    names = [base_word(token.word) for token in snapshot.words]
    labels = label_words(text, names, _is_known(trial, scored_utterance))
    same = _same_phones(evidence, snapshot, trial, utterance, scored_utterance.scorer)
    right, exact, complete, sentences_right = labels.right, not labels.errors, True, None
    if snapshot.mode == Mode.KEYWORD:
        right = np.array([_was_said(snapshot.tokens[0], utterance)])
    elif snapshot.mode == Mode.ALLPHONE and same is not None:
        right = same
    elif isinstance(scored_utterance.search, GrammarSearch):
        grammar = scored_utterance.search.grammar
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


def _is_known(trial: Trial, scored_utterance: ScoredUtterance) -> Callable[[str], bool] | None:
    if isinstance(scored_utterance.search, GrammarSearch):
        return set(comparable(" ".join(scored_utterance.search.grammar.words))).__contains__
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


def measure(model: Path, alignment_options: Mapping[str, Any], job: DecodeJob, cache: Cache) -> list[Example]:
    """The job's examples, by the model file's parts and through the cache, so that a refit measures nothing twice."""
    trial = job.trial

    def compute() -> Arrays:
        scorer = scorer_with(model, alignment_options)
        utterance = None if trial.pieces else force_align(Trial(trial.recording, alignment_options), cache)
        return _pack(list(examples_of(job, scorer, utterance, cache)))

    key = ["examples", source_digest(), content_key(model), trial.key(), trial.recording.text, trial.recording.group]
    return _unpack(cache.get([*key, job.further, job.texts_only, job.corrected], compute))


def count_phone_edits(model: Path, job: DecodeJob, cache: Cache) -> Ints:
    """[phone or none, (phone or none, then the number of chances)]: how often an edit beats the true text."""

    def compute() -> Arrays:
        scorer = scorer_for({**job.trial.options, "confidence_model": model})
        none = len(scorer.acoustic.mdef.names)
        counts = np.zeros((none + 1, none + 2), dtype=np.int32)
        for scored_utterance, snapshot in aligned_texts(job, scorer, cache):
            evidence = scored_utterance.measure(snapshot)
            assert evidence.competitors
            phone_edits, phones = evidence.competitors.phone_edits, evidence.lexical.phones
            np.add.at(counts, (phones[:, None], phone_edits.changed_to), phone_edits.change_gains > 0)
            np.add.at(counts[none], phone_edits.added, phone_edits.addition_gains > 0)
            np.add.at(counts[:, -1], phones, 1)
            counts[none, -1] += len(phone_edits.added)
        return {"counts": counts}

    key = ["edits", source_digest(), content_key(model), job.trial.key(), job.further]
    return cache.get(key, compute)["counts"]


def edit_rates(counts: Ints) -> Floats:
    """The edits' log rates, as `competitor_measures` takes them. None is held to be rarer than one in a thousand."""
    return np.log((counts[:, :-1] + UNSEEN_EDITS) / (counts[:, -1:] + 50)).clip(-7, None)


@cache
def source_digest() -> str:
    """A digest of all the package's code, so that no change to it is served stale measures."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _pack(examples: Sequence[Example]) -> Arrays:
    """The examples as text and one array for all the numbers, since an archive is slow with hundreds of small ones."""
    numbers: list[Any] = []

    def describe(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return vars(value)
        numbers.append(value)
        return {"array": value.dtype.kind, "size": len(value)}

    text = json.dumps(examples, default=describe)
    return {"text": np.frombuffer(text.encode(), np.uint8), "numbers": np.concatenate([[], *numbers], dtype=np.float32)}


def _unpack(arrays: Arrays) -> list[Example]:
    position = 0

    def restore(fields: dict[str, Any]) -> Any:
        nonlocal position
        if "array" in fields:
            values = arrays["numbers"][position : position + fields["size"]]
            position += fields["size"]
            return values if fields["array"] == "f" else values.astype(bool if fields["array"] == "b" else int)
        if "owners" in fields:
            return Candidates(**fields)
        return Example(Mode(fields.pop("mode")), **fields) if "mode" in fields else fields

    return json.loads(arrays["text"].tobytes(), object_hook=restore)


def stack(parts: Iterable[tuple[Example, LabelledRows]]) -> Dataset:
    """The parts' rows as one dataset, with the measures that every part has."""
    examples, rows = zip(*parts, strict=True)
    names = sorted(set.intersection(*(set(measures) for measures, _ in rows)))
    return Dataset(
        {name: np.concatenate([measures[name] for measures, _ in rows]).astype(float) for name in names},
        np.concatenate([labels for _, labels in rows]),
        np.repeat([seed(example.speaker) for example in examples], [len(labels) for _, labels in rows]),
    )


def word_dataset(examples: Sequence[Example]) -> Dataset:
    return stack((example, (example.words, example.right)) for example in examples)


def later_datasets(
    targets: Iterable[Target], examples: Sequence[Example], confidences: Sequence[Floats]
) -> Iterable[tuple[Target, Dataset]]:
    """A dataset for each of the targets that take the words' confidences as inputs, and have any rows."""
    pairs = list(zip(examples, confidences, strict=True))
    measures = [with_confidence(example.words, sure) for example, sure in pairs]
    for target in targets:
        parts = [
            (example, _rows(target, example, own, sure)) for (example, sure), own in zip(pairs, measures, strict=True)
        ]
        if kept := [(example, rows) for example, rows in parts if rows]:
            yield target, stack(kept)


def _rows(target: Target, example: Example, measures: Measures, confidences: Floats) -> LabelledRows | None:
    wrong = ~example.right
    match target:
        case Target.PHONE if example.phones_right is not None:
            return phone_inputs(example.phones, example.word_of_phone, confidences), example.phones_right
        case Target.OOV if not example.out_of_domain and wrong.any():
            return _chosen(measures, example.oov, wrong)
        case Target.OUT_OF_DOMAIN:
            return utterance_inputs(measures, confidences), np.array([example.out_of_domain])
        case Target.COMPLETE if not wrong.any() and example.joined[1:].all():
            return utterance_inputs(measures, confidences), np.array([example.exact])
        case Target.UTTERANCE if example.complete:
            return utterance_inputs(measures, confidences), np.array([example.exact])
        case Target.OTHER_WORD if example.other_words and example.other_words_right is not None and wrong.any():
            inputs = candidate_inputs(example.other_words, measures)
            return _chosen(inputs, example.other_words_right, wrong[example.other_words.owners])
        case Target.OTHER_SENTENCE if example.other_sentences and example.other_sentences_right is not None:
            inputs = candidate_inputs(example.other_sentences, measures)
            return None if example.exact else (inputs, example.other_sentences_right)
    return None


def _chosen(measures: Measures, labels: Bools, chosen: Bools) -> LabelledRows:
    return {name: values[chosen] for name, values in measures.items()}, labels[chosen]
