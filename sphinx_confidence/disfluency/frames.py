"""The kinds of disfluency, and what their detectors know of each frame and each span of a recording."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
import soxr
from scipy.fft import dct, irfft, rfft
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks

from sphinx_confidence.acoustics.frontend import MelEnergies, log_energy
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.network import PhoneNetwork
from sphinx_confidence.arrays import Bools, Floats, Ints, Samples, spans
from sphinx_confidence.confidence.scorer import Scorer
from sphinx_confidence.decoder.observer import SnapshotDecoder
from sphinx_confidence.decoder.starting import start_snapshot_decoder
from sphinx_confidence.decoder.tracker import wordless_snapshot
from sphinx_confidence.measures.paper import Measures
from sphinx_confidence.options import Options
from sphinx_confidence.records import InputError, Mode

RATE = 16000
FRAME_RATE = 100
HOP = RATE // FRAME_RATE
BLOCK_FRAMES = 2000  # that share one speech level, at most
MARGIN_FRAMES = 60  # and the network's context around them
LOWEST_LEVEL = -45.0  # dB below speech. All that is fainter counts alike, so digital silence is just a pause
LOWEST_BAND = 0.003  # likewise for one band's energy, against its mean in speech
INAUDIBLE = 1.0  # summed mel energy; rounding to 16 bits gives about this much
PAUSE_LEVEL = -20.0
FAINT_LEVEL = -26.0
SILENT_LEVEL = -42.0
ABOVE_NOISE = 4.0  # dB
COEFFICIENTS = 10
LAG = 4  # frames on each side over which `Frames.movement` is measured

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
SILENT_PHONES = SOUNDS["silence"].split()

NEARBY = 250  # frames on each side that show how this speaker is talking
LONGEST_PAUSE = 60  # frames. Longer ones count alike, as does the edge of the recording
USUAL_PHONE = 8.0  # frames

PITCH_RATE = 4000
PITCH_HOP = 40
PITCH_LEAD = 28  # samples; centres each window on the filterbank's
PITCH_WINDOW = np.hanning(160).astype(np.float32)
PITCH_FFT_SIZE = 256
LAG_RATE = 2 * PITCH_RATE  # interpolated, for the short periods of a child's voice
LAGS = np.arange(LAG_RATE // 500, LAG_RATE // 65)
OCTAVE_COST = 0.04  # favours the period over its multiples


class Kind(StrEnum):
    """The kinds of disfluency, by the names that events carry as their `type`."""

    SOUND_REPETITION = "sound_repetition"  # "b- b- ball", "ba- banana"
    WORD_REPETITION = "word_repetition"  # "the the ball", "in the in the"
    PROLONGATION = "prolongation"  # "sssun"
    BLOCK = "block"  # a stop before a word or inside it


REPETITIONS = (Kind.SOUND_REPETITION, Kind.WORD_REPETITION)


@dataclass(frozen=True, eq=False)
class Analyser:
    """The parts that turn sound into frames, and words into phones."""

    decoder: SnapshotDecoder  # for its settings and its dictionary
    scorer: Scorer
    network: PhoneNetwork
    mdef: ModelDefinition


@cache
def default_analyser() -> Analyser:
    decoder = start_snapshot_decoder({"lm": None})
    scorer = Scorer(decoder.config, Options())
    if (network := scorer.model.parts.network) is None:
        raise InputError("the installed confidence model has no phone network. Install sphinx-confidence again.")
    return Analyser(decoder, scorer, network, scorer.acoustic.mdef)


@dataclass(frozen=True, eq=False)
class Frames:
    """What the detectors know of each 10 ms of a recording. No word is recognised on the way."""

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
        """Where there is sound that is neither a pause nor a noise."""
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
        softened = (self.phones * np.where(np.isin(self.names, SILENT_PHONES), np.float32(0.05), 1)) ** 0.4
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


def analyse(samples: Samples, analyser: Analyser) -> Frames:
    """The frames of a recording at `RATE`. It is never cut at its pauses, as they may be blocks."""
    bank, mdef = analyser.scorer.bank, analyser.mdef
    samples = np.pad(samples, (0, 1))  # so that even an empty recording has a frame
    count = bank.whole_frames(len(samples)) + 1  # and the last one is padded
    parts = []
    for start, end in pairwise(np.linspace(0, count, count // BLOCK_FRAMES + 2).astype(int).tolist()):
        first = max(start - MARGIN_FRAMES, 0)
        own = slice(start - first, end - first)
        audio = samples[bank.samples_under(slice(first, end + MARGIN_FRAMES))]
        snapshot = wordless_snapshot(analyser.decoder.config, bank, audio, Mode.ALIGN)
        posteriors = analyser.scorer.posteriors(snapshot).at(own)
        phones = posteriors.phones(mdef.states_per_phone)
        energies = MelEnergies(bank).feed(audio, last=True)[own].astype(np.float32)  # with the noise left in
        voice = track_pitch(samples[start * HOP : (end + 2) * HOP], RATE, end - start)
        parts.append((posteriors.states.astype(np.float16), phones, *_acoustics(energies, phones, mdef.names), *voice))
    return Frames(mdef.names, *(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _acoustics(energies: Floats, phones: Floats, names: tuple[str, ...]) -> tuple[Floats, Floats, Bools, Bools]:
    """One block's `cepstra`, `level`, `audible` and `quiet`."""
    power = np.maximum(energies.sum(axis=1), INAUDIBLE)
    speech = (phones[:, np.isin(names, SILENT_PHONES)].sum(axis=1) < 0.5) & (power > INAUDIBLE)
    level = 10 * np.log10(power)
    level = np.maximum(level - np.quantile(level[speech] if speech.any() else level, 0.9), LOWEST_LEVEL)
    noise = np.quantile(level, 0.05) + ABOVE_NOISE
    # The network takes a long hiss for noise and the start of a block for a stop consonant, so the level has a say.
    faint = smooth(level, 3) < np.where(speech, np.clip(noise, SILENT_LEVEL, FAINT_LEVEL), max(noise, PAUSE_LEVEL))
    quiet = smooth((faint | (power <= INAUDIBLE) | ~speech.any()).astype(np.float32), 3) > 0.5
    audible = (smooth(level, 5) > max(noise, SILENT_LEVEL)) & speech.any() | ~quiet
    spectra = log_energy(energies)
    spectra = np.logaddexp(spectra - spectra[~quiet | quiet.all()].mean(axis=0), np.float32(np.log(LOWEST_BAND)))
    cepstra = dct(spectra)[:, 1 : COEFFICIENTS + 1] / (2**0.5 * energies.shape[1])
    return cepstra, level, audible, quiet


def track_pitch(samples: Samples, rate: int, frames: int) -> tuple[Floats, Floats]:
    """Each frame's pitch in octaves, by autocorrelation, and how periodic it is, from 0 to about 1."""
    low = np.pad(
        soxr.resample(samples.astype(np.float32), rate, PITCH_RATE), (PITCH_LEAD, len(PITCH_WINDOW) + PITCH_HOP)
    )
    windows = low.take(PITCH_HOP * np.arange(frames)[:, None] + np.arange(len(PITCH_WINDOW)), mode="clip")
    windows = (windows - windows.mean(axis=1, keepdims=True)) * PITCH_WINDOW
    periodic = _correlation(windows) / _correlation(PITCH_WINDOW[None])
    best = (periodic - OCTAVE_COST * np.log2(LAGS, dtype=np.float32)).argmax(axis=1)
    return np.log2(LAG_RATE / LAGS[best], dtype=np.float32), periodic[np.arange(frames), best].clip(0, 1)


def _correlation(windows: Floats) -> Floats:
    products = irfft(np.abs(rfft(windows, PITCH_FFT_SIZE)) ** 2, PITCH_FFT_SIZE * LAG_RATE // PITCH_RATE)
    return products[:, LAGS] / (products[:, :1] + 1e-3)


@dataclass(frozen=True, eq=False)
class CandidateSpans:
    """Spans of frames that may hold an event, with their measures."""

    starts: Ints
    ends: Ints  # one past the last frame
    measures: Measures

    def only(self, kept: Bools) -> "CandidateSpans":
        measures = {name: row[kept] for name, row in self.measures.items()}
        return CandidateSpans(self.starts[kept], self.ends[kept], measures)


def runs(flags: Bools, shortest: int = 1) -> tuple[Ints, Ints]:
    """The starts and ends of the runs of True."""
    starts, ends = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
    return starts[ends - starts >= shortest], ends[ends - starts >= shortest]


def covered(starts: Ints, ends: Ints, frames: int) -> Bools:
    flags = np.zeros(frames, dtype=bool)
    flags[spans(starts, ends - starts)] = True
    return flags


def total(values: Floats, starts: Ints, ends: Ints) -> Floats:
    """The sum over the part of each span that lies inside the recording. One that ends before it starts is empty."""
    sums = np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0, dtype=float)])
    return sums.take(np.maximum(starts, ends), axis=0, mode="clip") - sums.take(starts, axis=0, mode="clip")


def mean(values: Floats, starts: Ints, ends: Ints) -> Floats:
    lengths = ends.clip(0, len(values)) - starts.clip(0, len(values))
    return (total(values, starts, ends).T / np.maximum(lengths, 1)).T


def around(values: Floats, frames: Ints, first: int, last: int) -> Floats:
    """The values from `first` to `last` frames after each given one, as [item, offset]."""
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
