"""Calls a decoder's methods in a seeded random order. Run as a script, so that a crash shows as an exit status."""

import contextlib
import itertools
import logging
import os
import random
import sys

import numpy as np
from pocketsphinx import Config, Lattice

from sphinx_confidence import Decoder

from support.robot_task import DICT, GRAMMAR, LM, SAMPLES

AUDIO = SAMPLES[:14000].tobytes()
LONG = SAMPLES.tobytes()  # more frames than stock's feature buffers start with
CEPSTRA = np.random.default_rng(0).normal(3, 5, (40, 13)).astype(np.float32).tobytes()
NAMES = ["_default", "_align", "_state_align", "a", "b"]


def run(seed, steps):
    rng, held = random.Random(seed), []
    search = rng.choice([{"lm": LM}, {"lm": LM}, {"jsgf": GRAMMAR}, {"keyphrase": "go"}, {"lm": None}])
    passes = rng.choice([{}, {}, {"bestpath": False}, {"fwdflat": False}])
    d = Decoder(dict=DICT, loglevel="FATAL", flag_oov=True, **search, **passes)

    def name():
        return rng.choice(NAMES)

    def audio():
        return rng.choice([LONG, AUDIO, AUDIO[:6001], AUDIO[:200], b"", bytes(6000)])

    def utterance():
        d.start_utt()
        d.process_raw(rng.choice([AUDIO, AUDIO, LONG]), full_utt=rng.random() < 0.5)
        d.end_utt()

    def read_held():
        for item in held:
            if isinstance(item, Lattice):
                item.write_htk(os.devnull)
                continue
            for entry in itertools.islice(item or (), 3):
                repr(list(entry) if hasattr(entry, "children") else entry)

    def faulty_reinit():
        config = Config(dict=DICT, lm=LM, loglevel="FATAL")
        config[rng.choice(["jsgf", "lm", "dict", "fdict", "loglevel"])] = "nowhere"
        d.reinit(config)

    calls = [
        *[utterance, d.start_utt, d.end_utt, d.end_utt, d.hyp, d.hyp, d.seg, d.result, d.result, read_held],
        *[d.get_prob, d.get_lattice, d.n_frames, d.current_search, d.reinit_feat, d.set_alignment, d.set_alignment],
        lambda: d.process_raw(audio(), no_search=rng.random() < 0.2, full_utt=rng.random() < 0.3),
        lambda: d.process_raw(audio()),
        lambda: d.process_raw(audio(), full_utt=True),
        lambda: d.process_cep(CEPSTRA[: rng.choice([0, 52, 999, 2080])], full_utt=rng.random() < 0.5),
        lambda: held.append(rng.choice([d.seg, d.nbest, d.get_alignment, d.get_lattice])()),
        lambda: list(itertools.islice(d.nbest() or (), 3)),
        lambda: d.set_alignment(d.get_alignment()),
        lambda: d.get_cmn(rng.random() < 0.5),
        lambda: d.set_cmn(rng.choice(["40,3", "", "x"])),
        lambda: d.add_word(f"w{rng.randrange(99)}", rng.choice(["G OW", "AH", "", " ", "QQ"]), rng.random() < 0.5),
        lambda: d.set_align_text(rng.choice(["go forward", "go", "", "nope"])),
        lambda: d.add_jsgf_file(name(), GRAMMAR),
        lambda: d.add_jsgf_string(name(), "#JSGF V1.0; grammar g; public <g> = go [forward];"),
        lambda: d.add_keyphrase(name(), rng.choice(["go", "nope", ""])),
        lambda: d.add_lm_file(name(), LM),
        lambda: d.add_fsg(name(), d.read_jsgf(GRAMMAR)),
        lambda: d.add_allphone_file(name()),
        lambda: d.activate_search(name()),
        lambda: d.activate_search(name()),
        lambda: rng.random() < 0.3 and d.remove_search(name()),
        lambda: rng.random() < 0.2 and d.load_dict(DICT),
        lambda: rng.random() < 0.1 and d.reinit(),
        lambda: rng.random() < 0.1 and faulty_reinit(),
    ]
    for _ in range(steps):
        call = rng.choice(calls)
        print(seed, getattr(call, "__name__", ""), call.__code__.co_firstlineno, flush=True)
        with contextlib.suppress(RuntimeError, KeyError, ValueError):
            call()
        del held[:-2]


if __name__ == "__main__":
    logging.basicConfig()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        run(seed, 150)
