"""Putting outcomes on record. A failure never replaces a success, and new footage never the old."""

import math
import posixpath
import time

from msgspec.structs import replace

from keyreel.core import files, name_pattern
from keyreel.core.captions import Caption
from keyreel.core.errors import TransientError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.naming import Naming
from keyreel.core.records import NOT_A_FILE, Clock, Problem, Recording, merged
from keyreel.engine import clocks, due
from keyreel.engine.jobs import Identity, Job, Outcome
from keyreel.engine.status import with_status
from keyreel.store.catalog import Catalog


def record(catalog: Catalog, outcome: Outcome, run: int) -> tuple[Recording | None, Recording]:
    """Returns the recording as it was, if it was on record, and as it is."""
    job, identity, error = outcome.job, outcome.identity, outcome.error
    problem = None
    if error is not None:
        problem = Problem(
            message=files.printable(str(error)), retryable=isinstance(error, TransientError)
        )
    if identity is None:
        assert problem is not None
        return record_problem(catalog, job, problem, run)
    before = next(catalog.with_ids([identity.id]), None)
    recording = _as_read(before or _new(job, identity.id, identity.video), job, identity)
    recording = (
        _with_problem(recording, before, job, problem)
        if problem
        else _with_firsts(_with_results(recording, outcome), before, run)
    )
    return before, _put(catalog, job, recording, run)


def record_problem(
    catalog: Catalog, job: Job, problem: Problem, run: int
) -> tuple[Recording | None, Recording]:
    """For a file whose content is not known: it is pending, or could not be opened."""
    source, path = job.source, files.printable(job.source.path)

    def is_this_file(each: Recording) -> bool:
        is_unread_namesake = not each.duration_s and each.source == job.listed_by != ""
        return each.path == path or each.bytes == source.size > 0 or is_unread_namesake

    found = due.candidates(catalog, source, bool(job.listed_by))
    before = next((each for each in found if _is_listed(each) and is_this_file(each)), None)
    has_changed = before is not None and (before.file != "present" or before.stamp != source.stamp)
    is_no_video = not (problem.pending or problem.retryable)
    if before and (has_changed and is_no_video if before.duration_s else _has_shrunk(before, job)):
        before = None  # the file now holds something else
    if before and before.duration_s:
        recording = replace(
            before, stamp=source.stamp, file="unverified" if has_changed else "present"
        )
    else:
        recording = replace(
            before or _new(job, fingerprint(source.name, source.stamp), source.name),
            path=path,
            file="present",
            stamp=source.stamp,
            bytes=source.size,
            modified=source.modified or time.time(),
        )
        recording = _with_clock(recording, job, "")
    return before, _put(catalog, job, _with_problem(recording, before, job, problem), run)


def mark_gone(
    catalog: Catalog, recording: Recording, run: int, *, is_replaced: bool = False
) -> None:
    """Its file is gone, or holds other footage."""
    if recording.bytes == NOT_A_FILE:
        catalog.remove(recording)
        return
    problem, is_unverified = recording.problem, recording.file == "unverified"
    if is_unverified and is_replaced:
        problem = None  # it was the new footage that could not be read
    elif is_unverified:
        problem = Problem(message="Its file changed, and went before it could be read again.")
    elif problem and problem.pending:
        problem = Problem(
            message="Its file was removed or renamed before it could be read. Keep footage for longer."
        )
    after = with_status(
        replace(recording, file="replaced" if is_replaced else "gone", problem=problem)
    )
    is_news = problem is not None and problem != recording.problem
    is_shown = is_news or is_replaced or recording.status != "ok" or is_unverified
    catalog.put(replace(after, run=run) if is_news else after, is_news=is_news, is_shown=is_shown)


def _new(job: Job, unique: str, video: str) -> Recording:
    folder = files.slug(video, unique)
    return Recording(
        id=unique,
        video=video,
        camera=job.named.camera,
        path="",
        folder=folder,
        first_seen=time.time(),
    )


def _is_listed(recording: Recording) -> bool:
    return recording.file in ("present", "unverified")


def _has_shrunk(unread: Recording, job: Job) -> bool:
    """A file that was never read is taken for the same one for as long as it does not shrink."""
    return bool(job.source.modified) and job.source.size < unread.bytes


def _as_read(recording: Recording, job: Job, identity: Identity) -> Recording:
    source, footage, out = job.source, identity.footage, job.plan.request.out
    if recording.content != identity.content and (recording.content or not recording.duration_s):
        # It is new or has grown. An empty fingerprint marks a result of the shorter file.
        recording = replace(
            recording, modified=source.modified, unread=(), done=dict.fromkeys(recording.done, "")
        )
    group = identity.group.removeprefix(f"{out}/")
    is_main = job.plan.request.summary is not None or recording.summary is None
    recording = replace(
        recording,
        path=files.printable(source.path),
        file="present",
        stamp=source.stamp,
        bytes=source.size,
        content=identity.content,
        store=posixpath.basename(group) if is_main else recording.store,
        groups=tuple(dict.fromkeys([group, *recording.groups])),
        duration_s=round(identity.duration_s, 3),
    )
    if footage is not None:
        unread = ((round(start, 3), round(end, 3)) for start, end in footage.unread)
        recording = replace(
            recording,
            size=footage.size,
            codec=footage.codec,
            origin_s=footage.origin_s,
            unread=merged([*recording.unread, *unread]),
        )
    return _with_clock(recording, job, identity.created)


def _with_clock(recording: Recording, job: Job, created: str) -> Recording:
    """A single call that says nothing of clocks keeps what an earlier one said."""
    settings, named = job.plan.request.camera, job.named
    is_own_name = job.source.name == recording.video
    if not job.listed_by and recording.started and not any(settings.clock_settings):
        return recording
    earlier = Recording(id="", video="", camera="", path="") if job.listed_by else recording
    timed = replace(
        recording,
        camera=named.camera if is_own_name else recording.camera,
        name_time=settings.name_time or earlier.name_time,
        timezone=settings.timezone or earlier.timezone,
        clock=Clock(
            created=created,
            name_timezone=settings.name_timezone or earlier.clock.name_timezone,
            offset_s=settings.clock_offset_s or earlier.clock.offset_s,
        ),
        done={name: each for name, each in recording.done.items() if name != due.UNDECIDED},
    )
    start = named.start
    if timed.name_time and not named.fits_pattern:  # an earlier call's pattern, or its longer name
        start = name_pattern.read(timed.name_time, recording.video)[0] or start
    if start is None and not is_own_name:
        start = Naming([recording.video]).of(recording.video, recording.modified).start
    timed = clocks.with_start(timed, start)
    if named.is_undecided and start is None:
        source = timed.clock.source or "undecided"
        return replace(
            timed, clock=replace(timed.clock, source=source), done=timed.done | {due.UNDECIDED: ""}
        )
    return timed


def _with_results(recording: Recording, outcome: Outcome) -> Recording:
    plan, earlier_skipped_s = outcome.job.plan, recording.skipped_s
    recording = replace(recording, skipped_s=math.inf)
    for stage in plan.stages:
        if stage.name in outcome.results and not stage.is_intermediate:
            recording = stage.record(recording, outcome.results[stage.name])
    keeps_skipped = math.isinf(recording.skipped_s) or (
        recording.summary and not plan.request.summary
    )
    start_s, end_s = plan.request.camera.window
    examined = (start_s, min(end_s, recording.duration_s))
    if recording.summary and not plan.request.summary and examined == (0, recording.duration_s):
        examined = recording.examined or examined  # its summary is still of that part
    return replace(
        recording,
        examined=None if examined == (0, recording.duration_s) else examined,
        skipped_s=earlier_skipped_s if keeps_skipped else recording.skipped_s,
        done=recording.done | due.wanted(plan, bool(outcome.job.listed_by)),
        problem=None,
    )


def _with_firsts(recording: Recording, before: Recording | None, run: int) -> Recording:
    def keys(each: Recording) -> list[str]:
        return [
            *(e.id for e in each.events),
            *map(each.key_of, each.keyframes),
            *(h.id for _, h in each.hits),
        ]

    known = dict.fromkeys(keys(before), 0) | before.found_in if before else {}
    return replace(recording, found_in={key: known.get(key, run) for key in keys(recording)})


def caption_for(job: Job, identity: Identity) -> Caption:
    """As far as that is known before it is on record."""
    earlier = next((each for each in job.earlier if each.id == identity.id), None)
    return Caption.of(_as_read(earlier or _new(job, identity.id, identity.video), job, identity))


def _with_problem(
    recording: Recording, before: Recording | None, job: Job, problem: Problem
) -> Recording:
    earlier = before.problem if before and before.stamp == job.source.stamp else None
    plan = fingerprint(due.wanted(job.plan, bool(job.listed_by)))
    if earlier and earlier.pending and problem.pending:
        return replace(recording, problem=earlier)  # with the time at which it was first seen so
    attempts = 1 + (earlier.attempts if earlier and not earlier.pending else 0)
    return replace(
        recording, problem=replace(problem, attempts=attempts, tried=time.time(), plan=plan)
    )


def _put(catalog: Catalog, job: Job, recording: Recording, run: int) -> Recording:
    """Record it, and what follows for the others that have had its name or its path."""
    recording = with_status(replace(recording, run=run, source=job.listed_by or recording.source))
    path = files.printable(job.source.path)
    for other in catalog.of_file(job.source.name, path):
        is_namesake = (
            _is_listed(other)
            and other.source == job.listed_by != ""
            and other.video == recording.video
        )
        if (
            other.id == recording.id
            or other.file == "replaced"
            or not (other.path == path or is_namesake)
        ):
            continue
        if not other.duration_s and _is_listed(other):
            if recording.duration_s and not _has_shrunk(other, job):
                catalog.remove(other)  # it stood for this file until that could be read
            elif is_namesake or other.video == recording.video:
                mark_gone(catalog, other, run, is_replaced=True)
        elif other.path != path:
            mark_gone(catalog, other, run)
        elif other.stamp != recording.stamp or other.video == recording.video:
            is_copy = (
                recording.file == "present" and other.content and other.content == recording.content
            )
            if recording.file == "unverified" and _is_listed(other):
                catalog.put(replace(other, file="unverified"), is_news=False)
            elif not is_copy:
                mark_gone(catalog, other, run, is_replaced=True)
    catalog.put(recording)
    return recording
