"""Trains a phone network by gradient descent on scenes, with checkpoints."""

import logging
import shutil
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sphinx_confidence.acoustics.network import SpectralNetwork
from sphinx_confidence.batch.workers import usable_cores
from sphinx_confidence.confidence.scorer import Scorer
from sphinx_confidence.evaluation.cache import Cache
from sphinx_confidence.evaluation.trials import Trial
from sphinx_confidence.formats.files import atomic_write
from sphinx_confidence.training.forced import Utterance, features
from sphinx_confidence.training.networks import DEVICE, Module, exported, mixed_precision, new_module
from sphinx_confidence.training.scenes import Scenes
from sphinx_confidence.training.store import Clip, Outputs, Source, Store, without_misread_words, write_labels

logger = logging.getLogger(__name__)


NEIGHBOUR_WEIGHT = 0.3
BACKGROUND_WEIGHT = 0.5
LENGTHS = (64, 128, 200, 200, 300, 300, 400, 400, 400, 600, 600, 800, 1000)  # frames of a batch's examples
BATCHES = 4  # in a step, each of its own length. On a CPU they run side by side
HOUR = 360_000  # frames
WARM_STEPS = 60
COOLING = 0.6  # the share of the steps over which the rate falls to 0
CHECKPOINT_STEPS = 200
FURTHER_RATE = 0.3  # the multiple of the rate for a network that has been trained before


@dataclass(frozen=True)
class Schedule:
    """The size, number and learning rates of the steps."""

    step_frames: int
    rate: float
    decay: float  # of the weights
    hours: float = 0.0  # of scenes

    def of(self, hours: float, pace: float = 1.0) -> "Schedule":
        """The schedule for so many hours, at this multiple of its rate."""
        return replace(self, hours=hours, rate=self.rate * pace)

    @property
    def steps(self) -> int:
        return max(round(self.hours * HOUR / self.step_frames), 1)

    def rate_at(self, step: int) -> float:
        warmth = (step + 1) / min(WARM_STEPS, self.steps / 8)
        return self.rate * min(warmth, 1, (self.steps - step) / (COOLING * self.steps))


SCHEDULES = {"small": Schedule(12000, 2.5e-3, 0.05), "large": Schedule(6400, 1.5e-3, 0.01)}


def descend(module: Module, store: Store, schedule: Schedule, checkpoint: Path) -> None:
    """Trains the module in place: Muon for its hidden matrices, and AdamW for the rest. It resumes a checkpoint."""
    named = dict(module.named_parameters())
    matrices = {name: value for name, value in named.items() if value.ndim == 2 and not name.startswith("output")}
    optimisers = [
        torch.optim.Muon(matrices.values(), weight_decay=schedule.decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([named[name] for name in named if name not in matrices], betas=(0.9, 0.98), weight_decay=0),
    ]
    first = _restore(checkpoint, named, optimisers) if checkpoint.exists() else 0
    if first >= schedule.steps:
        return
    torch.set_num_threads(1)
    gradients_of = partial(_gradients, module, Scenes(store), store.outputs, schedule.step_frames // BATCHES)
    losses = []
    with ThreadPoolExecutor(usable_cores()) as pool:
        for step in range(first, schedule.steps):
            seeds = [(schedule.steps, step, batch) for batch in range(BATCHES)]
            batch_losses, gradients = zip(*pool.map(gradients_of, seeds), strict=True)
            for parameter, (own, *others) in zip(named.values(), zip(*gradients, strict=True), strict=True):
                parameter.grad = sum(others, own)
            torch.nn.utils.clip_grad_norm_(named.values(), 1.0)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
                optimiser.step()
            losses += batch_losses
            if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == schedule.steps:
                logger.info("Step %d of %d: loss %.3f", step + 1, schedule.steps, torch.stack(losses).mean().item())
                _save(checkpoint, step + 1, named, optimisers)
                losses = []


def _gradients(
    module: Module, scenes: Scenes, outputs: Outputs, frames: int, seed: tuple[int, ...]
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """One batch's loss on the states, and the gradients of its whole loss."""
    rng = np.random.default_rng(seed)
    length = int(rng.choice(LENGTHS))
    spectra, targets = scenes.batch(length, max(round(frames / length), 1), rng)
    with mixed_precision():
        logits = module(spectra)
    *heads, background = zip(logits.float().split(outputs.heads, 2), targets.split(outputs.heads, 2), strict=True)
    state, left, right = (-(target * head.log_softmax(dim=2)).sum(dim=2).mean() for head, target in heads)
    loss = (
        state + NEIGHBOUR_WEIGHT * (left + right) + BACKGROUND_WEIGHT * F.binary_cross_entropy_with_logits(*background)
    )
    return state.detach(), torch.autograd.grad(loss / BATCHES, list(module.parameters()))


def _save(path: Path, step: int, named: Mapping[str, Tensor], optimisers: Iterable[torch.optim.Optimizer]) -> None:
    tensors = dict(named)
    for optimiser in optimisers:
        for name, parameter in named.items():
            tensors |= {f"{name}:{key}": value for key, value in optimiser.state.get(parameter, {}).items()}
    with atomic_write(path, "wb") as file:
        np.savez(file, step=step, **{name: value.detach().cpu().numpy() for name, value in tensors.items()})


def _restore(path: Path, named: Mapping[str, Tensor], optimisers: Iterable[torch.optim.Optimizer]) -> int:
    """Loads the checkpoint into the parameters and the optimisers, and returns its step."""
    states = {value: optimiser.state for optimiser in optimisers for value in optimiser.param_groups[0]["params"]}
    with np.load(path, allow_pickle=False) as archive:
        for entry in set(archive) - {"step"}:
            name, _, key = entry.partition(":")
            parameter, value = named[name], torch.tensor(archive[entry])
            if key:
                states[parameter][parameter][key] = value if key == "step" else value.to(DEVICE)
            else:
                parameter.data.copy_(value)
        return int(archive["step"])


def train_network(
    kind: str,
    start: SpectralNetwork | None,
    material: Sequence[tuple[Source, Utterance]],
    first: Scorer,
    teacher: Scorer | None,
    epochs: float,
    cache: Cache,
) -> SpectralNetwork:
    """A network of this kind for a user's recordings, from their alignments by the first model and any teacher."""
    sources = [source for source, _ in material]
    networks = [start, first.model.parts.network, teacher and teacher.model.parts.network]
    key = [kind, epochs, first.acoustic.mdef.digest, [network and network.digest for network in networks]]
    key += [(Trial(one.recording).audio_key(), one.recording.text, one.is_noise, one.is_learner) for one in sources]
    checkpoint = cache.path(key)
    cache.make_folder()
    store = Store(checkpoint.with_suffix(""), Outputs.of(first.acoustic.mdef))
    try:
        store.fill(sources)
        for (source, utterance), clip in zip(material, store.clips, strict=True):
            if not source.is_noise:
                _label(store, clip, utterance, source.is_learner, first, teacher)
        torch.manual_seed(0)
        module = new_module(kind, sum(store.outputs.heads), start.weights if start else None)
        schedule = SCHEDULES[kind].of(epochs * len(store.labels) / HOUR, FURTHER_RATE if start else 1.0)
        descend(module, store, schedule, checkpoint)
        return exported(module, store.log_priors())
    finally:
        shutil.rmtree(store.folder, ignore_errors=True)  # it holds the audio, and the cache's limit does not see it


def _label(
    store: Store, clip: Clip, utterance: Utterance, is_learner: bool, first: Scorer, teacher: Scorer | None
) -> None:
    alignment, bank = utterance.alignment, first.bank
    if teacher or (alignment and is_learner):
        audio = features(utterance.energies, Trial(utterance.recording).samples(int(bank.samprate)), bank)
        heard = (teacher or first).posteriors(audio)
        if teacher:
            store.teach(clip, heard.at(clip.frames_at(bank.frate).clip(max=len(audio.log_mel) - 1)))
        if alignment and is_learner:
            alignment = without_misread_words(alignment, heard, store.outputs.states_per_phone)
    write_labels(store, clip, alignment, bank.frate)
