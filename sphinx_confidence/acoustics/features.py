"""Normalised cepstra to the streams of dynamic features that the Gaussians model."""

import re
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.errors import InputError

REACH = 4  # the farthest frame that any feature type looks at


@dataclass(frozen=True, eq=False)
class FeatureLayout:
    """How a frame's streams are made from the cepstra around it."""

    kind: str  # the `feat` setting
    transform: Floats | None = None
    subvectors: tuple[Ints, ...] = ()

    @property
    def window(self) -> int:
        """Frames on each side that the decoder buffers for this feature type."""
        if self.kind in ("s2_4x", "1s_c_d_ld_dd", "1s_4c"):
            return 4
        return {"cep_dcep": 2, "1s_c_d": 2, "cep": 0, "1s_c": 0}.get(self.kind, 3)

    def streams(self, cepstra: Floats, frames: Ints) -> list[Floats]:
        """For each stream, [frame, dimension] at the given frames. Edge frames repeat."""
        around = cepstra.take(frames + np.arange(-REACH, REACH + 1)[:, None], axis=0, mode="clip")
        streams = _dynamic(self.kind, dict(zip(range(-REACH, REACH + 1), around, strict=True)))
        if self.transform is not None:
            streams = [streams[0] @ self.transform.T]
        return [streams[0][:, columns] for columns in self.subvectors] or streams


def parse_subvectors(spec: str | None) -> tuple[Ints, ...]:
    """`0-12/13-25` names the columns of two streams."""
    ranges = [re.findall(r"(\d+)(?:-(\d+))?", part) for part in spec.split("/")] if spec else []
    return tuple(np.concatenate([np.arange(int(a), int(b or a) + 1) for a, b in part]) for part in ranges)


def _dynamic(kind: str, at: dict[int, Floats]) -> list[Floats]:
    static = at[0]
    delta = at[2] - at[-2]
    long_delta = at[4] - at[-4]
    double = (at[3] - at[-1]) - (at[1] - at[-3])
    match kind:
        case "1s_c_d_dd":
            return [np.hstack([static, delta, double])]
        case "1s_c_d_ld_dd":
            return [np.hstack([static, delta, long_delta, double])]
        case "1s_c_d" | "cep_dcep":
            return [np.hstack([static, delta])]
        case "1s_c" | "cep":
            return [static]
        case "1s_3c" | "1s_4c":
            return [np.hstack([at[i] for i in range(-int(kind[3]), int(kind[3]) + 1)])]
    power = np.hstack([static[:, :1], delta[:, :1], double[:, :1]])
    match kind:
        case "s2_4x":
            return [static[:, 1:], np.hstack([delta[:, 1:], long_delta[:, 1:]]), power, double[:, 1:]]
        case "s3_1x39" | "1s_12c_12d_3p_12dd":
            return [np.hstack([static[:, 1:], delta[:, 1:], power, double[:, 1:]])]
    raise InputError(f"feature type {kind!r} cannot be scored. Use a model with a standard `feat`, such as 1s_c_d_dd.")
