"""What a nightly run has to do, and why: its sources set against the ledger."""

import time
from collections import Counter
from dataclasses import dataclass, field

from keyreel import files, inputs
from keyreel.api import orders
from keyreel.errors import KeyreelError
from keyreel.graphs.job import Job, Order
from keyreel.records import Source, VideoResult
from keyreel.settings import unknown
from keyreel.store.ledger import Entry, Ledger, Recipe, stamp_of
from keyreel.workflow import Workflow

_DAY_S = 86_400
_NIGHTLY_RETRIES = 3


@dataclass
class Agenda:
    due: list[tuple[Job, str]] = field(default_factory=list)
    """Each with the reason."""
    pending: list[Job] = field(default_factory=list)
    unreadable: list[tuple[Job, str]] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)
    """Files that went away before anything was made of them."""
    overtaken: list[VideoResult] = field(default_factory=list)
    """Files that changed after they were read, and went away before they were read again."""
    pruned: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    current: int = 0
    passed_over: int = 0


class Orders:
    """The order for each folder of a workflow. Making it checks the settings and the models."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow, document = workflow, workflow.document
        self.out = workflow.located(document.out)
        self.store = workflow.located(document.store) if document.store else f"{self.out}/store"
        self._models = tuple(orders.model_file(workflow.located(path)) for path in document.models)
        for action, count in Counter(
            action for model in self._models for action in model.actions
        ).items():
            if count > 1:
                raise KeyreelError(
                    f"{workflow.path}: two models know '{action}'. List one of them, or rename the action."
                )
        self._by_cameras: dict[tuple[str, ...], tuple[Order, Recipe]] = {}
        self.by_folder: dict[str, tuple[Order, Recipe]] = {}
        for cameras in ((), *((key,) for key in document.cameras)):
            self._make(cameras)

    def for_folder(self, folder: str) -> tuple[Order, Recipe]:
        if folder not in self.by_folder:
            self.by_folder[folder] = self._make(self._workflow.cameras_matching(folder))
        return self.by_folder[folder]

    def _make(self, cameras: tuple[str, ...]) -> tuple[Order, Recipe]:
        if cameras not in self._by_cameras:
            workflow = self._workflow
            summary, camera = workflow.settings_for(cameras)
            order = Order(
                self.store,
                self.out,
                camera,
                exports=workflow.exports,
                models=self._models,
                timeout_s=workflow.cluster.timeout_s,
            )
            try:
                order = orders.with_summary(order, summary)
            except KeyreelError as error:
                raise KeyreelError(f"{', '.join([workflow.path, *cameras])}: {error}") from None
            self._by_cameras[cameras] = order, orders.recipe_of(order)
        return self._by_cameras[cameras]


def draw_up(workflow: Workflow, all_orders: Orders, ledger: Ledger) -> Agenda:
    agenda, now = Agenda(), time.time()
    listed: set[str] = set()
    reachable, hidden = [], []
    for name, source in workflow.sources.items():
        path = workflow.located(source.path)
        listing = inputs.list_input(path)
        agenda.passed_over += listing.passed_over
        if path in listing.problems or not listing.sources:
            cause = listing.problems.get(path, "It holds no videos. Is it mounted?")
            agenda.notices.append(
                f"Source {name} ({files.printable(path)}): {cause} Its earlier results are kept."
            )
            continue
        reachable.append(f"{name}/")
        for found in listing.sources:
            full_name = f"{name}/{found.name}"
            listed.add(full_name)
            if found.path in listing.problems:
                hidden.append(f"{full_name}/")
            if not source.takes(found.name, is_folder=found.path in listing.problems):
                agenda.passed_over += 1
                continue
            order, recipe = all_orders.for_folder(full_name.rpartition("/")[0])
            entry, problem = ledger.entries.get(full_name), listing.problems.get(found.path)
            reason = _reason(found, entry, recipe, now)
            if not reason:
                agenda.current += 1
                continue
            job = Job(Source(full_name, found.path, found.size, found.modified), order)
            if problem and entry and entry.status in ("ok", "partial"):
                agenda.notices.append(f"{full_name}: {problem} Its earlier results are kept.")
            elif problem:
                agenda.unreadable.append((job, problem))
            elif _is_unsettled(found, entry, now, workflow.document.settle_s):
                agenda.pending.append(job)
            else:
                agenda.due.append((job, reason))
    _check_cameras(workflow, all_orders, tuple(reachable), agenda)
    # What lies in a folder that could not be listed is not known to be gone.
    gone = [
        name
        for name in ledger.entries.keys() - listed
        if name.startswith(tuple(reachable)) and not name.startswith(tuple(hidden))
    ]
    _tidy(sorted(gone), ledger, workflow.document.prune_after_days, now, agenda)
    return agenda


def _reason(source: Source, entry: Entry | None, recipe: Recipe, now: float) -> str:
    """Why this file needs work; nothing if it does not."""
    if entry is None:
        return "new"
    if reason := entry.why_outdated(source, recipe):
        return reason
    # A failure that may pass is tried on the next runs, then after a week, and ever more rarely.
    rest_s = (
        0
        if entry.attempts < _NIGHTLY_RETRIES
        else 7 * _DAY_S * 2 ** min(entry.attempts - _NIGHTLY_RETRIES, 6)
    )
    return (
        f"failed {entry.attempts} times, for a reason that may pass"
        if entry.attempts and now >= entry.tried + rest_s
        else ""
    )


def _is_unsettled(source: Source, entry: Entry | None, now: float, settle_s: float) -> bool:
    """A recorder's clock may be ahead of ours, so a file has also settled once we saw it stay the same."""
    unchanged = entry is not None and entry.stamp == stamp_of(source)
    if (
        entry is not None
        and unchanged
        and (entry.status != "pending" or now - entry.tried >= settle_s)
    ):
        return False
    return settle_s > 0 and now - source.modified < settle_s


def _check_cameras(
    workflow: Workflow, all_orders: Orders, reachable: tuple[str, ...], agenda: Agenda
) -> None:
    used = {key for folder in all_orders.by_folder for key in workflow.cameras_matching(folder)}
    for key in workflow.document.cameras:
        if key not in used and key.startswith(reachable):
            agenda.notices.append(
                f'[cameras."{key}"] applies to no video: '
                + unknown("folder", key, list(all_orders.by_folder)[:50])
            )


def _tidy(
    gone: list[str], ledger: Ledger, prune_after_days: float | None, now: float, agenda: Agenda
) -> None:
    """Of the files that reachable sources no longer hold, which are to be dropped."""
    unfinished = [
        name
        for name in gone
        if ledger.entries[name].status == "pending" or ledger.entries[name].attempts
    ]
    for result in ledger.results(unfinished):
        if result.summary is None:
            agenda.forgotten.append(result.video)
        elif result.status == "pending":
            agenda.overtaken.append(result)
    if prune_after_days is not None:
        last_day = time.strftime("%Y-%m-%d", time.gmtime(max(0, now - prune_after_days * _DAY_S)))
        agenda.pruned = [
            name
            for name in gone
            if ledger.entries[name].shard[-10:] < last_day or not prune_after_days
        ]
