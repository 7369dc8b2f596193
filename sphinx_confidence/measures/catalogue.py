"""Every measure that a fusion may take: its name, its group, and what it means in words.

Model files refer to measures by name, so a name keeps its meaning for good.
"""

from dataclasses import dataclass
from enum import StrEnum


class Group(StrEnum):
    PAPER = "paper"
    PHONE = "per-phone"
    LATTICE = "lattice"
    LANGUAGE = "language model"
    CONTEXT = "neighbours and utterance"
    NETWORK = "phone network"
    RESCORING = "rescored lattice"
    FUSED = "word confidence"


@dataclass(frozen=True)
class Measure:
    meaning: str
    groups: frozenset[Group]  # everything that it needs
    portable: bool  # means much the same under any acoustic model


def _group(groups: set[Group], portable: bool, **meanings: str) -> dict[str, Measure]:
    return {name: Measure(meaning, frozenset(groups), portable) for name, meaning in meanings.items()}


def _lattice(prefix: str, which: str, groups: set[Group], portable: bool) -> dict[str, Measure]:
    meanings = {
        "mean": "mean posterior in",
        "max": "peak posterior in",
        "rival": "best rival in",
        "entropy": "entropy of",
        "density": "number of rivals in",
    }
    return _group(groups, portable, **{f"{prefix}_{name}": f"{text} the {which}" for name, text in meanings.items()})


OF_NEIGHBOURS = (
    *("phone_lsr", "base_lsr", "log_phones", "lattice_max"),
    *("net_state", "net_ratio", "net_first", "net_last", "net_mismatch", "rescored_max"),
)
OF_UTTERANCE = (
    *("lsr", "base_lsr", "base_posterior", "hybrid_cm", "log_phones", "lattice_max", "lattice_density", "lm_trigram"),
    *("net_state", "net_ratio", "net_context", "net_entropy", "net_speech", "rescored_max"),
    *("log_frames", "squeezed_phones"),
)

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
        worst_acoustic="acoustic CM of the worst phone",
        worst_duration="duration CM of the worst phone",
    ),
    **_group(
        {Group.PHONE},
        True,
        base_lsr="LSR of the base phones",
        worst_base_lsr="LSR of the worst base phone",
        base_posterior="posterior of the base phones",
        squeezed_phones="share of phones at their shortest",
        log_phones="number of phones",
        log_frames="length",
    ),
    **_group({Group.LATTICE}, True, stock_prob="PocketSphinx's own posterior"),
    **_lattice("lattice", "lattice", {Group.LATTICE}, True),
    **_group(
        {Group.LANGUAGE},
        False,
        lm_trigram="probability after the two words before",
        lm_unigram="word frequency",
        lm_order="length of the matching n-gram",
        lm_next="fit of the next word",
    ),
    **_group(
        {Group.NETWORK},
        False,
        net_state="network's posterior of the states",
        net_phone="network's posterior of the phones",
        net_frame="network's posterior, frame by frame",
        net_worst="network's posterior of the worst phone",
        net_peak="network's peak for the phones",
        net_worst_peak="network's peak for the worst phone",
        net_ratio="network's LSR",
        net_worst_ratio="network's LSR of the worst phone",
        net_total_ratio="network's LSR, summed",
        net_worst_moment="network's worst 30 ms",
        net_mismatch="network's evidence for other phones",
        net_beside="speech in the pauses beside the word",
        net_context="network's belief in the phone order",
        net_worst_context="network's belief in the worst phone pair",
        net_edges="network's belief in the word's edges",
        net_first="network's posterior of the first phone",
        net_last="network's posterior of the last phone",
        net_entropy="network's uncertainty",
        net_speech="network's belief that this is speech",
    ),
    **_lattice("rescored", "rescored lattice", {Group.LATTICE, Group.NETWORK, Group.RESCORING}, False),
    **_lattice("heard", "lattice rescored by sound", {Group.LATTICE, Group.NETWORK, Group.RESCORING}, False),
    **_group(
        {Group.CONTEXT},
        True,
        pause_before="pause before",
        pause_after="pause after",
        log_words="number of words",
        dynamic_range="level above the background",
        mean_offset="error of the live cepstral mean",
        sound_outside="sound outside the words",
    ),
    **_group({Group.CONTEXT, Group.NETWORK}, False, net_outside="speech outside the words"),
    **_group(
        {Group.FUSED},
        True,
        confidence="word's confidence",
        previous_confidence="previous word's confidence",
        next_confidence="next word's confidence",
        utterance_confidence="mean confidence of the words",
        utterance_sure_share="expected share of the phones that lie in right words",
        utterance_sure_phones="number of phones in sure words",
        sure_before="surest of the three words before",
        sure_after="surest of the three words after",
        sure_around="sureness on the weaker side",
        run_words="words in this run of errors",
        run_frames="length of this run of errors",
        long_run="excess of this run of errors over three words",
        short_run="shortness of this run of errors",
    ),
}
MEASURES |= {
    f"{prefix}_{name}": Measure(
        f"{MEASURES[name].meaning} ({where})", MEASURES[name].groups | {Group.CONTEXT}, MEASURES[name].portable
    )
    for prefix, where, names in (
        ("previous", "previous word", OF_NEIGHBOURS),
        ("next", "next word", OF_NEIGHBOURS),
        ("utterance", "all words", OF_UTTERANCE),
    )
    for name in names
}
