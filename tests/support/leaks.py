"""Tells a leak from the noise in Python's own memory."""

import gc
import sys
import tracemalloc

import numpy as np

# It holds up to 4,096 of the attribute names that numpy looks up, and is still filling after hundreds of utterances.
clear_type_cache = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


def bytes_left_behind(action, rounds=5):
    """By a typical round. A leak shows in all of them; a cache that fills or a table that grows does not."""
    sizes = []
    tracemalloc.start()
    try:
        for _ in range(rounds + 1):
            action()
            gc.collect()
            clear_type_cache()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    return np.median(np.diff(sizes))
