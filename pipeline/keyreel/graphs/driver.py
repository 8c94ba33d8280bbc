"""Running many plans on a Dask cluster, a bounded number at a time."""

import itertools
import queue
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic

from dask.delayed import Delayed
from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError

from keyreel.errors import KeyreelError, PassingError
from keyreel.graphs import timing
from keyreel.graphs.plans import Plan, Step, T, Task

_CHECK_EVERY_S = 2.0
_WORKERLESS_S = 600.0  # long enough for a batch queue to replace its workers

Advance = Callable[[float], None]


@dataclass(eq=False)
class _Running(Generic[T]):
    plan: Plan[T]
    advance: Advance
    rank: int
    fetching: list[Future[Any]] = field(default_factory=list)
    keeping: list[Future[Any]] = field(default_factory=list)
    waiting: set[str] = field(default_factory=set)
    watched: dict[str, tuple[Future[Any], float]] = field(default_factory=dict)
    reported: float = 0.0


class Driver:
    """Earlier plans have priority, so results arrive steadily and little is held at once."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._slots: list[str] = []
        self._count_workers()
        self._turn = itertools.count()
        self._events: queue.SimpleQueue[tuple[_Running[Any], str]] = queue.SimpleQueue()
        self._order = itertools.count()
        self._token = uuid.uuid4().hex
        self._checked = self._staffed = time.monotonic()

    @property
    def threads(self) -> int:
        return max(1, len(self._slots))

    def _count_workers(self) -> None:
        self._slots = [
            worker for worker, threads in self.client.nthreads().items() for _ in range(threads)
        ]

    def _placement(self, arguments: list[Any]) -> dict[str, Any]:
        """Deal out parallel tasks that share an input, which Dask would pile on the worker that has it."""
        shares_input = any(isinstance(each, Future) for each in arguments)
        # A first argument that is on a worker already is the task's own rows: it should go to them.
        if not self._slots or not shares_input or isinstance(arguments[0], Future):
            return {}
        return {
            "workers": [self._slots[next(self._turn) % len(self._slots)]],
            "allow_other_workers": True,
        }

    def stage_seconds(self) -> Counter[str]:
        """Worker time per stage since the last call."""
        total: Counter[str] = Counter()
        answers: Any = self.client.run(timing.take, on_error="ignore")
        for seconds in answers.values():
            total.update(seconds)
        return total

    def run(self, plan: Plan[T], advance: Advance = lambda share: None) -> T:
        return next(self.run_all([(plan, advance)]))

    def run_all(self, plans: Iterable[tuple[Plan[T], Advance]]) -> Iterator[T]:
        """Each plan's result as it ends. Its `advance` is told each further share that is done."""
        upcoming, running = iter(plans), set[_Running[T]]()
        try:
            while True:
                if len(running) < 4 * self.threads and (entry := next(upcoming, None)):
                    item = _Running(*entry, rank=next(self._order))
                    running.add(item)
                elif running:
                    item = self._next_ready(running)
                else:
                    return
                try:
                    self._resume(item)
                except StopIteration as stop:
                    running.remove(item)
                    item.advance(1 - item.reported)
                    yield stop.value
        finally:
            for item in running:
                if self.client.status == "running":
                    self.client.cancel([*item.fetching, *item.keeping])

    def _resume(self, item: _Running[Any]) -> None:
        """Hand the plan its last step's results, and submit steps until one must be waited for."""
        started = bool(item.fetching)
        while True:
            try:
                results = self._gather(item.fetching)
            except Exception as error:
                self.client.cancel([*item.fetching, *item.keeping])
                step = item.plan.throw(error)
            else:
                step = item.plan.send((results, item.keeping)) if started else next(item.plan)
            started = True
            self._submit(step, item)
            if item.fetching:
                return

    def _gather(self, futures: list[Future[Any]]) -> list[Any]:
        try:
            return list(self.client.gather(futures)) if futures else []
        except KilledWorker:
            raise PassingError(
                "Its workers kept dying. Check their memory and their logs."
            ) from None
        except (FutureCancelledError, OSError):
            self._check_cluster()
            raise

    def _submit(self, step: Step, item: _Running[Any]) -> None:
        futures: dict[Task, Future[Any]] = {}
        parallel = set(step.parallel)

        def submit(node: Any) -> Any:
            if type(node) is list:
                return [submit(each) for each in node]
            if isinstance(node, Delayed):
                return self.client.compute(node, priority=-(item.rank << 32) - next(self._order))
            if isinstance(node, Task) and node not in futures:
                arguments = submit(list(node.arguments))
                number = next(self._order)
                name = getattr(node.function, "__name__", "task").strip("_")
                futures[node] = self.client.submit(
                    node.function,
                    *arguments,
                    key=f"{name}-{self._token[:24]}{number:08x}",
                    priority=-(item.rank << 32) - number,
                    **(self._placement(arguments) if node in parallel else {}),
                )
            return futures[node] if isinstance(node, Task) else node

        item.fetching, item.keeping = submit(list(step.fetch)), submit(list(step.keep))
        item.waiting = {str(future.key) for future in item.fetching}
        watched = submit(list(step.parallel)) if step.progress else []
        share = min(step.progress, 1 - item.reported) / max(1, len(watched))
        item.watched = {str(future.key): (future, share) for future in watched}
        for future in {*item.fetching, *watched}:
            future.add_done_callback(lambda done: self._events.put((item, str(done.key))))
        futures.clear()  # `submit` refers to itself, so only the collector would release them

    def _next_ready(self, running: set[_Running[T]]) -> _Running[T]:
        while True:
            if time.monotonic() - self._checked > _CHECK_EVERY_S:
                self._check_cluster()
            try:
                item, key = self._events.get(timeout=_CHECK_EVERY_S)
            except queue.Empty:
                continue
            if key in item.watched:
                _, share = item.watched.pop(key)
                item.reported += share
                item.advance(share)
            if key in item.waiting and item in running:
                item.waiting.remove(key)
                if not item.waiting:
                    return item

    def _check_cluster(self) -> None:
        self._checked = time.monotonic()
        try:
            if self.client.status != "running":
                raise ConnectionError
            self._count_workers()
        except (OSError, RuntimeError):
            raise ClusterLost(
                "The scheduler was lost. Start it and run again: finished videos are kept."
            ) from None
        if self._slots:
            self._staffed = self._checked
        elif self._checked - self._staffed > _WORKERLESS_S:
            raise ClusterLost(
                "The cluster has had no workers for ten minutes. Start some and run again."
            )


class ClusterLost(KeyreelError):
    pass
