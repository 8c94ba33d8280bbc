"""`keyreel.run`: the nightly job."""

import contextlib
import io
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Unpack

import msgspec

from keyreel.api import requests
from keyreel.api.options import ClusterOptions, shows_settings
from keyreel.api.output import Output, write_to
from keyreel.api.results import Results
from keyreel.core import files, settings
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.core.records import Problem
from keyreel.core.settings import ClusterSettings
from keyreel.engine import outcomes
from keyreel.engine.jobs import Job
from keyreel.engine.worklist import PlanFor, Worklist, draw_up
from keyreel.migration import outputs
from keyreel.review import words
from keyreel.review.cards import Counts
from keyreel.sources import workflow as workflows
from keyreel.sources.workflow import Workflow
from keyreel.stages.registry import Plan
from keyreel.stages.request import Request
from keyreel.store import runs
from keyreel.store.catalog import Catalog

_log = logging.getLogger("keyreel")


@shows_settings(ClusterOptions)
def run(
    workflow: files.PathLike,
    *,
    retry: bool = False,
    progress: bool = False,
    **options: Unpack[ClusterOptions],
) -> Results:
    """Do what is new or changed in a workflow's sources, and update its pages and tables.

    With `retry`, every file that failed is tried again now. The settings take the place of the file's.
    """
    with plain_errors():
        read = workflows.read(workflow)
        if options:
            cluster = settings.build(
                ClusterSettings, {"timeout_s": read.cluster.timeout_s, **options}
            )
            read = replace(read, cluster=cluster)
        plan_for = _plans_of(read)

    def work(output: Output) -> Results:
        with _logging_to(f"{output.out}/{output.log}"):
            todo = _to_do(read, plan_for, output.catalog, retry)
            if read.notify:
                from keyreel.review import notify

                notify.prepare(output.catalog, read.notify)
            _record_without_work(todo, output)
            output.process(
                [job for job, _ in todo.due], read.cluster, progress, read.exports.recap == "day"
            )
            output.remove(todo.pruned)
            new = output.new()
            record = output.publish(
                new,
                new,
                msgspec.structs.replace(read.document, notify=None),
                passed_over=todo.passed_over,
                pruned=len(output.removed),
            )
            files.write(
                f"{output.out}/{output.log.removesuffix('.log')}.json", msgspec.json.encode(record)
            )
            if read.notify:
                failures = notify.send(
                    output.catalog,
                    output.out,
                    read.notify,
                    output.run,
                    Counts.of(new),
                    output.notices,
                )
                for failure in failures:
                    output.notices.append(failure)
                    _log.info("%s", failure)
                if failures:  # for `status`
                    runs.finish(
                        output.catalog,
                        output.run,
                        msgspec.json.encode(record, enc_hook=str).decode(),
                    )
            _log.info("Finished: %s", words.tally(Counts.of(new)))
        problems = [
            r for r in new if r.status in ("partial", "failed") and r.id not in output.repeats
        ]
        return Results(output.out, new, problems, output.notices, output.removed)

    return write_to(read.out, read.store, "run", work)


def dry_run(workflow: files.PathLike, retry: bool = False) -> Iterator[str]:
    """Lines that say what `run` would do and why. Nothing is written."""
    with plain_errors():
        read = workflows.read(workflow)
        plan_for = _plans_of(read)
        todo = outputs.read(read.out, lambda catalog: _to_do(read, plan_for, catalog, retry))
    yield from (
        f"process {job.source.name}: {reason} ({_understood(job)})" for job, reason in todo.due
    )
    yield from (f"wait for {job.source.name}: still being written" for job in todo.pending)
    yield from (f"fail {job.source.name}: {problem}" for job, problem in todo.unreadable)
    yield from (f"prune {name}: its footage is gone" for name in todo.pruned.values())
    yield from todo.notices
    yield (
        f"{len(todo.due):,} to process, {len(todo.pending):,} pending, "
        f"{len(todo.pruned):,} to prune, {todo.current:,} up to date."
    )


def _to_do(workflow: Workflow, plan_for: PlanFor, catalog: Catalog, retry: bool) -> Worklist:
    todo = draw_up(workflow, plan_for, catalog, "all" if retry else "when due")
    if todo.pruned:
        from keyreel.review.marks import starred_recordings

        starred = starred_recordings(workflow.out)
        todo.pruned = {key: name for key, name in todo.pruned.items() if key not in starred}
    return todo


def _understood(job: Job) -> str:
    named = job.named
    if named.start:
        return f"camera {named.camera}, start {named.start:%Y-%m-%d %H:%M:%S %Z}".strip()
    lack = "day and month unclear: set name_time" if named.is_undecided else "no start in its name"
    return f"camera {named.camera}, {lack}"


def _plans_of(workflow: Workflow) -> PlanFor:
    """All settings and models are checked first."""
    models = tuple(
        requests.checked_model(workflow.located(path)) for path in workflow.document.models
    )
    for action, count in Counter(action for model in models for action in model.actions).items():
        if count > 1:
            raise KeyreelError(
                f"{workflow.path}: two models know '{action}'. List one of them, or rename the action."
            )

    for action in workflow.notify.actions or () if workflow.notify else ():
        if action not in (known := [each for model in models for each in model.actions]):
            raise KeyreelError(
                f"{workflow.path}, [notify]: {settings.unknown('action', action, known)}"
            )
    vision = requests.vision_of(workflow.vision)

    @cache
    def plan_for(cameras: tuple[str, ...]) -> Plan:
        summary, camera = workflow.settings_for(cameras)
        request = Request(
            store=workflow.store,
            out=workflow.out,
            camera=camera,
            exports=workflow.exports,
            models=models,
            threshold=workflow.search.threshold,
            vision=vision,
            timeout_s=workflow.cluster.timeout_s,
            packed_clips="all",
        )
        try:
            return Plan.of(requests.with_summary(request, summary))
        except KeyreelError as error:
            raise KeyreelError(f"{', '.join([workflow.path, *cameras])}: {error}") from None

    for cameras in ((), *((key,) for key in workflow.document.cameras)):
        plan_for(cameras)
    return lambda folder, camera: plan_for(workflow.cameras_matching(folder, camera))


def _record_without_work(todo: Worklist, output: Output) -> None:
    _log.info(
        "%d to process, %d pending, %d up to date", len(todo.due), len(todo.pending), todo.current
    )
    output.notices += todo.notices
    for notice in output.notices:
        _log.info("%s", notice)
    for recording in output.catalog.with_ids(todo.gone):
        outcomes.mark_gone(output.catalog, recording, output.run)
    for job in todo.pending:
        output.note(
            job, Problem(message="Still being written. A later run will read it.", pending=True)
        )
    for job, problem in todo.unreadable:
        output.note(job, Problem(message=problem, retryable=True))


@contextlib.contextmanager
def _logging_to(path: str) -> Iterator[None]:
    """A local log grows as the run goes; one on S3 is written when the run ends."""
    text = io.StringIO()
    files.write(path, b"")
    handler: logging.Handler = (
        logging.StreamHandler(text)
        if files.is_remote(path)
        else logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # the run itself reports a full disk
    level = _log.level
    _log.setLevel(logging.INFO)
    _log.addHandler(handler)
    try:
        yield
    except BaseException as error:
        _log.info("Stopped: %s", error if isinstance(error, Exception) else "by a signal")
        raise
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)
        with contextlib.suppress(Exception):
            handler.close()
            if files.is_remote(path):
                files.write(path, text.getvalue().encode(errors="backslashreplace"))
