"""Worker time per stage, gathered wherever the stage ran."""

import functools
import threading
import time
from collections import Counter
from collections.abc import Callable

from keyreel.core.memory import reuse_freed_memory

_seconds: Counter[str] = Counter()
_adding = threading.Lock()


def timed[**P, T](stage: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def run(*arguments: P.args, **options: P.kwargs) -> T:
            reuse_freed_memory()
            started = time.perf_counter()
            try:
                return function(*arguments, **options)
            finally:
                with _adding:
                    _seconds[stage] += time.perf_counter() - started  # type: ignore[assignment]

        return run

    return decorate


def take() -> dict[str, float]:
    """This process's seconds per stage since the last call."""
    with _adding:
        taken = dict(_seconds)
        _seconds.clear()
    return dict(taken)
