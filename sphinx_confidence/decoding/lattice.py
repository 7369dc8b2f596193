"""Read a decoder's lattice. Python can only reach it through a file in HTK's format."""

import logging
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pocketsphinx

from sphinx_confidence.snapshot import Lattice

LOWEST_POSTERIOR = 1e-7
LINKS_PER_FRAME = 12  # at most, on average; the least likely go first
NODE = re.compile(rb"^I=\d+\tt=([\d.]+)\tW=(\S+)\tv=(-?\d+)$", re.MULTILINE)
HEADER = re.compile(rb"start=(\d+)\nend=(\d+)\n#\nN=(\d+)\tL=(\d+)\n")
FILLERS = ("!NULL", "!SENT_START", "!SENT_END")

logger = logging.getLogger(__name__)


def read_lattice(
    lattice: pocketsphinx.Lattice, lookup: Callable[[str], str | None], frame_rate: float, frames: int
) -> Lattice | None:
    try:
        with tempfile.TemporaryDirectory(prefix="sphinx-confidence-") as folder:
            path = Path(folder, "lattice")
            lattice.write_htk(str(path))
            text = path.read_bytes()
        return parse_lattice(text, lookup, frame_rate, frames)
    except (OSError, RuntimeError, ValueError) as error:
        logger.warning("Scoring without the lattice, which needs room in a temporary folder: %s", error)
        return None


def parse_lattice(text: bytes, lookup: Callable[[str], str | None], frame_rate: float, frames: int) -> Lattice:
    """Keeps the likely links, and adds a last node at `frames` so that the last word has a link too."""
    head, _, body = text.partition(b"# Link definitions\n#\n")
    header, nodes = HEADER.search(head), NODE.findall(head)
    if not header or not text.endswith(b"\n"):
        raise ValueError("the lattice file is incomplete")
    first, last, n_nodes, n_links = map(int, header.groups())
    links = np.fromstring(body.translate(None, b"JSEap="), sep=" ").reshape(-1, 5)[:, 1:]
    in_range = np.isfinite(links).all() and ((links[:, :2] >= 0) & (links[:, :2] < n_nodes)).all()
    if (len(nodes), len(links)) != (n_nodes, n_links) or max(first, last) >= n_nodes or not in_range:
        raise ValueError("the lattice file is incomplete")
    likely = np.flatnonzero(links[:, 3] >= LOWEST_POSTERIOR)
    likely = likely[np.argsort(-links[likely, 3], kind="stable")[: LINKS_PER_FRAME * frames]]
    links = np.vstack([links[likely], [last, n_nodes, 0.0, 1.0]])
    times = np.array([float(node[0]) for node in nodes]).clip(0, frames / frame_rate)
    starts = np.append(np.minimum((times * frame_rate).round().astype(int), frames - 1), frames)
    ends = links[:, :2].astype(int)
    forward = (starts[ends[:, 0]] < starts[ends[:, 1]]) & (starts[ends[:, 0]] >= starts[first])
    links, ends = links[forward], ends[forward]
    kept = np.union1d(ends, [first, n_nodes])
    kept = kept[np.lexsort((kept != first, starts[kept]))]
    index = np.empty(n_nodes + 1, dtype=int)
    index[kept] = np.arange(len(kept))
    spellings: dict[tuple[bytes, bytes], int] = {(b"!NULL", b"1"): 0}
    entries = [spellings.setdefault(nodes[node][1:], len(spellings)) for node in kept[:-1].tolist()]
    words = tuple("" if (word := name.decode()) in FILLERS else word for name, _ in spellings)
    phones = [
        word and (lookup(word if variant == b"1" else f"{word}({variant.decode()})") or lookup(word))
        for word, (_, variant) in zip(words, spellings, strict=True)
    ]
    order = np.argsort(index[ends[:, 0]], kind="stable")
    sources, targets = index[ends[order]].T
    pronunciations = tuple(tuple((found or "").split()) for found in phones)
    return Lattice(words, pronunciations, np.array([*entries, 0]), starts[kept], sources, targets, *links[order, 2:].T)
