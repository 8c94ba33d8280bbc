"""Many inputs in one schedule, with their retries. One bad input costs that input alone."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from keyreel.core.errors import DamagedStoreError, DecoderError, TransientError
from keyreel.core.steps import Step, Steps, new_group, task
from keyreel.engine import graph
from keyreel.engine.decoding import DECODING_SHARE
from keyreel.engine.graph import Failure, Results
from keyreel.engine.jobs import Job, Outcome
from keyreel.engine.opening import CLIP_S, Opened, open_input
from keyreel.engine.runner import Runner
from keyreel.stages.registry import Plan

_log = logging.getLogger("keyreel")
_BATCH_FILES, _BATCH_BYTES = 32, 32 << 20
_BATCHES_PER_THREAD = 2  # batches shrink towards the end, so that workers finish together
_FIXED_COST_BYTES = 100_000  # of footage that take as long as any file does
_REBUILDS = 4


@dataclass(frozen=True)
class _Attempt:
    job: Job
    damaged: tuple[str, ...] = ()
    is_retry: bool = False


type _Finished = list[tuple[_Attempt, Opened | None, Results | Failure]]


def weight(job: Job) -> int:
    return job.source.size + _FIXED_COST_BYTES


def process(
    runner: Runner, jobs: Sequence[Job], advance: Callable[[float], None]
) -> Iterator[Outcome]:
    """Each job's outcome as it ends. `advance` is told of progress, in the units of `weight`."""
    plans = {
        plan: runner.run(_prepared(plan, jobs)) for plan in dict.fromkeys(job.plan for job in jobs)
    }
    runner.check_resources([stage for plan in plans for stage in plan.stages])
    batches, follow_ups = _batches(jobs, runner), deque[Steps[_Finished]]()
    reported: dict[str, float] = {}
    has_enough = len(jobs) >= 2 * runner.threads  # for each clip to be left to one worker

    def run_batch(attempts: list[_Attempt]) -> Steps[_Finished]:
        calls = tuple(
            (replace(each.job, plan=plans[each.job.plan]), each.damaged[-1:]) for each in attempts
        )
        label = attempts[0].job.source.name if len(attempts) == 1 else f"{len(attempts)} files"
        node = task(_open_all, calls, has_enough, key=(new_group("index"), label))
        try:
            (all_opened,), (future,) = yield Step([node], [node])
            opened = {
                place: each for place, each in enumerate(all_opened) if isinstance(each, Opened)
            }
            clips = {
                place: each
                for place, each in opened.items()
                if has_enough and each.context.duration_s < CLIP_S
            }
            results = (yield from graph.for_clips(clips, future)) if clips else []
        except Exception as error:
            return [(each, None, graph.as_failure(error)) for each in attempts]
        follow_ups.extend(
            run_video(attempts[at], each) for at, each in opened.items() if at not in clips
        )
        failed = [
            (attempts[at], None, each) for at, each in enumerate(all_opened) if at not in opened
        ]
        return [
            *failed,
            *((attempts[at], clips[at], each) for at, each in zip(clips, results, strict=True)),
        ]

    def run_video(attempt: _Attempt, opened: Opened) -> Steps[_Finished]:
        path = attempt.job.source.path
        is_shown = "decode" in opened.due and path not in reported
        if is_shown:
            reported[path] = DECODING_SHARE * weight(attempt.job)
        try:
            return [
                (
                    attempt,
                    opened,
                    (yield from graph.for_video(opened, weight(attempt.job) * is_shown)),
                )
            ]
        except Exception as error:
            return [(attempt, opened, graph.as_failure(error))]

    def next_steps() -> Steps[_Finished] | None:
        if follow_ups:
            return follow_ups.popleft()
        return run_batch(batch) if (batch := next(batches, None)) else None

    for finished in runner.run_all(next_steps, advance):
        for attempt, opened, found in finished:
            if isinstance(found, Exception) and (again := _next_attempt(attempt, found)):
                _log.info("%s: trying again: %s", attempt.job.source.name, found)
                follow_ups.append(run_batch([again]))
                continue
            advance(weight(attempt.job) - reported.pop(attempt.job.source.path, 0))
            yield _outcome(attempt.job, opened, found)


def _prepared(plan: Plan, jobs: Sequence[Job]) -> Steps[Plan]:
    sources, stages = [job.source for job in jobs], []
    for stage in plan.stages:
        stages.append((yield from stage.prepare(plan.request, sources)))
    return replace(plan, stages=tuple(stages))


def _batches(jobs: Sequence[Job], runner: Runner) -> Iterator[list[_Attempt]]:
    """Neighbouring small files with one plan are probed together, while there are enough to go round."""
    batch: list[_Attempt] = []
    for place, job in enumerate(jobs):
        left = len(jobs) - place + len(batch)
        most = min(_BATCH_FILES, 1 + left // (_BATCHES_PER_THREAD * runner.threads))
        size = job.source.size + sum(each.job.source.size for each in batch)
        if batch and (
            len(batch) >= most or size > _BATCH_BYTES or job.plan is not batch[0].job.plan
        ):
            yield batch
            batch = []
        batch.append(_Attempt(job))
    if batch:
        yield batch


def _open_all(calls: Sequence[tuple[Job, Sequence[str]]], may_hold: bool) -> list[Opened | Failure]:
    return [graph.attempt(open_input, *each, may_hold) for each in calls]


def _next_attempt(attempt: _Attempt, failure: Exception) -> _Attempt | None:
    if isinstance(failure, DamagedStoreError) and len(attempt.damaged) < _REBUILDS:
        return replace(attempt, damaged=(*attempt.damaged, failure.path))
    is_transient = isinstance(failure, TransientError) and not isinstance(failure, DecoderError)
    return _Attempt(attempt.job, is_retry=True) if is_transient and not attempt.is_retry else None


def _outcome(job: Job, opened: Opened | None, found: Results | Failure) -> Outcome:
    identity = opened.identity if opened else None
    if isinstance(found, DamagedStoreError):
        message = (
            f"{found.path} is still corrupt after {_REBUILDS} rebuilds. Check the store's disk."
        )
        return Outcome(job, identity, error=TransientError(message))
    return (
        Outcome(job, identity, error=found)
        if isinstance(found, Exception)
        else Outcome(job, identity, found)
    )
