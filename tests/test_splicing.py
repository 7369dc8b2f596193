"""Swapping phones, for the networks' training."""

import numpy as np
import pytest
from sphinx_confidence.training.networks.splicing import Segments

from sphinx_confidence.training.forced import UNLABELLED

PAUSE = 0


def recording(rng):
    """Labels and energies of 200 phones between two pauses. Each phone has a spectrum of its own."""
    phones = np.array([PAUSE, *(rng.integers(1, 9, 200).cumsum() % 10 + 1), PAUSE])
    labels = np.column_stack([3 * phones, np.roll(phones, 1), np.roll(phones, -1)])
    labels[phones == PAUSE, 1:] = UNLABELLED
    labels = labels.repeat(rng.integers(3, 9, len(phones)), axis=0)
    return labels, np.exp(labels[:, :1] / 3 * np.ones(5))


@pytest.mark.parametrize("seed", range(5))
def test_the_labels_describe_the_phones_in_their_new_order(seed):
    rng = np.random.default_rng(seed)
    labels, energies = recording(rng)
    spliced = Segments.of(labels, energies, 3).spliced(0.15, rng)
    moved = spliced.relabelled(labels)
    seams = (np.diff(spliced.frames) != 1) | (np.diff(moved[:, 0]) != 0)
    phones, lefts, rights = moved[np.append(True, seams)].T
    assert 20 < np.count_nonzero(np.diff(spliced.frames) != 1) < 100
    assert len(phones) == 202 and phones[0] == phones[-1] == PAUSE
    assert lefts[1:-1].tolist() == (phones[:-2] // 3).tolist()
    assert rights[1:-1].tolist() == (phones[2:] // 3).tolist()


def test_a_phone_gives_way_to_one_that_sounds_much_like_it():
    rng = np.random.default_rng(0)
    labels, energies = recording(rng)
    segments = Segments.of(labels, energies, 3)
    frames = segments.spliced(0.15, rng).frames
    firsts = frames[np.isin(frames, segments.starts)]
    changes = np.abs(labels[firsts, 0] - labels[segments.starts, 0])[firsts != segments.starts] // 3
    assert 0 < changes.mean() < 1.5  # two phones at random lie 3.3 apart


def test_a_recording_without_labels_stays_as_it_is():
    spliced = Segments.of(np.full((30, 3), UNLABELLED), np.ones((30, 5)), 3).spliced(0.15, np.random.default_rng(0))
    assert spliced.frames.tolist() == list(range(30))
    assert (spliced.neighbours == UNLABELLED).all()
