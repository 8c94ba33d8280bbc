"""How work is described: graphs of tasks, in steps that may depend on earlier results.

A plan is a generator. It yields a `Step` and is sent the step's results. The same plan runs on
the cluster, step by step, or within one task when that is cheaper.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")


class Task:
    """A call whose arguments may be other tasks or kept results, alone or in a list."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments


@dataclass(frozen=True)
class Step:
    fetch: Sequence[Task]
    """Their results, which must be small, are sent to the plan."""
    keep: Sequence[Task] = ()
    """Their results stay on the workers; the plan is sent handles for later tasks."""
    parallel: Sequence[Task] = ()
    """The tasks that carry the work, if that is worth spreading over workers."""
    progress: float = 0.0
    """The share of the plan's time that the parallel tasks take."""


Plan: TypeAlias = Generator[Step, tuple[list[Any], list[Any]], T]


def fetch(task: Task, parallel: Sequence[Task] = (), progress: float = 0.0) -> Plan[Any]:
    results, _ = yield Step([task], parallel=parallel, progress=progress)
    return results[0]


def fetch_all(tasks: Sequence[Task], progress: float = 0.0) -> Plan[list[Any]]:
    results, _ = yield Step(tasks, parallel=tasks, progress=progress)
    return results


def keep(tasks: Sequence[Task], parallel: Sequence[Task] = ()) -> Plan[list[Any]]:
    _, handles = yield Step([], tasks, parallel)
    return handles


def reduction(combine: Callable[[list[Any]], Any], tasks: Sequence[Task], fan_in: int = 4) -> Task:
    """Combine results in a tree of fixed shape, so that rounding does not depend on timing."""
    while len(tasks) > 1:
        tasks = [
            Task(combine, list(tasks[at : at + fan_in])) for at in range(0, len(tasks), fan_in)
        ]
    return tasks[0]


class TooWide(Exception):
    """The plan came to a step that should be spread over workers."""


def run_here(plan: Plan[T], widest: float = float("inf")) -> T:
    """Carry out a plan in this thread."""
    try:
        step = next(plan)
        while len(step.parallel) <= widest:
            try:
                results = _evaluate([list(step.fetch), list(step.keep)], {})
            except Exception as error:
                step = plan.throw(error)
            else:
                step = plan.send(tuple(results))
    except StopIteration as stop:
        value: T = stop.value
        return value
    raise TooWide


def _evaluate(node: Any, done: dict[Task, Any]) -> Any:
    if type(node) is list:
        return [_evaluate(item, done) for item in node]
    if not isinstance(node, Task):
        return node
    if node not in done:
        done[node] = node.function(*_evaluate(list(node.arguments), done))
    return done[node]
