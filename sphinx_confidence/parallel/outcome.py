"""What came of one job, wherever it ran."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sphinx_confidence.errors import InputError


@dataclass(frozen=True)
class Outcome:
    """A job with its value, or with the message of its error."""

    job: Any
    value: Any  # None if the job failed
    error: str | None


def attempt(function: Callable[[Any], Any], job: Any) -> tuple[Any, str | None]:
    """The value and the error. An error travels as text, since not every exception can be pickled."""
    try:
        return function(job), None
    except InputError as error:
        return None, str(error)
    except Exception as error:
        return None, f"{type(error).__name__}: {error}"
