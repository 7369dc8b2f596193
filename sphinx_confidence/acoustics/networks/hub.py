"""Finds the weights of Whisper's encoders: in a folder of the user's, or on the model hub. We ship none of them."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sphinx_confidence.acoustics.networks.whisper import Encoder
from sphinx_confidence.errors import InputError

FILE = "model.safetensors"
PREFIX = "model.encoder."
FOLDER_VARIABLE = "SPHINX_CONFIDENCE_WHISPER"


@dataclass(frozen=True)
class Published:
    """One revision of a model on the hub."""

    name: str
    revision: str
    sha256: str
    megabytes: int

    def is_at(self, path: Path) -> bool:
        """Whether the file is there and whole."""
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


BASE = Published(
    "openai/whisper-base.en",
    "911407f4214e0e1d82085af863093ec0b66f9cd6",
    "d4dd5542fd6a1d35639e21384238f3bfe6c557c849d392b5905d33ee29e71db5",
    290,
)
TINY = Published(  # for the large networks of format 2
    "openai/whisper-tiny",
    "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
    151,
)


def load_encoder(model: Published) -> Encoder:
    """A new copy, from the folder that the environment names or else from the hub, whose cache it fills."""
    folder = os.environ.get(FOLDER_VARIABLE)
    try:
        from safetensors import safe_open

        path = _in_folder(model, Path(folder)) if folder else _from_hub(model)
    except ModuleNotFoundError as error:
        raise InputError(f'the large network needs {error.name}. In the checkout: pip install ".[large]"') from None
    with safe_open(path, "numpy") as tensors:
        names = [name for name in tensors.offset_keys() if name.startswith(PREFIX)]
        return Encoder({name.removeprefix(PREFIX): np.asarray(tensors.get_tensor(name), np.float32) for name in names})


def _in_folder(model: Published, folder: Path) -> Path:
    if not model.is_at(folder / FILE):
        raise InputError(
            f"{folder / FILE} is missing, or is not the {FILE} of {model.name} that this model was trained on. "
            f"Put that there, or unset {FOLDER_VARIABLE}."
        )
    return folder / FILE


def _from_hub(model: Published) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model.name, FILE, revision=model.revision)
    if isinstance(cached, str) and model.is_at(Path(cached)):
        return Path(cached)
    try:
        # Forced, or the client would link to a damaged copy again.
        path = Path(hf_hub_download(model.name, FILE, revision=model.revision, force_download=True))
    except Exception as error:  # the client raises its own errors, and those of whichever HTTP library it has
        raise InputError(
            f"the large network needs {FILE} of {model.name} ({model.megabytes} MB), which could not be downloaded "
            f"({type(error).__name__}). Go online once, or copy that file into a folder and name it in "
            f"{FOLDER_VARIABLE}, or use the small network."
        ) from None
    if not model.is_at(path):
        raise InputError(f"{path} arrived damaged. Try again, or name a folder with a good copy in {FOLDER_VARIABLE}.")
    return path
