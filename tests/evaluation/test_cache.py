"""The size limit of the cache of decodes."""

import os

import numpy as np

from sphinx_confidence.evaluation.cache import Cache


def kilobyte():
    return {"values": np.zeros(1000, dtype=np.uint8)}


def test_what_has_gone_unused_for_longest_goes_first(tmp_path):
    cache = Cache(tmp_path)
    for key in range(6):
        cache.get(key, kilobyte)
        os.utime(cache.path(key), (key, key))
    spared = [cache.text_file("go G OW\n", ".dict"), cache.path(0).with_name("mine.npz")]
    spared[1].write_bytes(bytes(9000))
    small = Cache(tmp_path, limit=4 * cache.path(0).stat().st_size)
    small.get(0, lambda: 1 / 0)
    small.get("new", kilobyte)
    assert [key for key in [*range(6), "new"] if cache.path(key).exists()] == [0, 5, "new"]
    assert all(path.exists() for path in spared)


def test_the_limit_holds_although_the_folder_is_seldom_listed(tmp_path, monkeypatch):
    prunings = []
    prune = Cache.prune
    monkeypatch.setattr(Cache, "prune", lambda cache: prunings.append(prune(cache)))
    monkeypatch.setattr(os, "fsync", lambda _: None)
    cache = Cache(tmp_path, limit=500_000)
    for key in range(600):
        cache.get(key, kilobyte)
    assert 400_000 < sum(path.stat().st_size for path in tmp_path.rglob("*.npz")) < 550_000
    assert len(prunings) < 120
