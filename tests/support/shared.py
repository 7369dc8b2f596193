"""Small decoders, made-up lattices and other helpers that the tests of several packages use."""

import os
import random

import numpy as np

from sphinx_confidence import Decoder
from sphinx_confidence.acoustics.alignment import Lexical
from sphinx_confidence.decoder.decoder import STOCK_FIELDS

from support.robot_task import DICT, LM, ROOT

SENTENCES = [
    "the baker sold his last loaf before the church bell rang",
    "a grey heron stood in the reeds beside the mill",
    "we packed the tent and walked north until dusk",
    "her uncle mends clocks in a shed behind the station",
    "thick fog kept the fishing boats in port all week",
    "the children built a raft from planks and empty barrels",
    "he forgot his gloves on the bench by the pond",
    "three goats had eaten most of the cabbages",
    "she painted the fence while her brother picked plums",
    "the lamp flickered twice and then the cellar went dark",
]


def write_transform(path, matrix):
    numbers = np.array([0x11223344, 1, *matrix.shape, matrix.size], "<i4").tobytes() + matrix.astype("<f4").tobytes()
    path.write_bytes(b"s3\nversion 0.1\nendhdr\n" + numbers)
    return str(path)


def small(kind=Decoder, **options):
    return kind(**{"dict": DICT, "loglevel": "FATAL", **(options or {"lm": LM})})


def stock_view(decoder):
    hyp = decoder.hyp()
    segments = [[getattr(seg, name) for name in STOCK_FIELDS] for seg in decoder.seg() or ()]
    return hyp and (hyp.hypstr, hyp.score, hyp.best_score, hyp.prob), segments, decoder.n_frames()


def confidences(decoder):
    return [word.confidence for word in decoder.result().words]


def logged(folder, utterance):
    return np.fromfile(sorted(folder.iterdir())[utterance], ">f4")[1:].reshape(-1, 13)


ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))


def mutations(data, rounds=ROUNDS):
    """Most changes fall near the start, where the headers are."""
    rng = random.Random(len(data))
    for _ in range(rounds):
        at = rng.randrange(min(len(data), rng.choice([120, 1500, len(data)])))
        new = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\xff\xff\xff\x7f", b"\0\0\0\0", b"-1", b"99999", b"\n"])
        yield rng.choice([data[:at], data[:at] + new + data[at:], *[data[:at] + new + data[at + len(new) :]] * 3])


# "a" or "b" in frames 0 to 9, then "c" to the end. The "b" path has a second "c" that starts two frames late.
LATTICE = b"""# Lattice
VERSION=1.0
start=5
end=0
#
N=6\tL=6
#
I=0\tt=0.20\tW=!SENT_END\tv=1
I=1\tt=0.12\tW=c\tv=2
I=2\tt=0.10\tW=c\tv=1
I=3\tt=0.01\tW=b\tv=1
I=4\tt=0.01\tW=a\tv=1
I=5\tt=0.00\tW=!SENT_START\tv=1
#
# Link definitions
#
J=0\tS=1\tE=0\ta=-5.0\tp=0.25
J=1\tS=2\tE=0\ta=-5.0\tp=0.75
J=2\tS=3\tE=1\ta=-5.0\tp=0.25
J=3\tS=4\tE=2\ta=-5.0\tp=7.5e-01
J=4\tS=5\tE=3\ta=-1.0\tp=0.25
J=5\tS=5\tE=4\ta=-1.0\tp=0.75
"""
PHONES = {"a": "AH", "b": "B", "c": "K", "c(2)": "S"}


def words_at(starts, lengths, sizes=(1, 1)):
    phones = np.arange(sum(sizes))
    return Lexical(
        np.array(starts), np.array(lengths), np.array(sizes), phones, phones, np.zeros((len(phones), 2), int)
    )


FORMAT_1_FOLDER = ROOT / "tests" / "data" / "format1"
FORMAT_1_MODEL = FORMAT_1_FOLDER / "model.npz"


def text_of(search_result):
    return " ".join(token.word for token in search_result.tokens if not token.filler)


def paths_through(links, node=0):
    if node in links.last:
        return [[]]
    leaving = np.flatnonzero(links.sources == node).tolist()
    return [[link, *rest] for link in leaving for rest in paths_through(links, links.targets[link])]
