"""The one place that decides whether a file needs work, and why."""

import functools
import posixpath
from typing import Literal

import msgspec

from keyreel.core import files
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Recording, Source, thumbnail_of
from keyreel.stages.registry import Plan
from keyreel.store import packs
from keyreel.store.catalog import Catalog, FileState

Retry = Literal["when due", "retryable", "all"]
"""Which failures are tried again: by the nightly schedule, all that are transient, or all."""
CLOCK, DAY_RECAP = "clock", "day recap"
UNDECIDED = "date order"
"""Is on record among the fingerprints while a name's day and month cannot be told apart."""
_DAY_S = 86_400
_NIGHTLY_RETRIES = 3
_MOST_DOUBLINGS = 6


@functools.lru_cache(maxsize=4096)
def wanted(plan: Plan, is_nightly: bool) -> dict[str, str]:
    """The fingerprints that a recording must have on record to be up to date."""
    found = {s.name: plan.fingerprints[s.name] for s in plan.stages if not s.is_intermediate}
    camera = plan.request.camera
    if is_nightly or any(camera.clock_settings):  # otherwise a call leaves the clock alone
        found[CLOCK] = fingerprint(camera.clock_settings)
    if plan.request.exports.recap == "day":
        found[DAY_RECAP] = ""
    return found


def why_due(
    source: Source, state: FileState | None, plan: Plan, is_nightly: bool, retry: Retry, now: float
) -> str | None:
    """Why this file needs work, or None. `state` is what is on record under its name."""
    if state is None:
        return "new"
    problem = state.decoded_problem()
    if problem and problem.pending:
        return "was pending"
    if state.stamp != source.stamp:
        return "file changed" if state.stamp else "read by an earlier release"
    if problem is None:
        return (
            "file changed"
            if state.file != "present"
            else _what_changed(state.done, plan, is_nightly)
        )
    if problem.plan != fingerprint(wanted(plan, is_nightly)):
        return "settings changed"
    # A transient failure is tried on the next runs, then after a week, and ever more rarely.
    doublings = min(problem.attempts - _NIGHTLY_RETRIES, _MOST_DOUBLINGS)
    rest_s = 0 if doublings < 0 or retry != "when due" else 7 * _DAY_S * 2**doublings
    if retry == "all" or (problem.retryable and now >= problem.tried + rest_s):
        return f"failed {problem.attempts} time{'s' * (problem.attempts > 1)} before"
    return None


@functools.lru_cache(maxsize=4096)
def _what_changed(done: str, plan: Plan, is_nightly: bool) -> str | None:
    on_record = msgspec.json.decode(done)
    changed = {
        name for name, each in wanted(plan, is_nightly).items() if on_record.get(name) != each
    }
    if not changed or (
        plan.request.camera.quick and not _what_changed(done, plan.thorough, is_nightly)
    ):
        return None
    return (
        "models changed"
        if changed <= {"points", "tokens", "actions", "evidence"}
        else "settings changed"
    )


def is_unsettled(source: Source, state: FileState | None, now: float, settle_s: float) -> bool:
    """A recorder's clock may be ahead of ours, so a file has also settled once we saw it stay the same."""
    if state is not None and state.stamp == source.stamp:
        problem = state.decoded_problem()
        if problem is None or not problem.pending or now - problem.tried >= settle_s:
            return False
    return settle_s > 0 and now - source.modified < settle_s


def candidates(catalog: Catalog, source: Source, is_nightly: bool) -> list[Recording]:
    """The recordings that this file may be, the likeliest first.

    A single call names a file by the folder that it was given, so there the path counts too.
    """
    path = files.printable(source.path)
    found = catalog.of_file(source.name, "" if is_nightly else path)
    return sorted(
        found,
        key=lambda r: (r.file in ("gone", "replaced"), r.path != path, r.video != source.name),
    )


def lacks_files(recording: Recording, out: str) -> bool:
    """Whether a picture, an export or the features have been deleted."""
    pictures = (files.exists(files.under(out, each)) for each in recording.files())
    return not (all(pictures) and all(map(packs.exists, recording.groups_under(out)[:1])))


def lacking_files(catalog: Catalog, source: str, out: str) -> set[str]:
    """The names of a source's videos of which a picture or an export has been deleted."""
    needed = [(video, f"{out}/{path}") for video, path in catalog.pictures(source)]
    if needed and files.is_remote(out):
        tops = {path[len(out) + 1 :].partition("/")[0] for _, path in needed}
        present = {path for top in tops for path in files.all_under(f"{out}/{top}")}
    else:
        folders = {posixpath.dirname(path) for _, path in needed}
        present = {f"{folder}/{name}" for folder in folders for name in files.names_in(folder)}
    thumbnails = (
        (video, thumbnail_of(path)) for video, path in needed if path.startswith(f"{out}/stills/")
    )
    return {video for video, path in (*needed, *thumbnails) if path not in present}
