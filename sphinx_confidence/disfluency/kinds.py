"""The kinds of disfluency, by the names that events carry as their `type`."""

from enum import StrEnum


class Kind(StrEnum):
    SOUND_REPETITION = "sound_repetition"  # "b- b- ball", "ba- banana"
    WORD_REPETITION = "word_repetition"  # "the the ball", "in the in the"
    PROLONGATION = "prolongation"  # "sssun"
    BLOCK = "block"  # a stop before a word or inside it


REPETITIONS = (Kind.SOUND_REPETITION, Kind.WORD_REPETITION)
