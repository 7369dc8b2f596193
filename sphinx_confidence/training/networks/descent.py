"""Gradient descent on a network's twin, with checkpoints in the cache."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from sphinx_confidence.arrays import Floats
from sphinx_confidence.parallel.progress import Report, progress
from sphinx_confidence.training.networks.twin import Twin
from sphinx_confidence.trials.cache import Arrays, Cache
from sphinx_confidence.trials.split import seed

NEIGHBOUR_WEIGHT = 0.3
MATRIX_RATE = 0.012
VECTOR_RATE = 0.003
WEIGHT_DECAY = 0.03
WARM_UP = 30  # steps
DECAY = 0.7  # the share of the steps over which the rate falls to 0
SETTLING_PACE = 0.08
CHECKPOINT = 100  # steps

Batch = tuple[Floats, Floats]  # inputs [clip, row, channel], and the probabilities to learn [clip, frame, output]
Batches = Callable[[np.random.Generator], Iterator[Batch]]


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float  # against that of a new network

    def pace(self, step: int) -> float:
        return self.rate * min((step + 1) / WARM_UP, 1.0, self._decay(step))

    def is_settling(self, step: int) -> bool:
        """Whether the normalisations are frozen, as they will be in use.

        A batch holds cuts of one length. Until then, one of short commands is normalised unlike one of sentences.
        """
        return self.rate * self._decay(step) < SETTLING_PACE

    def _decay(self, step: int) -> float:
        return (self.steps - step) / (DECAY * self.steps)


class _FullPrecision(TorchFunctionMode):
    """Muon works in bfloat16, which is ten times slower than float32 on a processor that lacks it."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0].clone() if function is torch.Tensor.bfloat16 else function(*args, **kwargs or {})


class Descent:
    """Hidden matrices take orthogonalised steps (Muon), which learn fast; the rest take Adam's."""

    def __init__(self, twin: Twin, states: int) -> None:
        self._twin = twin
        self._states = states
        self._muon = torch.optim.Muon(twin.layers.parameters(), weight_decay=WEIGHT_DECAY, momentum=0.9, ns_steps=4)
        self._adam = torch.optim.AdamW([*twin.norms.parameters(), *twin.output.parameters()], betas=(0.9, 0.98))
        self._has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def step(self, batch: Batch, pace: float) -> float:
        """Returns the loss on the states."""
        inputs, targets = map(torch.from_numpy, batch)
        with torch.autocast("cpu", torch.bfloat16, enabled=self._has_bfloat16):
            logits = self._twin(inputs).float()[:, : targets.shape[1]]
        phones = (logits.shape[2] - self._states) // 2
        heads = [self._states, phones, phones]
        state, left, right = (
            nn.functional.cross_entropy(head.flatten(0, 1), target.flatten(0, 1))
            for head, target in zip(logits.split(heads, dim=2), targets.split(heads, dim=2), strict=True)
        )
        self._twin.zero_grad()
        (state + NEIGHBOUR_WEIGHT * (left + right)).backward()
        self._adam.param_groups[0]["lr"] = pace * VECTOR_RATE
        self._muon.param_groups[0]["lr"] = pace * MATRIX_RATE
        self._adam.step()
        with nullcontext() if self._has_bfloat16 else _FullPrecision():
            self._muon.step()
        return state.item()


def train(twin: Twin, states: int, batches: Batches, schedule: Schedule, key: object, cache: Cache) -> None:
    """`key` stands for the data and for the twin's weights at the start. A rerun goes on from the last checkpoint."""
    descent = Descent(twin, states)
    rates = MATRIX_RATE, VECTOR_RATE, WARM_UP, DECAY, SETTLING_PACE, astuple(schedule)
    settings = NEIGHBOUR_WEIGHT, WEIGHT_DECAY, CHECKPOINT, rates
    stream = batches(np.random.default_rng(seed(repr(key))))  # a further stage hears new distortions

    def advance(first: int, report: Report) -> Arrays:
        losses = []
        for step in range(first, min(first + CHECKPOINT, schedule.steps)):
            twin.train(not schedule.is_settling(step))
            losses.append(descent.step(next(stream), schedule.pace(step)))
            report(step + 1, f"loss {np.mean(losses):.3f}")
        return {name: values.numpy().copy() for name, values in twin.state_dict().items()}

    with progress("Training the network", schedule.steps) as report:
        for first in range(0, schedule.steps, CHECKPOINT):
            state = cache.get(["checkpoint", key, settings, first], partial(advance, first, report))
            twin.load_state_dict({name: torch.tensor(values) for name, values in state.items()})
    twin.eval()
