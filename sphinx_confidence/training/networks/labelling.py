"""Fills the store's labels: from stock PocketSphinx, from forced alignments, and from a teacher's posteriors."""

from dataclasses import replace

import numpy as np
import pocketsphinx

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.acoustics.networks.whisper import whisper_spectra
from sphinx_confidence.arrays import Floats, Ints, Samples
from sphinx_confidence.training.forced import UNLABELLED, ForcedAlignment
from sphinx_confidence.training.networks.store import Clip, Store

BROAD_BANDS = 5
DECIBELS = 40  # in one unit of the spectra
ABOVE_THE_PAUSE = 4.0  # dB; a word's edge that is no louder than this, in any broad band, is pause
BELOW_THE_WORD = 42.0  # dB; and so is one that lies this far below the word's peak
PAUSE_FRAMES = (6, 20)  # the fewest and the most that show a pause's level
CLEARLY_HEARD = 0.5  # the mean probability of another phone, for a learner's word to count as misread
LEAD = 4.0  # and that as a multiple of the written phone's


def stock_alignment(
    decoder: pocketsphinx.Decoder, samples: Samples, words: tuple[str, ...], mdef: ModelDefinition
) -> ForcedAlignment | None:
    """Stock's own state alignment of a transcript, or None if it finds none."""

    def decode() -> None:
        decoder.start_utt()
        decoder.process_raw(samples.tobytes(), full_utt=True)
        decoder.end_utt()

    try:
        decoder.set_align_text(" ".join(words))
        decode()
        if not decoder.hyp() or tuple(decoder.hyp().hypstr.split()) != words:
            return None
        decoder.set_alignment()
        decode()
    except RuntimeError:
        return None
    per_phone = mdef.states_per_phone
    labels = np.full((decoder.n_frames(), 3), UNLABELLED, dtype=np.int16)
    labels[:, 0] = mdef.silence * per_phone
    phones, spans = [], []
    for word in decoder.get_alignment():
        own = [(mdef.ids[phone.name], [(state.start, state.duration) for state in phone]) for phone in word]
        is_filler = mdef.fillers[own[0][0]]
        phones += [(mdef.silence, [])] if is_filler else own
        spans += [] if is_filler else [(word.start, word.start + word.duration)]
    sequence = [mdef.silence, *(phone for phone, _ in phones), mdef.silence]
    for i, (phone, states) in enumerate(phones):
        for state, (start, duration) in enumerate(states):
            labels[start : start + duration] = phone * per_phone + state, sequence[i], sequence[i + 2]
    return ForcedAlignment(np.array(spans), np.zeros(len(spans), int), labels)


def without_misread_words(alignment: ForcedAlignment, heard: Posteriors, states_per_phone: int) -> ForcedAlignment:
    """The alignment without labels on a word in which a network clearly hears another phone.

    A learner's text says "think" where the audio has "sink". A network that learns such labels comes to hear TH in
    every "sink", whoever says it.
    """
    labels, probabilities = alignment.labels.copy(), heard.phones(states_per_phone)
    for start, end in alignment.word_spans.tolist():
        phones = labels[start:end, 0] // states_per_phone
        firsts = np.flatnonzero(np.diff(phones, prepend=-1))
        means = np.add.reduceat(probabilities[start:end], firsts) / np.diff(firsts, append=end - start)[:, None]
        written = means[np.arange(len(firsts)), phones[firsts].clip(0)]
        if (means.max(axis=1) > np.maximum(CLEARLY_HEARD, LEAD * written)).any():
            labels[start:end] = UNLABELLED
    return replace(alignment, labels=labels)


def write_labels(store: Store, clip: Clip, alignment: ForcedAlignment | None, frame_rate: int = 100) -> None:
    """Replaces the clip's labels. The alignment's frames may have another rate than the store's."""
    labels = store.labels[clip.span]
    labels[:] = UNLABELLED
    if not alignment:
        return
    numbers = np.full(len(alignment.labels), UNLABELLED)
    for number, (start, end) in enumerate(alignment.word_spans.tolist()):
        numbers[start:end] = number
    labels[:] = np.column_stack([alignment.labels, numbers]).take(clip.frames_at(frame_rate), axis=0, mode="clip")
    labels[labels[:, 0] == UNLABELLED] = UNLABELLED
    pause = store.outputs.pause, UNLABELLED, UNLABELLED, UNLABELLED
    labels[(labels[:, 0] != UNLABELLED) & (labels[:, 3] == UNLABELLED)] = pause
    spectra = whisper_spectra(store.samples(clip), clip.frames)
    levels = DECIBELS * spectra.reshape(clip.frames, BROAD_BANDS, -1).mean(axis=2)
    for step in (1, -1):
        _trim_onsets(labels[::step], levels[::step], pause, store.outputs.states_per_phone)


def _trim_onsets(labels: Ints, levels: Floats, pause: tuple[int, ...], per_phone: int) -> None:
    """Gives back to a pause the silent start of the word after it. Reversed arrays do the same for words' ends.

    Gaussians see several frames ahead through their deltas, so their first state takes up silence. A network learns
    that from them, and aligning again never undoes it.
    """
    is_pause = labels[:, 0] == pause[0]
    for start in (np.flatnonzero(is_pause[:-1] & (labels[1:, 3] >= 0)) + 1).tolist():
        paused = int(is_pause[max(start - PAUSE_FRAMES[1], 0) : start][::-1].cumprod().sum())
        if paused < min(PAUSE_FRAMES[0], start):
            continue
        word = levels[labels[:, 3] == labels[start, 3]]
        length = int((labels[start:, 0] // per_phone == labels[start, 0] // per_phone).cumprod().sum())
        edge = levels[start : start + max(length - per_phone - 1, 0)]
        is_quiet = (edge < np.median(levels[start - paused : start], axis=0) + ABOVE_THE_PAUSE).all(axis=1)
        silent = int((is_quiet | (edge.max(axis=1) < word.max() - BELOW_THE_WORD)).cumprod().sum())
        phone = labels[start : start + length]
        phone[silent:] = phone[np.linspace(0, length - 1, length - silent).round().astype(int)]
        phone[:silent] = pause
