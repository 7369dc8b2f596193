"""Starts a decoder on seeded damage to each file of a model. Run as a script, so that a crash shows as an exit status.

Arguments: a model's folder, a scratch folder, and the number of rounds for each file.
"""

import shutil
import sys
from pathlib import Path

from sphinx_confidence import InputError
from sphinx_confidence.decoder.guard import GuardedDecoder

from support.robot_task import SAMPLES, decode
from support.shared import mutations


def outcome(folder):
    try:
        decoder = GuardedDecoder(hmm=str(folder), lm=None, dict=None, compallsen=True, loglevel="FATAL")
    except InputError as error:
        assert str(folder) in str(error)
        return "named"
    except RuntimeError:
        return "refused by stock"
    decoder.add_allphone_file("loop")
    decoder.activate_search("loop")
    decode(decoder, SAMPLES[5000:7000])
    return "decoded"


def run(model, scratch, rounds):
    folder = Path(shutil.copytree(model, Path(scratch, "model")))
    for path in sorted(folder.iterdir()):
        if path.name == "README":
            continue
        whole = path.read_bytes()
        for i, data in enumerate([None, b"", whole[: len(whole) // 2], whole[:-1], *mutations(whole, rounds), whole]):
            path.unlink(missing_ok=True)
            if data is not None:
                path.write_bytes(data)
            print(path.name, i, end=" ", flush=True)
            print(outcome(folder), flush=True)


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2], int(sys.argv[3]))
