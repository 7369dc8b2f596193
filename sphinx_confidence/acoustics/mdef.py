"""The model definition: which senones make up each phone in each context."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sphinx_confidence.acoustics.binary import Cursor
from sphinx_confidence.arrays import Bools, Ints

INTERNAL, FIRST, LAST, WHOLE = range(4)
MAX_BASE_PHONES = 255  # PocketSphinx keeps a phone in one byte
MAX_SENONES = 65535


@dataclass(frozen=True, eq=False)
class ModelDefinition:
    """A unit is a base phone (the first rows) or a triphone."""

    names: tuple[str, ...]
    fillers: Bools  # [base phone]
    contexts: Ints  # [triphone, (position, base, left, right)]
    senones: Ints  # [unit, state]
    matrices: Ints  # [unit]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    @property
    def silence(self) -> int:
        return self.ids["SIL"]

    @property
    def states_per_phone(self) -> int:
        return self.senones.shape[1]

    @property
    def base_senones(self) -> Ints:
        """[base state], where a base state is `phone * states_per_phone + state`."""
        return self.senones[: len(self.names)].ravel()

    @cached_property
    def bases(self) -> Ints:
        """[unit]"""
        return np.concatenate([np.arange(len(self.names), dtype=np.uint8), self.contexts[:, 1]])

    @cached_property
    def base_states(self) -> Ints:
        """[senone]"""
        states = np.zeros(int(self.senones.max()) + 1, dtype=np.intp)
        for state in range(self.states_per_phone):
            states[self.senones[:, state]] = self.bases.astype(np.intp) * self.states_per_phone + state
        return states

    @cached_property
    def digest(self) -> int:
        """The same for the text and the binary form of one definition."""
        return zlib.crc32(self.senones.astype("<u2").tobytes(), zlib.crc32(" ".join(self.names).encode()))

    @cached_property
    def _triphones(self) -> Ints:
        table = np.zeros((4, *[len(self.names)] * 3), dtype=np.int32)
        table[tuple(self.contexts.T)] = np.arange(len(self.names), len(self.senones))
        return table

    def unit(self, base: int, left: int, right: int, position: int) -> int:
        """The triphone, or the nearest one that exists, in the order that PocketSphinx tries them."""
        edge_left = self.silence if position in (FIRST, WHOLE) else left
        edge_right = self.silence if position in (LAST, WHOLE) else right
        for before, after in ((left, right), (edge_left, edge_right)):
            for place in (position, INTERNAL, FIRST, LAST, WHOLE):
                if unit := self._triphones.item(place, base, before, after):
                    return unit
        return base

    def units(self, words: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
        """The units of consecutive words, and the phones [unit, (left, right)] around each."""
        heard = [self.silence if self.fillers[phone] else phone for word in words for phone in word]
        heard = [self.silence, *heard, self.silence]
        units: list[int] = []
        for word in words:
            for i, phone in enumerate(word):
                position = FIRST * (i == 0) + LAST * (i == len(word) - 1)
                left, right = heard[len(units)], heard[len(units) + 2]
                units.append(phone if self.fillers[phone] else self.unit(phone, left, right, position))
        return np.array(units, dtype=np.intp), np.array([heard[:-2], heard[2:]], dtype=np.intp).T


def read_mdef(path: Path) -> ModelDefinition:
    cursor = Cursor(path)
    try:
        mdef = _binary(cursor) if cursor.data[:4] in (b"BMDF", b"FDMB") else _text(cursor.data.decode())
    except (ValueError, IndexError, KeyError, OverflowError):
        raise cursor.damaged("not a model definition") from None
    count = len(mdef.names)
    if not (
        "SIL" in mdef.ids
        and count <= MAX_BASE_PHONES
        and len(mdef.senones) == count + len(mdef.contexts)
        and mdef.senones.size
        and 0 <= mdef.senones.min() <= mdef.senones.max() <= MAX_SENONES
        and mdef.matrices.min() >= 0
        and mdef.contexts[:, 0].max(initial=0) <= WHOLE
        and mdef.contexts[:, 1:].max(initial=0) < count
    ):
        raise cursor.damaged("the model definition contradicts itself")
    return mdef


def _binary(cursor: Cursor) -> ModelDefinition:
    cursor.byte_order = "<" if cursor.array("u1", 4).tobytes() == b"BMDF" else ">"
    cursor.array("u1", cursor.ints(2)[1])  # version, then a description
    n_base, n_units, n_states, _, _, _, _, _, tree_nodes, _ = cursor.ints(10)
    start = cursor.position
    names = tuple(cursor.until(b"\0").decode() for _ in range(min(n_base, MAX_BASE_PHONES + 1)))
    cursor.array("u1", (start - cursor.position) % 4 + 8 * tree_nodes)
    units = cursor.array([("sequence", "i4"), ("matrix", "i4"), ("context", "u1", 4)], n_units)
    sequences = cursor.array("u2", cursor.ints(1)[0]).reshape(-1, n_states)
    senones = sequences.take(units["sequence"], axis=0)
    context = units["context"]
    return ModelDefinition(names, context[:n_base, 0] > 0, context[n_base:].copy(), senones, units["matrix"].copy())


def _text(text: str) -> ModelDefinition:
    rows = [row for line in text.splitlines() if len(row := line.split()) > 7 and row[-1] == "N" and line[0] != "#"]
    base = [row for row in rows if row[3] == "-"]
    ids = {row[0]: i for i, row in enumerate(base)}
    contexts = [("ibes".index(row[3]), ids[row[0]], ids[row[1]], ids[row[2]]) for row in rows[len(base) :]]
    numbers = np.array([row[5:-1] for row in rows], dtype=np.int32)
    return ModelDefinition(
        names=tuple(row[0] for row in base),
        fillers=np.array([row[4] == "filler" for row in base]),
        contexts=np.array(contexts, dtype=np.uint8).reshape(-1, 4),
        senones=numbers[:, 1:],
        matrices=numbers[:, 0],
    )
