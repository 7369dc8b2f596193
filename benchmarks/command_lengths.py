"""Calibration of whole commands, by their length. Each recording meets a grammar that has it, and a near miss."""

from pathlib import Path

import click
import numpy as np

from sphinx_confidence.evaluation.metrics import measure
from sphinx_confidence.evaluation.trials import Runner, Trial, score_trial, snapshot_decoder_for
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.grammars.jsgf import parse_jsgf
from sphinx_confidence.measures.lattice import meaning
from sphinx_confidence.records import Mode
from sphinx_confidence.training.forced import force_align
from sphinx_confidence.training.phrases import GrammarMaker, Phrases, is_plain

SETS = {"commands": 10, "an4": 1, "crowd": 1, "audiobooks": 1}  # every Nth recording
LENGTHS = ((1, 3), (4, 7), (8, 12), (13, 20))


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--network", default="small")
def main(corpus: Path, network: str) -> None:
    runner, rng = Runner(), np.random.default_rng(0)
    recordings = [row for name, step in SETS.items() for row in read_manifest(corpus / f"test/{name}.jsonl")[::step]]
    utterances = runner.map(force_align, [Trial(recording) for recording in recordings], "Aligning")
    phrases = Phrases(utterances, snapshot_decoder_for({"lm": None}).lookup_word)
    cases = [
        (utterance, GrammarMaker(phrases, rng).around(sentence))
        for utterance in utterances
        if len(utterance.words) <= LENGTHS[-1][1] and all(map(is_plain, utterance.words))
        for sentence in (utterance.words, phrases.faulty(utterance.words, rng))
    ]
    options = {"lm": None, "bestpath": False, "network": network}
    trials = [Trial(utterance.recording, options, (Mode.GRAMMAR, text)) for utterance, text in cases]
    rows = []
    for (utterance, text), scored in zip(cases, runner.map(score_trial, trials, "Decoding"), strict=True):
        grammar, result = parse_jsgf(text), scored.result
        said = meaning(grammar, utterance.words)
        is_right = said is not None and said == meaning(grammar, result.text.split())
        rows.append((len(utterance.words), is_right, result.confidence))
    lengths, right, confidences = map(np.array, zip(*rows, strict=True))
    click.echo("| Words | Commands | Right | Mean confidence | ROC area | ECE |\n| --- | --- | --- | --- | --- | --- |")
    for shortest, longest in LENGTHS:
        chosen = (shortest <= lengths) & (lengths <= longest)
        figures = measure(right[chosen], confidences[chosen])
        cells = right[chosen].mean(), confidences[chosen].mean(), figures["roc_area"], figures["ece"]
        click.echo(f"| {shortest} to {longest} | {chosen.sum()} | {' | '.join(f'{cell:.2f}' for cell in cells)} |")


if __name__ == "__main__":
    main()
