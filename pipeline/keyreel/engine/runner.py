"""Submitting steps to a Dask cluster, with a bound on the work in flight."""

import itertools
import logging
import queue
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError
from distributed.system import MEMORY_LIMIT

from keyreel.core import timing
from keyreel.core.errors import KeyreelError, TransientError
from keyreel.core.steps import Step, Steps, fetch, task
from keyreel.stages.base import Stage

_CHECK_EVERY_S = 2.0
_WORKERLESS_S = 600.0  # long enough for a machine or a pod to come back
_QUEUED_S = 12 * 3600.0  # for workers that the caller's cluster has asked a batch queue for
_IN_FLIGHT_PER_THREAD = 3
_KEPT_SHARE, _KEPT_BYTES = 0.2, 1 << 30  # of the workers' memory; for each thread

Advance = Callable[[float], None]


@dataclass(eq=False)
class _Running[T]:
    steps: Steps[T]
    priority: int
    fetching: list[Future[Any]] | None = None
    keeping: list[Future[Any]] = field(default_factory=list)
    waiting: int = 0


class Runner:
    """Earlier work has priority, so results arrive steadily and little is held at once."""

    def __init__(self, client: Client, is_local: bool = False) -> None:
        self.client, self._is_local = client, is_local
        self._threads = sum(client.nthreads().values())
        self._finished: queue.SimpleQueue[_Running[Any] | float] = queue.SimpleQueue()
        """For each fetched task that ends, whose it is; for each watched one, its progress."""
        self._priorities = itertools.count(0, -1)
        self._checked = self._had_workers = time.monotonic()
        self._patience_s, self._has_warned = _WORKERLESS_S, False

    @property
    def threads(self) -> int:
        return max(1, self._threads)

    def wait_for_a_worker(self, timeout_s: float) -> None:
        """With a task, since an adaptive cluster starts workers only when there is work."""
        if not self._threads:
            self._patience_s = timeout_s
            self.run(fetch(task(time.time)))
            self._patience_s = _WORKERLESS_S
            self._check_cluster()

    def stage_seconds(self) -> Counter[str]:
        """Worker time per stage since the last call."""
        total: Counter[str] = Counter()
        answers: Any = self.client.run(timing.take, on_error="ignore")
        for seconds in answers.values():
            total.update(seconds)
        return total

    def has_room_for(self, size_bytes: int) -> bool:
        """Whether the workers can keep so much, with no risk of spilling."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        limit = sum(each["memory_limit"] or 0 for each in workers) or MEMORY_LIMIT
        return size_bytes < min(_KEPT_SHARE * limit, _KEPT_BYTES * self.threads)

    def check_resources(self, stages: Sequence[Stage]) -> None:
        """Dask would wait for ever for a resource that no worker has. One local worker is given it."""
        for stage in (stage for stage in stages if stage.resources):
            workers = self.client.scheduler_info(n_workers=-1)["workers"]
            needs = stage.resources.items()
            if any(
                all(w["resources"].get(n, 0) >= amount for n, amount in needs)
                for w in workers.values()
            ):
                continue
            if not self._is_local:
                flag = " ".join(f"{name}={amount:g}" for name, amount in needs)
                raise KeyreelError(
                    f"No worker has what the stage {stage.name} needs. Start one with --resources '{flag}'."
                )
            self.client.run(_add_resources, dict(needs), workers=[min(workers)])

    def run[T](self, steps: Steps[T], advance: Advance = lambda amount: None) -> T:
        waiting = [steps]
        return next(self.run_all(lambda: waiting.pop() if waiting else None, advance))

    def run_all[T](
        self, next_steps: Callable[[], Steps[T] | None], advance: Advance
    ) -> Iterator[T]:
        """Each result as it ends. `next_steps` is asked for more whenever there is room."""
        running = set[_Running[T]]()
        try:
            while True:
                has_room = len(running) < _IN_FLIGHT_PER_THREAD * self.threads
                if has_room and (steps := next_steps()) is not None:
                    running.add(item := _Running(steps, next(self._priorities)))
                elif running:
                    item = self._next_ready(running, advance)
                else:
                    return
                try:
                    self._resume(item)
                except StopIteration as stop:
                    running.remove(item)
                    yield stop.value
        finally:
            for item in running:  # Dask drops the tasks whose futures are released
                item.steps.close()
                item.fetching, item.keeping = [], []

    def _resume(self, item: _Running[Any]) -> None:
        """Hand over the last step's results, and submit steps until one must be waited for."""
        while True:
            try:
                results = self._gather(item.fetching or [])
            except Exception as error:
                step = item.steps.throw(error)
            else:
                step = (
                    next(item.steps)
                    if item.fetching is None
                    else item.steps.send((results, item.keeping))
                )
            self._submit(step, item)
            if item.fetching:
                return

    def _gather(self, futures: list[Future[Any]]) -> list[Any]:
        try:
            return list(self.client.gather(futures)) if futures else []
        except KilledWorker:
            raise TransientError(
                "Its workers kept dying. Check their memory and their logs."
            ) from None
        except FutureCancelledError, OSError:
            self._check_cluster()
            raise

    def _submit(self, step: Step, item: _Running[Any]) -> None:
        keys = [
            [node.key for node in nodes]
            for nodes in (step.fetch, step.keep, step.watch if step.progress else ())
        ]
        futures: Any = [[], [], []]
        if any(keys):
            futures = self.client.get(
                _in_order(step.graph, item.priority),
                keys,
                sync=False,
                resources=dict(step.resources) or None,
            )
        item.fetching, item.keeping, watched = futures
        item.waiting = len(item.fetching)
        for future in item.fetching:
            future.add_done_callback(lambda _: self._finished.put(item))
        amount = step.progress / max(1, len(watched))
        for future in watched:
            future.add_done_callback(lambda _: self._finished.put(amount))

    def _next_ready[T](self, running: set[_Running[T]], advance: Advance) -> _Running[T]:
        while True:
            if time.monotonic() - self._checked > _CHECK_EVERY_S:
                self._check_cluster()
            try:
                event = self._finished.get(timeout=_CHECK_EVERY_S)
            except queue.Empty:
                continue
            if not isinstance(event, _Running):
                advance(event)
            elif event in running:
                event.waiting -= 1
                if not event.waiting:
                    return event

    def _check_cluster(self) -> None:
        self._checked = time.monotonic()
        try:
            if self.client.status != "running":
                raise ConnectionError
            self._threads = sum(self.client.nthreads().values())
        except OSError, RuntimeError:
            raise KeyreelError(
                "The scheduler was lost. Start it and run again: finished videos are kept."
            ) from None
        if self._threads:
            self._had_workers, self._has_warned = self._checked, False
            return
        is_queued = self.client.cluster is not None and self.client.cluster.requested
        limit_s = _QUEUED_S if is_queued else self._patience_s
        if self._checked - self._had_workers > limit_s:
            raise KeyreelError(
                f"The scheduler had no workers for {limit_s:g} s. Start some with `dask worker` "
                "and run again: finished videos are kept."
            )
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("keyreel").warning(
                "The scheduler has no workers. Waiting up to %g s for one.", limit_s
            )


def _in_order(graph: dict[Any, Any], priority: int) -> HighLevelGraph:
    """The tasks of a group start in the order given, which has long spans first, and after all others."""
    places = {
        key: key[1] if isinstance(key, tuple) and type(key[1]) is int else -1 for key in graph
    }
    priorities = {key: priority + 1 / (place + 3) for key, place in places.items()}
    layer = MaterializedLayer(graph, annotations={"priority": priorities.get})
    return HighLevelGraph({"step": layer}, {"step": set()})


async def _add_resources(resources: dict[str, float], dask_worker: Any = None) -> None:
    await dask_worker.set_resources(**resources)
