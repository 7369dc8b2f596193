"""The kinds of disfluency, and what their detectors know of each frame and each span of a recording."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property

import numpy as np
import soxr
from scipy.fft import irfft, rfft
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks

from sphinx_confidence.acoustics.frontend import Filterbank, MelEnergies, NoiseRemover, log_energy
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.network import PhoneNetwork
from sphinx_confidence.arrays import Bools, Floats, Ints, Samples, spans
from sphinx_confidence.evaluation.trials import scorer_for, snapshot_decoder_for, without_search
from sphinx_confidence.lexicon.text import Lookup
from sphinx_confidence.measures.paper import Measures
from sphinx_confidence.records import InputError

# The kinds of disfluency, by the names that events carry as their `type`.


class Kind(StrEnum):
    SOUND_REPETITION = "sound_repetition"  # "b- b- ball", "ba- banana"
    WORD_REPETITION = "word_repetition"  # "the the ball", "in the in the"
    PROLONGATION = "prolongation"  # "sssun"
    BLOCK = "block"  # a stop before a word or inside it


REPETITIONS = (Kind.SOUND_REPETITION, Kind.WORD_REPETITION)


# Pitch and voicing, by autocorrelation.


PITCH_RATE = 4000
PITCH_HOP = 40
LEAD = 28  # centres each window on the filterbank's
PITCH_WINDOW = np.hanning(160).astype(np.float32)
SIZE = 256
LAG_RATE = 2 * PITCH_RATE  # interpolated, for the short periods of a child's voice
LAGS = np.arange(LAG_RATE // 500, LAG_RATE // 65)
OCTAVE_COST = 0.04  # favours the period over its multiples


def track_pitch(samples: Samples, rate: int, frames: int) -> tuple[Floats, Floats]:
    """For each 10 ms: the pitch in octaves, and how periodic the sound is, from 0 to about 1."""
    low = np.pad(soxr.resample(samples.astype(np.float32), rate, PITCH_RATE), (LEAD, len(PITCH_WINDOW) + PITCH_HOP))
    windows = low.take(PITCH_HOP * np.arange(frames)[:, None] + np.arange(len(PITCH_WINDOW)), mode="clip")
    periodic = _correlation((windows - windows.mean(axis=1, keepdims=True)) * PITCH_WINDOW) / _correlation(
        PITCH_WINDOW[None]
    )
    best = (periodic - OCTAVE_COST * np.log2(LAGS, dtype=np.float32)).argmax(axis=1)
    return np.log2(LAG_RATE / LAGS[best], dtype=np.float32), periodic[np.arange(frames), best].clip(0, 1)


def _correlation(windows: Floats) -> Floats:
    products = irfft(np.abs(rfft(windows, SIZE)) ** 2, SIZE * LAG_RATE // PITCH_RATE)
    return products[:, LAGS] / (products[:, :1] + 1e-3)


# What the detectors know of each 10 ms of a recording. No word is recognised on the way.


RATE = 16000
FRAME_RATE = 100
HOP = RATE // FRAME_RATE
WINDOW = 2000  # frames that share one speech level
MARGIN = 60  # and the network's context around them
LOWEST_LEVEL = -45.0  # dB below speech. All that is fainter counts alike, so digital silence is just a pause
LOWEST_BAND = 0.003  # likewise for one band's energy, against its mean in speech
INAUDIBLE = 1.0  # summed mel energy; rounding to 16 bits gives about this much
PAUSE_LEVEL = -20.0
FAINT_LEVEL = -26.0
SILENT_LEVEL = -42.0
ABOVE_NOISE = 4.0  # dB
CEPSTRA = 10
LAG = 4  # frames

SOUNDS = {
    "vowel": "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW",
    "schwa": "AH",
    "lax": "AE EH IH UH HH W Y",  # hardly any English word ends in one
    "stop": "B CH D G JH K P T",
    "fricative": "DH F HH S SH TH V Z ZH",
    "nasal": "M N NG",
    "glide": "L R W Y",
    "silence": "SIL +NSN+ +SPN+",
}


@dataclass(frozen=True, eq=False)
class Analyser:
    """What turns sound into frames, and words into phones."""

    bank: Filterbank
    network: PhoneNetwork
    mdef: ModelDefinition
    lookup: Lookup


@cache
def default_analyser() -> Analyser:
    decoder = snapshot_decoder_for(without_search({}))
    scorer = scorer_for({})
    if (network := scorer.model.parts.network) is None:
        raise InputError("the installed confidence model has no phone network. Install sphinx-confidence again.")
    return Analyser(Filterbank.from_config(decoder.config), network, scorer.acoustic.mdef, decoder.lookup_word)


@dataclass(frozen=True, eq=False)
class Frames:
    names: tuple[str, ...]
    states: Floats  # [frame, base state]: log posteriors
    phones: Floats  # [frame, phone]: posteriors
    cepstra: Floats  # [frame, coefficient]: the spectrum's shape, without its level
    level: Floats  # dB against the loud frames of speech nearby
    audible: Bools  # above the noise
    quiet: Bools  # not audible, or a faint sound that the network takes for no speech
    pitch: Floats  # octaves; it means something only where the voicing is high
    voicing: Floats

    def __len__(self) -> int:
        return len(self.level)

    @cached_property
    def sounds(self) -> dict[str, Floats]:
        """The posterior of each class of phones."""
        return {name: self.phones[:, np.isin(self.names, group.split())].sum(axis=1) for name, group in SOUNDS.items()}

    @cached_property
    def speech(self) -> Bools:
        """Sound that is neither a pause nor a noise."""
        return ~self.quiet & (self.sounds["silence"] < 0.5)

    @cached_property
    def heard(self) -> Ints:
        return smooth(self.phones, 3).argmax(axis=1)

    @cached_property
    def changes(self) -> Bools:
        """Where a new phone starts."""
        return (np.diff(self.heard, prepend=-1) != 0) & ~self.quiet

    @cached_property
    def directions(self) -> Floats:
        """Unit vectors whose product says how alike two frames' phones are.

        The power lets near misses count. Silence counts for little, as the network takes a lone consonant for it.
        """
        softened = (self.phones * np.where(np.isin(self.names, SOUNDS["silence"].split()), np.float32(0.05), 1)) ** 0.4
        return softened / np.linalg.norm(softened, axis=1, keepdims=True)

    @cached_property
    def movement(self) -> Floats:
        """The squared distance between the spectra a little before and after each frame."""
        padded = np.pad(smooth(self.cepstra, 5), ((LAG, LAG), (0, 0)), mode="edge")
        return ((padded[2 * LAG :] - padded[: -2 * LAG]) ** 2).sum(axis=1)

    @cached_property
    def nuclei(self) -> Ints:
        """The frame at the centre of each syllable."""
        return find_peaks(np.pad(smooth(self.sounds["vowel"] * ~self.quiet, 3), 1), prominence=0.3, wlen=401)[0] - 1


def smooth(values: Floats, frames: int) -> Floats:
    return uniform_filter1d(values, frames, axis=0, mode="nearest")


def analyse(blocks: Iterable[Samples], analyser: Analyser) -> Frames:
    """The recording is never cut at its pauses, as they may be blocks."""
    mel = MelEnergies(analyser.bank)
    blocks = [np.zeros(0, dtype=np.int16), *blocks]
    parts = [mel.feed(block).astype(np.float32) for block in blocks]
    energies = np.concatenate([*parts, mel.feed(np.zeros(1, dtype=np.int16), last=True).astype(np.float32)])
    pieces = np.array_split(energies, len(energies) // WINDOW + 1)
    remove_noise = NoiseRemover()
    cleaned = np.concatenate([log_energy(remove_noise(piece)) for piece in pieces])
    samples = np.concatenate(blocks)
    names = analyser.mdef.names
    windows = []
    start = 0
    for piece in pieces:
        first = max(start - MARGIN, 0)
        states = analyser.network.posteriors(
            cleaned[first : start + len(piece) + MARGIN], samples[first * HOP :]
        ).states
        voice = track_pitch(samples[start * HOP : (start + len(piece) + 2) * HOP], RATE, len(piece))
        windows.append((*_window(piece, states[start - first :][: len(piece)], names), *voice))
        start += len(piece)
    return Frames(names, *(np.concatenate(arrays) for arrays in zip(*windows, strict=True)))


def _window(energies: Floats, states: Floats, names: tuple[str, ...]) -> tuple[Floats, ...]:
    phones = np.exp(states).reshape(len(states), len(names), -1).sum(axis=2)
    power = np.maximum(energies.sum(axis=1), INAUDIBLE)
    speech = (phones[:, np.isin(names, SOUNDS["silence"].split())].sum(axis=1) < 0.5) & (power > INAUDIBLE)
    level = 10 * np.log10(power)
    level = np.maximum(level - np.quantile(level[speech] if speech.any() else level, 0.9), LOWEST_LEVEL)
    noise = np.quantile(level, 0.05) + ABOVE_NOISE
    # The network takes a long hiss for noise and the start of a block for a stop consonant, so the level has a say.
    faint = smooth(level, 3) < np.where(speech, np.clip(noise, SILENT_LEVEL, FAINT_LEVEL), max(noise, PAUSE_LEVEL))
    quiet = smooth((faint | (power <= INAUDIBLE) | ~speech.any()).astype(np.float32), 3) > 0.5
    audible = (smooth(level, 5) > max(noise, SILENT_LEVEL)) & speech.any() | ~quiet
    spectra = log_energy(energies)
    spectra = np.logaddexp(spectra - spectra[~quiet | quiet.all()].mean(axis=0), np.float32(np.log(LOWEST_BAND)))
    bands = energies.shape[1]
    basis = np.cos(np.pi * np.outer(np.arange(bands) + 0.5, np.arange(1, CEPSTRA + 1)) / bands) * np.sqrt(2) / bands
    return states.astype(np.float16), phones, spectra @ basis.astype(np.float32), level, audible, quiet


# Spans of frames that may hold an event, and the measures that all kinds of them share.


NEARBY = 250  # frames on each side that show how this speaker is talking
LONGEST_PAUSE = 60  # frames. Longer ones count alike, as does the edge of the recording
USUAL_PHONE = 8.0  # frames


@dataclass(frozen=True, eq=False)
class CandidateSpans:
    starts: Ints
    ends: Ints  # one past the last frame
    measures: Measures

    def only(self, kept: Bools) -> "CandidateSpans":
        return CandidateSpans(
            self.starts[kept], self.ends[kept], {name: row[kept] for name, row in self.measures.items()}
        )


def runs(flags: Bools, shortest: int = 1) -> tuple[Ints, Ints]:
    """The starts and ends of the runs of True."""
    starts, ends = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
    return starts[ends - starts >= shortest], ends[ends - starts >= shortest]


def covered(starts: Ints, ends: Ints, frames: int) -> Bools:
    flags = np.zeros(frames, dtype=bool)
    flags[spans(starts, ends - starts)] = True
    return flags


def total(values: Floats, starts: Ints, ends: Ints) -> Floats:
    """Over the part of each span that lies inside the recording. A span that ends before it starts is empty."""
    sums = np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0, dtype=float)])
    return sums.take(np.maximum(starts, ends), axis=0, mode="clip") - sums.take(starts, axis=0, mode="clip")


def mean(values: Floats, starts: Ints, ends: Ints) -> Floats:
    lengths = ends.clip(0, len(values)) - starts.clip(0, len(values))
    return (total(values, starts, ends).T / np.maximum(lengths, 1)).T


def around(values: Floats, frames: Ints, first: int, last: int) -> Floats:
    """[item, offset]: the values from `first` to `last` frames after each given one."""
    return values.take(frames[:, None] + np.arange(first, last + 1), mode="clip")


def run_before(flags: Bools, frames: Ints, most: int) -> Ints:
    """How many frames in a row are flagged just before each given one."""
    return np.cumprod(around(flags, frames, -most, -1)[:, ::-1], axis=1).sum(axis=1)


def run_after(flags: Bools, frames: Ints, most: int) -> Ints:
    return np.cumprod(around(flags, frames, 0, most - 1), axis=1).sum(axis=1)


def pace(frames: Frames, starts: Ints, ends: Ints) -> Floats:
    """The log of the mean length of a phone on both sides of each span, leaning on the usual one where few are."""
    speech, phones = (
        total(flags, starts - NEARBY, starts) + total(flags, ends, ends + NEARBY)
        for flags in (~frames.quiet, frames.changes)
    )
    return np.log((speech + 5 * USUAL_PHONE) / (phones + 5))


def sound_shares(frames: Frames, place: str, starts: Ints, ends: Ints) -> Measures:
    return {f"{place}_{name}": mean(share, starts, ends) for name, share in frames.sounds.items()}


def voicing_at_break(frames: Frames, stops: Ints, resumes: Ints) -> Measures:
    return {
        "voicing_end": mean(frames.voicing, stops - 9, stops - 2),
        "voicing_before": mean(frames.voicing, stops - 25, stops - 9),
        "voicing_after": mean(frames.voicing, resumes + 1, resumes + 8),
    }


def surroundings(frames: Frames, starts: Ints, ends: Ints) -> Measures:
    speech = ~frames.quiet * (1 - frames.sounds["silence"])
    return {
        "pace": pace(frames, starts, ends),
        "quiet_before": mean(frames.quiet, starts - 15, starts),
        "quiet_after": mean(frames.quiet, ends, ends + 20),
        "speech_before": mean(speech, starts - 80, starts),
        "speech_after": mean(speech, ends, ends + 80),
    }
