"""Confidences for programs that import PocketSphinx themselves."""

from types import ModuleType

import pocketsphinx

import sphinx_confidence


def install() -> None:
    """Makes `pocketsphinx.Decoder`, `AudioFile` and `LiveSpeech` ours in this process.

    Call it before the program's own `from pocketsphinx import ...`. A second call changes nothing.
    """
    _override(pocketsphinx, "Decoder", "AudioFile", "LiveSpeech")
    _override(pocketsphinx.pocketsphinx, "Decoder")  # the extension module, where SpeechRecognition looks


def _override(module: ModuleType, *names: str) -> None:
    """The stock classes call `super(AudioFile, self)` through their module's globals, so those must stay as they are.

    A property on the module's class wins over its globals for everybody outside it.
    """
    overrides = {name: _variable(getattr(sphinx_confidence, name)) for name in names}
    module.__class__ = type("module", (ModuleType,), overrides)


def _variable(value: object) -> property:
    """Can be assigned to, as any attribute of a module."""
    cell = [value]
    return property(lambda _: cell[0], lambda _, new: cell.__setitem__(0, new))
