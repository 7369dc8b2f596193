"""One stage of the large network's training: only its head learns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.networks.large import SHAPE, LargeNetwork
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.training.forced import Utterance
from sphinx_confidence.training.networks.descent import Batch, Schedule, train
from sphinx_confidence.training.networks.encoded import Encoding, encode, encoded
from sphinx_confidence.training.networks.splicing import Segments
from sphinx_confidence.training.networks.stages import Stage, log_priors
from sphinx_confidence.training.networks.targets import labels_of, targets_at
from sphinx_confidence.training.networks.twin import Twin
from sphinx_confidence.trials.decodes import Runner
from sphinx_confidence.trials.split import seed

WIDTH = 256
BATCH_STEPS = 4000
CUT_STEPS = 50
SHUFFLED = 300  # recordings whose cuts are mixed with each other
SECOND_TAKE_SECONDS = 1.6  # a recording this short always has one, and a longer one in proportion
SWAPPED_PHONES = 0.15  # in a second take
DROPOUT = 0.1  # of each cut's channels, since the distortions are the same in every epoch


@dataclass(frozen=True, eq=False)
class LargeTrainer:
    mdef: ModelDefinition
    runner: Runner

    def __call__(self, stage: Stage, start: LargeNetwork | None) -> LargeNetwork:
        noise: list[Recording | None] = [utterance.recording for utterance in stage.backgrounds] or [None]
        takes = [take for utterance in stage.utterances for take in self._takes(utterance, noise)]
        jobs, labels = zip(*takes, strict=True)
        steps = sum(self.runner.map(encode, jobs, "Encoding"))
        sample = np.concatenate([encoded(job, self.runner.cache)["outputs"] for job in jobs[:100]], dtype=np.float32)
        mean, deviation = sample.mean(axis=0), sample.std(axis=0) + np.float32(1e-3)
        states = len(self.mdef.base_senones)
        with torch.random.fork_rng():
            torch.manual_seed(0)
            twin = Twin(SHAPE, len(mean), WIDTH, states + 2 * len(self.mdef.names))

        def batches(rng: np.random.Generator) -> Iterator[Batch]:
            for outputs, probabilities in self._batches(takes, rng):
                kept = rng.random((len(outputs), 1, len(mean))) >= DROPOUT
                yield (outputs - mean) * (kept / (1 - DROPOUT) / deviation).astype(np.float32), probabilities

        if start:
            inputs = torch.from_numpy(next(batches(np.random.default_rng(0)))[0])
            twin.load(_rescaled(start, -mean / deviation, 1 / deviation).layers, inputs)
        schedule = Schedule(max(round(steps * stage.epochs / BATCH_STEPS), 1), stage.rate)
        settings = [WIDTH, BATCH_STEPS, CUT_STEPS, SHUFFLED, DROPOUT, repr(SHAPE), [job.key() for job in jobs]]
        key = ["large", settings, start and start.layers.digest, stage.key()]
        train(twin, states, batches, schedule, key, self.runner.cache)
        trained = LargeNetwork(twin.export(), log_priors(labels, states))
        return _rescaled(trained, mean, deviation)

    def _takes(self, utterance: Utterance, noise: Sequence[Recording | None]) -> Iterator[tuple[Encoding, Ints]]:
        """With their labels. Some recordings have a second one, which is spliced and mostly on a telephone."""
        recording, labels = utterance.recording, labels_of(utterance, self.mdef)
        background = noise[seed(f"background:{recording.name}") % len(noise)]
        yield Encoding(recording, background), labels
        rng = np.random.default_rng(seed(f"second take:{recording.name}"))
        if utterance.alignment and rng.random() < SECOND_TAKE_SECONDS / utterance.seconds:
            segments = Segments.of(labels, utterance.energies, self.mdef.states_per_phone)
            spliced = segments.spliced(SWAPPED_PHONES, rng)
            yield Encoding(recording, background, spliced.frames), spliced.relabelled(labels)

    def _batches(self, clips: Sequence[tuple[Encoding, Ints]], rng: np.random.Generator) -> Iterator[Batch]:
        """Endless. Recordings are laid end to end and cut up evenly, as the head looks only a few steps around."""
        while True:
            for group in np.array_split(rng.permutation(len(clips)), len(clips) // SHUFFLED + 1):
                outputs, probabilities = [], []
                for job, labels in (clips[i] for i in group):
                    arrays = encoded(job, self.runner.cache)
                    steps = len(arrays["origins"]) // SHAPE.frames
                    outputs.append(arrays["outputs"][:steps])
                    probabilities.append(targets_at(labels, arrays["origins"][: steps * SHAPE.frames], self.mdef))
                inputs, wanted = _cuts(outputs, CUT_STEPS), _cuts(probabilities, CUT_STEPS * SHAPE.frames)
                count = max(round(len(inputs) * CUT_STEPS / BATCH_STEPS), 1)
                for chosen in np.array_split(rng.permutation(len(inputs)), count):
                    yield torch.from_numpy(inputs[chosen]).float().numpy(), wanted[chosen]  # numpy is slow to convert


def _cuts(parts: Sequence[Floats], length: int) -> Floats:
    rows = np.concatenate(parts)
    return rows[: len(rows) // length * length].reshape(-1, length, rows.shape[1])


def _rescaled(network: LargeNetwork, mean: Floats, deviation: Floats) -> LargeNetwork:
    """The network that first subtracts the mean from its inputs, and divides them by the deviation."""
    layers = network.layers
    weights = layers.weights[0] / deviation[:, None]
    biases = layers.biases[0] - mean @ weights
    rescaled = replace(layers, weights=(weights, *layers.weights[1:]), biases=(biases, *layers.biases[1:]))
    return replace(network, layers=rescaled)
