"""PocketSphinx's cepstral mean normalisation, batch and live."""

import numpy as np

from sphinx_confidence.acoustics.settings import leading_number
from sphinx_confidence.arrays import Floats, Ints

WINDOW = 500  # frames that the live mean weighs after an update
HIGH_WATER = 800  # and the count that triggers one


def parse_mean(text: str | None, length: int) -> Floats:
    """The mean that stock takes from `cmninit` or `set_cmn()`.

    What `get_cmn()` prints cannot serve: under a locale with a decimal comma, its commas are ambiguous.
    """
    values = [leading_number(field) for field in (text or "").split(",")[:length]]
    return np.pad(values, (0, length - len(values)))


class CepstralMean:
    """Frames with a negative c0 (digital silence) count for nothing."""

    def __init__(self, mean: Floats) -> None:
        self.reset(mean)

    def reset(self, mean: Floats) -> None:
        self.mean = mean
        self._sum = mean * WINDOW
        self._count = WINDOW

    def batch(self, cepstra: Floats, unit_variance: bool = False) -> Floats:
        audible = cepstra[cepstra[:, 0] >= 0]
        self._sum = audible.sum(axis=0)
        self._count = len(audible)
        if self._count:  # else the decoder divides 0 by 0, and any finite mean is better than its NaN
            self.mean = self._sum / self._count
        centred = cepstra - self.mean
        return centred / np.sqrt(np.mean(centred**2, axis=0) + 1e-12) if unit_variance else centred

    def live(self, cepstra: Floats, block_ends: Ints) -> Floats:
        """The decoder can only update its mean between blocks; the last block ends with `cepstra`."""
        audible = cepstra[:, 0] >= 0
        seen = np.concatenate([[0], np.cumsum(audible)])
        seen_by_block = seen[block_ends]
        result = cepstra.copy()
        start = 0
        while start < len(cepstra):
            block = np.searchsorted(seen_by_block, seen[start] + max(HIGH_WATER - self._count, 0), side="right")
            end = block_ends[min(block, len(block_ends) - 1)]
            part = result[start:end]
            keep = audible[start:end]
            self._sum = self._sum + part[keep].sum(axis=0)
            self._count += int(keep.sum())
            part[keep] -= self.mean
            if self._count > HIGH_WATER:
                self.update()
            start = end
        return result

    def update(self) -> None:
        if self._count > HIGH_WATER:
            self.reset(self._sum / self._count)
        elif self._count:
            self.mean = self._sum / self._count


def batch_cepstra(cepstra: Floats) -> Floats:
    """Less their own mean."""
    return CepstralMean(np.zeros(cepstra.shape[1])).batch(cepstra).astype(np.float32)
