"""Batches for training a network: cuts of the store's clips, each in a new room, noise and channel."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from sphinx_confidence.acoustics.whisper import (
    BANDS,
    FAINTEST_PEAK,
    LEAD,
    PEAK,
    RANGE,
    RATE,
    SHIFT,
    WINDOW,
    mel_filters,
)
from sphinx_confidence.arrays import Bools, Floats, Ints
from sphinx_confidence.evaluation.degrade import room_noise, room_response
from sphinx_confidence.training.forced import UNLABELLED
from sphinx_confidence.training.networks import DEVICE
from sphinx_confidence.training.store import TEACHER_SCALE, Clip, Store

WORD_LISTS = 0.22  # of the examples are single words and short phrases, with pauses between them
UNEVEN = 0.35  # of the examples have phrases at different levels
SOFTEST_DB = -18.0
BROKEN_OFF = 0.12  # of the cuts stop anywhere, inside a word too
GOES_ON = 0.85  # the chance that more follows a cut, if there is room
SHORT_CLIP_FRAMES = 100  # of speech; such a clip is a command, and is never taken apart


@dataclass(frozen=True, eq=False)
class Track:
    """One voice's frames."""

    places: Ints  # [frame] of the store; 0 is silence
    decibels: Floats  # [frame]
    opens: Bools  # [frame]: its phone was cut from the one before, and now follows a pause
    closes: Bools  # and from the one after


class Cutter:
    """Draws tracks from the clips that have labels or a teacher's posteriors, and are not held out."""

    def __init__(self, store: Store, held_out: bool = False) -> None:
        self._labels = store.labels
        self._pause = store.outputs.pause
        self._per_phone = store.outputs.states_per_phone
        self._extents: list[tuple[int, int, int, int]] = []  # of each clip, and of its speech within that
        by_speaker: dict[str, list[int]] = defaultdict(list)
        clips: list[Clip] = []
        has_words = []
        for clip in store.clips:
            states = store.labels[clip.span, 0]
            is_labelled = (states != UNLABELLED).any()
            if clip.held_out != held_out or not (is_labelled or store.teacher[clip.span][:1].any()):
                continue
            is_speech = (
                states != self._pause if is_labelled else store.teacher[clip.span, self._pause] < TEACHER_SCALE // 2
            )
            spoken = clip.start + (np.flatnonzero(is_speech) if is_speech.any() else np.array([0, clip.frames - 1]))
            by_speaker[clip.speaker].append(len(clips))
            self._extents.append((clip.start, clip.start + clip.frames, spoken[0], spoken[-1] + 1))
            has_words.append(is_labelled and is_speech.any())
            clips.append(clip)
        self._same_speaker = [by_speaker[clip.speaker] for clip in clips]
        self._has_words = np.array(has_words)
        weights = np.array([clip.weight for clip in clips])
        lengths = np.array([end - start + 40 for _, _, start, end in self._extents])
        is_speech = ~np.array([clip.is_noise for clip in clips])
        self._by_length = np.cumsum(weights * lengths)
        self._by_count = np.cumsum(weights * self._has_words + 1e-9)
        self._by_talk = np.cumsum(is_speech * lengths * np.where(lengths > 300, 1, 0.01))

    def speaker(self, frames: int, span: int, rng: np.random.Generator) -> Track:
        """The main voice's track. About `frames` of the `span` will be heard."""
        is_list = rng.random() < WORD_LISTS
        odds = self._by_count if is_list else self._by_length
        track = self._track(odds, frames, span, is_list, GOES_ON, rng)
        if rng.random() < UNEVEN:
            is_pause = self._labels[track.places, 0] == self._pause
            phrases = np.cumsum(np.diff(is_pause.astype(int), prepend=1) < 0)
            levels = rng.uniform(SOFTEST_DB, 0, phrases[-1] + 1) * (rng.random(phrases[-1] + 1) < 0.5)
            track.decibels[:] = (levels - levels[min(1, phrases[-1]) :].max())[phrases].clip(max=0)
        return track

    def talk(self, span: int, rng: np.random.Generator) -> Track:
        """A voice that goes on throughout, as a television's does."""
        return self._track(self._by_talk, span, span, False, 1.0, rng)

    def _track(
        self, odds: Floats, frames: int, span: int, is_list: bool, goes_on: float, rng: np.random.Generator
    ) -> Track:
        track = Track(np.zeros(span, np.int64), np.zeros(span, np.float32), np.zeros(span, bool), np.zeros(span, bool))
        clip = _draw(odds, rng)
        longest_gap = min(rng.choice([1, 15, 40, 80]), frames // 3)
        position = int(rng.integers(longest_gap)) * (rng.random() < 0.5)
        while position < span:
            start, end = self._words(clip, rng) if is_list else self._stretch(clip, frames - position, rng)
            if rng.random() < BROKEN_OFF:
                end = int(rng.integers((start + end) // 2, end)) + 1
            end = min(end, start + span - position)
            self._lay(track, position, start, end)
            position += end - start + int(rng.integers(longest_gap))
            if not is_list and rng.random() > goes_on:
                break
            own = self._same_speaker[clip]
            clip = own[rng.integers(len(own))] if len(own) > 1 else _draw(odds, rng)
        return track

    def _stretch(self, clip: int, room: int, rng: np.random.Generator) -> tuple[int, int]:
        """The clip's speech with some of its own pauses, from anywhere if there is no room for all of it."""
        first, last, start, end = self._extents[clip]
        start = max(start - int(rng.integers(50)), first)
        end = min(end + int(rng.integers(50)), last)
        slack = end - start - max(room, 40)
        return start + (int(np.clip(rng.integers(-50, slack + 50), 0, slack)) if slack > 0 else 0), end

    def _words(self, clip: int, rng: np.random.Generator) -> tuple[int, int]:
        """A few of the clip's words, with a little of any pause around them."""
        first, last, start, end = self._extents[clip]
        numbers = self._labels[start:end, 3]
        if self._has_words[clip] and end - start > SHORT_CLIP_FRAMES and (numbers >= 0).any():
            word = rng.choice(numbers[numbers >= 0])  # a long word is the likelier
            chosen = np.flatnonzero((word <= numbers) & (numbers < word + rng.choice([1, 1, 2, 3])))
            start, end = start + chosen[0], start + chosen[-1] + 1
        margin = rng.choice([1, 4, 20])
        before = self._labels[max(start - margin, first) : start, 0][::-1] == self._pause
        after = self._labels[end : min(end + margin, last), 0] == self._pause
        return start - before.cumprod().sum(), end + after.cumprod().sum()

    def _lay(self, track: Track, position: int, start: int, end: int) -> None:
        frames = slice(position, position + end - start)
        track.places[frames] = np.arange(start, end)
        states = self._labels[start:end, 0]
        phones = np.where(states == self._pause, UNLABELLED, states // self._per_phone)
        track.opens[frames] = np.logical_and.accumulate(phones == phones[0]) & (phones[0] >= 0)
        track.closes[frames] = np.logical_and.accumulate(phones[::-1] == phones[-1])[::-1] & (phones[-1] >= 0)


def _draw(cumulative_odds: Floats, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative_odds, rng.random() * cumulative_odds[-1]))


TRANSCRIPT_SHARE = 0.4  # of a target, where there is a teacher's too
TEMPOS = (0.8, 1.25)
WARPS = np.linspace(0.86, 1.2, 35)  # vocal tract lengths
ROOMS = 2000
ECHO_SAMPLES = 12000
NOISES = 800
NOISE_SAMPLES = 5 * RATE
LARGE_STORE = 30 * 360_000  # frames; a smaller one gets fewer rooms and noises, which take seconds to make
LEAST_SHARE = 0.01  # of them
OVERHANG = (WINDOW - SHIFT) // 2  # samples of a frame's window on each side of those that it stands for


class Scenes:
    """Draws batches, each example of which is heard in a new scene: a room, noise, another voice, and a channel."""

    def __init__(self, store: Store, held_out: bool = False) -> None:
        self._outputs = store.outputs
        self._cutter = Cutter(store, held_out)
        audio = store.audio[LEAD + OVERHANG :][: len(store.labels) * SHIFT].reshape(-1, SHIFT)
        self._audio, self._labels, self._teacher = (
            torch.from_numpy(part).to(DEVICE) for part in (audio, store.labels, store.teacher)
        )
        rng = np.random.default_rng(held_out)
        recorded = [store.samples(clip) for clip in store.clips if clip.is_noise and clip.held_out == held_out]
        backgrounds = recorded or [np.zeros(0, np.int16)]
        share = np.clip(np.sqrt(len(store.labels) / LARGE_STORE), LEAST_SHARE, 1)
        sounds = islice(cycle(backgrounds), round(NOISES * share))
        noises = [room_noise(NOISE_SAMPLES, RATE, sound, rng) for sound in sounds]
        self._noise = _tensor(np.concatenate(noises))
        self._rooms = _tensor(np.array([room_response(ECHO_SAMPLES, RATE, rng) for _ in range(round(ROOMS * share))]))

    def batch(self, frames: int, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Spectra [example, frame, band] and targets [example, frame, output]. A head without a label is all 0."""
        span = next_fast_len(int(frames * TEMPOS[1]), real=True)
        tracks = [self._cutter.speaker(frames, span, rng) for _ in range(count)]
        places, is_spliced = self._places(tracks, frames, rng)
        targets = self._targets(tracks, places)
        spoken = targets[..., : self._outputs.states].sum(dim=2) - targets[..., self._outputs.pause]
        with_talk = np.flatnonzero((spoken.sum(dim=1).cpu().numpy() > 30) & (rng.random(count) < 0.25))
        talk_levels = rng.uniform(-29, -8, len(with_talk))
        noise_levels = np.where(rng.random(count) < 0.65, rng.uniform(-42, -5, count), -200)
        noise_levels[with_talk] = np.minimum(noise_levels[with_talk], talk_levels - rng.uniform(2, 25, len(with_talk)))
        loudest = noise_levels.copy()
        loudest[with_talk] = talk_levels
        for track, level in zip(tracks, loudest, strict=True):
            track.decibels.clip(min=min(level + 7, 0), out=track.decibels)  # or nobody could hear the soft phrases

        mixed = self._in_rooms(self._samples(tracks), 0.5, rng)
        targets = F.pad(targets, (0, 1))
        if len(with_talk):
            others = [self._cutter.talk(span, rng) for _ in with_talk]
            mixed[with_talk] += self._in_rooms(self._samples(others), 0.7, rng) * _gains(talk_levels)[:, None]
            targets[with_talk] = self._with_talk(targets[with_talk], self._targets(others, places[with_talk]))
        targets[is_spliced, :, self._outputs.states : -1] = 0
        starts = rng.integers(len(self._noise) - span * SHIFT, size=count)
        noise = _levelled(torch.stack([self._noise[start : start + span * SHIFT] for start in starts]))
        heard = _through_channels(mixed + noise * _gains(noise_levels)[:, None], rng)
        return _masked(_spectra(heard, places, rng), rng), targets

    def _places(self, tracks: Sequence[Track], frames: int, rng: np.random.Generator) -> tuple[Tensor, np.ndarray]:
        """[example, frame]: which of its track's frames each is, at another tempo; and which examples are spliced.

        In those, some phones give way to other frames, so that a network reports sounds and does not guess words.
        """
        count, span = len(tracks), len(tracks[0].places)
        places = np.arange(frames) * np.where(rng.random((count, 1)) < 0.7, rng.uniform(*TEMPOS, (count, 1)), 1)
        stored = np.array([track.places[own] for track, own in zip(tracks, places.astype(int), strict=True)])
        states = self._labels[_indices(stored), 0].cpu().numpy()
        phones = states // self._outputs.states_per_phone
        segments = np.cumsum(np.diff(phones, prepend=phones[:, :1]) != 0, axis=1)
        shifts = rng.integers(-60, 60, (count, frames)) * (rng.random((count, frames)) < 0.15)
        is_spliced = rng.random(count) < 0.2
        is_moved = is_spliced[:, None] & (states >= 0) & (states != self._outputs.pause)
        places += np.take_along_axis(shifts, segments, axis=1) * is_moved
        return _tensor(places.clip(0, span - 1)), np.flatnonzero(is_moved.any(axis=1))

    def _samples(self, tracks: Sequence[Track]) -> Tensor:
        places = _indices(np.array([track.places for track in tracks]))
        gains = _gains(np.array([track.decibels for track in tracks])) * (places > 0)
        ramps = F.interpolate(gains[:, None], scale_factor=SHIFT, mode="linear")[:, 0]
        return self._audio[places].flatten(1) * ramps * (places > 0).repeat_interleave(SHIFT, dim=1)

    def _targets(self, tracks: Sequence[Track], places: Tensor) -> Tensor:
        """The targets [example, frame, output] without the background flag, from the labels and the teacher."""
        outputs, nearest = self._outputs, places.round().long()
        stored, opens, closes = (
            _indices(np.array([getattr(track, name) for track in tracks])).gather(1, nearest)
            for name in ("places", "opens", "closes")
        )
        labels = self._labels[stored, :3].long()
        taught = (self._teacher[stored].float() / TEACHER_SCALE).square()
        shares = (labels[..., :1] >= 0) * torch.where(taught.any(dim=2, keepdim=True), TRANSCRIPT_SHARE, 1)
        columns = labels.clamp(min=0) + _indices(np.cumsum([0, *outputs.heads[:2]]))
        targets = (taught * (1 - shares)).scatter_add(2, columns, shares * (labels >= 0))
        for head, is_edge in zip(targets.split(outputs.heads[:3], dim=2)[1:], (opens, closes), strict=True):
            head *= 1 - is_edge[..., None]
            head[..., outputs.silence] += is_edge
        return targets

    def _with_talk(self, targets: Tensor, talk: Tensor) -> Tensor:
        """The targets with the other voice's states, and the flag for background speech, in the main voice's pauses."""
        pause = self._outputs.pause
        room = targets[..., pause, None].clone()
        targets[..., pause] = 0
        return targets + room * torch.cat([talk, 1 - talk[..., pause, None]], dim=2)

    def _in_rooms(self, samples: Tensor, share: float, rng: np.random.Generator) -> Tensor:
        rows = np.flatnonzero(rng.random(len(samples)) < share)
        if len(rows):
            responses = torch.fft.rfft(self._rooms[rng.integers(len(self._rooms), size=len(rows))], samples.shape[1])
            samples[rows] = torch.fft.irfft(torch.fft.rfft(samples[rows]) * responses)
        return _levelled(samples)


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=DEVICE)


def _indices(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.long, device=DEVICE)


def _gains(decibels: np.ndarray) -> Tensor:
    return _tensor(10 ** (decibels / 20))


def _levelled(samples: Tensor) -> Tensor:
    """The samples, scaled so that each row's loudest 80 ms have a level of 1."""
    peaks = F.avg_pool1d(samples.square()[:, None], 8 * SHIFT).amax(dim=2)
    return samples / (peaks + 1e-10).sqrt()


def _through_channels(samples: Tensor, rng: np.random.Generator) -> Tensor:
    """The samples after overload, microphones' colouring, telephone lines, codecs' low-pass filters, and hiss."""
    shape, hz = (len(samples), 1), np.linspace(0, RATE / 2, 513)
    is_telephone = rng.random(shape) < 0.22
    highest = np.where(is_telephone, rng.uniform(3300, 3950, shape), rng.uniform(4500, 22000, shape))
    lowest = np.where(is_telephone, rng.uniform(30, 350, shape), rng.uniform(1, 200, shape))
    orders = np.arange(1, 7)
    waves = np.cos(orders[:, None] * np.pi * np.sqrt(hz / hz[-1]))
    colours = rng.normal(size=(len(samples), len(orders))) * 3.5 / orders**0.7 @ waves * (rng.random(shape) < 0.7)
    passed = (1 + np.tanh((highest - hz) / 80)) / 2 / (1 + (lowest / (hz + 1)) ** 3)
    gains = _tensor(passed * 10 ** (colours / 20))[:, None]
    gains = F.interpolate(gains, samples.shape[1] // 2 + 1, mode="linear", align_corners=True)[:, 0]
    limits = _tensor(np.where(rng.random(shape) < 0.05, rng.uniform(0.5, 2, shape), 100))
    filtered = _levelled(torch.fft.irfft(torch.fft.rfft(samples.clamp(-limits, limits)) * gains))
    return filtered + _gains(rng.uniform(-100, -50, shape)) * _tensor(rng.standard_normal(samples.shape[1], np.float32))


@cache
def _warped_filters() -> Tensor:
    return _tensor(np.array([mel_filters(warp) for warp in WARPS]))


def _spectra(samples: Tensor, places: Tensor, rng: np.random.Generator) -> Tensor:
    """`whisper_spectra` of the windows at these frames [example, frame], for other vocal tracts."""
    count = len(samples)
    windows = F.pad(samples, (OVERHANG, OVERHANG)).unfold(1, WINDOW, 1)
    windows = windows[_indices(np.arange(count)[:, None]), (places * SHIFT).long()]
    powers = torch.view_as_real(torch.fft.rfft(windows * torch.hann_window(WINDOW, device=DEVICE))).square()
    warps = np.where(rng.random(count) < 0.7, rng.integers(len(WARPS), size=count), np.abs(WARPS - 1).argmin())
    logs = ((powers[..., 0] + powers[..., 1]) @ _warped_filters()[warps] + 1e-15).log10()
    relative = logs - logs.amax(dim=(1, 2), keepdim=True).clamp(min=FAINTEST_PEAK)
    return (relative.clamp(min=-RANGE) + PEAK + 4) / 4


def _masked(spectra: Tensor, rng: np.random.Generator) -> Tensor:
    """Hides a few bands, and no frames: a network that learns to fill gaps hears what was not said."""
    for example in spectra:
        for _ in range(rng.binomial(2, 0.5)):
            low = rng.integers(BANDS)
            example[:, low : low + rng.integers(12)] = example.mean()
    return spectra
