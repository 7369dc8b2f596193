"""Snapshots as plain arrays, for the cache."""

import json
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from sphinx_confidence.records import Mode
from sphinx_confidence.snapshot import LanguageScores, Lattice, Snapshot, Token
from sphinx_confidence.trials.cache import Arrays

LATTICE_ARRAYS = ("entries", "frames", "sources", "targets", "acoustic", "posteriors")


def pack(snapshots: Sequence[Snapshot]) -> Arrays:
    arrays: Arrays = {}
    described = []
    for i, snapshot in enumerate(snapshots):
        lattice, language = snapshot.lattice, snapshot.language
        arrays[f"features{i}"] = np.hstack([snapshot.log_mel, snapshot.cepstra])
        arrays |= {f"{name}{i}": getattr(lattice, name) for name in LATTICE_ARRAYS if lattice}
        described.append(
            [
                *(snapshot.mode, list(map(astuple, snapshot.tokens)), snapshot.first_frame, snapshot.log_mel.shape[1]),
                lattice and (lattice.words, lattice.pronunciations),
                language and (language.signature, language.log_probs.tolist()),
            ]
        )
    return arrays | {"snapshots": np.frombuffer(json.dumps(described).encode(), dtype=np.uint8)}


def unpack(arrays: Arrays) -> list[Snapshot]:
    snapshots = []
    for i, (mode, rows, first, bands, lattice, language) in enumerate(json.loads(arrays["snapshots"].tobytes())):
        tokens = tuple(Token(word, a, b, prob, _tuples(phones), filler) for word, a, b, prob, phones, filler in rows)
        log_mel, cepstra = np.hsplit(arrays[f"features{i}"], [bands])
        if lattice:
            lattice = Lattice(
                tuple(lattice[0]), _tuples(lattice[1]), *(arrays[f"{name}{i}"] for name in LATTICE_ARRAYS)
            )
        if language:
            language = LanguageScores(tuple(language[0]), np.array(language[1]))
        snapshots.append(Snapshot(Mode(mode), tokens, first, log_mel, cepstra, lattice, language))
    return snapshots


def _tuples(lists: list[list[str]]) -> tuple[tuple[str, ...], ...]:
    return tuple(map(tuple, lists))
