"""Settings, read as PocketSphinx reads them."""

import re

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def leading_number(text: str) -> float:
    """The number that the text starts with, or else 0, even after a space. The decimal mark is always a point."""
    found = NUMBER.match(text)
    return float(found[0]) if found else 0.0
