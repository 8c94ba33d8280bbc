"""What every computing command shares: the cluster, progress, and errors that name their remedy."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from keyreel import files, inputs
from keyreel.errors import KeyreelError
from keyreel.graphs.job import Job
from keyreel.settings import ClusterSettings
from keyreel.video import helper

if TYPE_CHECKING:
    from keyreel.graphs.batch import Outcome
    from keyreel.graphs.driver import Driver
    from keyreel.graphs.plans import Plan

T = TypeVar("T")
_FEW_VIDEOS = 48
_SMALL_MATRIX_BYTES = 64 << 20


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Turn what disks and S3 raise into a message."""
    try:
        yield
    except OSError as error:
        place = f" at {error.filename}" if error.filename else ""
        if files.is_disk_full(error):
            raise KeyreelError(
                f"The disk is full{place}. Free some space and run again: earlier results are whole."
            ) from None
        raise KeyreelError(
            f"Storage failed{place} ({error.strerror or error}). Check its permissions, and run again."
        ) from None
    except Exception as error:
        if not files.is_s3_failure(error):
            raise
        raise KeyreelError(
            f"S3 failed ({error}). Check AWS_ENDPOINT_URL and the keys in the environment."
        ) from None


@contextlib.contextmanager
def cluster_for(
    jobs: Sequence[Job], settings: ClusterSettings, paths: Sequence[str], heavy: bool = False
) -> Iterator["Driver"]:
    """A driver whose workers reach `paths` and these jobs' sources."""
    matrices = [job.source.size for job in jobs if inputs.is_matrix(job.source.path)]
    light = (
        not heavy and len(jobs) <= _FEW_VIDEOS and max(matrices, default=0) <= _SMALL_MATRIX_BYTES
    )
    if light and len(matrices) < len(jobs) and not settings.scheduler:
        helper.warm_up(min(2, settings.workers or 2))
    # Folders, since a recorder may rotate any one file away.
    folders = dict.fromkeys(os.path.dirname(job.source.path.rstrip("/")) for job in jobs)
    try:
        from keyreel.graphs.cluster import connect

        with connect(settings, [*paths, *list(folders)[:200]], light=light) as driver:
            yield driver
    finally:
        helper.close_idle()


def outcomes(
    driver: "Driver", jobs: Sequence[Job], make_plan: "Callable[[Job], Plan[T]]", progress: bool
) -> "Iterator[Outcome[T]]":
    from keyreel.graphs import batch
    from keyreel.report import words
    from keyreel.report.progress import progress_bar

    with progress_bar(
        words.counted(len(jobs), "video"), sum(map(batch.weight, jobs)), progress
    ) as advance:
        yield from batch.run_jobs(driver, jobs, make_plan, advance)


def all_or_error(
    driver: "Driver", jobs: Sequence[Job], make_plan: "Callable[[Job], Plan[T]]", progress: bool
) -> dict[str, T]:
    """Every job's value by its source's path, where a score or a model would be wrong without one."""
    values = {}
    for outcome in outcomes(driver, jobs, make_plan, progress):
        if isinstance(outcome.value, KeyreelError):
            raise KeyreelError(f"{outcome.job.source.path}: {outcome.value}")
        values[outcome.job.source.path] = outcome.value
    return values
