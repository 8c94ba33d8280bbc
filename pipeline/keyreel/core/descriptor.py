"""`keyreel.Descriptor`: a user's own features function, with what it needs said about it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from keyreel.core.errors import KeyreelError

SIZE = (320, 240)
_LARGEST_SIDE, _LARGEST_BATCH = 8192, 1024


@dataclass
class Descriptor:
    """Give it as `features`.

    `function` gets an RGB picture of `size`, which is (width, height), and returns its numbers. With
    `batch` it gets up to so many pictures as one array, and returns a row for each. `load` is called
    once in each worker, and what it returns is the function's second argument. With a `version`,
    stored features are reused for as long as the function's name, the size and that stay the same.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    size: tuple[int, int] = SIZE
    batch: int | None = None
    load: Callable[[], Any] | None = None
    version: str | int | None = None

    def __post_init__(self) -> None:
        sides = self.size if isinstance(self.size, tuple | list) else ()
        counts = [*((side, _LARGEST_SIDE) for side in sides), (self.batch or 1, _LARGEST_BATCH)]
        if len(sides) != 2 or not all(isinstance(n, int) and 1 <= n <= most for n, most in counts):
            raise KeyreelError(
                f"A descriptor's size is (width, height), up to {_LARGEST_SIDE}, and its batch "
                f"a whole number up to {_LARGEST_BATCH}."
            )
        self.__name__ = getattr(self.function, "__name__", "own")

    @cached_property
    def _loaded(self) -> tuple[Any, ...]:
        return () if self.load is None else (self.load(),)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def __call__(self, pixels: Any) -> Any:
        return self.function(pixels, *self._loaded)
