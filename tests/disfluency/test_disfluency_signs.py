"""The detectors' parts, each on its own."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sphinx_confidence.confidence.scorer import Scorer
from sphinx_confidence.disfluency import events, frames, repetitions
from sphinx_confidence.disfluency.events import DisfluencyModel, EventClass
from sphinx_confidence.disfluency.frames import RATE, Kind, analyse, default_analyser, track_pitch
from sphinx_confidence.options import Options

from support.stuttering import CLEAN, hush, seeded
from support.tiny_models import saved, tiny_model


def judged(try_chance, competitor, rival_span, rival_chance):
    """One try from frame 100 to 200 and one competitor, with classifiers that give just these chances."""

    def one(start, end, chance):
        return frames.CandidateSpans(np.array([start]), np.array([end]), {"chance": np.array([chance])})

    classifiers = dict.fromkeys(EventClass, lambda measures: measures["chance"])
    classifiers[EventClass.WHOLE_WORD] = lambda measures: np.array([0.9])
    found = {EventClass.TRY: one(100, 200, try_chance), EventClass(competitor): one(*rival_span, rival_chance)}
    model = DisfluencyModel(classifiers, classifiers, 1.0, 0)
    return [(event.type, round(event.confidence, 2)) for event in events.judge(found, 300, None, model, 0.5)]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ((0.4, Kind.BLOCK, (160, 200), 0.4), [(Kind.WORD_REPETITION, 0.64)]),
        ((0.48, Kind.BLOCK, (160, 200), 0.75), [(Kind.WORD_REPETITION, 0.87)]),
        ((0.2, Kind.BLOCK, (160, 200), 0.45), [(Kind.BLOCK, 0.56)]),
        ((0.6, Kind.PROLONGATION, (110, 150), 0.9), [(Kind.WORD_REPETITION, 0.96)]),
        ((0.6, Kind.PROLONGATION, (95, 205), 0.9), [(Kind.PROLONGATION, 0.9)]),
        ((0.4, Kind.BLOCK, (220, 260), 0.4), []),
    ],
)
def test_signs_in_one_place_add_up_and_a_repetition_owns_its_parts(case, expected):
    assert judged(*case) == expected


@pytest.mark.parametrize("hertz", [80, 130, 220, 380])
def test_pitch_is_that_of_a_tone_and_noise_is_not_voiced(hertz):
    tone = sum(np.sin(2 * np.pi * k * hertz * np.arange(RATE) / RATE) * 3000 / k for k in range(1, 9))
    pitch, voicing = track_pitch(np.append(tone, 100 * hush(1)).astype(np.int16), RATE, 200)
    assert 2 ** pitch[5:90] == pytest.approx(hertz, rel=0.03)
    assert voicing[5:90].min() > 0.9 > 0.6 > np.median(voicing[105:])


def test_warping_agrees_with_trying_every_path():
    speech = repetitions.Speech.of(analyse(CLEAN, default_analyser()))
    restart, length, weight = 40, 6, repetitions.SPECTRUM_WEIGHT

    def gain(moves):
        pairs = enumerate(restart + np.cumsum([0, *moves]), restart - length)
        return sum(
            (1 - weight) * speech.directions[i] @ speech.directions[j]
            + weight / (1 + np.sum((speech.cepstra[i] - speech.cepstra[j]) ** 2))
            for i, j in pairs
        ) - repetitions.WARP_COST * sum(move != 1 for move in moves)

    best = max(map(gain, product(range(3), repeat=length - 1)))
    assert repetitions._warp(speech, np.array([restart]))[length, 0, 0] == pytest.approx(best, rel=1e-4)


@seeded
@given(st.lists(st.booleans(), min_size=1, max_size=30))
def test_runs_cover_exactly_the_flags(flags):
    starts, ends = frames.runs(np.array(flags))
    assert frames.covered(starts, ends, len(flags)).tolist() == flags
    assert (starts[1:] > ends[:-1]).all()


@pytest.mark.parametrize("length", [0, 300, len(CLEAN)])
def test_a_network_that_needs_the_samples_hears_each_block_in_its_place(length, tmp_path, monkeypatch):
    usual = default_analyser()
    scorer = Scorer(usual.decoder.config, Options(confidence_model=saved(tiny_model(), tmp_path / "m.npz")))
    analyser = replace(usual, scorer=scorer, network=scorer.model.parts.network)
    whole = analyse(CLEAN[:length], analyser)
    monkeypatch.setattr(frames, "BLOCK_FRAMES", 100)
    monkeypatch.setattr(frames, "MARGIN_FRAMES", len(whole))  # so that the network hears the same
    assert np.isfinite(whole.phones).all()
    np.testing.assert_allclose(analyse(CLEAN[:length], analyser).phones, whole.phones, atol=1e-6)
