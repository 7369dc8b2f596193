"""The features that a decoder would make of some audio, without a search."""

from collections.abc import Mapping
from typing import Any

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.arrays import Samples
from sphinx_confidence.decoding.buffers import Chunk
from sphinx_confidence.decoding.tracker import FeatureTracker
from sphinx_confidence.records import Mode
from sphinx_confidence.snapshot import Snapshot


def wordless_snapshot(config: Mapping[str, Any], bank: Filterbank, samples: Samples, mode: Mode) -> Snapshot:
    tracker = FeatureTracker(config, bank)
    byte_order = ">i2" if config["input_endian"] == "big" else "<i2"
    tracker.add(Chunk(samples.astype(byte_order).tobytes(), is_cepstra=False, whole=True))
    return Snapshot(mode, (), 0, *tracker.features(), samples=samples)
