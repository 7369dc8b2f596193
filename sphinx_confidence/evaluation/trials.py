"""Trials, each one recording decoded in one way, run on all cores and through the cache."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import astuple, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.acoustics.whisper import BASE
from sphinx_confidence.acoustics.whisper_decoder import HeardWord
from sphinx_confidence.api.transcription import decode_utterance
from sphinx_confidence.arrays import Samples
from sphinx_confidence.batch.pool import run_jobs
from sphinx_confidence.confidence.model import ConfidenceModel
from sphinx_confidence.confidence.modelfile import write_model
from sphinx_confidence.confidence.results import Hit, UtteranceResults, summarise, unscored
from sphinx_confidence.confidence.scorer import ScoredUtterance, Scorer, ask_whisper
from sphinx_confidence.decoder.guard import SEARCH_KEYS
from sphinx_confidence.decoder.language import NOT_IN_MODEL
from sphinx_confidence.decoder.observer import SnapshotDecoder
from sphinx_confidence.decoder.starting import cached_decoder, quickened, start_snapshot_decoder
from sphinx_confidence.decoder.tracker import wordless_snapshot
from sphinx_confidence.evaluation import degrade
from sphinx_confidence.evaluation.cache import (
    Arrays,
    Cache,
    content_key,
    default_folder,
    options_key,
    pack,
    rank,
    seed,
    unpack,
)
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.formats.files import read_text
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.grammars.jsgf import parse_jsgf
from sphinx_confidence.lexicon.text import SHORT_FORMS, base_word, dictionary_form
from sphinx_confidence.measures.evidence import Search
from sphinx_confidence.measures.paper import Measures
from sphinx_confidence.options import split_options
from sphinx_confidence.records import InputError, Mode, Result, Word
from sphinx_confidence.search.grammar import GrammarSearch
from sphinx_confidence.snapshot import GENERIC_OOV, Snapshot

LONGEST_ROW_SECONDS = 600  # each row is one utterance
CONDITIONS = ("clean", "noisy", "narrowband", "room", "telephone")  # that users may ask for; training has "talk" too
SOFTER = 0.25  # 12 dB

_last_samples: dict[str, Samples] = {}

SHOWN_FAILURES = 10

SHORTEST_REMOVED = 5  # letters; unknown words are seldom short ones
LONG_FORMS = {short: long for long, short in SHORT_FORMS.items()}


@dataclass(frozen=True)
class Trial:
    """One recording, decoded in one way."""

    recording: Recording
    options: Mapping[str, Any] = field(default_factory=dict)  # of `Decoder`
    search: tuple[Mode, str] | None = None  # for this trial alone: JSGF, a keyphrase list, or a text to align
    condition: str = "clean"
    chunk: int = 0  # bytes; 0 passes the whole utterance
    pieces: tuple[tuple[float, float], ...] = ()  # if any, only these spans of the recording, joined
    pauses: tuple[float, float] = (0.0, 0.0)  # seconds added before and after
    background: Recording | None = None  # the noise in a room, or the other voice's talk
    soft_until: float = 0.0  # seconds at the start that are said softly
    guessed: tuple[str, ...] = ()  # words of its grammar whose phones in the dictionary stand for guesses

    @property
    def search_options(self) -> dict[str, Any]:
        """The options that change what the decoder outputs."""
        ours, stock = split_options(dict(self.options))
        return stock | {"generic_oov": True} if ours.generic_oov else stock

    def audio_key(self) -> list[Any]:
        """Returns a key for the part of the recording that is used."""
        recording = self.recording
        part = recording.offset, recording.duration, recording.channel, recording.track
        return [content_key(recording.path), *part, self.pieces]

    def key(self) -> list[Any]:
        return [self._sound_key(), options_key(self.search_options), self.search, self.chunk]

    def samples(self, rate: int) -> Samples:
        """Returns the audio in its condition. The last one is kept, as several searches in a row often share it."""
        key = json.dumps([self._sound_key(), rate])
        if (samples := _last_samples.get(key)) is None:
            samples = self._samples(rate)
            _last_samples.clear()
            _last_samples[key] = samples
        return samples

    def _sound_key(self) -> list[Any]:
        background = self.background and Trial(self.background).audio_key()
        return [self.audio_key(), self.condition, degrade.RECIPE, self.pauses, background, self.soft_until]

    def _samples(self, rate: int) -> Samples:
        recording = self.recording
        duration = min(recording.duration or 1e9, LONGEST_ROW_SECONDS + 1)
        samples = read_audio(
            recording.path, rate, recording.offset, duration, channel=recording.channel, track=recording.track
        )
        if len(samples) > LONGEST_ROW_SECONDS * rate:
            raise InputError(
                f"{recording.path}: over {LONGEST_ROW_SECONDS} s. List its parts, with offset and duration."
            )
        if soft := round(self.soft_until * rate):
            samples[:soft] = samples[:soft] * SOFTER
        if self.pieces:
            samples = np.concatenate([samples[round(start * rate) : round(end * rate)] for start, end in self.pieces])
        samples = np.pad(samples, [round(seconds * rate) for seconds in self.pauses])
        return samples if self.condition == "clean" or not len(samples) else self._degraded(samples, rate)

    def _degraded(self, samples: Samples, rate: int) -> Samples:
        rng = np.random.default_rng(seed(f"noise:{self.recording.name}:{len(samples)}"))
        if self.condition == "narrowband":
            return degrade.narrowband(samples, rate)
        if self.condition == "noisy":
            return degrade.noisy(samples, rate, rng)
        if self.condition == "telephone":
            return degrade.on_a_telephone(samples, rate, rng)
        background = Trial(self.background)._samples(rate) if self.background else samples[:0]
        return (degrade.behind_talk if self.condition == "talk" else degrade.in_a_room)(samples, rate, background, rng)


def snapshot_decoder_for(options: Mapping[str, Any]) -> SnapshotDecoder:
    """Returns a decoder that takes snapshots and needs no confidence model. It is shared within the thread."""
    key = json.dumps(["snapshots", options_key(options)], sort_keys=True)
    return cached_decoder(key, lambda: start_snapshot_decoder(options))


def snapshots(trial: Trial, cache: Cache) -> list[Snapshot]:
    return unpack(cache.get(trial.key(), lambda: pack(decode(trial).snapshots())))


def decode(trial: Trial) -> SnapshotDecoder:
    """Returns the decoder after the trial. Its front end is reset first, so the order of trials cannot matter."""
    decoder = snapshot_decoder_for(trial.search_options)
    samples = trial.samples(int(decoder.config["samprate"]))
    if trial.search:
        _activate(decoder, *trial.search)
    decode_utterance(decoder, samples, trial.chunk)
    return decoder


def _activate(decoder: SnapshotDecoder, mode: Mode, text: str) -> None:
    if mode == Mode.ALIGN:
        decoder.set_align_text(text)
        return
    if mode == Mode.GRAMMAR:
        decoder.add_jsgf_string("trial", text)
    elif mode == Mode.ALLPHONE:
        decoder.add_allphone_file("trial")
    else:
        with TemporaryDirectory() as folder:
            Path(folder, "keyphrases").write_text(text, encoding="utf-8")
            decoder.add_kws("trial", str(Path(folder, "keyphrases")))
    decoder.activate_search("trial")


@dataclass(frozen=True)
class Runner:
    cache: Cache = field(default_factory=lambda: Cache(default_folder()))
    workers: int | None = None
    scheduler: str | None = None

    def map(self, function: Callable[[Any, Cache], Any], trials: Sequence[Any], description: str) -> list[Any]:
        """Runs every trial before it reports those that failed, so that a rerun has only these left to decode.

        A trial is anything with a `recording`.
        """
        job = partial(function, cache=self.cache)  # type: ignore[call-arg]
        outcomes = list(run_jobs(job, trials, workers=self.workers, scheduler=self.scheduler, description=description))
        failures = {f"{done.job.recording.source}: {done.error}": None for done in outcomes if done.error is not None}
        if failures:
            shown = "\n".join(list(failures)[:SHOWN_FAILURES])
            raise InputError(f"{len(failures)} rows failed. Mend or remove them; the rest are cached.\n{shown}")
        return [done.value for done in outcomes]


@dataclass(frozen=True, eq=False)
class ScoredTrial:
    result: Result
    measures: list[Measures]  # for each snapshot, of its words other than the generic OOV word
    stock_words: tuple[Word, ...]  # before any correction, with their `prob`


def without_search(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the stock options of a decoder that is quick to start, as it has no search."""
    stock = split_options(dict(options))[1]
    return {key: value for key, value in stock.items() if key not in SEARCH_KEYS} | {"lm": None}


def scorer_for(options: Mapping[str, Any]) -> Scorer:
    return Scorer(snapshot_decoder_for(without_search(options)).config, split_options(dict(options))[0])


def scorer_with(model: Path, options: Mapping[str, Any]) -> Scorer:
    """Returns a scorer with this model file and its own network, whichever the options name."""
    return scorer_for({**options, "confidence_model": model, "network": None})


@contextmanager
def shared_model(model: ConfidenceModel, cache: Cache) -> Iterator[Path]:
    """Yields the model as a file that workers can load. It lies in the cache, which a cluster's machines share."""
    cache.make_folder()
    with TemporaryDirectory(dir=cache.folder) as folder:
        with (path := Path(folder, "model.npz")).open("wb") as file:
            write_model(model, file)
        yield path


def scored_utterances(trial: Trial, scorer: Scorer, cache: Cache) -> list[ScoredUtterance]:
    """Returns the trial's utterance, or each keyword hit in it. Under a grammar there is one even without words."""
    taken = snapshots(trial, cache)
    mode = trial.search[0] if trial.search else snapshot_decoder_for(trial.search_options).search_mode()
    if not taken and mode == Mode.GRAMMAR:
        taken = [snapshot for snapshot in [wordless(trial, scorer, mode)] if len(snapshot.log_mel)]
    elif taken and scorer.needs_samples:
        samples = trial.samples(int(scorer.bank.samprate))
        taken = [replace(one, samples=samples[one.first_frame * scorer.bank.frame_shift :]) for one in taken]
    search = second_search(trial, scorer) if taken else None
    recognise = partial(whisper_words, cache=cache)
    return [scorer.score_utterance(one, search, posteriors_of(one, scorer, cache), recognise) for one in taken]


def whisper_words(samples: Samples, cache: Cache) -> list[HeardWord]:
    """Returns Whisper's words for 16 kHz audio, through the cache."""

    def compute() -> Arrays:
        return {"words": np.array(json.dumps(list(map(astuple, ask_whisper(samples)))))}

    stored = cache.get(["whisper", BASE.sha256, hashlib.sha256(samples.tobytes()).hexdigest()], compute)
    return [HeardWord(*fields) for fields in json.loads(stored["words"].item())]


def wordless(trial: Trial, scorer: Scorer, mode: Mode) -> Snapshot:
    """Returns the trial's features, without a decode."""
    config = snapshot_decoder_for(without_search(trial.options)).config
    return wordless_snapshot(config, scorer.bank, trial.samples(int(scorer.bank.samprate)), mode)


def second_search(trial: Trial, scorer: Scorer) -> Search:
    mdef = scorer.acoustic.mdef
    if not trial.search:
        return snapshot_decoder_for(trial.search_options).second_search(mdef, scorer.model.parts)
    if trial.search[0] != Mode.GRAMMAR:
        return None
    grammar, lookup = parse_jsgf(trial.search[1]), snapshot_decoder_for(without_search(trial.options)).lookup_word
    return GrammarSearch(grammar, lookup, mdef, trial.guessed, trial.guessed)


def posteriors_of(snapshot: Snapshot, scorer: Scorer, cache: Cache) -> Posteriors | None:
    """Returns the network's posteriors, if there is one. They are cached, as they cost more than the disk."""
    network = scorer.model.parts.network
    if not network:
        return None
    key = ["network", network.digest, hashlib.sha256(snapshot.log_mel.tobytes()).hexdigest()]
    return Posteriors(**cache.get(key, lambda: vars(scorer.posteriors(snapshot))))


def score_trial(trial: Trial, cache: Cache) -> ScoredTrial:
    """Returns what `transcribe` would, which corrects unless told not to. But a failure to score is raised."""
    scorer = scorer_for(trial.options)
    decoded = trial if trial.search else replace(trial, options=quickened(trial.options))
    scored = scored_utterances(decoded, scorer, cache)
    if not scored:
        return ScoredTrial(Result(), [], ())
    bare, correct = Result(mode=scored[0].snapshot.mode), trial.options.get("correct", True)
    tokens = [token for one in scored for token in one.snapshot.words]
    hits = [Hit.of(one, correct, keep_measures=True) for one in scored if bare.mode == Mode.KEYWORD]
    if any(hit.checked is None for hit in hits):
        audio, lookup = wordless(trial, scorer, Mode.KEYWORD), snapshot_decoder_for(trial.search_options).lookup_word
        for hit in hits:
            hit.check(audio, lookup, has_ended=True)
    utterance = UtteranceResults(bare, tokens, scorer.bank.frate, scored[0], hits, correct, on_failure=nullcontext)
    measures = []
    for part in utterance.parts:
        if known := [not word.word.startswith(GENERIC_OOV) for word in part.words]:
            measures.append({name: values[known] for name, values in part.measures.items()})
    if decoded.options != trial.options:  # the words to compare with are those of stock's own settings
        tokens = [token for snapshot in snapshots(trial, cache) for token in snapshot.words]
    return ScoredTrial(utterance.result, measures, summarise([unscored(tokens, scorer.bank.frate)], bare).words)


def results(recordings: Sequence[Recording], options: Mapping[str, Any]) -> list[Result]:
    trials = [Trial(recording, options) for recording in recordings]
    return [scored.result for scored in Runner().map(score_trial, trials, "Decoding")]


def removed_by_share(share: float) -> Callable[[str], bool]:
    return lambda word: len(word) >= SHORTEST_REMOVED and rank(f"removed:{word}") < share


def without_words(
    options: Mapping[str, Any], is_removed: Callable[[str], bool], store: Cache, added: str = ""
) -> dict[str, Any]:
    """Returns the options with a dictionary that lacks some words, and starts with the `added` lines."""
    lines = read_text(Path(snapshot_decoder_for(without_search(options)).config["dict"])).splitlines(keepends=True)
    kept = [line for line in lines if line.strip() and not is_removed(base_word(line.split()[0]).lower())]
    return {**options, "dict": str(store.text_file(added + "".join(kept), ".dict"))}


def with_words(options: Mapping[str, Any], words: set[str], store: Cache) -> dict[str, Any]:
    return without_words(options, lambda word: word not in words, store)


def vocabulary(search_options: Mapping[str, Any]) -> Callable[[str], bool]:
    """Returns a test of whether a word is in the dictionary, and in the language model or grammar."""
    decoder = snapshot_decoder_for(search_options)
    language_model, grammar = decoder.get_lm(), decoder.get_fsg()

    def in_search(form: str) -> bool:
        if not decoder.lookup_word(form):
            return False
        if language_model:
            return language_model.prob([form]) > NOT_IN_MODEL
        return grammar is None or grammar.word_id(form) >= 0

    def known_form(word: str) -> str | None:
        """Returns the word in the letter case that the dictionary and the search share."""
        return dictionary_form(lambda form: form if in_search(form) else None, word)

    @cache
    def is_known(word: str) -> bool:
        return any(map(known_form, {word, LONG_FORMS.get(word, word)}))

    return is_known
