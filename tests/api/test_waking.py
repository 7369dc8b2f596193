"""The evidence for a wake phrase, on made-up posteriors."""

import numpy as np
import pytest
from pocketsphinx import Decoder

from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.api.waking import call_log_odds
from sphinx_confidence.grammars.graph import Arc
from sphinx_confidence.search.trellis import Chain, Step

PHRASE = "HH EY JH AA R V IH S"


@pytest.fixture(scope="module")
def log_odds():
    mdef = load_acoustic_model(Decoder(lm=None, dict=None).config).mdef
    states = len(mdef.base_senones)
    priors = np.full(states, -np.log(states))

    def judged(heard, phrase=PHRASE, frames=3, after_pause=True, lead=6):
        """Each heard phone lasts so many frames a state, and leads all the others by so many nats."""
        said = np.array([3 * mdef.ids[phone] + state for phone in heard.split() for state in range(3)]).repeat(frames)
        step = Step(Chain(Arc(0, 0, "phrase"), phones=tuple(phrase.split())), 0, len(said))
        posteriors = Posteriors.from_logits(lead * np.eye(states)[said], states)
        return call_log_odds(step, posteriors, priors, mdef, after_pause)

    return judged


@pytest.mark.parametrize("frames", [2, 10])
@pytest.mark.parametrize("heard", [PHRASE, "SIL EY JH AA R V IH S", "HH EY JH AA R V IH SIL", "HH EY JH AA R V EH S"])
def test_one_hidden_or_foreign_sound_does_not_lose_a_call_however_slow(log_odds, heard, frames):
    assert log_odds(heard, frames=frames) > 0


@pytest.mark.parametrize("heard", ["HH EY JH AA R SIL SIL SIL", "SIL SIL SIL AA R V IH S"])
def test_no_good_rest_makes_up_for_a_missing_syllable(log_odds, heard):
    more = "W EY K AH P N AW"
    whole, part = (f"{one} {more}" if heard.startswith("SIL") else f"{more} {one}" for one in (PHRASE, heard))
    assert log_odds(part, whole) < 0 < log_odds(whole, whole)


def test_a_likeness_in_running_talk_needs_more_than_a_call_after_a_pause(log_odds):
    assert log_odds("M AA V EH N", "M AA V IH N", after_pause=False) < 0 < log_odds("M AA V EH N", "M AA V IH N")


def test_a_short_phrase_can_wake(log_odds):
    assert log_odds("HH AY", "HH AY") > 0 > log_odds("HH OW", "HH AY")


def test_nothing_wakes_where_the_network_cannot_tell(log_odds):
    assert log_odds(PHRASE, lead=0) < 0
