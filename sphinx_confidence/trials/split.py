"""Choices that look random but depend on names alone, so that neither file order nor a rerun changes them."""

import hashlib

HELD_OUT_SHARE = 0.3


def seed(name: str) -> int:
    return int(hashlib.sha256(name.encode()).hexdigest()[:8], 16)


def rank(name: str) -> float:
    """Uniform between 0 and 1."""
    return seed(name) / 2**32


def is_held_out(speaker: str) -> bool:
    """The fusions are fitted on these speakers, with a network that has not heard them."""
    return rank(f"speaker:{speaker}") < HELD_OUT_SHARE
