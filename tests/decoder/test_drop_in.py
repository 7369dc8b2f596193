"""A script that runs on the stock decoder runs on ours."""

import array
import ctypes
import gc
import inspect
import mmap
import weakref

import numpy as np
import pocketsphinx
import pytest

from sphinx_confidence import Decoder
from sphinx_confidence.decoder.decoder import ScoringObserver

from support.material import feed, grammar
from support.robot_task import DICT, GRAMMAR, LM, SAID, SAMPLES
from support.shared import confidences, small, stock_view

START = SAMPLES[:14000]  # "go forward"
AUDIO = START.tobytes()
STOCK_METHODS = [name for name in dir(pocketsphinx.Decoder) if name[0] != "_"]


def session(decoder):
    feed(decoder, START, 4096)
    decoder.set_cmn(decoder.get_cmn())
    decoder.add_word("forwood", "F AO R W UH D")
    decoder.load_dict(DICT)
    decoder.reinit()
    decoder.add_keyphrase("wake", "go")
    decoder.activate_search("wake")
    decoder.reinit_feat()
    feed(decoder, START)
    return decoder.hyp(), decoder.seg()


def test_we_take_one_private_name_and_a_subclass_may_have_all_others():
    decoder = feed(small(), START)
    added = set(dir(decoder)) - set(dir(pocketsphinx.Decoder))
    assert {name for name in added if name[0] == "_" and name[:2] != "__"} == {
        "_sphinx_confidence",
        "_sphinx_confidence_guard",
    }
    names = {"_search", "_mode", "_options", "_config", "result", "search_mode", "snapshots", "mode_model"}
    names |= {name for name in dir(decoder._sphinx_confidence) + dir(ScoringObserver) if name[:2] != "__"} - {
        *STOCK_METHODS
    }
    theirs = small(type("Theirs", (Decoder,), dict.fromkeys(names, "theirs")))
    assert session(theirs)[0].confidence == session(small())[0].confidence
    assert {getattr(theirs, name) for name in names} == {"theirs"}


def test_a_subclass_sees_only_the_calls_that_it_sees_on_stock():
    def calls_under(base, **options):
        calls = []

        class Spy(base):
            def __getattribute__(self, name):
                if name in STOCK_METHODS:
                    calls.append(name)
                return super().__getattribute__(name)

            def __setattr__(self, name, value):
                calls.append(name)

        session(small(Spy, lm=LM, **options))
        return calls

    assert calls_under(Decoder, generic_oov=True) == calls_under(pocketsphinx.Decoder)


def test_keyword_arguments_keep_their_stock_names():
    for name in set(STOCK_METHODS) & set(dir(ScoringObserver)):
        if callable(stock := getattr(pocketsphinx.Decoder, name)):
            assert list(inspect.signature(getattr(ScoringObserver, name)).parameters) == list(
                inspect.signature(stock).parameters
            )


@pytest.mark.parametrize("in_cycle", [False, True])
def test_a_dropped_decoder_is_freed_and_its_finaliser_can_use_it(in_cycle):
    texts = []

    class Closing(Decoder):
        def __del__(self):
            self.end_utt()
            texts.append(self.hyp().hypstr)

    decoder = small(Closing)
    decoder.me = decoder if in_cycle else None
    decoder.start_utt()
    decoder.process_raw(AUDIO)
    reference = weakref.ref(decoder)
    del decoder
    if in_cycle:
        gc.collect()
    assert reference() is None and texts[0].startswith("go")


def test_a_late_chunk_is_ignored_with_one_warning(caplog):
    decoder = feed(small(), START)
    decoder.process_raw(AUDIO)
    decoder.process_cep(bytes(520))
    assert decoder.result() == feed(small(), START).result()
    assert caplog.text.count("outside an utterance") == 1


@pytest.mark.parametrize("search", [{"lm": LM}, {"jsgf": GRAMMAR}], ids=["lm", "jsgf"])
@pytest.mark.parametrize("whole", [(False, True), (True, False)], ids=["last", "first"])
def test_full_utt_on_one_of_several_chunks_loses_no_audio(search, whole):
    decoder = small(**search)
    decoder.start_utt()
    for chunk, full_utt in zip(np.array_split(SAMPLES, 2), whole, strict=True):
        decoder.process_raw(chunk.tobytes(), full_utt=full_utt)
    decoder.end_utt()
    streamed = feed(small(**search), SAMPLES, 2048)
    assert decoder.hyp().hypstr == streamed.hyp().hypstr
    assert decoder.n_frames() == pytest.approx(streamed.n_frames(), abs=4)  # stock can drop its last four
    assert decoder.result().expected_accuracy == pytest.approx(streamed.result().expected_accuracy, abs=0.1)


def test_mid_dictation_the_paths_are_the_best_one_so_far(tmp_path):
    decoder = small()
    decoder.start_utt()
    assert list(decoder.nbest()) == [] and decoder.get_lattice() is None
    decoder.process_raw(SAMPLES.tobytes())
    assert [path.hypstr for path in decoder.nbest()] == [decoder.hyp().hypstr]
    decoder.get_lattice().write_htk(str(tmp_path / "lattice"))
    words = [line.split("\t")[2][2:] for line in (tmp_path / "lattice").read_text().splitlines() if line[:2] == "I="]
    assert [word for word in words if word[0] != "!"] == decoder.hyp().hypstr.split()
    decoder.end_utt()
    assert stock_view(decoder) == stock_view(feed(small(pocketsphinx.Decoder), SAMPLES, SAMPLES.nbytes))


def test_paths_can_be_read_while_another_search_aligns_them():
    def rescored(decoder):
        texts = []
        for path, _ in zip(feed(decoder, START).nbest(), range(3), strict=False):
            decoder.set_align_text(path.hypstr)
            texts.append((path.hypstr, stock_view(feed(decoder, START))))
        return texts

    assert rescored(small()) == rescored(small(pocketsphinx.Decoder))


def test_reinit_feat_straight_after_start_utt_gives_a_fresh_decoders_result():
    decoder = feed(small(), SAMPLES[9000:20000] // 3, 2048)
    decoder.start_utt()
    decoder.reinit_feat()
    decoder.process_raw(AUDIO, full_utt=True)
    decoder.end_utt()
    assert decoder.result() == feed(small(), START).result()


@pytest.mark.parametrize("heard_before", [0, 8000])
def test_changes_inside_an_utterance_apply_as_soon_as_is_safe(heard_before, caplog):
    decoder = small()
    decoder.start_utt()
    decoder.process_raw(AUDIO[:heard_before])
    decoder.load_dict(DICT)
    decoder.add_word("zoo", "Z UW")
    decoder.reinit_feat()
    assert bool(decoder.lookup_word("zoo")) == (heard_before == 0)
    decoder.process_raw(AUDIO[heard_before:])
    decoder.end_utt()
    assert decoder.lookup_word("zoo") == "Z UW" and not caplog.text
    assert decoder.hyp().hypstr == feed(small(), START, 8000).hyp().hypstr and decoder.hyp().confidence


def test_a_postponed_change_that_fails_is_logged(caplog):
    decoder = small()
    decoder.start_utt()
    decoder.process_raw(AUDIO)
    decoder.add_word("zoo", "QQ")
    decoder.end_utt()
    assert "Failed to add word zoo" in caplog.text and decoder.hyp().confidence


def mapped(data):
    buffer = mmap.mmap(-1, len(data))
    buffer.write(data)
    return buffer


@pytest.mark.parametrize(
    "convert",
    [
        bytearray,
        memoryview,
        mapped,
        lambda data: array.array("B", data),
        lambda data: np.frombuffer(data, np.uint8),
        lambda data: np.frombuffer(data, np.uint8).repeat(2)[::2],
        lambda data: (ctypes.c_ubyte * len(data)).from_buffer_copy(data),
        lambda data: ctypes.create_string_buffer(data, len(data)),
    ],
)
def test_any_buffer_of_bytes_is_audio(convert):
    decoder = small(keyphrase="go")
    decoder.start_utt()
    decoder.process_raw(convert(AUDIO))
    decoder.end_utt()
    assert decoder.result().words and decoder.result() == feed(small(keyphrase="go"), START, len(AUDIO)).result()


@pytest.mark.parametrize(("data", "error"), [(START / 32768, ValueError), (START, ValueError), ("text", TypeError)])
def test_other_input_is_refused_as_by_stock(data, error):
    for decoder in (small(), small(pocketsphinx.Decoder)):
        decoder.start_utt()
        pytest.raises(error, decoder.process_raw, data)


@pytest.mark.parametrize("fault", [{"jsgf": GRAMMAR}, {"loglevel": "LOUD"}], ids=["two searches", "log level"])
def test_a_refused_reinit_changes_nothing(fault):
    views = []
    for decoder in (small(), small(pocketsphinx.Decoder)):
        config = pocketsphinx.Config(dict=DICT, lm=LM, frate=50)
        for key, value in fault.items():
            config[key] = value
        pytest.raises(RuntimeError, feed(decoder, START).reinit, config)
        views.append([stock_view(decoder), stock_view(feed(decoder, START))])
        if isinstance(decoder, Decoder):
            assert decoder.result() == feed(feed(small(), START), START).result()
    assert views[0] == views[1]


@pytest.mark.parametrize("missing", ["lm", "dict"])
def test_after_a_reinit_that_fails_half_way_the_program_can_add_what_is_missing(missing):
    decoder = small()
    config = pocketsphinx.Config(**{"dict": DICT, "lm": LM, "loglevel": "FATAL", missing: "nowhere"})
    pytest.raises(RuntimeError, decoder.reinit, config)
    assert decoder.config[missing] == "nowhere" and decoder.hyp() is None
    if missing == "dict":
        decoder.load_dict(DICT)
    decoder.add_jsgf_file("robot", GRAMMAR)
    decoder.activate_search("robot")
    assert feed(decoder, SAMPLES).hyp().hypstr == SAID and None not in confidences(decoder)


def test_results_outlast_a_new_dictionary(tmp_path):
    (tmp_path / "dict").write_text("zoo Z UW\nforward F AO R W ER D\ngo G OW\n")
    decoder = feed(small(), SAMPLES)
    decoder.add_jsgf_string("short", grammar("go forward"))
    decoder.activate_search("short")
    feed(decoder, START).load_dict(str(tmp_path / "dict"))
    assert decoder.hyp().hypstr == next(decoder.nbest()).hypstr == "go forward" and decoder.hyp().confidence
    decoder.activate_search()
    expected = feed(small(), SAMPLES)
    assert stock_view(decoder)[:2] == stock_view(expected)[:2] and decoder.result() == expected.result()
    assert decoder.get_prob() == expected.get_prob() and decoder.get_lattice()
    assert "house" not in feed(decoder, SAMPLES).hyp().hypstr


def test_a_keyword_list_that_cannot_be_read_returns_its_error_as_in_stock():
    for decoder in (small(), small(pocketsphinx.Decoder)):
        assert isinstance(decoder.add_kws("wake", "nowhere"), RuntimeError)
