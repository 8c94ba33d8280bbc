"""What a nightly run has to do: its workflow's sources, set against the catalog."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from keyreel.core import files
from keyreel.core.naming import Naming
from keyreel.core.records import NOT_A_FILE, Named, Source
from keyreel.core.settings import unknown
from keyreel.engine import due
from keyreel.engine.jobs import Job
from keyreel.sources.listing import Listing, list_input
from keyreel.sources.workflow import Workflow
from keyreel.stages.registry import Plan
from keyreel.store.catalog import Catalog, FileState

_DAY_S = 86_400
PlanFor = Callable[[str, str], Plan]
"""Gives the plan for a folder and a camera."""


@dataclass
class Worklist:
    due: list[tuple[Job, str]] = field(default_factory=list)
    """Each with the reason."""
    pending: list[Job] = field(default_factory=list)
    unreadable: list[tuple[Job, str]] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    """The ids of recordings whose files have gone since the last run."""
    pruned: dict[str, str] = field(default_factory=dict)
    """Names by id."""
    notices: list[str] = field(default_factory=list)
    cameras: set[str] = field(default_factory=set)
    """Those with files that are not up to date."""
    current: int = 0
    passed_over: int = 0


def draw_up(workflow: Workflow, plan_for: PlanFor, catalog: Catalog, retry: due.Retry) -> Worklist:
    work, plans, reachable = Worklist(), dict[tuple[str, str], Plan](), []

    def remembered(*place: str) -> Plan:
        folder, camera = place
        return plans.get((folder, camera)) or plans.setdefault((folder, camera), plan_for(*place))

    for name, source in workflow.sources.items():
        path = workflow.located(source.path)
        listing = list_input(path)
        work.passed_over += listing.passed_over
        if path in listing.problems or not listing.sources:
            cause = listing.problems.get(path, "It holds no videos. Is it mounted?")
            work.notices.append(
                f"Source {name} ({files.printable(path)}): {cause} Its earlier results are kept."
            )
            continue
        reachable.append(f"{name}/")
        states = catalog.listed(name)
        unreachable = _add_files(work, workflow, name, listing, states, remembered, catalog, retry)
        _add_missing(work, workflow, name, listing, states, unreachable, catalog)
    used = {key for place in plans for key in workflow.cameras_matching(*place)}
    cameras = sorted({camera for _, camera in plans} - {""})[:50]
    work.notices += [
        f'[cameras."{key}"] applies to no video: {unknown("camera", key, cameras)}'
        for key in workflow.document.cameras
        if key not in used and key.startswith(tuple(reachable))
    ]
    work.due.sort(
        key=lambda each: each[1] != "new"
    )  # tonight's footage does not wait for old to be redone
    return work


def _add_files(
    work: Worklist,
    workflow: Workflow,
    name: str,
    listing: Listing,
    states: dict[str, FileState],
    plan_for: PlanFor,
    catalog: Catalog,
    retry: due.Retry,
) -> dict[str, str]:
    """Sort the listed files. Returns, by camera, why files that were read before cannot be examined."""
    unreachable, now = {}, time.time()
    naming = Naming([each.name for each in listing.sources])
    lacking = due.lacking_files(catalog, name, workflow.out)

    def understood(found: Source, folder: str) -> tuple[Named, Plan]:
        """A camera's table may hold a pattern, and that may name another camera."""
        usual = plan_for(folder, "").request.camera.name_time
        named = naming.of(found.name, found.modified, usual, name)
        if (pattern := plan_for(folder, named.camera).request.camera.name_time) != usual:
            named = naming.of(found.name, found.modified, pattern, name)
        return named, plan_for(folder, named.camera)

    for found in listing.sources:
        if not workflow.sources[name].takes(found.name, is_folder=found.size == NOT_A_FILE):
            work.passed_over += 1
            continue
        source = Source(f"{name}/{found.name}", found.path, found.size, found.modified)
        folder, state = source.name.rpartition("/")[0], states.get(source.name)
        problem = listing.problems.get(source.path)
        if problem and state and state.problem is None:
            unreachable[state.camera] = problem
            continue
        # Most files are up to date, and their names need not be read again.
        is_current = state and not due.why_due(
            source, state, plan_for(folder, state.camera), True, retry, now
        )
        if state and is_current and due.UNDECIDED not in state.done and source.name not in lacking:
            work.current += 1
            continue
        named, plan = understood(found, folder)
        work.cameras.add(named.camera)
        reason = due.why_due(source, state, plan, True, retry, now)
        if not reason and source.name in lacking and state and not state.problem:
            reason = "a picture or an export was deleted"
        if (
            state
            and not reason
            and (
                state.camera != named.camera
                or (is_current and named.start and due.UNDECIDED in state.done)
            )
        ):
            reason = "its name is now understood"
        if reason is None:
            work.current += 1
        elif problem:
            work.unreadable.append((Job(source, plan, (), name, named), problem))
        elif due.is_unsettled(source, state, now, workflow.document.settle_s):
            work.pending.append(Job(source, plan, (), name, named))
        else:
            earlier = due.candidates(catalog, source, True) if catalog.knows(source.name) else ()
            work.due.append((Job.of(source, plan, earlier, name, named), reason))
    return unreachable


def _add_missing(
    work: Worklist,
    workflow: Workflow,
    name: str,
    listing: Listing,
    states: dict[str, FileState],
    unreachable: dict[str, str],
    catalog: Catalog,
) -> None:
    """Tell footage that was rotated away from a camera that is out of reach, and find what to prune."""
    listed = {f"{name}/{each.name}": each for each in listing.sources}
    missing = [state for video, state in states.items() if video not in listed]
    unlistable = {
        f"{v}/": listing.problems[s.path] for v, s in listed.items() if s.size == NOT_A_FILE
    }
    with_earlier_files = {state.camera for video, state in states.items() if video in listed}
    with_files, dismissed = with_earlier_files | work.cameras, catalog.dismissed()
    counts, gone = Counter(state.camera for state in missing), []
    for state in missing:
        causes = [cause for folder, cause in unlistable.items() if state.video.startswith(folder)]
        is_watched = workflow.sources[name].takes(state.video.partition("/")[2])
        is_retired = state.camera in dismissed and state.camera not in with_files
        if (
            not is_watched
            or is_retired
            or (state.problem and state.done == "{}" and not causes and counts[state.camera] == 1)
        ):
            gone.append(
                state
            )  # a camera that is left out, or one stray file that never gave a result
        elif causes:
            unreachable[state.camera] = causes[0]
        elif state.camera not in with_files:
            unreachable[state.camera] = (
                "All its files have gone at once. Is its folder mounted? If the camera is retired, "
                "use keyreel dismiss."
            )
        else:
            gone.append(state)
    work.gone += [state.id for state in gone]
    work.notices += [
        f"Camera {camera}: {cause} Its earlier results are kept."
        for camera, cause in unreachable.items()
    ]
    if (days := workflow.document.prune_after_days) is not None:
        # A recorder may be writing to an empty mount point, so one more run must see those files gone.
        held = unreachable.keys() | ({state.camera for state in gone} - with_earlier_files)
        before = time.time() - days * _DAY_S if days else float("inf")
        old = catalog.older_than(name, before, [state.id for state in gone])
        returned = {each.id for job, _ in work.due for each in job.earlier}
        work.pruned |= {
            key: video for key, video, camera in old if camera not in held and key not in returned
        }
