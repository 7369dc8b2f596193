"""Quick, seeded versions of the stress runs in benchmarks/stress.py."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sphinx_confidence import Decoder
from sphinx_confidence.decoder import stock

from support.leaks import bytes_left_behind
from support.material import feed
from support.robot_task import DICT, LM, ROOT, SAMPLES, python


def result(samples=SAMPLES, decoder=None):
    decoder = decoder or Decoder(dict=DICT, lm=LM, loglevel="FATAL")
    decoder.reinit_feat()
    return feed(decoder, samples).result()


def test_random_call_sequences_never_crash():
    # glibc fills new and freed memory with a huge index, so that using either crashes now and not on an unlucky day.
    poison = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    run = python("-m", "support.random_calls", 0, 40, cwd=ROOT / "tests", env=os.environ | poison)
    assert run.returncode == 0, run.stdout[-300:] + run.stderr[-3000:]


def test_many_utterances_leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    decoder, kept = Decoder(dict=DICT, lm=LM, loglevel="FATAL"), []

    def results():
        return [feed(decoder, SAMPLES[:7000]).result() for _ in range(5)]

    assert all(result.words for result in results())
    assert bytes_left_behind(results) < 2500 < bytes_left_behind(lambda: kept.append(results()), rounds=1)
    assert not list(tmp_path.iterdir())


def test_decoders_in_threads_do_not_disturb_each_other():
    clips = [SAMPLES[: 20000 + 4000 * i] for i in range(6)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(result, clips)) == list(map(result, clips))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_decoder_works_on_both_sides_of_a_fork():
    context, decoder = multiprocessing.get_context("fork"), Decoder(dict=DICT, lm=LM, loglevel="FATAL")
    expected, queue = result(decoder=decoder), context.Queue()
    child = context.Process(target=lambda: queue.put(result(decoder=decoder)))
    child.start()
    assert queue.get(timeout=120) == expected == result(decoder=decoder)
    child.join()


@pytest.mark.parametrize("kept", [0, 0.3, 0.99])
def test_a_full_disk_cuts_the_lattice_file_and_scoring_does_without(monkeypatch, caplog, kept):
    class Cut(type(Path())):
        def read_bytes(self):
            return (text := super().read_bytes())[: int(len(text) * kept)]

    monkeypatch.setattr(stock, "Path", Cut)
    assert result().expected_accuracy > 0.5 and "without the lattice" in caplog.text


def test_the_host_programs_state_is_untouched_and_heavy_libraries_stay_unloaded():
    script = f"""
import logging, os, random, signal, sys, warnings, numpy, pocketsphinx, threadpoolctl
def state():
    return (
        random.getstate(), numpy.random.get_state()[1].tolist(), dict(os.environ), signal.getsignal(signal.SIGINT),
        logging.root.level, logging.root.handlers[:], threadpoolctl.threadpool_info(), numpy.geterr(),
        warnings.filters[:],
    )
before = state()
from sphinx_confidence import Decoder
decoder = Decoder(dict={DICT!r}, lm={LM!r}, flag_oov=True)
decoder.start_utt(), decoder.process_raw(open("examples/hello.wav", "rb").read()[44:]), decoder.end_utt()
assert decoder.hyp().confidence and state() == before
heavy = {{"scipy", "skfuzzy", "sklearn", "torch", "av", "click", "rich", "huggingface_hub", "safetensors"}}
heavy.add("numpy.ma")
print(*sorted(set(sys.modules) & heavy), end="")
"""
    run = python("-c", script, cwd=ROOT)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
