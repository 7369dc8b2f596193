"""Read a decoder's lattice. Python can only reach it through a file in HTK's format."""

import logging
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pocketsphinx

from sphinx_confidence.arrays import Floats, Ints, distinct
from sphinx_confidence.snapshot import Lattice, Pronunciation

LOWEST_POSTERIOR = 1e-7
LINKS_PER_FRAME = 12  # at most, on average; the least likely go first
NODE = re.compile(rb"^I=\d+\tt=([\d.,]+)\tW=(\S+)\tv=(-?\d+)$", re.MULTILINE)
HEADER = re.compile(rb"start=(\d+)\nend=(\d+)\n#\nN=(\d+)\tL=(\d+)\n")
FILLERS = ("!NULL", "!SENT_START", "!SENT_END")
DECIMAL_POINT = bytes.maketrans(b",", b".")  # stock prints numbers by the process's locale

Lookup = Callable[[str], str | None]  # a word's phones
Spelling = tuple[bytes, bytes]  # a base word, and the number of its pronunciation

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Links:
    """The columns of a table of links."""

    sources: Ints
    targets: Ints
    acoustic: Floats  # nats
    posteriors: Floats

    def take(self, rows: Ints) -> "Links":
        return Links(self.sources[rows], self.targets[rows], self.acoustic[rows], self.posteriors[rows])

    def with_certain_link(self, source: int, target: int) -> "Links":
        return Links(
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
    links: Links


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
        links=Links(sources.astype(int), targets.astype(int), acoustic, posteriors),
    )


def _likeliest(links: Links, most: int) -> Links:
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
