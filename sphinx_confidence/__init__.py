"""A drop-in PocketSphinx decoder with a calibrated confidence on every word."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sphinx_confidence.records import (
    Alternative,
    ExtraSpeech,
    InputError,
    Mode,
    OovRegion,
    Phone,
    Result,
    Sentence,
    Tag,
    Verdict,
    Word,
)

if TYPE_CHECKING:
    from sphinx_confidence.api.aligning import align
    from sphinx_confidence.api.listener import Listener
    from sphinx_confidence.api.transcription import transcribe
    from sphinx_confidence.decoder.decoder import AudioFile, Decoder, LiveSpeech, install

# Loaded on first use, so that a program pays only for the libraries behind the names that it takes.
_MODULES = {
    "AudioFile": "decoder.decoder",
    "Decoder": "decoder.decoder",
    "Listener": "api.listener",
    "LiveSpeech": "decoder.decoder",
    "align": "api.aligning",
    "install": "decoder.decoder",
    "transcribe": "api.transcription",
}

__all__ = [
    "Alternative",
    "AudioFile",
    "Decoder",
    "ExtraSpeech",
    "InputError",
    "Listener",
    "LiveSpeech",
    "Mode",
    "OovRegion",
    "Phone",
    "Result",
    "Sentence",
    "Tag",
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
