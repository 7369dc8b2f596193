"""Two phone networks: one that has not heard the held-out speakers, and its continuation on everybody."""

from collections.abc import Callable, Sequence
from typing import Any

from sphinx_confidence.acoustics.networks import PhoneNetwork
from sphinx_confidence.training.forced import Utterance, first_seconds
from sphinx_confidence.training.networks.stages import Stage
from sphinx_confidence.trials.split import is_held_out

FURTHER_RATE = 0.7  # for a network that has been trained before
FINAL_RATE = 0.25
FINAL_EPOCHS = 0.15  # as a share of the first stage's
MOST_FINAL_EPOCHS = 1.2

Trainer = Callable[[Stage, Any], PhoneNetwork]


def train_networks(
    trainer: Trainer, start: PhoneNetwork | None, utterances: Sequence[Utterance], epochs: float, hours: float
) -> tuple[PhoneNetwork, PhoneNetwork]:
    """Utterances without words are noise. If `hours` leaves audio unused, the two networks are the same."""
    labelled = {utterance.recording.group for utterance in utterances if utterance.alignment or not utterance.words}
    held_out = set(filter(is_held_out, labelled))  # the fusions have no use for a speaker without a transcript
    seen = [utterance for utterance in utterances if utterance.recording.group not in held_out]
    backgrounds = [utterance for utterance in seen if not utterance.words]
    used = first_seconds(seen, 3600 * hours)
    unheard = trainer(Stage(used, backgrounds, epochs, FURTHER_RATE if start else 1.0), start)
    if len(used) < len(seen):
        return unheard, unheard
    final_epochs = min(epochs * FINAL_EPOCHS, MOST_FINAL_EPOCHS)
    return unheard, trainer(Stage(utterances, backgrounds, final_epochs, FINAL_RATE), unheard)
