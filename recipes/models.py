"""Fit the shipped confidence models around the networks that networks.py has trained.

    python -m recipes.models DATA WORK large|small -o MODEL

The fusions learn from DATA's held-out speakers, whom no network has heard. The large network aligns their transcripts
for both models, which therefore share PocketSphinx's decodes in WORK/cache.

To fit only some modes, give --mode for each. With --onto, the other modes are those of that model file.
"""

import logging
from dataclasses import replace
from functools import cache
from pathlib import Path

import click

from recipes.networks import logits_of
from sphinx_confidence.acoustics.network import AdaptedWhisper
from sphinx_confidence.arrays import Floats
from sphinx_confidence.confidence.modelfile import read_model, write_model
from sphinx_confidence.evaluation.cache import Cache
from sphinx_confidence.evaluation.trials import Runner
from sphinx_confidence.formats.files import atomic_write
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.records import Mode
from sphinx_confidence.training.fuzzy import Method
from sphinx_confidence.training.networks import HAS_BFLOAT16, Module, new_module
from sphinx_confidence.training.pipeline import Corpus, Plan, collect, fit

LONG_MISSES = {"small": 1.0, "large": 0.45}  # the large network hears a near miss, and so need expect fewer


@cache
def module_of(network: AdaptedWhisper) -> Module:
    return new_module(network.kind, len(network.weights["output.bias"]) // 2, network.weights)


def quick_logits(network: AdaptedWhisper, spectra: Floats) -> Floats:
    """The large network's logits from PyTorch, which in bfloat16 takes a third of numpy's time."""
    return logits_of(module_of(network), spectra)


if HAS_BFLOAT16:  # here, so that the workers do it too when they import this module
    AdaptedWhisper.logits = quick_logits  # type: ignore[method-assign, assignment]


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("work", type=Path)
@click.argument("kind", type=click.Choice(["small", "large"]))
@click.option("-o", "--output", type=Path, required=True)
@click.option("--mode", "modes", type=click.Choice([mode.value for mode in Mode]), multiple=True)
@click.option("--onto", type=Path, help="A model file that was fitted with the same network.")
@click.option("--minutes", default=38.0, show_default=True, help="Of dictation; the other modes go in proportion.")
@click.option("--all-inputs", is_flag=True, help="Keep every measure, under a stronger ridge, and select none.")
def main(
    data: Path,
    work: Path,
    kind: str,
    output: Path,
    modes: tuple[str, ...],
    onto: Path | None,
    minutes: float,
    all_inputs: bool,
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    sets = {path.stem: read_manifest(path, require_text=False) for path in sorted(data.glob("held-out/*.jsonl"))}
    foreign, learners = sets.pop("foreign"), sets.pop("learners")
    corpus = Corpus([row for rows in sets.values() for row in rows], foreign, learners=learners)
    network = read_model(work / f"{kind}.npz").parts.network
    plan = Plan(minutes, start_from=work / "large.npz", trained=network, modes=frozenset(map(Mode, modes or Mode)))
    plan = replace(plan, long_misses=LONG_MISSES[kind])
    if onto:
        earlier = read_model(onto)
        if not (network and earlier.parts.network and earlier.parts.network.digest == network.digest):
            raise click.UsageError(f"{onto} was fitted with another network. Leave out --onto.")
        plan = replace(plan, trained=None, onto=earlier)
    method = Method(selection="all", ridge=30.0) if all_inputs else Method()
    model = fit(collect(corpus, {}, plan, Runner(Cache(work / "cache"))), method)
    with atomic_write(output, "wb") as file:
        write_model(model, file)


if __name__ == "__main__":
    main()
