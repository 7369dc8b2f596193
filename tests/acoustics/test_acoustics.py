"""Likelihoods, alignment and the phone loop against the stock decoder, scipy and exhaustive search."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pocketsphinx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import norm

from sphinx_confidence import Decoder
from sphinx_confidence.acoustics.alignment import Chains, end_scores, phone_loop, state_durations
from sphinx_confidence.acoustics.mdef import read_mdef
from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.decoder.observer import SnapshotDecoder

from support.material import AN4, TESTDATA, TIDIGITS, corpus_rows, feed, needs_corpus, needs_testdata, raw, samples_of
from support.robot_task import DICT, SAID, SAMPLES
from support.shared import write_transform

NATS_PER_UNIT = 1024 * np.log(1.0001)


def scores_beside_stock(folder, samples, **options):
    """Both [frame, senone], in nats below the frame's best."""
    hook = SnapshotDecoder(
        lm=None, compallsen=True, senlogdir=str(folder), loglevel="FATAL", **{"dict": None, **options}
    )
    hook.config["dither"] = False
    hook.reinit_feat()
    hook.add_allphone_file("loop")
    hook.activate_search("loop")
    cepstra, model = feed(hook, samples).snapshots()[0].cepstra, load_acoustic_model(hook.config)
    count = len(model.mdef.base_states)
    ours = model.mixtures.log_likelihoods(model.layout.streams(cepstra, np.arange(len(cepstra))), np.arange(count))
    log = next(folder.glob("*.sen")).read_bytes().partition(b"endhdr\n")[2][4:]
    stock = -NATS_PER_UNIT * np.frombuffer(log, "<i2").reshape(-1, count + 1)[:, 1:]
    return [scores - scores.max(axis=1, keepdims=True) for scores in (ours[: len(stock)], stock)]


def test_tied_mixture_scores_follow_stock(tmp_path):
    ours, stock = scores_beside_stock(tmp_path, SAMPLES[:16000])
    near = stock > -10  # stock keeps four Gaussians and caps their costs, so only good matches can agree
    assert np.corrcoef(ours.ravel(), stock.ravel())[0, 1] > 0.9
    assert np.abs(ours - stock)[near].mean() < 1.0


@needs_testdata
def test_semi_continuous_scores_follow_stock(tmp_path):
    ours, stock = scores_beside_stock(tmp_path, raw("tidigits/dhd.2934z.raw"), **TIDIGITS)
    assert np.corrcoef(ours.ravel(), stock.ravel())[0, 1] > 0.9
    assert np.abs(ours - stock)[stock > -10].mean() < 1.5


@needs_testdata
@pytest.mark.parametrize("variant", ["plain", "mllr", "transform"])
def test_continuous_scores_equal_stock(tmp_path, variant):
    matrix = np.eye(39) + np.random.default_rng(0).normal(0, 0.01, (39, 39))
    more = {
        "mllr": {"mllr": str(TESTDATA / "mllr_matrices")},
        "transform": {"lda": write_transform(tmp_path / "a", matrix)},
    }
    ours, stock = scores_beside_stock(tmp_path, raw("goforward.raw"), **AN4, **more.get(variant, {}))
    assert np.abs(ours - stock)[stock > -100].max() < 0.3


def test_likelihoods_are_those_of_the_whole_mixture():
    mixtures = load_acoustic_model(pocketsphinx.Decoder(lm=None, dict=None, loglevel="FATAL").config).mixtures
    senones = np.array([4000, 7, 300, 301])
    streams, expected = mixtures.draw(300, 20, np.random.default_rng(0)), np.zeros((20, 4))
    for x, means, variances, weights in zip(
        streams, mixtures.means, mixtures.variances, mixtures.weights_of(senones), strict=True
    ):
        books = mixtures.codebooks[senones]
        densities = norm.logpdf(x[:, None, None], means[books], np.sqrt(variances[books])).sum(axis=3)
        expected += logsumexp(densities, b=weights, axis=2)
    np.testing.assert_allclose(mixtures.log_likelihoods(streams, senones), expected, atol=0.12)


def state_agreement(samples, text, **options):
    decoder = Decoder(lm=None, bestpath=False, loglevel="FATAL", **options)
    decoder.set_align_text(text)
    phones = [phone for seg in feed(decoder, samples).seg() for phone in seg.phones]
    stock = pocketsphinx.Decoder(lm=None, bestpath=False, loglevel="FATAL", **options)
    stock.set_align_text(text)
    feed(stock, samples).set_alignment()
    stock.reinit_feat()
    alignment = feed(stock, samples).get_alignment()
    states = [int(state.name) for word in alignment for phone in word for state in phone for _ in range(state.duration)]
    return [a == b for phone in phones for a, b in zip(phone.states, states[phone.start_frame :], strict=False)]


def test_states_agree_with_stock_alignment():
    assert np.mean(state_agreement(SAMPLES, SAID, dict=DICT)) >= 0.9


@needs_testdata
def test_states_agree_with_stock_alignment_on_real_speech():
    assert np.mean(state_agreement(raw("goforward.raw"), "go forward ten meters")) >= 0.9


@needs_corpus
def test_states_agree_with_stock_alignment_on_the_corpus():
    lookup = pocketsphinx.Decoder(lm=None, loglevel="FATAL").lookup_word
    rows = [row for row in corpus_rows("test/audiobooks") if all(map(lookup, row["text"].lower().split()))][::40]
    assert np.mean([same for row in rows for same in state_agreement(samples_of(row), row["text"].lower())]) >= 0.9


def best_by_enumeration(scores, columns):
    def total(cuts):
        return scores[np.arange(len(scores)), np.repeat(columns, np.diff([0, *cuts, len(scores)]))].sum()

    return max(map(total, itertools.combinations(range(1, len(scores)), len(columns) - 1)), default=-np.inf)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 8), st.integers(1, 5)), min_size=1, max_size=5))
def test_viterbi_equals_exhaustive_search(shapes):
    starts, lengths, sizes = np.array(shapes).T
    rng = np.random.default_rng(sizes.sum())
    scores, chains = rng.normal(size=(13, 6)), Chains(starts, lengths, sizes, rng.integers(6, size=sizes.sum()))
    ends, edges = end_scores([scores], chains, np.arange(len(shapes)), lengths), sizes.cumsum()[:-1]
    each = zip(
        shapes, np.split(chains.columns, edges), np.split(state_durations(scores, chains), edges), ends, strict=True
    )
    for (start, length, size), columns, durations, end in each:
        best = best_by_enumeration(scores[start : start + length], columns)
        assert durations.sum() == length and durations.min() >= (length >= size)
        assert end == pytest.approx(best, abs=1e-5)
        if length >= size:
            assert scores[start + np.arange(length), columns.repeat(durations)].sum() == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_phone_loop_equals_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    scores, stay = rng.normal(0, 2, (6, 4)), rng.uniform(0.2, 0.8, 4)
    moves = np.diag(stay)
    moves[0, 1], moves[2, 3], moves[1, ::2], moves[3, ::2] = 1 - stay[[0, 2, 1, 3]]
    paths = [list(path) for path in itertools.product(range(4), repeat=6) if moves[path[:-1], path[1:]].all()]
    best = max(
        paths, key=lambda p: scores[range(6), p].sum() + np.log(moves[p[:-1], p[1:]]).sum() + np.log(stay[p[-1]])
    )
    assert phone_loop(scores, np.log(stay).reshape(2, 2)).tolist() == best


def test_text_and_binary_definitions_are_one_model(tmp_path):
    folder = Path(shutil.copytree(pocketsphinx.Config()["hmm"], tmp_path / "model"))
    mdef = read_mdef(folder / "mdef")
    names, base = mdef.names, len(mdef.names)
    heads = [f"{name} - - - {'filler' if filler else 'n/a'}" for name, filler in zip(names, mdef.fillers, strict=True)]
    heads += [f"{names[b]} {names[x]} {names[y]} {'ibes'[place]} n/a" for place, b, x, y in mdef.contexts.tolist()]
    rows = [
        f"{head} {m} {a} {b} {c} N\n"
        for head, m, (a, b, c) in zip(heads, mdef.matrices, mdef.senones.tolist(), strict=True)
    ]
    counts = (
        f"{base} n_base\n{len(rows) - base} n_tri\n{4 * len(rows)} n_state_map\n5126 n_tied_state\n126 n_tied_ci_state"
    )
    (folder / "mdef").write_text(f"0.3\n{counts}\n{base} n_tied_tmat\n#\n{''.join(rows)}")
    decoders = [Decoder(dict=DICT, keyphrase="forward", loglevel="FATAL", **hmm) for hmm in ({}, {"hmm": str(folder)})]
    binary, text = (feed(decoder, SAMPLES).result() for decoder in decoders)
    assert binary.words and text == binary
