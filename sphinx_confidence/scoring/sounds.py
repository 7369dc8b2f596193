"""The records of sounds: a word's phones, and the phones heard where no word, or an unknown one, was said."""

from itertools import pairwise

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.measures.evidence import Evidence
from sphinx_confidence.measures.leftovers import extra_speech
from sphinx_confidence.records import ExtraSpeech, Phone
from sphinx_confidence.search.anchors import free_phones


def phone_records(
    evidence: Evidence, confidences: Floats, mdef: ModelDefinition, first_frame: int, frame_rate: float
) -> list[tuple[Phone, ...]]:
    """[word]"""
    words, path, measures = evidence.lexical, evidence.path, evidence.phones
    edges = np.append(0, path.phone_lengths.cumsum()).tolist()
    heard = _heard(evidence, confidences, mdef)
    phones: list[list[Phone]] = [[] for _ in words.starts]
    for i, (first, last) in enumerate(pairwise(edges)):
        start = words.frames.item(min(first, edges[-1] - 1)) + first_frame
        end = start + last - first
        phone = Phone(
            name=mdef.names[words.phones[i]],
            start=start / frame_rate,
            end=end / frame_rate,
            start_frame=start,
            end_frame=end - 1,
            confidence=confidences.item(i),
            acoustic_cm=measures["acoustic_cm"].item(i),
            duration_cm=measures["duration_cm"].item(i),
            hybrid_cm=measures["hybrid_cm"].item(i),
            states=tuple(path.senones[first:last].tolist()),
            frame_cm=tuple(evidence.frame_cm[first:last].tolist()),
            heard=heard[i],
        )
        phones[words.word_of_phone[i]].append(phone)
    return list(map(tuple, phones))


def loop_phones(evidence: Evidence, mdef: ModelDefinition) -> tuple[tuple[str, ...], ...]:
    """[word]: the phones of the free loop whose middles lie in it."""
    phones = evidence.loop_states // mdef.states_per_phone
    starts = np.flatnonzero(np.diff(phones, prepend=-1))
    middles = (starts + np.append(starts[1:], len(phones))) // 2
    found: list[list[str]] = [[] for _ in evidence.silent]
    for frame in middles[~mdef.fillers[phones[middles]]]:
        found[evidence.lexical.word_of_frame[frame]].append(mdef.names[phones[frame]])
    return tuple(map(tuple, found))


def extra_speech_records(
    spans: Ints, phones: Floats, mdef: ModelDefinition, first_frame: int, frame_rate: float
) -> tuple[ExtraSpeech, ...]:
    """For the words' spans [word, (start, end)], and probabilities [frame, phone]."""
    return tuple(
        ExtraSpeech(
            (first_frame + start) / frame_rate,
            (first_frame + end) / frame_rate,
            tuple(mdef.names[phone] for phone in free_phones(phones[start:end], mdef).phones),
        )
        for start, end in extra_speech(spans, phones @ ~mdef.fillers)
    )


def _heard(evidence: Evidence, confidences: Floats, mdef: ModelDefinition) -> list[str | None]:
    """[phone]: its best rival, if it is more likely wrong than right and that rival fits better."""
    if not evidence.rivals:
        return [None] * len(confidences)
    slips, names = evidence.rivals.slips, (*mdef.names, "")
    rivals = slips.changed_to[np.arange(len(confidences)), slips.change_gains.argmax(axis=1)]
    replaced = (confidences < 0.5) & (slips.change_gains.max(axis=1) > 0)
    return [names[phone] for phone in np.where(replaced, rivals, evidence.lexical.phones)]
