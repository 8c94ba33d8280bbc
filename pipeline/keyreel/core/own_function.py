"""A user's own function, on its way to the workers."""

import functools
import inspect
import io
import os
import pickle
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from keyreel.core import files
from keyreel.core.descriptor import SIZE, Descriptor
from keyreel.core.errors import KeyreelError
from keyreel.core.fingerprint import fingerprint


@dataclass(frozen=True)
class OwnFunction:
    """It travels as bytes, so only a process that calls it must be able to import it."""

    name: str
    fingerprint: str
    """Changes with its code, the values that it closes over, and the modules that it names."""
    pickled: bytes = field(repr=False, compare=False)
    size: tuple[int, int] = SIZE
    batch: int | None = field(default=None, compare=False)

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "OwnFunction":
        name = getattr(function, "__name__", "own")
        try:
            pickled, modules = _pickled_with_modules(function)
        except (TypeError, pickle.PicklingError) as error:
            raise KeyreelError(
                f"Your function {name} cannot be sent to workers ({error}). "
                "Create that object inside it, or put it in a module."
            ) from None
        # The script's own code is in the pickle; of a module's, only the name is.
        paths = sorted(getattr(module, "__file__", None) or "" for module in modules)
        sources = [files.read(path) for path in paths if path.endswith(".py")]
        own = function if isinstance(function, Descriptor) else Descriptor(function)
        code = (sources, pickled) if own.version is None else own.version
        return cls(name, fingerprint(code), pickled, (own.size[0], own.size[1]), own.batch)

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
            place = traceback.extract_tb(error.__traceback__)[1:]
            place = [each for each in place if "keyreel" not in each.filename.split(os.sep)][:1]
            where = "".join(f" at line {each.lineno}" for each in place)
            raise KeyreelError(
                f"Your function {self.name} raised {error!r}{where}. A descriptor is called "
                "with (rgb), and a method with (features, count, seed)."
            ) from error


def _pickled_with_modules(function: object) -> tuple[bytes, set[ModuleType]]:
    """Its pickle, and the modules that this refers to."""
    import cloudpickle

    found = set()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            if isinstance(value, ModuleType | FunctionType | type):
                found.add(inspect.getmodule(value))
            return super().reducer_override(value)

    Pickler(content := io.BytesIO()).dump(function)
    return content.getvalue(), {each for each in found if each and each.__name__ != "__main__"}


_loaded = functools.lru_cache(maxsize=4)(pickle.loads)
