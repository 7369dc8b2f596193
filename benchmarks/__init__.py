"""The benchmarks behind docs/results.md: `accuracy`, `speed`, `device` and `stress`."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # before numpy loads, so that CPU times compare
