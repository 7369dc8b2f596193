"""A stock lattice with one path, for when the decoder cannot build its own."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import pocketsphinx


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
