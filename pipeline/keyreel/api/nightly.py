"""`keyreel.run`: the nightly job."""

import contextlib
import io
import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import msgspec

from keyreel import files, settings
from keyreel import workflow as workflows
from keyreel.api import session
from keyreel.api.agenda import Agenda, Orders, draw_up
from keyreel.api.output import Output, writing
from keyreel.api.results import Results
from keyreel.records import Source
from keyreel.report import words
from keyreel.report.cards import Counts
from keyreel.settings import ClusterSettings
from keyreel.store.ledger import Ledger, Recipe, stamp_of

RUNS = "runs"
_log = logging.getLogger("keyreel")


def run(workflow: files.PathLike, *, progress: bool = False, **cluster_options: Any) -> Results:
    """Do what is new or changed in a workflow's sources, and update its page and tables.

    `cluster_options`, such as `workers` or `scheduler`, take the place of the file's.
    """
    with session.plain_errors():
        plan = workflows.read(workflow)
        if cluster_options:
            plan = replace(
                plan,
                cluster=settings.build(
                    ClusterSettings, {"timeout_s": plan.cluster.timeout_s} | cluster_options
                ),
            )
        orders = Orders(plan)
    with writing(orders.out, orders.store) as output:
        record = f"{output.out}/{RUNS}/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
        output.ledger.mark_nightly()
        with _logging_to(f"{record}.log"):
            output.day_recaps = plan.exports.recap == "day"
            agenda = draw_up(plan, orders, output.ledger)
            known = _known_troubles(agenda, output)
            _carry_out(agenda, output, plan.cluster, progress)
            summary = output.publish(
                output.new, plan.document, passed_over=agenda.passed_over, pruned=len(agenda.pruned)
            )
            files.write(f"{record}.json", msgspec.json.encode(summary))
            _log.info("Finished: %s", words.tally(Counts.of(output.new)))
    problems = [
        result
        for result in output.new
        if result.status in ("partial", "failed") and known.get(result.video) != result.status
    ]
    return Results(output.out, output.new, problems, output.notices)


def dry_run(workflow: files.PathLike) -> Iterator[str]:
    """Lines that say what `run` would do and why. Nothing is written."""
    with session.plain_errors():
        plan = workflows.read(workflow)
        orders = Orders(plan)
        agenda = draw_up(plan, orders, Ledger(orders.out))
    yield from (f"process {job.source.name}: {reason}" for job, reason in agenda.due)
    yield from (f"wait for {job.source.name}: still being written" for job in agenda.pending)
    yield from (f"fail {job.source.name}: {problem}" for job, problem in agenda.unreadable)
    yield from (f"prune {name}: its footage is gone" for name in agenda.pruned)
    yield from agenda.notices
    yield (
        f"{len(agenda.due):,} to process, {len(agenda.pending):,} pending, "
        f"{len(agenda.pruned):,} to prune, {agenda.current:,} up to date."
    )


def _known_troubles(agenda: Agenda, output: Output) -> dict[str, str]:
    """The status that each unchanged file had before, so that only news fails the run."""
    entries = (
        (job.source, output.ledger.entries.get(job.source.name))
        for job, _ in (*agenda.due, *agenda.unreadable)
    )
    return {
        source.name: entry.status
        for source, entry in entries
        if entry and entry.stamp == stamp_of(source) and source.name not in output.unannounced
    }


def _carry_out(agenda: Agenda, output: Output, cluster: ClusterSettings, progress: bool) -> None:
    _log.info(
        "%d to process, %d pending, %d up to date",
        len(agenda.due),
        len(agenda.pending),
        agenda.current,
    )
    output.notices += agenda.notices
    for notice in agenda.notices:
        _log.info("%s", notice)
    for job in agenda.pending:
        entry = output.ledger.entries.get(job.source.name)
        if entry is None or entry.stamp != stamp_of(job.source):  # keep when it was first seen so
            output.note(job, "pending", "Still being written. A later run will read it.")
    for job, problem in agenda.unreadable:
        output.note(job, "failed", problem)
    for result in agenda.overtaken:
        message = "It changed and was then removed. These results are from before the change."
        output.ledger.put(
            Source(result.video, result.path, 0, 0.0),
            Recipe(None, None),
            msgspec.structs.replace(result, status="partial", message=message),
        )
    for name in (*agenda.forgotten, *agenda.pruned):
        files.remove_tree(f"{output.store}/{files.slug(name)}")
        output.ledger.drop(name, delete_files=True)
    output.process([job for job, _ in agenda.due], cluster, progress)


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
