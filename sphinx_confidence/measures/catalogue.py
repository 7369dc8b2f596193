"""Every measure that a fusion may take: its name, its group, what it means in words, and its unit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

# Measures are stored on scales that suit a fusion. A unit turns a stored value back, and writes it for a reader.


DOUBT_FLOOR = 0.05  # nats; what `posteriors` adds to a negated log posterior before it takes the log
DECIBELS_PER_NAT = 10 / math.log(10)


@dataclass(frozen=True)
class Unit:
    """How to read one measure's values."""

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
LOG_COUNT = Unit(math.exp, _count)
LOG1P_COUNT = Unit(math.expm1, _count)
NGRAM_ORDER = Unit(lambda stored: stored + 1, _count)

LOG_FRAMES = Unit(math.exp, _frames)
LOG1P_FRAMES = Unit(math.expm1, _frames)
LOG1P_FIVE_FRAMES = Unit(lambda stored: 5 * math.expm1(stored), _frames)
PAUSE = Unit(math.expm1, _capped_frames)

ENTROPY = Unit(lambda nats: nats / math.log(2), lambda bits: f"{bits:z.2f} bits")
LEVEL = Unit(lambda nats: nats * DECIBELS_PER_NAT, lambda decibels: f"{decibels:z.0f} dB")


# Every measure that a fusion may take: its name, its group, what it means in words, and its unit.
#
# Model files refer to measures by name, so a name keeps its meaning for good.


class Group(StrEnum):
    PAPER = "paper"
    PHONE = "per-phone"
    LATTICE = "lattice"
    LANGUAGE = "language model"
    CONTEXT = "neighbours and utterance"
    NETWORK = "phone network"
    RESCORING = "rescored lattice"
    COMPETITORS = "sounds and words alike"
    SEARCH = "second search"
    FUSED = "word confidence"


@dataclass(frozen=True)
class Measure:
    meaning: str
    groups: frozenset[Group]  # everything that it needs
    portable: bool  # means much the same under any acoustic model
    unit: Unit = PLAIN


def _group(groups: set[Group], portable: bool, **meanings: str | tuple[str, Unit]) -> dict[str, Measure]:
    """Each is a meaning, with its unit if the value is not stored as a reader would expect it."""
    measures = {}
    for name, described in meanings.items():
        meaning, unit = (described, PLAIN) if isinstance(described, str) else described
        measures[name] = Measure(meaning, frozenset(groups), portable, unit)
    return measures


def _lattice(prefix: str, which: str, groups: set[Group], portable: bool) -> dict[str, Measure]:
    meanings = {
        "mean": (f"mean posterior in the {which}", LOG_ODDS),
        "max": (f"peak posterior in the {which}", LOG_ODDS),
        "rival": (f"best rival in the {which}", LOG_ODDS),
        "entropy": (f"entropy of the {which}", ENTROPY),
        "density": (f"number of rivals in the {which}", LOG1P_COUNT),
    }
    return _group(groups, portable, **{f"{prefix}_{name}": described for name, described in meanings.items()})


OF_NEIGHBOURS = (
    *("phone_lsr", "base_lsr", "log_phones", "lattice_max"),
    *("net_state", "net_ratio", "net_first", "net_last", "net_mismatch", "rescored_max"),
    *("second_max", "worst_slip_margin", "vocabulary_fit"),
)
OF_UTTERANCE = (
    *("lsr", "base_lsr", "base_posterior", "hybrid_cm", "log_phones", "lattice_max", "lattice_density", "lm_trigram"),
    *("net_state", "net_ratio", "net_context", "net_entropy", "net_speech", "rescored_max"),
    *("log_frames", "squeezed_phones", "second_max", "slip_evidence", "vocabulary_fit"),
)
OF_WORST_WORD = (
    *("worst_slip_margin", "worst_addition_margin", "likely_alike_margin", "omission_margin"),
    *("net_total_ratio", "worst_stretch", "insertion_margin", "ending_margin"),
)
OF_WORST_TAGGED = ("worst_slip_margin", "alike_margin", "likely_alike_margin", "net_total_ratio", "net_worst")
OF_ANY_WORD = ("broken_off", "cut_start", "cut_end")
OF_INSERTION = (
    *("log_phones", "log_frames", "net_speech", "run_words"),
    *("confidence", "previous_confidence", "next_confidence"),
)
PHONE_MARGINS = {
    "change_margin": "lead over another phone",
    "plain_change_margin": "lead over another phone, however often the two are confused",
    "drop_margin": "lead over leaving the phone out",
    "addition_margin": "lead over one more phone",
}

MEASURES = {
    **_group(
        {Group.PAPER},
        False,
        lsr="LSR",
        hybrid_cm="HCM",
        acoustic_cm="acoustic CM",
        duration_cm="duration CM",
    ),
    **_group(
        {Group.PHONE},
        False,
        phone_lsr="LSR averaged over phones",
        worst_lsr="LSR of the worst phone",
        worst_acoustic=("acoustic CM of the worst phone", LOG_SCORE),
        worst_duration=("duration CM of the worst phone", LOG_SCORE),
    ),
    **_group(
        {Group.PHONE},
        True,
        base_lsr=("LSR of the base phones", SQUASHED),
        worst_base_lsr=("LSR of the worst base phone", SQUASHED),
        base_posterior=("posterior of the base phones", SQUASHED_LOG_PROBABILITY),
        squeezed_phones=("share of phones at their shortest", SHARE),
        log_phones=("number of phones", LOG_COUNT),
        log_frames=("length", LOG_FRAMES),
    ),
    **_group({Group.LATTICE}, True, stock_prob=("PocketSphinx's own posterior", LOG_ODDS)),
    **_lattice("lattice", "lattice", {Group.LATTICE}, True),
    **_group(
        {Group.LANGUAGE},
        False,
        lm_trigram=("probability after the two words before", LOG_FREQUENCY),
        lm_unigram=("word frequency", LOG_FREQUENCY),
        lm_order=("length of the matching n-gram", NGRAM_ORDER),
        lm_next=("fit of the next word", LOG_FACTOR),
    ),
    **_group(
        {Group.NETWORK},
        False,
        net_state=("network's posterior of the states", SQUASHED_LOG_PROBABILITY),
        net_phone=("network's posterior of the phones", DOUBT),
        net_frame=("network's posterior, frame by frame", DOUBT),
        net_worst=("network's posterior of the worst phone", DOUBT),
        net_peak=("network's peak for the phones", DOUBT),
        net_worst_peak=("network's peak for the worst phone", DOUBT),
        net_ratio=("network's LSR", DOUBT_SCORE),
        net_worst_ratio=("network's LSR of the worst phone", SQUASHED),
        net_total_ratio=("network's LSR, summed", SQUASHED),
        net_worst_moment=("network's worst 30 ms", SQUASHED),
        net_mismatch=("network's evidence for other phones", LOG1P_SCORE),
        net_beside=("speech in the pauses beside the word", LOG1P_FRAMES),
        net_context=("network's belief in the phone order", DOUBT),
        net_worst_context=("network's belief in the worst phone pair", DOUBT),
        net_edges=("network's belief in the word's edges", DOUBT),
        net_first=("network's posterior of the first phone", DOUBT),
        net_last=("network's posterior of the last phone", DOUBT),
        net_entropy=("network's uncertainty", ENTROPY),
        net_speech=("network's belief that this is speech", SHARE),
    ),
    **_lattice("rescored", "rescored lattice", {Group.LATTICE, Group.NETWORK, Group.RESCORING}, False),
    **_lattice("heard", "lattice rescored by sound", {Group.LATTICE, Group.NETWORK, Group.RESCORING}, False),
    **_group(
        {Group.CONTEXT},
        True,
        pause_before=("pause before", PAUSE),
        pause_after=("pause after", PAUSE),
        log_words=("number of words", LOG_COUNT),
        dynamic_range=("level above the background", LEVEL),
        mean_offset=("error of the live cepstral mean", LOG1P_SCORE),
        sound_outside=("sound outside the words", LOG1P_FIVE_FRAMES),
    ),
    **_group({Group.CONTEXT, Group.NETWORK}, False, net_outside=("speech outside the words", LOG1P_FIVE_FRAMES)),
    **_group(
        {Group.NETWORK},
        False,
        worst_stretch=("network's worst 150 ms", SQUASHED),
        cut_start=("loudness of the word where the recording starts", SHARE),
        cut_end=("loudness of the word where the recording stops", SHARE),
    ),
    **_group(
        {Group.CONTEXT, Group.NETWORK},
        False,
        worst_stretch_anywhere=("network's worst 150 ms of the utterance", SQUASHED),
        speech_at_edges=("speech before and after the words", LOG1P_FIVE_FRAMES),
        speech_between=("speech between two words", LOG1P_FIVE_FRAMES),
        speech_left_over=("network's evidence for speech outside the words", LOG1P_SCORE),
    ),
    **_group(
        {Group.NETWORK, Group.COMPETITORS},
        False,
        **{name: (meaning, SQUASHED) for name, meaning in PHONE_MARGINS.items()},
        **{f"worst_{name}": (f"least {meaning}", SQUASHED) for name, meaning in PHONE_MARGINS.items()},
        worst_slip_margin=("least lead over a phone changed, added or dropped", SQUASHED),
        slip_evidence=("evidence for changed or dropped phones", LOG_SCORE),
        alike_margin=("lead over a word that sounds alike", SQUASHED),
        likely_alike_margin=("lead over a frequent word that sounds alike", SQUASHED),
        omission_margin=("lead over no word at all", SQUASHED),
        insertion_margin=("lead over one more short word", SQUASHED),
        ending_margin=("lead over the word broken off", SQUASHED),
        broken_off=("evidence that the word was broken off", LOG1P_SCORE),
    ),
    **_lattice("second", "second search", {Group.LATTICE, Group.NETWORK, Group.SEARCH}, False),
    **_group(
        {Group.LATTICE, Group.NETWORK, Group.SEARCH},
        False,
        vocabulary_fit=("fit of the best words in the vocabulary", SQUASHED),
        second_fit=("fit of the second search's words", SQUASHED),
        second_surprise=("rarity of the second search's words", LOG_SCORE),
        second_certainty=("second search's certainty of any one word", LOG_ODDS),
        sure_but_unfit=("clear sounds that no word fits", LOG1P_SCORE),
    ),
    **_group({Group.SEARCH}, False, unknown_share=("share of speech that the vocabulary lacks", LOG_SCORE)),
    **_lattice("grammar", "grammar", {Group.NETWORK, Group.SEARCH}, False),
    **_group(
        {Group.NETWORK, Group.SEARCH},
        False,
        meaning_posterior=("posterior of the sentence, or of its tags, in the grammar", LOG_ODDS),
        log_tags=("number of tags", LOG1P_COUNT),
        grammar_fit=("fit of the grammar's best sentence", SQUASHED),
        harmless_doubt=("posterior of other words with the same tags", SHARE),
        acted_on="word has a tag, or none has",
        brief_background=("evidence for a soft word outside the command", LOG1P_SCORE),
        stock_agrees="PocketSphinx has the same word",
        stock_lead=("Gaussians' preference for PocketSphinx's word", SQUASHED),
        stock_same_meaning="PocketSphinx has the same sentence, or the same tags",
        stock_sentence_posterior=("posterior of PocketSphinx's other sentence", LOG_ODDS),
        stock_sentence_lead=("Gaussians' preference for PocketSphinx's other sentence", SQUASHED),
    ),
    **_group(
        {Group.NETWORK, Group.COMPETITORS},
        False,
        candidate_posterior=("candidate's posterior in the second search", LOG_ODDS),
        candidate_share=("candidate's share among the rivals", LOG_SCORE),
        candidate_gain=("candidate's lead over the word", SQUASHED),
        candidate_shortfall=("candidate's lead over the best word that sounds alike", SQUASHED),
        candidate_frequency=("candidate's frequency", LOG_FREQUENCY),
        candidate_is_nothing="candidate is no word",
        candidate_rank=("number of likelier candidates", LOG1P_COUNT),
        candidate_letters=("candidate's number of letters", LOG1P_COUNT),
        candidate_unsearched="second search has missed the candidate",
    ),
    **_group(
        {Group.FUSED},
        True,
        confidence=("word's confidence", LOG_ODDS),
        previous_confidence=("previous word's confidence", LOG_ODDS),
        next_confidence=("next word's confidence", LOG_ODDS),
        utterance_confidence=("mean confidence of the words", LOG_ODDS),
        utterance_sure_share=("expected share of the phones that lie in right words", LOG_SHARE),
        utterance_sure_phones=("number of phones in sure words", LOG1P_COUNT),
        sure_before=("surest of the three words before", LOG_ODDS),
        sure_after=("surest of the three words after", LOG_ODDS),
        sure_around=("sureness on the weaker side", LOG_ODDS),
        run_words=("words in this run of errors", LOG_COUNT),
        run_frames=("length of this run of errors", LOG_FRAMES),
        long_run=("excess of this run of errors over three words", LOG_FACTOR),
        all_words=("product of the words' confidences", LOG_ODDS),
        least_confidence=("confidence of the most doubtful word", LOG_ODDS),
        least_long_confidence=("confidence of the most doubtful long word", LOG_ODDS),
        least_tagged_confidence=("confidence of the most doubtful tagged word", LOG_ODDS),
        limit=("limit from a tie in the grammar, from silence, or from the rest of a number", LOG_ODDS),
        short_run=("shortness of this run of errors", LOG_FACTOR),
    ),
}
MEASURES |= {
    f"{prefix}_{name}": replace(
        MEASURES[name], meaning=f"{MEASURES[name].meaning} ({where})", groups=MEASURES[name].groups | {Group.CONTEXT}
    )
    for prefix, where, names in (
        ("previous", "previous word", OF_NEIGHBOURS),
        ("next", "next word", OF_NEIGHBOURS),
        ("utterance", "all words", OF_UTTERANCE),
        ("least", "worst word", OF_WORST_WORD),
        ("least_tagged", "worst tagged word", OF_WORST_TAGGED),
        ("most", "any word", OF_ANY_WORD),
    )
    for name in names
}
MEASURES |= {
    f"nothing_{name}": replace(MEASURES["candidate_is_nothing"], meaning=f"{MEASURES[name].meaning}, if none was said")
    for name in OF_INSERTION
}
