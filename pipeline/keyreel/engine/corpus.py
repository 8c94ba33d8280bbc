"""`--corpus`: choosing the frames of all inputs together, before each is given its share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from keyreel.core.fingerprint import fingerprint
from keyreel.engine import session
from keyreel.engine.jobs import Job, Outcome
from keyreel.stages.corpus import tasks
from keyreel.stages.corpus.stage import Candidates
from keyreel.stages.keyframes.stage import Keyframes
from keyreel.stages.registry import Plan

if TYPE_CHECKING:
    from keyreel.engine.runner import Runner


def with_shares(runner: "Runner", jobs: Sequence[Job], progress: bool) -> list[Job]:
    """The same jobs, with a plan that says which rows each is to show. One that fails here fails there too."""
    plan = jobs[0].plan
    place, stage = next((n, s) for n, s in enumerate(plan.stages) if isinstance(s, Keyframes))
    offering = Candidates(stage.settings, stage.method, tuple(stage.needs))
    first = Plan(replace(plan.request, packed_clips="none"), (*plan.stages[:place], offering))
    outcomes = session.outcomes(runner, [replace(job, plan=first) for job in jobs], progress)
    corpus, best = tasks.choose(_offers_in_order(jobs, outcomes), stage.settings)
    if corpus is None:
        return list(jobs)
    rows = (
        best["row"] if best else runner.run(tasks.by_method(corpus, stage.settings, stage.method))
    )
    shares = tasks.shares(corpus, rows)
    given = replace(stage, shares=shares, corpus=fingerprint(shares))
    final = replace(plan, stages=(*plan.stages[:place], given, *plan.stages[place + 1 :]))
    return [replace(job, plan=final) for job in jobs]


def _offers_in_order(
    jobs: Sequence[Job], outcomes: Iterator[Outcome]
) -> Iterator[tuple[str, tasks.Offer]]:
    early: dict[str, Outcome] = {}
    for job in jobs:
        while job.source.path not in early:
            outcome = next(outcomes)
            early[outcome.job.source.path] = outcome
        if offer := early.pop(job.source.path).results.get(Candidates.name):
            yield job.source.path, offer
    next(outcomes, None)  # ends the progress bar
