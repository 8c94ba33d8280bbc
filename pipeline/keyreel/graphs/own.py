"""A user's own function, on its way to the workers."""

import functools
import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from keyreel import files
from keyreel.errors import KeyreelError


@dataclass(frozen=True)
class OwnFunction:
    """It travels as bytes, so only a process that calls it must be able to import it."""

    name: str
    digest: str
    """Changes when the function does, or a value that it closes over."""
    pickled: bytes = field(repr=False)

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "OwnFunction":
        import cloudpickle

        name = getattr(function, "__name__", "own")
        try:
            pickled = cloudpickle.dumps(function)
        except (TypeError, pickle.PicklingError) as error:
            raise KeyreelError(
                f"Your function {name} cannot be sent to workers ({error}). "
                "Create that object inside it, or put it in a module."
            ) from None
        try:
            source = inspect.getsource(inspect.getmodule(function) or function)
        except (OSError, TypeError):
            source = ""  # then it was typed in, and is pickled by value
        return cls(name, files.digest(source, pickled), pickled)

    def __call__(self, *arguments: object) -> Any:
        try:
            function = _loaded(self.pickled)
        except (ImportError, AttributeError) as error:
            raise KeyreelError(
                f"A worker cannot import your function {self.name} ({error}). Install its module "
                "on every worker, or define it in your script or notebook."
            ) from None
        try:
            return function(*arguments)
        except Exception as error:
            raise KeyreelError(
                f"Your function {self.name} raised {error!r}. Correct it."
            ) from error


_loaded = functools.lru_cache(maxsize=4)(pickle.loads)
