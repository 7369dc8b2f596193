"""True state log likelihoods for tied-mixture, semi-continuous and continuous models alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.arrays import Floats, Ints

BLOCK_DENSITIES = 1 << 17  # a block of densities should fit in the processor's cache

# exp() would be half of all the work. An integer that holds x in these units, read as a float, is exp(x) within 4%.
BITS_PER_NAT = 2**23 / np.log(2).item()
BITS_OF_ONE = np.float32((127 - 0.0573) * 2**23)  # the offset makes the error in the log average 0
NEGLIGIBLE = np.float32(BITS_OF_ONE - 40 * BITS_PER_NAT)  # also keeps the sums clear of slow denormals


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The kinds of model differ only in how many senones share a codebook."""

    means: list[Floats]  # per stream: [codebook, Gaussian, dimension]
    variances: list[Floats]
    weights: Floats  # [stream, Gaussian, senone]; bytes are indices into `weight_values`
    codebooks: Ints  # [senone]
    weight_values: Floats | None = None

    @cached_property
    def _quadratic(self) -> list[Floats]:
        """Per stream, [Gaussian, codebook, term]: the dot product with (x², x, 1) is a log density in bits."""
        forms = []
        for mean, variance in zip(self.means, self.variances, strict=True):
            constant = -0.5 * (np.log(2 * np.pi * variance) + mean**2 / variance).sum(axis=2, keepdims=True)
            terms = np.concatenate([-0.5 / variance, mean / variance, constant], axis=2, dtype=np.float32)
            forms.append(np.ascontiguousarray(terms.swapaxes(0, 1)) * BITS_PER_NAT)
        return forms

    def weights_of(self, senones: Ints) -> Floats:
        """[stream, senone, Gaussian]"""
        weights = self.weights.take(senones, axis=2).transpose(0, 2, 1)
        return weights if self.weight_values is None else self.weight_values.take(weights)

    def log_likelihoods(self, streams: list[Floats], senones: Ints) -> Floats:
        """[frame, senone] in nats, summed over all Gaussians."""
        used, book = np.unique(self.codebooks[senones], return_inverse=True)
        order = np.argsort(book, kind="stable")
        slot = np.empty_like(book)
        slot[order] = np.arange(len(book)) - np.searchsorted(book[order], book[order])
        gaussians, frames = self.weights.shape[1], len(streams[0])
        # One padded weight matrix per codebook turns the mixing into a batched product.
        mixing = np.zeros((len(streams), len(used), slot.max() + 1, gaussians), dtype=np.float32)
        mixing[:, book, slot] = self.weights_of(senones)
        total = np.zeros((len(senones), frames), dtype=np.float32)
        step = max(1, BLOCK_DENSITIES // (gaussians * frames))
        for stream, forms, weights in zip(streams, self._quadratic, mixing, strict=True):
            terms = np.concatenate([stream**2, stream, np.ones((frames, 1))], axis=1, dtype=np.float32).T.copy()
            best = np.empty((len(used), frames), dtype=np.float32)
            mixed = np.empty((*weights.shape[:2], frames), dtype=np.float32)
            for first in range(0, len(used), step):
                part = slice(first, first + step)
                logs = (forms.take(used[part], axis=1).reshape(-1, len(terms)) @ terms).reshape(gaussians, -1, frames)
                logs -= logs.max(axis=0, out=best[part]) - BITS_OF_ONE
                densities = logs.clip(NEGLIGIBLE, BITS_OF_ONE, out=logs).astype(np.int32).view(np.float32)
                np.matmul(weights[part], densities.swapaxes(0, 1), out=mixed[part])
            total += np.log(mixed[book, slot]) + best[book] / BITS_PER_NAT
        return total.T

    # The quotes keep numpy.random, and the megabytes of OpenSSL behind it, out of a process that only decodes.
    def draw(self, senone: int, count: int, rng: "np.random.Generator") -> list[Floats]:
        """Feature vectors sampled from one senone."""
        book, streams = self.codebooks[senone], []
        weights = self.weights_of(np.array([senone]))[:, 0].astype(float)
        for mean, variance, weight in zip(self.means, self.variances, weights, strict=True):
            chosen = rng.choice(len(weight), count, p=weight / weight.sum())
            streams.append(rng.normal(mean[book, chosen], np.sqrt(variance[book, chosen])))
        return streams
