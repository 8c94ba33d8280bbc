"""Dask graphs in steps, for work whose next graph depends on earlier results.

Such work is a generator: it yields a `Step` and is sent the step's results.
"""

import itertools
import uuid
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dask.core
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

_PROCESS, _numbers = uuid.uuid4().hex[:16], itertools.count()


def new_group(name: str) -> str:
    """A unique name for a group of tasks, which the dashboard shows as `name`."""
    return f"{name}-0{_PROCESS}{next(_numbers):x}"


def task(function: Callable[..., Any], *arguments: Any, key: Any = None) -> Delayed:
    """A delayed call. Arguments may be tasks or futures, alone or in lists.

    `dask.delayed` would also search every dataclass for tasks, at a millisecond a call.
    """
    key = key or new_group(_name_of(function))
    dependencies: list[Any] = []
    call = Task(key, function, *(_reference(each, dependencies) for each in arguments))
    return delayed_after(call, dependencies)


def delayed_after(call: Task, dependencies: Sequence[Any]) -> Delayed:
    """A task, with the graphs that hold what it refers to."""
    key: Any = call.key
    return Delayed(key, HighLevelGraph.from_collections(key, {key: call}, dependencies))


def tasks(function: Callable[..., Any], calls: Iterable[Sequence[Any]]) -> list[Delayed]:
    """One task for each list of arguments. As a group, Dask spreads them although they share inputs."""
    group = new_group(_name_of(function))
    return [task(function, *each, key=(group, number)) for number, each in enumerate(calls)]


def _name_of(function: object) -> str:
    return getattr(getattr(function, "func", function), "__name__", "task").strip("_")


def _reference(argument: Any, dependencies: list[Delayed]) -> Any:
    if type(argument) is list:
        return List(*(_reference(each, dependencies) for each in argument))
    if isinstance(argument, Delayed):
        dependencies.append(argument)
        return TaskRef(argument.key)
    return argument


def reduction(
    combine: Callable[[list[Any]], Any], parts: Sequence[Delayed], fan_in: int = 4
) -> Delayed:
    """Combine results in a tree of fixed shape, so that rounding does not depend on timing."""
    while len(parts) > 1:
        parts = [
            task(combine, list(parts[at : at + fan_in])) for at in range(0, len(parts), fan_in)
        ]
    return parts[0]


@dataclass(frozen=True)
class Step:
    fetch: Sequence[Delayed]
    """Their results, which must be small, are waited for and sent to the generator."""
    keep: Sequence[Delayed] = ()
    """Their results stay on the workers. The generator is sent their futures at once."""
    watch: Sequence[Delayed] = ()
    progress: float = 0.0
    """How far the progress bar moves as the watched tasks finish."""
    resources: Mapping[str, float] = field(default_factory=dict)

    @property
    def graph(self) -> dict[Any, Any]:
        nodes = (*self.fetch, *self.keep, *self.watch)
        return dict(HighLevelGraph.merge(*(node.dask for node in nodes)))


type Steps[T] = Generator[Step, tuple[list[Any], list[Any]], T]


def fetch(node: Delayed, watch: Sequence[Delayed] = (), progress: float = 0.0) -> Steps[Any]:
    results, _ = yield Step([node], watch=watch, progress=progress)
    return results[0]


def fetch_all(nodes: Sequence[Delayed], progress: float = 0.0) -> Steps[list[Any]]:
    results, _ = yield Step(nodes, watch=nodes, progress=progress)
    return results


def keep(
    nodes: Sequence[Delayed], watch: Sequence[Delayed] = (), progress: float = 0.0
) -> Steps[list[Any]]:
    _, futures = yield Step([], nodes, watch, progress)
    return futures


def run_locally[T](steps: Steps[T]) -> T:
    """Run every step on Dask's synchronous scheduler. Kept results are plain values."""
    try:
        step = next(steps)
        while True:
            keys = [[node.key for node in nodes] for nodes in (step.fetch, step.keep)]
            fetched, kept = dask.core.get(step.graph, keys) if any(keys) else keys
            step = steps.send((list(fetched), list(kept)))
    except StopIteration as stop:
        value: T = stop.value
        return value
