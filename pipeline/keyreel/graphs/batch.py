"""Many inputs in one schedule. One bad input costs that input alone."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic

from keyreel import files
from keyreel.errors import DamagedStoreError, KeyreelError, PassingError, VideoError
from keyreel.graphs.driver import Driver
from keyreel.graphs.job import Job
from keyreel.graphs.plans import Plan, T, Task, TooWide, fetch, run_here

_log = logging.getLogger("keyreel")
_REBUILDS = 4  # one for each stage that a video has
_WIDEST_IN_ONE_TASK = 32

Progress = Callable[[float], None]
"""Told of each further amount of work that is done, in the units of `weight`."""


@dataclass(frozen=True)
class Outcome(Generic[T]):
    job: Job
    value: T | VideoError


def weight(job: Job) -> int:
    return job.source.size + 100_000


def run_jobs(
    driver: Driver, jobs: Sequence[Job], make_plan: Callable[[Job], Plan[T]], progress: Progress
) -> Iterator[Outcome[T]]:
    """Each job's outcome as it ends.

    While there are videos enough to go round, each runs within one task, which spares the
    scheduler. Long videos, and the last few, are spread over the workers.
    """

    def plans() -> Iterator[tuple[Plan[Outcome[T]], Progress]]:
        left = sum(map(weight, jobs))
        for job in jobs:
            left -= weight(job)
            widest = _WIDEST_IN_ONE_TASK if left >= 2 * driver.threads * weight(job) else 1
            yield _guarded(job, make_plan, widest), partial(_scaled, progress, weight(job))

    return driver.run_all(plans())


def _scaled(progress: Progress, whole: float, share: float) -> None:
    progress(whole * share)


def _in_one_task(
    job: Job, make_plan: Callable[[Job], Plan[T]], widest: float
) -> tuple[T] | KeyreelError | None:
    """None if the plan should be spread. Expected errors are returned, to keep workers' logs clean."""
    try:
        return (run_here(make_plan(job), widest),)
    except TooWide:
        return None
    except KeyreelError as error:
        return error


def _guarded(job: Job, make_plan: Callable[[Job], Plan[T]], widest: float) -> Plan[Outcome[T]]:
    rebuilds = 0
    retried = False
    while True:
        try:
            # Stages that the one task finished are in the store, so starting again repeats little.
            found = yield from fetch(Task(_in_one_task, job, make_plan, widest))
            if isinstance(found, KeyreelError):
                raise found
            return Outcome(job, found[0] if found else (yield from make_plan(job)))
        except DamagedStoreError as error:
            rebuilds += 1
            if rebuilds > _REBUILDS:
                return Outcome(
                    job, PassingError(f"{error} It was rebuilt in vain: check the store's disk.")
                )
            _log.info("%s: rebuilding: %s", job.source.name, error)
        except VideoError as error:
            if retried or not isinstance(error, PassingError) or not error.worth_repeating:
                return Outcome(job, error)
            retried = True
            _log.info("%s: trying again: %s", job.source.name, error)
        except KeyreelError:
            raise
        except Exception as error:
            if files.is_disk_full(error):
                raise
            _log.info("%s: unexpected error", job.source.name, exc_info=True)
            return Outcome(
                job,
                PassingError(
                    f"Processing failed ({type(error).__name__}: {error}). Run again; report it if it stays."
                ),
            )
