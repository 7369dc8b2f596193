"""Train both phone networks from nothing but the corpora, stock PocketSphinx's alignments and Whisper's encoder.

    python -m recipes.networks DATA WORK

DATA is from corpus.py. WORK gets 9 GB of audio and labels, the checkpoints, and large.npz and small.npz: model files
that have a network and no fusions yet. A rerun resumes. It uses a GPU if PyTorch sees one.

1. The large network learns stock's alignments of a few hours, and aligns all the transcripts anew.
2. It learns from those, and then labels all the audio, transcribed or not.
3. The small network learns from its labels.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import click
import numpy as np
import pocketsphinx
import torch

from sphinx_confidence.acoustics.frontend import Filterbank
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.model import AcousticModel, load_acoustic_model
from sphinx_confidence.acoustics.network import Posteriors, in_blocks
from sphinx_confidence.arrays import Floats, Samples
from sphinx_confidence.batch.pool import run_jobs
from sphinx_confidence.confidence.model import ConfidenceModel, Identity, ModeModel
from sphinx_confidence.confidence.modelfile import write_model
from sphinx_confidence.confidence.sugeno import HCM_TERMS, LSR_TERMS, PaperFis
from sphinx_confidence.evaluation.cache import rank
from sphinx_confidence.formats.files import atomic_write
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.measures.evidence import ModelParts
from sphinx_confidence.measures.paper import drawn_durations, drawn_likelihoods
from sphinx_confidence.records import Mode, SpanModel
from sphinx_confidence.search.scores import frame_scores
from sphinx_confidence.training.descent import LENGTHS, SCHEDULES, Schedule, descend
from sphinx_confidence.training.forced import UNKNOWN_WORD, UNLABELLED, ForcedAlignment, align_words, dictionary_words
from sphinx_confidence.training.networks import DEVICE, Module, exported, mixed_precision, new_module
from sphinx_confidence.training.scenes import Scenes
from sphinx_confidence.training.store import Clip, Outputs, Source, Store, without_misread_words, write_labels

SEEDED = 0.1  # the share of the transcripts that stock aligns
SEED_HOURS = 4.0  # of scenes, for the first stage
CLIPS_IN_A_JOB = 50
WEIGHTS = {"commands": 3.0, "an4": 3.0, "wakewords": 2.0}  # isolated words, letters and digits are scarce
FEWEST_FRAMES = 20

Rows = Sequence[tuple[Source, Clip]]


def read_sources(data: Path) -> list[Source]:
    manifests = [path for path in sorted(data.glob("*/*.jsonl")) if path.stem != "foreign"]
    return [
        Source(
            row,
            path.stem == "noise",
            path.stem == "learners",
            path.parent.name == "held-out",
            WEIGHTS.get(path.stem, 1),
        )
        for path in manifests
        for row in read_manifest(path, require_text=False)
    ]


@cache
def stock() -> tuple[pocketsphinx.Decoder, AcousticModel]:
    decoder = pocketsphinx.Decoder(lm=None, bestpath=False, loglevel="FATAL")
    return decoder, load_acoustic_model(decoder.config)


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


def align_by_stock(store: Store, rows: Rows) -> None:
    decoder, model = stock()
    for source, clip in rows:
        words = dictionary_words(source.recording.text, decoder.lookup_word)
        if words and UNKNOWN_WORD not in words:
            write_labels(store, clip, stock_alignment(decoder, store.samples(clip), words, model.mdef))


@cache
def teacher(checkpoint: Path, outputs: Outputs) -> Module:
    torch.set_num_threads(1)
    with np.load(checkpoint) as archive:
        weights = {name: archive[name] for name in archive if name != "step" and ":" not in name}
    return new_module("large", sum(outputs.heads), weights)


@torch.no_grad()
def logits_of(module: Module, spectra: Floats) -> Floats:
    """[frame, output] for one block's spectra. Few lengths are used, since each has its kernels compiled."""
    padded = np.pad(spectra, ((0, -len(spectra) % 16), (0, 0)), "reflect")
    with mixed_precision():
        return module(torch.tensor(padded, device=DEVICE)[None])[0].float().cpu().numpy()


def align_by_network(store: Store, checkpoint: Path, log_priors: np.ndarray, teaches: bool, rows: Rows) -> None:
    """Aligns the transcripts with the large network's posteriors, and keeps those too if it teaches."""
    decoder, model = stock()
    logits = partial(logits_of, teacher(checkpoint, store.outputs))
    for source, clip in rows:
        heard = Posteriors.from_logits(in_blocks(logits, store.samples(clip), clip.frames), store.outputs.states)
        if teaches:
            store.teach(clip, heard)
        words = dictionary_words(source.recording.text, decoder.lookup_word)
        if set(words) - {UNKNOWN_WORD}:
            alignment = align_words(model, frame_scores(heard, log_priors, model.mdef), words, decoder.lookup_word)
            if alignment and source.is_learner:
                alignment = without_misread_words(alignment, heard, model.mdef.states_per_phone)
            write_labels(store, clip, alignment)


def label(work: Callable[[Rows], None], rows: Rows, done: Path) -> None:
    """Runs the work on all cores, unless the file `done` says that it has been."""
    if done.exists():
        return
    rows = [(source, clip) for source, clip in rows if clip.frames >= FEWEST_FRAMES and not source.is_noise]
    jobs = [rows[first : first + CLIPS_IN_A_JOB] for first in range(0, len(rows), CLIPS_IN_A_JOB)]
    for outcome in run_jobs(work, jobs, description=done.stem):
        if outcome.error:
            raise click.ClickException(str(outcome.error))
    done.touch()


@torch.no_grad()
def phone_error(module: Module, store: Store) -> float:
    """The share of the frames of speech, in scenes of the held-out clips, whose likeliest phone is not the target."""
    scenes, outputs, rng = Scenes(store, held_out=True), store.outputs, np.random.default_rng(0)
    wrong = []
    for length in LENGTHS * 4:
        spectra, targets = scenes.batch(length, 2000 // length, rng)
        with mixed_precision():
            heard = module(spectra)[..., : outputs.states].float().softmax(dim=2)
        heard, said = (
            part.unflatten(2, (outputs.phones, -1)).sum(dim=3) for part in (heard, targets[..., : outputs.states])
        )
        is_speech = said.any(dim=2) & (said.argmax(dim=2) != outputs.silence) & (targets[..., -1] < 0.5)
        wrong.append((heard.argmax(dim=2) != said.argmax(dim=2))[is_speech])
    return torch.cat(wrong).float().mean().item()


def train(module: Module, store: Store, schedule: Schedule, checkpoint: Path) -> None:
    descend(module, store, schedule, checkpoint)
    logging.info("%s: phone error %.4f in held-out scenes", checkpoint.stem, phone_error(module, store))


def write_network(module: Module, store: Store, path: Path) -> None:
    """Writes a model file with the network, and with no more besides than forced alignment needs."""
    decoder, model = stock()
    network = exported(module, store.log_priors())
    parts = ModelParts(drawn_likelihoods(model), drawn_durations(model), network, ())
    paper = PaperFis(tuple(range(len(LSR_TERMS))), tuple(range(len(HCM_TERMS))))
    modes = dict.fromkeys(Mode, ModeModel({}, accept=1.0, reject=0.0, oov=1.0, span=SpanModel(1.0, 1.0)))
    identity = Identity.of(model, Filterbank.from_config(decoder.config))
    with atomic_write(path, "wb") as file:
        write_model(ConfidenceModel(identity, parts, paper, modes, {}), file)


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("work", type=Path)
@click.option("--large-hours", default=28.0, show_default=True, help="Of scenes for the large network.")
@click.option("--small-hours", default=150.0, show_default=True, help="And for the small one.")
def main(data: Path, work: Path, large_hours: float, small_hours: float) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    torch.manual_seed(0)
    sources, outputs = read_sources(data), Outputs.of(stock()[1].mdef)
    store = Store(work / "store", outputs)
    store.fill(sources)
    rows = list(zip(sources, store.clips, strict=True))
    transcribed = [(source, clip) for source, clip in rows if source.recording.text]
    seeds = [row for row in transcribed if rank(row[0].recording.name) < SEEDED and not row[0].is_learner]
    label(partial(align_by_stock, store), seeds, work / "stock.done")

    large = new_module("large", sum(outputs.heads))
    train(large, store, Schedule(4800, 2e-3, 0.01, SEED_HOURS), first := work / "seeded.checkpoint.npz")
    label(partial(align_by_network, store, first, store.log_priors(), False), transcribed, work / "aligned.done")
    train(large, store, SCHEDULES["large"].of(large_hours), second := work / "large.checkpoint.npz")
    write_network(large, store, work / "large.npz")
    heard = [(source, clip) for source, clip in rows if not source.held_out]
    label(partial(align_by_network, store, second, store.log_priors(), True), heard, work / "taught.done")

    small = new_module("small", sum(outputs.heads))
    train(small, store, SCHEDULES["small"].of(small_hours), work / "small.checkpoint.npz")
    write_network(small, store, work / "small.npz")


if __name__ == "__main__":
    main()
