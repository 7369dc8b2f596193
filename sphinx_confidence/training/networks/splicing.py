"""Swaps phones for others of the same recording, so that a network learns to report sounds and not to guess words.

In ordinary speech "I _ink" is nearly always "I think", and a network that has heard only that is deaf to "I sink".
"""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats, Ints, spans
from sphinx_confidence.training.forced import UNLABELLED

DONORS = 6  # that are drawn for a swap; the most alike is taken, since a slip of the tongue is seldom far off


@dataclass(frozen=True, eq=False)
class Spliced:
    frames: Ints  # of the recording, in their new order
    neighbours: Ints  # [frame, (left phone, right phone)] where a swap has changed them, and else UNLABELLED

    @classmethod
    def unchanged(cls, frames: Ints) -> "Spliced":
        return cls(frames, np.full((len(frames), 2), UNLABELLED, dtype=np.int16))

    def relabelled(self, labels: Ints) -> Ints:
        """The recording's labels [frame, (base state, left phone, right phone)], as they are after the swaps."""
        moved = labels[self.frames]
        moved[:, 1:] = np.where(self.neighbours == UNLABELLED, moved[:, 1:], self.neighbours)
        return moved


@dataclass(frozen=True, eq=False)
class Segments:
    """A recording, cut into its phones and the stretches between words."""

    starts: Ints  # [segment]
    lengths: Ints
    phones: Ints  # UNLABELLED between words
    neighbours: Ints  # [segment, (left phone, right phone)]
    spectra: Floats  # [segment, band], mean log energies

    @classmethod
    def of(cls, labels: Ints, energies: Floats, states_per_phone: int) -> "Segments":
        """From a forced alignment's labels, which give neighbours only to the frames of words."""
        phones = np.where(labels[:, 1] == UNLABELLED, UNLABELLED, labels[:, 0] // states_per_phone)
        starts = np.append(0, np.flatnonzero(np.diff(phones)) + 1)
        lengths = np.diff(starts, append=len(labels))
        spectra = np.add.reduceat(np.log(energies + 1), starts) / lengths[:, None]
        return cls(starts, lengths, phones[starts], labels[starts, 1:], spectra.astype(np.float32))

    def spliced(self, share: float, rng: np.random.Generator) -> Spliced:
        """With this share of the phones swapped. Some give way to their own kind, so a seam tells nothing."""
        spoken = np.flatnonzero(self.phones != UNLABELLED)
        swapped = spoken[rng.random(len(spoken)) < share]
        donors = spoken[rng.integers(max(len(spoken), 1), size=(len(swapped), DONORS))]
        distances = np.abs(self.spectra[donors] - self.spectra[swapped, None]).sum(axis=2)
        distances[donors == swapped[:, None]] = np.inf
        order = np.arange(len(self.starts))
        order[swapped] = donors[np.arange(len(swapped)), distances.argmin(axis=1)]
        lengths = self.lengths[order]
        return Spliced(spans(self.starts[order], lengths), self._neighbours(order).repeat(lengths, axis=0))

    def _neighbours(self, order: Ints) -> Ints:
        """[segment, (left phone, right phone)], for those at or beside a swap."""
        phones = np.pad(self.phones[order], 1, constant_values=UNLABELLED)
        beside = np.column_stack([phones[:-2], phones[2:]])
        neighbours = np.where(beside == UNLABELLED, self.neighbours, beside)
        moved = np.pad(order != np.arange(len(order)), 1)
        changed = (moved[:-2] | moved[1:-1] | moved[2:]) & (self.phones != UNLABELLED)
        return np.where(changed[:, None], neighbours, UNLABELLED)
