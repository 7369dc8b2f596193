"""Every measure that a fusion may take: its name, its group, what it means in words, and its unit.

Model files refer to measures by name, so a name keeps its meaning for good.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

from sphinx_confidence.measures import units


class Group(StrEnum):
    PAPER = "paper"
    PHONE = "per-phone"
    LATTICE = "lattice"
    LANGUAGE = "language model"
    CONTEXT = "neighbours and utterance"
    NETWORK = "phone network"
    RESCORING = "rescored lattice"
    RIVALS = "sounds and words alike"
    SEARCH = "second search"
    FUSED = "word confidence"


@dataclass(frozen=True)
class Measure:
    meaning: str
    groups: frozenset[Group]  # everything that it needs
    portable: bool  # means much the same under any acoustic model
    unit: units.Unit = units.PLAIN


def _group(groups: set[Group], portable: bool, **meanings: str | tuple[str, units.Unit]) -> dict[str, Measure]:
    """Each is a meaning, with its unit if the value is not stored as a reader would expect it."""
    measures = {}
    for name, described in meanings.items():
        meaning, unit = (described, units.PLAIN) if isinstance(described, str) else described
        measures[name] = Measure(meaning, frozenset(groups), portable, unit)
    return measures


def _lattice(prefix: str, which: str, groups: set[Group], portable: bool) -> dict[str, Measure]:
    meanings = {
        "mean": (f"mean posterior in the {which}", units.LOG_ODDS),
        "max": (f"peak posterior in the {which}", units.LOG_ODDS),
        "rival": (f"best rival in the {which}", units.LOG_ODDS),
        "entropy": (f"entropy of the {which}", units.ENTROPY),
        "density": (f"number of rivals in the {which}", units.LOG1P_COUNT),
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
        worst_acoustic=("acoustic CM of the worst phone", units.LOG_SCORE),
        worst_duration=("duration CM of the worst phone", units.LOG_SCORE),
    ),
    **_group(
        {Group.PHONE},
        True,
        base_lsr=("LSR of the base phones", units.SQUASHED),
        worst_base_lsr=("LSR of the worst base phone", units.SQUASHED),
        base_posterior=("posterior of the base phones", units.SQUASHED_LOG_PROBABILITY),
        squeezed_phones=("share of phones at their shortest", units.SHARE),
        log_phones=("number of phones", units.LOG_COUNT),
        log_frames=("length", units.LOG_FRAMES),
    ),
    **_group({Group.LATTICE}, True, stock_prob=("PocketSphinx's own posterior", units.LOG_ODDS)),
    **_lattice("lattice", "lattice", {Group.LATTICE}, True),
    **_group(
        {Group.LANGUAGE},
        False,
        lm_trigram=("probability after the two words before", units.LOG_FREQUENCY),
        lm_unigram=("word frequency", units.LOG_FREQUENCY),
        lm_order=("length of the matching n-gram", units.NGRAM_ORDER),
        lm_next=("fit of the next word", units.LOG_FACTOR),
    ),
    **_group(
        {Group.NETWORK},
        False,
        net_state=("network's posterior of the states", units.SQUASHED_LOG_PROBABILITY),
        net_phone=("network's posterior of the phones", units.DOUBT),
        net_frame=("network's posterior, frame by frame", units.DOUBT),
        net_worst=("network's posterior of the worst phone", units.DOUBT),
        net_peak=("network's peak for the phones", units.DOUBT),
        net_worst_peak=("network's peak for the worst phone", units.DOUBT),
        net_ratio=("network's LSR", units.DOUBT_SCORE),
        net_worst_ratio=("network's LSR of the worst phone", units.SQUASHED),
        net_total_ratio=("network's LSR, summed", units.SQUASHED),
        net_worst_moment=("network's worst 30 ms", units.SQUASHED),
        net_mismatch=("network's evidence for other phones", units.LOG1P_SCORE),
        net_beside=("speech in the pauses beside the word", units.LOG1P_FRAMES),
        net_context=("network's belief in the phone order", units.DOUBT),
        net_worst_context=("network's belief in the worst phone pair", units.DOUBT),
        net_edges=("network's belief in the word's edges", units.DOUBT),
        net_first=("network's posterior of the first phone", units.DOUBT),
        net_last=("network's posterior of the last phone", units.DOUBT),
        net_entropy=("network's uncertainty", units.ENTROPY),
        net_speech=("network's belief that this is speech", units.SHARE),
    ),
    **_lattice("rescored", "rescored lattice", {Group.LATTICE, Group.NETWORK, Group.RESCORING}, False),
    **_lattice("heard", "lattice rescored by sound", {Group.LATTICE, Group.NETWORK, Group.RESCORING}, False),
    **_group(
        {Group.CONTEXT},
        True,
        pause_before=("pause before", units.PAUSE),
        pause_after=("pause after", units.PAUSE),
        log_words=("number of words", units.LOG_COUNT),
        dynamic_range=("level above the background", units.LEVEL),
        mean_offset=("error of the live cepstral mean", units.LOG1P_SCORE),
        sound_outside=("sound outside the words", units.LOG1P_FIVE_FRAMES),
    ),
    **_group({Group.CONTEXT, Group.NETWORK}, False, net_outside=("speech outside the words", units.LOG1P_FIVE_FRAMES)),
    **_group(
        {Group.NETWORK},
        False,
        worst_stretch=("network's worst 150 ms", units.SQUASHED),
        cut_start=("loudness of the word where the recording starts", units.SHARE),
        cut_end=("loudness of the word where the recording stops", units.SHARE),
    ),
    **_group(
        {Group.CONTEXT, Group.NETWORK},
        False,
        worst_stretch_anywhere=("network's worst 150 ms of the utterance", units.SQUASHED),
        speech_at_edges=("speech before and after the words", units.LOG1P_FIVE_FRAMES),
        speech_between=("speech between two words", units.LOG1P_FIVE_FRAMES),
        speech_left_over=("network's evidence for speech outside the words", units.LOG1P_SCORE),
    ),
    **_group(
        {Group.NETWORK, Group.RIVALS},
        False,
        **{name: (meaning, units.SQUASHED) for name, meaning in PHONE_MARGINS.items()},
        **{f"worst_{name}": (f"least {meaning}", units.SQUASHED) for name, meaning in PHONE_MARGINS.items()},
        worst_slip_margin=("least lead over a phone changed, added or dropped", units.SQUASHED),
        slip_evidence=("evidence for changed or dropped phones", units.LOG_SCORE),
        alike_margin=("lead over a word that sounds alike", units.SQUASHED),
        likely_alike_margin=("lead over a frequent word that sounds alike", units.SQUASHED),
        omission_margin=("lead over no word at all", units.SQUASHED),
        insertion_margin=("lead over one more short word", units.SQUASHED),
        ending_margin=("lead over the word broken off", units.SQUASHED),
        broken_off=("evidence that the word was broken off", units.LOG1P_SCORE),
    ),
    **_lattice("second", "second search", {Group.LATTICE, Group.NETWORK, Group.SEARCH}, False),
    **_group(
        {Group.LATTICE, Group.NETWORK, Group.SEARCH},
        False,
        vocabulary_fit=("fit of the best words in the vocabulary", units.SQUASHED),
        second_fit=("fit of the second search's words", units.SQUASHED),
        second_surprise=("rarity of the second search's words", units.LOG_SCORE),
        second_certainty=("second search's certainty of any one word", units.LOG_ODDS),
        sure_but_unfit=("clear sounds that no word fits", units.LOG1P_SCORE),
    ),
    **_group({Group.SEARCH}, False, unknown_share=("share of speech that the vocabulary lacks", units.LOG_SCORE)),
    **_lattice("grammar", "grammar", {Group.NETWORK, Group.SEARCH}, False),
    **_group(
        {Group.NETWORK, Group.SEARCH},
        False,
        meaning_posterior=("posterior of the sentence, or of its tags, in the grammar", units.LOG_ODDS),
        log_tags=("number of tags", units.LOG1P_COUNT),
        grammar_fit=("fit of the grammar's best sentence", units.SQUASHED),
        harmless_doubt=("posterior of other words with the same tags", units.SHARE),
        acted_on="word has a tag, or none has",
        brief_background=("evidence for a soft word outside the command", units.LOG1P_SCORE),
        stock_agrees="PocketSphinx has the same word",
        stock_lead=("Gaussians' preference for PocketSphinx's word", units.SQUASHED),
        stock_same_meaning="PocketSphinx has the same sentence, or the same tags",
        stock_sentence_posterior=("posterior of PocketSphinx's other sentence", units.LOG_ODDS),
        stock_sentence_lead=("Gaussians' preference for PocketSphinx's other sentence", units.SQUASHED),
    ),
    **_group(
        {Group.NETWORK, Group.RIVALS},
        False,
        candidate_posterior=("candidate's posterior in the second search", units.LOG_ODDS),
        candidate_share=("candidate's share among the rivals", units.LOG_SCORE),
        candidate_gain=("candidate's lead over the word", units.SQUASHED),
        candidate_shortfall=("candidate's lead over the best word that sounds alike", units.SQUASHED),
        candidate_frequency=("candidate's frequency", units.LOG_FREQUENCY),
        candidate_is_nothing="candidate is no word",
        candidate_rank=("number of likelier candidates", units.LOG1P_COUNT),
        candidate_letters=("candidate's number of letters", units.LOG1P_COUNT),
        candidate_unsearched="second search has missed the candidate",
    ),
    **_group(
        {Group.FUSED},
        True,
        confidence=("word's confidence", units.LOG_ODDS),
        previous_confidence=("previous word's confidence", units.LOG_ODDS),
        next_confidence=("next word's confidence", units.LOG_ODDS),
        utterance_confidence=("mean confidence of the words", units.LOG_ODDS),
        utterance_sure_share=("expected share of the phones that lie in right words", units.LOG_SHARE),
        utterance_sure_phones=("number of phones in sure words", units.LOG1P_COUNT),
        sure_before=("surest of the three words before", units.LOG_ODDS),
        sure_after=("surest of the three words after", units.LOG_ODDS),
        sure_around=("sureness on the weaker side", units.LOG_ODDS),
        run_words=("words in this run of errors", units.LOG_COUNT),
        run_frames=("length of this run of errors", units.LOG_FRAMES),
        long_run=("excess of this run of errors over three words", units.LOG_FACTOR),
        all_words=("product of the words' confidences", units.LOG_ODDS),
        least_confidence=("confidence of the most doubtful word", units.LOG_ODDS),
        least_long_confidence=("confidence of the most doubtful long word", units.LOG_ODDS),
        least_tagged_confidence=("confidence of the most doubtful tagged word", units.LOG_ODDS),
        limit=("limit from a tie in the grammar, from silence, or from the rest of a number", units.LOG_ODDS),
        short_run=("shortness of this run of errors", units.LOG_FACTOR),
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
