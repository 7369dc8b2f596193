"""Finds the weights of Whisper's encoder: in a folder of the user's, or on the model hub. We ship none of them."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

from sphinx_confidence.acoustics.networks.whisper import Encoder
from sphinx_confidence.errors import InputError

NAME = "openai/whisper-tiny"
FILE = "model.safetensors"
SHA256 = "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395"
PREFIX = "model.encoder."
FOLDER_VARIABLE = "SPHINX_CONFIDENCE_WHISPER"


def load_encoder() -> Encoder:
    """From the folder that the environment names, or else from the hub's cache, which the first use fills."""
    return _load(os.environ.get(FOLDER_VARIABLE))


@lru_cache(maxsize=1)
def _load(folder: str | None) -> Encoder:
    try:
        from safetensors import safe_open

        path = Path(folder, FILE) if folder else _download()
    except ModuleNotFoundError as error:
        raise InputError(f'the large network needs {error.name}. In the checkout: pip install ".[large]"') from None
    if not path.is_file():
        raise InputError(f"{path}: no such file. Put {FILE} of {NAME} there, or unset {FOLDER_VARIABLE}.")
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != SHA256:
            raise InputError(f"{path} is not the {FILE} of {NAME} that was trained on. Delete it and fetch it again.")
    with safe_open(path, "numpy") as tensors:
        names = [name for name in tensors.offset_keys() if name.startswith(PREFIX)]
        return Encoder({name.removeprefix(PREFIX): tensors.get_tensor(name) for name in names})


def _download() -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    # The client takes as long to import as PocketSphinx takes to start, so its cache is looked into directly.
    if cached := sorted(Path(HF_HUB_CACHE).glob(f"models--{NAME.replace('/', '--')}/snapshots/*/{FILE}")):
        return cached[0]
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(NAME, FILE))
    except Exception as error:  # the client raises its own errors, and those of whichever HTTP library it has
        raise InputError(
            f"the large network needs {FILE} of {NAME} (151 MB), which could not be downloaded "
            f"({type(error).__name__}). Go online once, or copy that file into a folder and name it in "
            f"{FOLDER_VARIABLE}, or use the small network."
        ) from None
