"""The stock results that Python cannot safely reach as they are: alignments and lattices."""

import logging
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pocketsphinx

from sphinx_confidence.arrays import Floats, Ints, distinct
from sphinx_confidence.lexicon.text import Lookup
from sphinx_confidence.snapshot import Lattice, Pronunciation

logger = logging.getLogger(__name__)


# A copy of a stock alignment. Stock entries borrow a C iterator, and crash once it has moved on.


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


# A stock lattice with one path, for when the decoder cannot build its own.


def single_path_lattice(segments: Sequence[pocketsphinx.Segment]) -> pocketsphinx.Lattice | None:
    """The segments' words and times, with acoustic scores of 0. Stock can only take them from a file."""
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
        "End\n",
    ]
    with tempfile.TemporaryDirectory(prefix="sphinx-confidence-") as folder:
        path = Path(folder, "lattice")
        path.write_bytes("\n".join(lines).encode())
        return pocketsphinx.Lattice.readfile(str(path))


# Read a decoder's lattice. Python can only reach it through a file in HTK's format.


LOWEST_POSTERIOR = 1e-7
LINKS_PER_FRAME = 12  # at most, on average; the least likely go first
NODE = re.compile(rb"^I=\d+\tt=([\d.,]+)\tW=(\S+)\tv=(-?\d+)$", re.MULTILINE)
HEADER = re.compile(rb"start=(\d+)\nend=(\d+)\n#\nN=(\d+)\tL=(\d+)\n")
FILLERS = ("!NULL", "!SENT_START", "!SENT_END")
DECIMAL_POINT = bytes.maketrans(b",", b".")  # stock prints numbers by the process's locale

Spelling = tuple[bytes, bytes]  # a base word, and the number of its pronunciation


@dataclass(frozen=True, eq=False)
class HtkLinks:
    """The columns of a table of links."""

    sources: Ints
    targets: Ints
    acoustic: Floats  # nats
    posteriors: Floats

    def take(self, rows: Ints) -> "HtkLinks":
        return HtkLinks(self.sources[rows], self.targets[rows], self.acoustic[rows], self.posteriors[rows])

    def with_certain_link(self, source: int, target: int) -> "HtkLinks":
        return HtkLinks(
            sources=np.append(self.sources, source),
            targets=np.append(self.targets, target),
            acoustic=np.append(self.acoustic, 0.0),
            posteriors=np.append(self.posteriors, 1.0),
        )


@dataclass(frozen=True, eq=False)
class HtkFile:
    """A lattice as stock wrote it."""

    first_node: int
    last_node: int
    times: Floats  # [node], in seconds
    spellings: list[Spelling]  # [node]
    links: HtkLinks


def read_lattice(lattice: pocketsphinx.Lattice, lookup: Lookup, frame_rate: float, frames: int) -> Lattice | None:
    """None, with a warning, if the file cannot be written and read back."""
    try:
        with tempfile.TemporaryDirectory(prefix="sphinx-confidence-") as folder:
            path = Path(folder, "lattice")
            lattice.write_htk(str(path))
            text = path.read_bytes()
        return parse_lattice(text, lookup, frame_rate, frames)
    except (OSError, RuntimeError, ValueError) as error:
        logger.warning("Scoring without the lattice, which needs room in a temporary folder: %s", error)
        return None


def parse_lattice(text: bytes, lookup: Lookup, frame_rate: float, frames: int) -> Lattice:
    """Keeps the likely links, and adds a last node at `frames` so that the last word has a link too."""
    htk = _parse_htk(text)
    added_node = len(htk.times)
    starts = (htk.times.clip(0, frames / frame_rate) * frame_rate).round().astype(int)
    starts = np.append(np.minimum(starts, frames - 1), frames)

    links = _likeliest(htk.links, LINKS_PER_FRAME * frames).with_certain_link(htk.last_node, added_node)
    link_starts = starts[links.sources]
    forward = (starts[htk.first_node] <= link_starts) & (link_starts < starts[links.targets])
    links = links.take(np.flatnonzero(forward))

    nodes = distinct(links.sources, links.targets, np.array([htk.first_node, added_node]))
    nodes = nodes[np.lexsort((nodes != htk.first_node, starts[nodes]))]  # by time, from the first node
    renumbered = np.empty(added_node + 1, dtype=int)
    renumbered[nodes] = np.arange(len(nodes))
    links = links.take(np.argsort(renumbered[links.sources], kind="stable"))

    entry_of: dict[Spelling, int] = {(b"!NULL", b"1"): 0}
    entries = [entry_of.setdefault(htk.spellings[node], len(entry_of)) for node in nodes[:-1].tolist()]
    return Lattice(
        words=tuple(map(_word, entry_of)),
        pronunciations=tuple(_pronunciation(spelling, lookup) for spelling in entry_of),
        entries=np.array([*entries, 0]),
        frames=starts[nodes],
        sources=renumbered[links.sources],
        targets=renumbered[links.targets],
        acoustic=links.acoustic,
        posteriors=links.posteriors,
    )


def _parse_htk(text: bytes) -> HtkFile:
    head, _, body = text.replace(b"\r", b"").partition(b"# Link definitions\n#\n")
    header = HEADER.search(head)
    if not header or not text.endswith(b"\n"):
        raise ValueError("the lattice file is incomplete")
    first_node, last_node, n_nodes, n_links = map(int, header.groups())
    nodes = NODE.findall(head)
    # Without its names, a line such as "J=0 S=5 E=4 a=-10.5 p=0.9" is five numbers.
    table = np.fromstring(body.translate(DECIMAL_POINT, delete=b"JSEap="), sep=" ").reshape(-1, 5)
    _, sources, targets, acoustic, posteriors = table.T
    named_nodes = np.concatenate([sources, targets, [first_node, last_node]])
    in_range = np.isfinite(table).all() and 0 <= named_nodes.min() <= named_nodes.max() < n_nodes
    if len(nodes) != n_nodes or len(table) != n_links or not in_range:
        raise ValueError("the lattice file is incomplete")
    return HtkFile(
        first_node=first_node,
        last_node=last_node,
        times=np.array([float(time.translate(DECIMAL_POINT)) for time, _, _ in nodes]),
        spellings=[(word, variant) for _, word, variant in nodes],
        links=HtkLinks(sources.astype(int), targets.astype(int), acoustic, posteriors),
    )


def _likeliest(links: HtkLinks, most: int) -> HtkLinks:
    likely = np.flatnonzero(links.posteriors >= LOWEST_POSTERIOR)
    order = np.argsort(-links.posteriors[likely], kind="stable")
    return links.take(likely[order[:most]])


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
