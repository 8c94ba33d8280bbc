"""What every computing command shares: a cluster, and a progress bar."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from keyreel.core.errors import KeyreelError
from keyreel.core.settings import ClusterSettings
from keyreel.engine.jobs import Job, Outcome
from keyreel.stages.custom.stage import Custom
from keyreel.video import helper

if TYPE_CHECKING:
    from keyreel.engine.runner import Runner

_FEW_VIDEOS = 300  # times workers, below which starting a process for each does not pay
_ALWAYS_FEW = 48
_SMALL_MATRIX_BYTES = 64 << 20
_FOLDERS_CHECKED = 200


@contextlib.contextmanager
def cluster_for(
    jobs: Sequence[Job], settings: ClusterSettings, paths: Sequence[str], heavy: bool = False
) -> Iterator["Runner"]:
    """A runner whose workers reach `paths` and these jobs' sources."""
    matrices = [job.source.size for job in jobs if job.source.is_matrix]
    plans = {job.plan for job in jobs}
    summaries = (plan.request.summary for plan in plans)
    heavy = heavy or any(each and each.features != "activity" for each in summaries)
    workers = settings.workers or os.process_cpu_count() or 1
    light = (
        not heavy
        and len(jobs) <= max(_ALWAYS_FEW, _FEW_VIDEOS / workers)
        and max(matrices, default=0) <= _SMALL_MATRIX_BYTES
    )
    helpers = min(2, workers) * (light and len(matrices) < len(jobs) and not settings.scheduler)
    helper.warm_up(helpers)
    # Folders, since a recorder may rotate any one file away.
    folders = dict.fromkeys(os.path.dirname(job.source.path.rstrip("/")) for job in jobs)
    try:
        from keyreel.engine.cluster import connect

        with connect(settings, [*paths, *list(folders)[:_FOLDERS_CHECKED]], light=light) as runner:
            yield runner
    finally:
        # A helper that has imported a user's module would not see it change.
        has_own = any(each.name == Custom.name for plan in plans for each in plan.stages)
        helper.close_idle() if has_own else helper.close_idle_soon()


def outcomes(runner: "Runner", jobs: Sequence[Job], progress: bool) -> Iterator[Outcome]:
    from keyreel.engine import pipeline
    from keyreel.engine.progress import progress_bar

    label = f"{len(jobs):,} video{'s' * (len(jobs) != 1)}"
    with progress_bar(label, sum(map(pipeline.weight, jobs)), progress) as advance:
        yield from pipeline.process(runner, jobs, advance)


def all_or_error(runner: "Runner", jobs: Sequence[Job], progress: bool) -> dict[str, Outcome]:
    """Every outcome by its source's path, where a score or a model would be wrong without one."""
    found = {}
    for outcome in outcomes(runner, jobs, progress):
        if outcome.error is not None:
            raise KeyreelError(f"{outcome.job.source.path}: {outcome.error}")
        found[outcome.job.source.path] = outcome
    return found
