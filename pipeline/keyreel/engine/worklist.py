"""What a nightly run has to do: its workflow's sources, set against the catalog."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from keyreel.core import files
from keyreel.core.cameras import camera_of
from keyreel.core.records import NOT_A_FILE, Source
from keyreel.core.settings import unknown
from keyreel.engine import due
from keyreel.engine.jobs import Job
from keyreel.sources.listing import Listing, list_input
from keyreel.sources.workflow import Workflow
from keyreel.stages.registry import Plan
from keyreel.store.catalog import Catalog, FileState

_DAY_S = 86_400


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
    current: int = 0
    passed_over: int = 0


def draw_up(
    workflow: Workflow, plan_for: Callable[[str], Plan], catalog: Catalog, retry: due.Retry
) -> Worklist:
    """`plan_for` gives the plan for a folder."""
    work, folders, reachable = Worklist(), dict[str, Plan](), []

    def remembered(folder: str) -> Plan:
        return folders.get(folder) or folders.setdefault(folder, plan_for(folder))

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
    used = {key for folder in folders for key in workflow.cameras_matching(folder)}
    work.notices += [
        f'[cameras."{key}"] applies to no video: {unknown("folder", key, list(folders)[:50])}'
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
    plan_for: Callable[[str], Plan],
    catalog: Catalog,
    retry: due.Retry,
) -> dict[str, str]:
    """Sort the listed files. Returns, by camera, why files that were read before cannot be examined."""
    unreachable, now = {}, time.time()
    for found in listing.sources:
        if not workflow.sources[name].takes(found.name, is_folder=found.size == NOT_A_FILE):
            work.passed_over += 1
            continue
        source = Source(f"{name}/{found.name}", found.path, found.size, found.modified)
        plan, state = plan_for(source.name.rpartition("/")[0]), states.get(source.name)
        problem = listing.problems.get(source.path)
        if problem and state and state.problem is None:
            unreachable[state.camera] = problem
        elif (reason := due.why_due(source, state, plan, True, retry, now)) is None:
            work.current += 1
        elif problem:
            work.unreadable.append((Job(source, plan, listed_by=name), problem))
        elif due.is_unsettled(source, state, now, workflow.document.settle_s):
            work.pending.append(Job(source, plan, listed_by=name))
        else:
            work.due.append(
                (Job.of(source, plan, due.candidates(catalog, source, True), name), reason)
            )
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
    with_files = {camera_of(video) for video, each in listed.items() if each.size != NOT_A_FILE}
    with_earlier_files = {state.camera for video, state in states.items() if video in listed}
    counts, gone = Counter(state.camera for state in missing), []
    for state in missing:
        causes = [cause for folder, cause in unlistable.items() if state.video.startswith(folder)]
        is_watched = workflow.sources[name].takes(state.video.partition("/")[2])
        if not is_watched or (
            state.problem and state.done == "{}" and not causes and counts[state.camera] == 1
        ):
            gone.append(
                state
            )  # a camera that is left out, or one stray file that never gave a result
        elif causes:
            unreachable[state.camera] = causes[0]
        elif state.camera not in with_files:
            unreachable[state.camera] = (
                "All its files have gone at once. Is its folder mounted? If the camera is retired, "
                "add it to the source's exclude."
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
