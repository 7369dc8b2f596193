"""The model definition: which senones make up each phone in each context."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sphinx_confidence.acoustics.files import Cursor, ModelError
from sphinx_confidence.arrays import Bools, Ints

INTERNAL, FIRST, LAST, WHOLE = range(4)
MAX_BASE_PHONES = 255  # PocketSphinx keeps a phone in one byte
MAX_SENONES = 32767
TEXT_COUNTS = ("n_base", "n_tri", "n_state_map", "n_tied_state", "n_tied_ci_state", "n_tied_tmat")
TREE_NODE = [("context", "i2"), ("children", "i2"), ("target", "i4")]  # the first child, or a leaf's unit
UNIT = [("sequence", "i4"), ("matrix", "i4"), ("context", "u1", 4)]


@dataclass(frozen=True, eq=False)
class ModelDefinition:
    """The senones and transition matrix of each unit: a base phone (the first rows) or a triphone."""

    names: tuple[str, ...]
    fillers: Bools  # [base phone]
    contexts: Ints  # [triphone, (position, base, left, right)]
    senones: Ints  # [unit, state]
    matrices: Ints  # [unit]
    senone_count: int  # as stated; the last ones may be unused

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
        """The senone of each base state, which is `phone * states_per_phone + state`."""
        return self.senones[: len(self.names)].ravel()

    @cached_property
    def bases(self) -> Ints:
        """The base phone of each unit."""
        return np.concatenate([np.arange(len(self.names), dtype=np.uint8), self.contexts[:, 1]])

    @cached_property
    def base_states(self) -> Ints:
        """The base state of each senone."""
        states = np.zeros(int(self.senones.max()) + 1, dtype=np.intp)
        for state in range(self.states_per_phone):
            states[self.senones[:, state]] = self.bases.astype(np.intp) * self.states_per_phone + state
        return states

    @cached_property
    def digest(self) -> int:
        """A checksum that is the same for the text and the binary form of one definition."""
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
        sequence = [self.silence if self.fillers[phone] else phone for word in words for phone in word]
        sequence = [self.silence, *sequence, self.silence]
        units: list[int] = []
        for word in words:
            for i, phone in enumerate(word):
                position = FIRST * (i == 0) + LAST * (i == len(word) - 1)
                left, _, right = sequence[len(units) : len(units) + 3]
                units.append(phone if self.fillers[phone] else self.unit(phone, left, right, position))
        return np.array(units, dtype=np.intp), np.array([sequence[:-2], sequence[2:]], dtype=np.intp).T


def read_mdef(path: Path) -> ModelDefinition:
    """The model definition in a text or a binary file."""
    cursor = Cursor(path)
    try:
        mdef = _binary(cursor) if cursor.data[:4] in (b"BMDF", b"FDMB") else _text(cursor)
    except ModelError:
        raise
    except (ValueError, IndexError, KeyError, OverflowError):
        raise cursor.damaged("not a model definition") from None
    count = len(mdef.names)
    _require(
        cursor,
        "SIL" in mdef.ids
        and len(mdef.ids) == count <= MAX_BASE_PHONES
        and len(mdef.senones) == count + len(mdef.contexts)
        and mdef.senones.size > 0
        and 0 <= mdef.senones.min() <= mdef.senones.max() < mdef.senone_count <= MAX_SENONES
        and mdef.matrices.min() >= 0
        and mdef.contexts[:, 0].max(initial=0) <= WHOLE
        and mdef.contexts[:, 1:].max(initial=0) < count,
    )
    return mdef


def _require(cursor: Cursor, consistent: object) -> None:
    if not consistent:
        raise cursor.damaged("the model definition contradicts itself")


def _binary(cursor: Cursor) -> ModelDefinition:
    cursor.byte_order = "<" if cursor.array("u1", 4).tobytes() == b"BMDF" else ">"
    version, description_length = cursor.ints(2)
    cursor.array("u1", description_length)
    n_base, n_units, n_states, n_base_senones, n_senones, _, n_sequences, _, n_tree_nodes, _ = cursor.ints(10)
    _require(cursor, version <= 1 and 0 < n_base <= MAX_BASE_PHONES and 0 <= n_base_senones <= n_senones)
    start = cursor.position
    names = [cursor.until(b"\0") for _ in range(n_base)]
    cursor.array("u1", (start - cursor.position) % 4)
    tree = cursor.array(TREE_NODE, n_tree_nodes)
    units = cursor.array(UNIT, n_units)
    sequences = cursor.array("u2", cursor.ints(1)[0]).reshape(n_sequences, n_states)
    _require(cursor, min(n_sequences, n_states) > 0 and units["sequence"].min() >= 0)
    _require(cursor, _stays_inside(tree, n_units))
    context = units["context"]
    return ModelDefinition(
        names=tuple(name.decode(errors="backslashreplace") for name in names),
        fillers=context[:n_base, 0] > 0,
        contexts=context[n_base:].copy(),
        senones=sequences.take(units["sequence"], axis=0),
        matrices=units["matrix"].copy(),
        senone_count=n_senones,
    )


def _stays_inside(tree: Ints, n_units: int) -> bool:
    """Whether all links of the tree are in range. Stock finds triphones by it, and follows them unchecked."""
    children = tree["children"].astype(np.int32)
    targets = tree["target"].copy()
    leaves = children == 0
    lowest = np.where(leaves, -1, 0)
    highest = np.where(leaves, n_units - 1, len(tree) - children)
    return bool(((children >= 0) & (lowest <= targets) & (targets <= highest)).all())


def _text(cursor: Cursor) -> ModelDefinition:
    """The definition in a text file, whose rows are: base, left, right, position, attribute, matrix, senones, N."""
    text = cursor.data.decode(errors="backslashreplace")
    version, *lines = [line for line in text.removesuffix("\n").split("\n") if not line.startswith("#")]
    counts = {name: int(number) for number, name, *_ in map(str.split, lines[: len(TEXT_COUNTS)])}
    n_base, n_triphones, n_states, n_senones, n_base_senones, n_matrices = (counts[name] for name in TEXT_COUNTS)
    rows = [line.split() for line in lines[len(TEXT_COUNTS) :][: n_base + n_triphones]]
    if len(rows) < n_base + n_triphones:
        raise cursor.damaged("the file ends too early")
    attributes = {row[0]: row[4] for row in rows[:n_base]}
    ids = {name: i for i, name in enumerate(attributes)}
    positions = {"i": INTERNAL, "b": FIRST, "e": LAST, "s": WHOLE}
    contexts = [(positions[row[3]], ids[row[0]], ids[row[1]], ids[row[2]]) for row in rows[n_base:]]
    numbers = np.array([row[5:-1] for row in rows], dtype=np.int32)
    matrices = numbers[:, 0]
    senones = numbers[:, 1:]
    _require(
        cursor,
        version.startswith("0.3")
        and set(attributes.values()) <= {"filler", "n/a"}
        and all(row[1:4] == ["-", "-", "-"] for row in rows[:n_base])
        and all(row[4] == attributes[row[0]] and row[-1] == "N" for row in rows)
        and len(set(contexts)) == len(contexts)
        and numbers.size == n_states
        and senones[:n_base].max() < senones[:n_base].size == n_base_senones <= n_senones
        and matrices.max() < n_matrices,
    )
    return ModelDefinition(
        names=tuple(ids),
        fillers=np.array([attribute == "filler" for attribute in attributes.values()]),
        contexts=np.array(contexts, dtype=np.uint8).reshape(-1, 4),
        senones=senones,
        matrices=matrices,
        senone_count=n_senones,
    )
