"""The catalogue of measures: each one's name, meaning and unit, what it needs, and the systems that may take it.

To add a measure, compute it in `evidence.gather` and declare it here. Model files refer to measures by name, so a
name keeps its meaning for good.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Flag, StrEnum, auto
from functools import cache
from typing import Any

DOUBT_FLOOR = 0.05  # nats; added to a negated log posterior before its log is taken
DECIBELS_PER_NAT = 10 / math.log(10)


@dataclass(frozen=True)
class Unit:
    """A unit turns a value back from the scale that suits a fusion, and writes it for a reader."""

    restore: Callable[[float], float]  # from the stored value to the quantity itself
    write: Callable[[float], str]

    def show(self, stored: float) -> str:
        return self.write(self.restore(stored)) if math.isfinite(stored) else "-"


def _unsquash(stored: float) -> float:
    return math.copysign(math.expm1(abs(stored)), stored)


def _undoubt(stored: float) -> float:
    return min(DOUBT_FLOOR - math.exp(-stored), 0.0)


def _decimal(value: float) -> str:
    return f"{value:z.2f}"


def _count(value: float) -> str:
    """A mean over words need not be whole."""
    return f"{value:z.1f}".removesuffix(".0")


def _frames(value: float) -> str:
    return "1 frame" if round(value) == 1 else f"{value:z.0f} frames"


def _capped_frames(value: float) -> str:
    return f"{_frames(value)} or more" if round(value) >= 30 else _frames(value)


def _percent(value: float) -> str:
    """Stored probabilities are clipped, so the ends are not shown as certain."""
    if value < 0.001:
        return "under 0.1%"
    return "over 99.9%" if value > 0.999 else f"{value:.1%}"


def _one_in(value: float) -> str:
    return _percent(value) if value >= 0.01 else f"1 in {1 / value:,.0f}"


def _factor(value: float) -> str:
    return f"{value:,.0f} times" if value >= 100 else f"{value:.3g} times"


PLAIN = Unit(float, _decimal)  # a score that is stored as it is
SQUASHED = Unit(_unsquash, _decimal)
DOUBT_SCORE = Unit(_undoubt, _decimal)
LOG1P_SCORE = Unit(math.expm1, _decimal)

SHARE = Unit(float, lambda value: f"{value:z.0%}")
LOG_SHARE = Unit(lambda stored: math.exp(stored) - 0.01, SHARE.write)
LOG_ODDS = Unit(lambda stored: 0.5 + 0.5 * math.tanh(stored / 2), _percent)
SQUASHED_LOG_PROBABILITY = Unit(lambda stored: math.exp(_unsquash(stored)), _percent)
DOUBT = Unit(lambda stored: math.exp(_undoubt(stored)), _percent)
LOG_FREQUENCY = Unit(math.exp, _one_in)

LOG_SCORE = Unit(math.exp, lambda value: f"{value:.2g}")
LOG_FACTOR = Unit(math.exp, _factor)
COUNT = Unit(float, _count)
LOG_COUNT = Unit(math.exp, _count)
LOG1P_COUNT = Unit(math.expm1, _count)
NGRAM_ORDER = Unit(lambda stored: stored + 1, _count)

LOG_FRAMES = Unit(math.exp, _frames)
LOG1P_FRAMES = Unit(math.expm1, _frames)
LOG1P_FIVE_FRAMES = Unit(lambda stored: 5 * math.expm1(stored), _frames)
PAUSE = Unit(math.expm1, _capped_frames)

ENTROPY = Unit(lambda nats: nats / math.log(2), lambda bits: f"{bits:z.2f} bits")
LEVEL = Unit(lambda nats: nats * DECIBELS_PER_NAT, lambda decibels: f"{decibels:z.0f} dB")


class Group(StrEnum):
    """A source of evidence. A result may lack it, and a model that names none of its measures does not ask for it."""

    PAPER = "paper"
    PHONE = "per-phone"
    LATTICE = "lattice"
    LANGUAGE = "language model"
    CONTEXT = "neighbours and utterance"
    NETWORK = "phone network"
    RESCORING = "rescored lattice"
    COMPETITORS = "sounds and words alike"
    CONTRASTS = "other numbers and opposites"
    SEARCH = "second search"
    WHISPER = "Whisper's words"
    FUSED = "word confidence"


class Systems(Flag):
    """The kinds of fuzzy system that training offers only some measures to."""

    WORD = auto()  # that a word is right. It is as right with tags as without
    PORTABLE_WORD = auto()  # the same in dictation under another acoustic model, where lengths and context mislead
    UTTERANCE = auto()  # those of a whole utterance
    OOV = auto()  # those for unknown words and out-of-domain audio, whose trials are never streamed


class Copy(Flag):
    """The further inputs that are made of a word's measure."""

    NONE = 0
    NEIGHBOURS = auto()  # previous_NAME and next_NAME
    MEAN = auto()  # utterance_NAME, over the words
    LEAST = auto()  # least_NAME
    LEAST_TAGGED = auto()  # least_tagged_NAME
    MOST = auto()  # most_NAME
    INSERTION = auto()  # nothing_NAME, for the candidate that no word was said
    OWNER = auto()  # NAME itself, for each candidate that would replace the word


@dataclass(frozen=True)
class Measure:
    groups: frozenset[Group]  # everything that it needs
    systems: Systems
    portable: bool  # means much the same under any acoustic model
    meaning: str
    unit: Unit
    copies: Copy = Copy.NONE


ALL_GROUPS = frozenset(Group)
USUAL = Systems.WORD | Systems.OOV
MEASURES: dict[str, Measure] = {}


@cache
def copied(copy: Copy) -> tuple[str, ...]:
    """Returns the names of the measures that get this copy."""
    return tuple(name for name, measure in MEASURES.items() if copy in measure.copies)


def _declare(groups: set[Group], systems: Systems = USUAL, portable: bool = False, **rows: tuple[Any, ...]) -> None:
    """Adds measures. A row has the meaning, the unit, and any copies."""
    MEASURES.update({name: Measure(frozenset(groups), systems, portable, *row) for name, row in rows.items()})


def _posterior_rows(prefix: str, lattice: str, of_max: Copy = Copy.NONE, of_density: Copy = Copy.NONE) -> Any:
    """Returns the rows for the measures that `lattice_measures` takes from one lattice."""
    return {
        f"{prefix}_mean": (f"mean posterior in the {lattice}", LOG_ODDS),
        f"{prefix}_max": (f"peak posterior in the {lattice}", LOG_ODDS, of_max),
        f"{prefix}_rival": (f"best rival in the {lattice}", LOG_ODDS),
        f"{prefix}_entropy": (f"entropy of the {lattice}", ENTROPY),
        f"{prefix}_density": (f"number of rivals in the {lattice}", LOG1P_COUNT, of_density),
    }


def _declare_copies(copy: Copy, prefix: str, where: str, systems: Systems) -> None:
    for name in copied(copy):
        own = MEASURES[name]
        row = (f"{own.meaning} ({where})", own.unit)
        MEASURES[f"{prefix}_{name}"] = Measure(own.groups | {Group.CONTEXT}, systems, own.portable, *row)


_declare(
    {Group.PAPER},
    lsr=("LSR", PLAIN, Copy.MEAN),
    hybrid_cm=("HCM", PLAIN, Copy.MEAN),
    acoustic_cm=("acoustic CM", PLAIN),
    duration_cm=("duration CM", PLAIN),
)
_declare(
    {Group.PHONE},
    phone_lsr=("LSR averaged over phones", PLAIN, Copy.NEIGHBOURS),
    worst_lsr=("LSR of the worst phone", PLAIN),
    worst_acoustic=("acoustic CM of the worst phone", LOG_SCORE),
    worst_duration=("duration CM of the worst phone", LOG_SCORE),
)
_declare(
    {Group.PHONE},
    USUAL | Systems.PORTABLE_WORD,
    portable=True,
    base_lsr=("LSR of the base phones", SQUASHED, Copy.NEIGHBOURS | Copy.MEAN),
    worst_base_lsr=("LSR of the worst base phone", SQUASHED),
    base_posterior=("posterior of the base phones", SQUASHED_LOG_PROBABILITY, Copy.MEAN),
)
_declare(
    {Group.PHONE},
    portable=True,
    squeezed_phones=("share of phones at their shortest", SHARE, Copy.MEAN),
    log_phones=("number of phones", LOG_COUNT, Copy.NEIGHBOURS | Copy.MEAN | Copy.INSERTION | Copy.OWNER),
    log_frames=("length", LOG_FRAMES, Copy.MEAN | Copy.INSERTION),
)
_declare(
    {Group.LATTICE},
    USUAL | Systems.PORTABLE_WORD,
    portable=True,
    stock_prob=("PocketSphinx's own posterior", LOG_ODDS),
    **_posterior_rows("lattice", "lattice", Copy.NEIGHBOURS | Copy.MEAN, Copy.MEAN),
)
_declare(
    {Group.LANGUAGE},
    lm_trigram=("probability after the two words before", LOG_FREQUENCY, Copy.MEAN),
    lm_unigram=("word frequency", LOG_FREQUENCY),
    lm_order=("length of the matching n-gram", NGRAM_ORDER),
    lm_next=("fit of the next word", LOG_FACTOR),
)
_declare(
    {Group.NETWORK},
    net_state=("network's posterior of the states", SQUASHED_LOG_PROBABILITY, Copy.NEIGHBOURS | Copy.MEAN),
    net_phone=("network's posterior of the phones", DOUBT),
    net_frame=("network's posterior, frame by frame", DOUBT),
    net_worst=("network's posterior of the worst phone", DOUBT, Copy.LEAST_TAGGED),
    net_peak=("network's peak for the phones", DOUBT),
    net_worst_peak=("network's peak for the worst phone", DOUBT),
    net_ratio=("network's LSR", DOUBT_SCORE, Copy.NEIGHBOURS | Copy.MEAN),
    net_worst_ratio=("network's LSR of the worst phone", SQUASHED),
    net_total_ratio=("network's LSR, summed", SQUASHED, Copy.LEAST | Copy.LEAST_TAGGED),
    net_worst_moment=("network's worst 30 ms", SQUASHED),
    net_mismatch=("network's evidence for other phones", LOG1P_SCORE, Copy.NEIGHBOURS),
    net_beside=("speech in the pauses beside the word", LOG1P_FRAMES),
    net_context=("network's belief in the phone order", DOUBT, Copy.MEAN),
    net_worst_context=("network's belief in the worst phone pair", DOUBT),
    net_edges=("network's belief in the word's edges", DOUBT),
    net_first=("network's posterior of the first phone", DOUBT, Copy.NEIGHBOURS),
    net_last=("network's posterior of the last phone", DOUBT, Copy.NEIGHBOURS),
    net_entropy=("network's uncertainty", ENTROPY, Copy.MEAN | Copy.OWNER),
    net_speech=("network's belief that this is speech", SHARE, Copy.MEAN | Copy.INSERTION),
    worst_stretch=("network's worst 150 ms", SQUASHED, Copy.LEAST),
    cut_start=("loudness of the word where the recording starts", SHARE, Copy.MOST),
    cut_end=("loudness of the word where the recording stops", SHARE, Copy.MOST),
)
_declare({Group.CONTEXT}, portable=True, pause_before=("pause before", PAUSE), pause_after=("pause after", PAUSE))
_declare(
    {Group.CONTEXT},
    USUAL | Systems.UTTERANCE,
    portable=True,
    log_words=("number of words", LOG_COUNT),
    dynamic_range=("level above the background", LEVEL),
    sound_outside=("sound outside the words", LOG1P_FIVE_FRAMES),
)
_declare(
    {Group.CONTEXT},
    Systems.WORD | Systems.UTTERANCE,
    portable=True,
    mean_offset=("error of the live cepstral mean", LOG1P_SCORE),
)
_declare(
    {Group.CONTEXT, Group.NETWORK},
    USUAL | Systems.UTTERANCE,
    net_outside=("speech outside the words", LOG1P_FIVE_FRAMES),
    worst_stretch_anywhere=("network's worst 150 ms of the utterance", SQUASHED, Copy.OWNER),
    speech_at_edges=("speech before and after the words", LOG1P_FIVE_FRAMES),
    speech_between=("speech between two words", LOG1P_FIVE_FRAMES),
    speech_left_over=("network's evidence for speech outside the words", LOG1P_SCORE, Copy.OWNER),
)
_declare(
    {Group.NETWORK, Group.COMPETITORS},
    change_margin=("lead over another phone", SQUASHED),
    plain_change_margin=("lead over another phone, however often the two are confused", SQUASHED),
    drop_margin=("lead over leaving the phone out", SQUASHED),
    addition_margin=("lead over one more phone", SQUASHED),
    worst_change_margin=("least lead over another phone", SQUASHED),
    worst_plain_change_margin=("least lead over another phone, however often the two are confused", SQUASHED),
    worst_drop_margin=("least lead over leaving the phone out", SQUASHED),
    worst_addition_margin=("least lead over one more phone", SQUASHED, Copy.LEAST),
    worst_slip_margin=(
        "least lead over a phone changed, added or dropped",
        SQUASHED,
        Copy.NEIGHBOURS | Copy.LEAST | Copy.LEAST_TAGGED,
    ),
    slip_evidence=("evidence for changed or dropped phones", LOG_SCORE, Copy.MEAN),
    alike_margin=("lead over a word that sounds alike", SQUASHED, Copy.LEAST_TAGGED),
    likely_alike_margin=("lead over a frequent word that sounds alike", SQUASHED, Copy.LEAST | Copy.LEAST_TAGGED),
    omission_margin=("lead over no word at all", SQUASHED, Copy.LEAST),
    insertion_margin=("lead over one more short word", SQUASHED, Copy.LEAST),
    ending_margin=("lead over the word broken off", SQUASHED, Copy.LEAST),
    broken_off=("evidence that the word was broken off", LOG1P_SCORE, Copy.MOST),
    candidate_posterior=("candidate's posterior in the second search", LOG_ODDS),
    candidate_share=("candidate's share among the rivals", LOG_SCORE),
    candidate_gain=("candidate's lead over the word", SQUASHED),
    candidate_shortfall=("candidate's lead over the best word that sounds alike", SQUASHED),
    candidate_frequency=("candidate's frequency", LOG_FREQUENCY),
    candidate_is_nothing=("candidate is no word", PLAIN),
    candidate_rank=("number of likelier candidates", LOG1P_COUNT),
    candidate_letters=("candidate's number of letters", LOG1P_COUNT),
    candidate_unsearched=("second search has missed the candidate", PLAIN),
)
_declare(
    {Group.LATTICE, Group.NETWORK, Group.SEARCH},
    **_posterior_rows("second", "second search", Copy.NEIGHBOURS | Copy.MEAN),
    vocabulary_fit=("fit of the best words in the vocabulary", SQUASHED, Copy.NEIGHBOURS | Copy.MEAN | Copy.OWNER),
    second_fit=("fit of the second search's words", SQUASHED),
    second_surprise=("rarity of the second search's words", LOG_SCORE),
    second_certainty=("second search's certainty of any one word", LOG_ODDS),
    sure_but_unfit=("clear sounds that no word fits", LOG1P_SCORE),
    **_posterior_rows("open", "search with unknown words"),
    unknown_mean=("mean posterior of an unknown word", LOG_ODDS, Copy.NEIGHBOURS),
    unknown_max=("peak posterior of an unknown word", LOG_ODDS),
    unknown_cover=("share of the word that an unknown one takes", SHARE, Copy.NEIGHBOURS | Copy.MEAN | Copy.OWNER),
)
_declare(
    {Group.LATTICE, Group.NETWORK, Group.SEARCH, Group.WHISPER},
    whisper_agrees=("Whisper has the same word", PLAIN, Copy.NEIGHBOURS | Copy.MEAN),
    whisper_overlap=("share of the word in which Whisper has the same", SHARE),
    whisper_support=("Whisper's probability of the same word", SHARE, Copy.LEAST_TAGGED),
    whisper_rival=("Whisper's probability of another word", SHARE, Copy.MOST),
    whisper_lead=("lead of Whisper's other word, by the network", LOG1P_SCORE, Copy.MOST),
    whisper_lag=("lead over Whisper's other word, by the network", LOG1P_SCORE),
    whisper_probability=("Whisper's probability of its own words here", LOG_ODDS, Copy.NEIGHBOURS | Copy.MEAN),
    whisper_unknown=("share of the word in which Whisper has an unknown one", SHARE, Copy.NEIGHBOURS | Copy.OWNER),
    whisper_capital=("share of the word in which Whisper has one with a capital", SHARE),
    whisper_absent=("share of the word in which Whisper has none", SHARE, Copy.MEAN | Copy.INSERTION),
)
_declare(
    {Group.NETWORK, Group.SEARCH, Group.WHISPER},
    USUAL | Systems.UTTERANCE,
    whisper_outside=("Whisper's words outside the command", LOG1P_FIVE_FRAMES),
)
_declare(
    {Group.NETWORK, Group.CONTRASTS},
    contrast_margin=("lead over another number, or the word's opposite", SQUASHED, Copy.LEAST_TAGGED),
    contrast_evidence=("evidence for another number, or the word's opposite", LOG1P_SCORE, Copy.MOST),
)
_declare({Group.SEARCH}, unknown_share=("share of speech that the vocabulary lacks", LOG_SCORE))
_declare(
    {Group.NETWORK, Group.SEARCH},
    Systems.OOV | Systems.UTTERANCE,
    meaning_posterior=("posterior of the sentence, or of its tags, in the grammar", LOG_ODDS),
    log_tags=("number of tags", LOG1P_COUNT),
    stock_same_meaning=("PocketSphinx has the same sentence, or the same tags", PLAIN),
)
_declare(
    {Group.NETWORK, Group.SEARCH},
    USUAL | Systems.UTTERANCE,
    grammar_fit=("fit of the grammar's best sentence", SQUASHED, Copy.OWNER),
    brief_background=("evidence for a soft word outside the command", LOG1P_SCORE),
    background_talk=("another voice's talk outside the command", LOG1P_FIVE_FRAMES),
    stray_speech=("speech outside the command, where no other voice talks", LOG1P_FIVE_FRAMES),
    sure_speech_outside=("speech outside the command that is surely the speaker's", LOG1P_FIVE_FRAMES),
    stock_sentence_posterior=("posterior of PocketSphinx's other sentence", LOG_ODDS),
    stock_sentence_lead=("Gaussians' preference for PocketSphinx's other sentence", SQUASHED),
)
_declare(
    {Group.NETWORK, Group.SEARCH},
    Systems.OOV,
    harmless_doubt=("posterior of other words with the same tags", SHARE),
    acted_on=("word has a tag, or none has", PLAIN),
)
_declare(
    {Group.NETWORK, Group.SEARCH},
    **_posterior_rows("grammar", "grammar"),
    stock_agrees=("PocketSphinx has the same word", PLAIN),
    guessed_phones=("phones that were guessed from the spelling", COUNT, Copy.MOST),
    stock_lead=("Gaussians' preference for PocketSphinx's word", SQUASHED),
)
_declare(
    {Group.FUSED},
    portable=True,
    confidence=("word's confidence", LOG_ODDS, Copy.INSERTION | Copy.OWNER),
    previous_confidence=("previous word's confidence", LOG_ODDS, Copy.INSERTION),
    next_confidence=("next word's confidence", LOG_ODDS, Copy.INSERTION),
    sure_before=("surest of the three words before", LOG_ODDS),
    sure_after=("surest of the three words after", LOG_ODDS),
    sure_around=("sureness on the weaker side", LOG_ODDS, Copy.OWNER),
    run_words=("words in this run of errors", LOG_COUNT, Copy.INSERTION),
    run_frames=("length of this run of errors", LOG_FRAMES),
    long_run=("excess of this run of errors over three words", LOG_FACTOR),
    limit=("limit from a tie in the grammar, from silence, or from the rest of a number", LOG_ODDS),
    short_run=("shortness of this run of errors", LOG_FACTOR),
)
_declare(
    {Group.FUSED},
    USUAL | Systems.UTTERANCE,
    portable=True,
    utterance_confidence=("mean confidence of the words", LOG_ODDS),
    utterance_sure_share=("expected share of the phones that lie in right words", LOG_SHARE),
    utterance_sure_phones=("number of phones in sure words", LOG1P_COUNT),
    all_words=("product of the words' confidences", LOG_ODDS),
    least_confidence=("confidence of the most doubtful word", LOG_ODDS),
    least_long_confidence=("confidence of the most doubtful long word", LOG_ODDS),
    least_tagged_confidence=("confidence of the most doubtful tagged word", LOG_ODDS),
)
_declare(  # only model files of format 1 name these
    {Group.LATTICE, Group.NETWORK, Group.RESCORING},
    **_posterior_rows("rescored", "rescored lattice", Copy.NEIGHBOURS | Copy.MEAN),
    **_posterior_rows("heard", "lattice rescored by sound"),
)
_declare_copies(Copy.NEIGHBOURS, "previous", "previous word", USUAL)
_declare_copies(Copy.NEIGHBOURS, "next", "next word", USUAL)
_declare_copies(Copy.MEAN, "utterance", "all words", USUAL | Systems.UTTERANCE)
_declare_copies(Copy.LEAST, "least", "worst word", USUAL | Systems.UTTERANCE)
_declare_copies(Copy.LEAST_TAGGED, "least_tagged", "worst tagged word", USUAL | Systems.UTTERANCE)
_declare_copies(Copy.MOST, "most", "any word", USUAL | Systems.UTTERANCE)
MEASURES |= {
    f"nothing_{name}": replace(MEASURES["candidate_is_nothing"], meaning=f"{MEASURES[name].meaning}, if none was said")
    for name in copied(Copy.INSERTION)
}
