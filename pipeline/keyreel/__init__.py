"""Key-frames and action search for archives of static-camera video."""

import importlib
from typing import TYPE_CHECKING, Any

from keyreel.core.descriptor import Descriptor
from keyreel.core.errors import KeyreelError
from keyreel.core.version import VERSION as __version__

if TYPE_CHECKING:
    from keyreel import actions
    from keyreel.api.changes import changes
    from keyreel.api.clip import clip
    from keyreel.api.decompose import decompose
    from keyreel.api.demo import demo
    from keyreel.api.digest import digest
    from keyreel.api.dismiss import dismiss
    from keyreel.api.evaluate import evaluate
    from keyreel.api.events import events
    from keyreel.api.forget import forget
    from keyreel.api.nightly import run
    from keyreel.api.results import Results, open
    from keyreel.api.serve import serve
    from keyreel.api.status import status
    from keyreel.api.summarize import summarize

__all__ = [
    "Descriptor",
    "KeyreelError",
    "Results",
    "__version__",
    "actions",
    "changes",
    "clip",
    "decompose",
    "demo",
    "digest",
    "dismiss",
    "evaluate",
    "events",
    "forget",
    "open",
    "run",
    "serve",
    "status",
    "summarize",
]
_HOMES = {"run": "nightly", "open": "results", "Results": "results"}


def __getattr__(name: str) -> Any:
    """Load each function when it is first used, so that `keyreel --help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module 'keyreel' has no attribute '{name}'")
    if name == "actions":
        return importlib.import_module("keyreel.actions")
    return getattr(importlib.import_module(f"keyreel.api.{_HOMES.get(name, name)}"), name)


def __dir__() -> list[str]:
    return __all__
