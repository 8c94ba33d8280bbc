"""Finding a pretrained model's files: in a folder, in the hub's cache, or on the hub."""

import importlib.util
import os
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from keyreel.core import files
from keyreel.core.errors import KeyreelError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.settings import DETECTOR, EMBEDDER

_FILES = ("config.json", "model.safetensors")
_EXTRA = ("torch", "transformers", "huggingface_hub", "safetensors")


@dataclass(frozen=True)
class Weights:
    name: str = field(compare=False)
    """On the hub, or the path of a folder."""
    revision: str
    """The hub's commit, or the hash of a folder's files."""

    @classmethod
    def of(cls, name: str, revision: str | None = None) -> "Weights":
        """Check that it can be had, and download it if need be. A cached copy is used as it is."""
        if missing := [each for each in _EXTRA if importlib.util.find_spec(each) is None]:
            raise KeyreelError(
                f"Vision needs {missing[0]}, which is in the vision extra. "
                "Install Keyreel again with it. In a clone, that is: pip install '.[vision]'"
            )
        if not os.path.isdir(name) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
            return cls(name, os.path.basename(_from_hub(name, revision)))
        folder = _checked(files.absolute(name), name)
        found = fingerprint([files.hash_of(f"{folder}/{each}") for each in _FILES])
        if revision not in (None, found):
            raise KeyreelError(
                f"{folder} holds other weights than the action model was trained with. "
                "Restore them, or train it again."
            )
        return cls(folder, found)

    def config(self) -> dict[str, Any]:
        try:
            return msgspec.json.decode(files.read(f"{self.folder()}/config.json") or b"", type=dict)
        except msgspec.DecodeError:
            raise KeyreelError(
                f"{self.name}: its config.json is damaged. Fetch the model again."
            ) from None

    def as_detector(self) -> "Weights":
        if "ForObjectDetection" not in str(self.config().get("architectures")):
            raise KeyreelError(
                f"{self.name} is not an object detector. Name a model like {DETECTOR}."
            )
        return self

    def as_embedder(self) -> "Weights":
        if not {"patch_size", "hidden_size"} <= self.config().keys():
            raise KeyreelError(f"{self.name} gives no patch tokens. Name a model like {EMBEDDER}.")
        return self

    def folder(self) -> str:
        is_folder = os.path.isabs(self.name)
        return _checked(self.name, self.name) if is_folder else _from_hub(self.name, self.revision)


def _from_hub(name: str, revision: str | None) -> str:
    from huggingface_hub import snapshot_download

    for is_cached in (True, False):
        try:
            folder = snapshot_download(
                name, revision=revision, allow_patterns=list(_FILES), local_files_only=is_cached
            )
            return _checked(str(folder), name)
        except Exception as error:  # the hub's client has its own errors, and its HTTP library's
            failure = error
    if isinstance(failure, KeyreelError):
        raise failure
    raise KeyreelError(
        f"{name} is not in the model cache, and cannot be downloaded ({type(failure).__name__}). "
        "Check its name and the network, or name a folder that holds it."
    )


def _checked(folder: str, name: str) -> str:
    for each in _FILES:
        if not os.path.isfile(f"{folder}/{each}"):
            raise KeyreelError(
                f"{name} has no {each}. Name a model on the hub, or a folder, with safetensors weights."
            )
    return folder
