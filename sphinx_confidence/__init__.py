"""A drop-in PocketSphinx decoder with a calibrated confidence on every word."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sphinx_confidence.errors import InputError
from sphinx_confidence.records import Mode, OovRegion, Phone, Result, Verdict, Word

if TYPE_CHECKING:
    from sphinx_confidence.aligning import align
    from sphinx_confidence.decoder import AudioFile, Decoder, LiveSpeech
    from sphinx_confidence.patching import install
    from sphinx_confidence.transcription import transcribe

# Loaded on first use, so that a program pays only for the libraries behind the names that it takes.
_MODULES = {
    "AudioFile": "decoder",
    "Decoder": "decoder",
    "LiveSpeech": "decoder",
    "align": "aligning",
    "install": "patching",
    "transcribe": "transcription",
}

__all__ = [
    "AudioFile",
    "Decoder",
    "InputError",
    "LiveSpeech",
    "Mode",
    "OovRegion",
    "Phone",
    "Result",
    "Verdict",
    "Word",
    "align",
    "install",
    "transcribe",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
