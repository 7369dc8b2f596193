"""The open second search: unknown words, a second recogniser's words, the user's words, and the quick decode."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from sphinx_confidence import Decoder, transcribe
from sphinx_confidence.acoustics.whisper_decoder import HeardWord
from sphinx_confidence.confidence.fusion import Scored
from sphinx_confidence.confidence.model import ModeModel
from sphinx_confidence.confidence.modelfile import default_model_path, read_model, write_model
from sphinx_confidence.confidence.results import summarise, with_unknown_words
from sphinx_confidence.decoder.starting import QUICK_DICTATION, quickened, start_snapshot_decoder
from sphinx_confidence.evaluation.trials import scorer_for
from sphinx_confidence.measures.lattice import open_measures, transcript_measures
from sphinx_confidence.records import OovRegion, Result, SpanModel, Word
from sphinx_confidence.search import transcript as transcript_module
from sphinx_confidence.search.dictation import CLOSED_WEIGHTS, USUAL_WEIGHTS, expand, rescore
from sphinx_confidence.search.lattice import UNKNOWN, filler_token, word_links
from sphinx_confidence.search.proposals import OpenVocabulary, SearchVocabulary, phone_model, propose
from sphinx_confidence.search.transcript import align_transcript
from sphinx_confidence.snapshot import Lattice

from support.made_up import MDEF, PHONE_FRAMES, lexicon, scores_of, words_in
from support.shared import text_of
from support.synthetic_corpus import language_model
from support.voice_task import needs_flite, say

WORDS = ["to", "the", "cat", "cart", "dog", "sat", "down", "two"]
EDGE = len(MDEF.names)
WEIGHTS = np.append(CLOSED_WEIGHTS, [-2.0, 0.6, -0.05, 2.0, 3.0, 5.0])  # fixed, whatever training starts from
SOUNDS = {word: word for word in [*WORDS, "zebra", "quiz"]} | {"two": "to"}
OPEN = OpenVocabulary(
    lambda word: word if word in WORDS else None,
    lambda word: " ".join(SOUNDS.get(word, "")) or None,
    phone_model(lexicon(WORDS), EDGE),
)


def heard(text):
    return [HeardWord(word, 0.2 * i, 0.2 * i + 0.2, 0.9) for i, word in enumerate(text.split())]


def searched(said, whispered=None):
    """The decoder itself has heard only a pause."""
    scores = scores_of(said)
    frames, link = np.array([0, len(scores)]), np.array([0])
    lattice = Lattice(("",), ((),), np.array([0, 0]), frames, link, link + 1, np.zeros(1), np.ones(1))
    vocabulary = SearchVocabulary(lexicon(WORDS), lambda word, phones: word, OPEN)
    transcript = None if whispered is None else align_transcript(heard(whispered), OPEN, scores, MDEF, 100)
    proposals = propose(lattice, [filler_token(0, len(scores))], vocabulary, scores, MDEF, transcript)
    expansion = expand(proposals, word_links(lattice, lattice.posteriors), scores, MDEF, lambda words: -2.0, WEIGHTS)
    return rescore(expansion, WEIGHTS)


def test_the_phone_model_is_a_distribution_that_favours_the_lexicons_sounds():
    model, (c, a, t, z) = OPEN.phone_model, map(MDEF.ids.get, "catz")
    assert np.exp(model).sum(axis=2) == pytest.approx(np.ones((EDGE + 1, EDGE + 1)))
    assert model[c, a, t] > model[c, a, z] and model[a, t, EDGE] > model[c, a, EDGE]


def test_an_unknown_word_gets_its_edges_and_phones_but_never_comes_out():
    result = searched("__ the zebra sat __")
    [span] = [span for span in result.unknown if span.posterior > 0.5]
    assert (span.start, span.end, span.phones) == (5 * PHONE_FRAMES, 10 * PHONE_FRAMES, tuple("zebra"))
    words = text_of(result).split()
    assert (words[0], words[-1]) == ("the", "sat") and set(words) <= set(WORDS)
    shares = open_measures(result.open_links, ["the", "zebra", "sat"], words_in("__ the zebra sat __"))["unknown_cover"]
    assert shares == pytest.approx([0, 1, 0], abs=0.1)


@pytest.mark.parametrize("said", ["__ the cat sat down __", "____", "_"])
def test_known_words_and_silence_leave_no_room_for_unknown_ones(said):
    result = searched(said)
    assert text_of(result) == said.strip("_ ") and all(span.posterior < 0.1 for span in result.unknown)


def test_the_second_recogniser_chooses_between_homophones_and_spells_an_unknown_word():
    assert text_of(searched("__ to dog __", "Two dog")) == "two dog"
    result = searched("__ the zebra sat __", "the Zebra sat")
    assert [span.spelling for span in result.unknown if span.posterior > 0.5] == ["zebra"]
    measures = transcript_measures(result.transcript, ["the", "cargo", "sit"], words_in("__ the cargo sit __"))
    assert measures["whisper_agrees"].tolist() == [1, 0, 0] and measures["whisper_unknown"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("whispered", ["the cat the cat the cat", "quiz down the cat", "the cat 'x'", ""])
def test_loops_and_invented_words_do_not_get_in(whispered):
    result = searched("__ the cat ______", whispered)
    assert text_of(result) == "the cat"
    assert [word.word for word in result.transcript] == (["the", "cat"] if whispered else [])


def test_a_long_transcript_is_aligned_in_blocks(monkeypatch):
    monkeypatch.setattr(transcript_module, "BLOCK_WORDS", 4)
    words = list(itertools.islice(itertools.cycle(["the", "cat", "sat", "dog"]), 11))
    spoken = [HeardWord(word, 0.24 * i + 0.03, 0.24 * i + 0.21, 1.0) for i, word in enumerate(words)]
    aligned = align_transcript(spoken, OPEN, scores_of("_".join(words)), MDEF, 100)
    assert [(word.word, word.start) for word in aligned] == [(word, 24 * i) for i, word in enumerate(words)]


def test_a_name_is_not_cut_short_where_a_known_word_spells_its_start():
    [span] = searched("__ catzeb __").unknown
    assert span.phones == tuple("catzeb") and span.posterior < 0.5


@pytest.mark.parametrize(
    ("posteriors", "spelling", "expected", "flagged"),
    [
        ((0.9, 0.8), "", [(1, 3)], [1, 3]),
        ((1e-6, 0.8), "", [(3, 3)], [3]),
        ((1e-6, 1e-6), "", [], []),
        ((1.0, 1.0), "ada", [(1, 2), (3, 3)], [1, 3]),
    ],
)
def test_the_searchs_likely_unknown_words_are_the_regions_and_give_the_flags(posteriors, spelling, expected, flagged):
    words = tuple(Word("a", i, i + 1, confidence=0.6 if i == 2 else 0.1, oov=True, oov_score=0.6) for i in range(4))
    spans = zip(((1.2, 3.1), (3.1, 3.9)), posteriors, strict=True)
    unknown = tuple(OovRegion(*times, 0, -1, ("EY", "D", "AH"), score, spelling) for times, score in spans)
    scored = Scored(words, ModeModel({}, 0.7, 0.3, 0.5, SpanModel()), unknown=unknown)
    result = summarise([with_unknown_words(scored, 100)], Result())
    assert [(region.first, region.last) for region in result.oov_regions] == expected
    assert [region.start for region in result.oov_regions] == [{1: 1.2, 3: 3.1}[first] for first, _ in expected]
    assert [i for i, word in enumerate(result.words) if word.oov] == flagged
    assert all(
        (last.end, last.phones[-3:]) == (3.9, unknown[1].phones) and last.spelling for last in result.oov_regions[-1:]
    )


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The shipped model with an open search, and with a closed one."""
    folder, model, paths = tmp_path_factory.mktemp("models"), read_model(default_model_path()), {}
    for name, weights in (("open", USUAL_WEIGHTS), ("closed", CLOSED_WEIGHTS)):
        with (path := folder / f"{name}.npz").open("wb") as file:
            write_model(replace(model, parts=replace(model.parts, rescoring=weights)), file)
        paths[name] = {"confidence_model": path}
    return paths


def language_under(model, **options):
    scorer = scorer_for(model)
    return start_snapshot_decoder(options).second_search(scorer.acoustic.mdef, scorer.model.parts)


def test_listed_words_are_searched_for_and_rare_ones_raised(models):
    opened, closed = (language_under(models[name], words=["trot", "vishkozoo", "the"]) for name in ("open", "closed"))
    assert np.exp(opened.model(("trot", "of"))) == pytest.approx(1e-3) and closed.model(("trot", "of")) < -10
    assert opened.model(("the", "of")) == closed.model(("the", "of"))
    assert "vishkozoo" in opened.vocabulary.lexicon.words and "vishkozoo" not in closed.vocabulary.lexicon.words
    assert opened.model((UNKNOWN,)) > -5


def test_the_tree_has_the_words_of_the_decoders_own_language_model(models, tmp_path):
    options = language_model(tmp_path, ["bring the aardvark", "bring the map"])
    assert set(language_under(models["open"], **options).vocabulary.lexicon.words) == {
        "bring",
        "the",
        "aardvark",
        "map",
    }


def test_only_corrected_dictation_under_an_open_search_is_decoded_quickly(models):
    assert quickened(models["open"]) == models["open"] | QUICK_DICTATION
    others = [{"correct": False}, {"lm": None}, {"jsgf": "a.gram"}, {"beam": 1e-60}, {"generic_oov": True}]
    for options in (*(models["open"] | other for other in others), models["closed"], {"confidence_model": "none"}):
        assert quickened(options) == options
    assert Decoder(correct=True, loglevel="FATAL", **models["open"]).config["fwdflat"]


@needs_flite
def test_an_added_word_is_recognised_by_the_open_search(models):
    result = transcribe(say("they said that vishkozoo was here"), words=["vishkozoo"], flag_oov=True, **models["open"])
    assert "vishkozoo" in result.text.split() and result.confidence is not None
