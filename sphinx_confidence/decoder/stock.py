"""The stock results that Python cannot safely reach as they are: alignments and lattices."""

import logging
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pocketsphinx
from numpy.typing import NDArray

from sphinx_confidence.arrays import Floats, distinct
from sphinx_confidence.lexicon.text import Lookup
from sphinx_confidence.snapshot import Lattice, Pronunciation

logger = logging.getLogger(__name__)

Spelling = tuple[bytes, bytes]  # a base word, and the number of its pronunciation

LOWEST_POSTERIOR = 1e-7
LINKS_PER_FRAME = 12  # at most, on average; the least likely go first
LINK = np.dtype([("source", int), ("target", int), ("acoustic", float), ("posterior", float)])  # acoustic: nats
NODE = re.compile(rb"^I=\d+\tt=([\d.,]+)\tW=(\S+)\tv=(-?\d+)$", re.MULTILINE)
HEADER = re.compile(rb"start=(\d+)\nend=(\d+)\n#\nN=(\d+)\tL=(\d+)\n")
FILLERS = ("!NULL", "!SENT_START", "!SENT_END")
DECIMAL_POINT = bytes.maketrans(b",", b".")  # stock prints numbers by the process's locale


@dataclass(frozen=True)
class AlignmentEntry:
    name: str
    start: int
    duration: int
    score: int
    children: tuple["AlignmentEntry", ...]

    def __iter__(self) -> Iterator["AlignmentEntry"]:
        return iter(self.children)


class Alignment(pocketsphinx.Alignment):
    """A copy of a stock alignment, whose own entries borrow a C iterator and crash once it has moved on."""

    def __init__(self, stock: pocketsphinx.Alignment) -> None:
        self.stock = stock
        self._words = tuple(_copy(word, 2) for word in stock)

    def __iter__(self) -> Iterator[AlignmentEntry]:
        return self.words()

    def words(self) -> Iterator[AlignmentEntry]:
        return iter(self._words)

    def phones(self) -> Iterator[AlignmentEntry]:
        return (phone for word in self._words for phone in word)

    def states(self) -> Iterator[AlignmentEntry]:
        return (state for phone in self.phones() for state in phone)


def _copy(entry: pocketsphinx.AlignmentEntry, depth: int) -> AlignmentEntry:
    children = tuple(_copy(child, depth - 1) for child in entry) if depth else ()
    return AlignmentEntry(entry.name, entry.start, entry.duration, entry.score, children)


@contextmanager
def temporary_file(lines: Sequence[str] = ()) -> Iterator[str]:
    """Gives the name of a file with any lines, for what stock only reads or writes as a file."""
    with tempfile.TemporaryDirectory(prefix="sphinx-confidence-") as folder:
        path = Path(folder, "file")
        if lines:
            path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")
        yield str(path)


def single_path_lattice(segments: Sequence[pocketsphinx.Segment]) -> pocketsphinx.Lattice | None:
    """A stock lattice of just these segments, with acoustic scores of 0. Stock can only take it from a file."""
    if not segments:
        return None
    last = len(segments) - 1
    lines = [
        "# getcwd: .",
        "# -logbase 10001e-4",  # without a decimal point, which stock reads by the locale
        f"Frames {segments[last].end_frame + 1}",
        f"Nodes {len(segments)}",
        *(f"{i} {seg.word} {seg.start_frame} {seg.end_frame} {seg.end_frame}" for i, seg in enumerate(segments)),
        "Initial 0",
        f"Final {last}",
        "BestSegAscr 0",
        "Edges",
        *(f"{i} {i + 1} 0" for i in range(last)),
        "End",
    ]
    with temporary_file(lines) as path:
        return pocketsphinx.Lattice.readfile(path)


def read_lattice(lattice: pocketsphinx.Lattice, lookup: Lookup, frame_rate: float, frames: int) -> Lattice | None:
    """The stock lattice, which Python can only reach through an HTK file. None, with a warning, if that fails."""
    try:
        with temporary_file() as path:
            lattice.write_htk(path)
            text = Path(path).read_bytes()
        return parse_lattice(text, lookup, frame_rate, frames)
    except (OSError, RuntimeError, ValueError) as error:
        logger.warning("Scoring without the lattice, which needs room in a temporary folder: %s", error)
        return None


def parse_lattice(text: bytes, lookup: Lookup, frame_rate: float, frames: int) -> Lattice:
    """The likely links of an HTK file, with a last node added at `frames` so that the last word has a link too."""
    first_node, last_node, times, spellings, links = _parse_htk(text)
    added_node = len(times)
    starts = (times.clip(0, frames / frame_rate) * frame_rate).round().astype(int)
    starts = np.append(np.minimum(starts, frames - 1), frames)

    links = links[links["posterior"] >= LOWEST_POSTERIOR]
    links = links[np.argsort(-links["posterior"], kind="stable")[: LINKS_PER_FRAME * frames]]
    links = np.append(links, np.array((last_node, added_node, 0.0, 1.0), LINK))
    link_starts = starts[links["source"]]
    links = links[(starts[first_node] <= link_starts) & (link_starts < starts[links["target"]])]

    nodes = distinct(links["source"], links["target"], np.array([first_node, added_node]))
    nodes = nodes[np.lexsort((nodes != first_node, starts[nodes]))]  # by time, from the first node
    renumbered = np.empty(added_node + 1, dtype=int)
    renumbered[nodes] = np.arange(len(nodes))
    links = links[np.argsort(renumbered[links["source"]], kind="stable")]

    entry_of: dict[Spelling, int] = {(b"!NULL", b"1"): 0}
    entries = [entry_of.setdefault(spellings[node], len(entry_of)) for node in nodes[:-1].tolist()]
    return Lattice(
        words=tuple(map(_word, entry_of)),
        pronunciations=tuple(_pronunciation(spelling, lookup) for spelling in entry_of),
        entries=np.array([*entries, 0]),
        frames=starts[nodes],
        sources=renumbered[links["source"]],
        targets=renumbered[links["target"]],
        acoustic=links["acoustic"].copy(),
        posteriors=links["posterior"].copy(),
    )


def _parse_htk(text: bytes) -> tuple[int, int, Floats, list[Spelling], NDArray[np.void]]:
    """The first and the last node, each node's time in seconds and its spelling, and the links."""
    head, _, body = text.replace(b"\r", b"").partition(b"# Link definitions\n#\n")
    header = HEADER.search(head)
    if not header or not text.endswith(b"\n"):
        raise ValueError("the lattice file is incomplete")
    first_node, last_node, n_nodes, n_links = map(int, header.groups())
    nodes = NODE.findall(head)
    # Without its names, a line such as "J=0 S=5 E=4 a=-10.5 p=0.9" is five numbers.
    table = np.fromstring(body.translate(DECIMAL_POINT, delete=b"JSEap="), sep=" ").reshape(-1, 5)
    named_nodes = np.append(table[:, 1:3], [first_node, last_node])
    in_range = np.isfinite(table).all() and 0 <= named_nodes.min() <= named_nodes.max() < n_nodes
    if len(nodes) != n_nodes or len(table) != n_links or not in_range:
        raise ValueError("the lattice file is incomplete")
    times = np.array([float(time.translate(DECIMAL_POINT)) for time, _, _ in nodes])
    links = np.empty(n_links, LINK)
    links["source"], links["target"], links["acoustic"], links["posterior"] = table.T[1:]
    return first_node, last_node, times, [(word, variant) for _, word, variant in nodes], links


def _word(spelling: Spelling) -> str:
    word = spelling[0].decode()
    return "" if word in FILLERS else word


def _pronunciation(spelling: Spelling, lookup: Lookup) -> Pronunciation:
    word = _word(spelling)
    if not word:
        return ()
    variant = spelling[1].decode()
    phones = lookup(word if variant == "1" else f"{word}({variant})") or lookup(word) or ""
    return tuple(phones.split())
