"""The `index` task: probe a file, tell which recording it is, and find what is stored of it."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from keyreel.core import files
from keyreel.core.arrays import Array
from keyreel.core.errors import DamagedStoreError, VideoError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Content, Footage, Recording
from keyreel.core.timing import timed
from keyreel.engine.decoding import Decode
from keyreel.engine.jobs import Identity, Job
from keyreel.engine.outcomes import caption_for
from keyreel.stages.base import FrameStage, Stage
from keyreel.stages.context import Context, Video, outside_range
from keyreel.store import packs, reuse, table
from keyreel.store.matrix import Matrix, ReadyMatrix
from keyreel.store.medium import DISK, medium_for
from keyreel.store.table import Table
from keyreel.video import helper, index

CLIP_S = 30.0
"""Shorter videos are worked on in batches, and may be packed."""
_INDEX_VERSION = 2
_VARIED_SIZES = 0.25  # share of distinct packet sizes at which they tell two videos apart


@dataclass(frozen=True)
class Opened:
    identity: Identity
    context: Context
    stored: dict[str, Table]
    """By stage, the tables that need not be made again."""
    due: dict[str, Stage]
    """The stages to run, in order."""
    fingerprints: dict[str, str]
    intermediate_tables: tuple[str, ...]
    is_held: bool
    """It is a new clip, whose tables stay in memory until its last stage is done."""


@timed("index")
def open_input(job: Job, damaged: Collection[str] = (), may_hold: bool = False) -> Opened:
    """`damaged` are the paths of tables that an earlier attempt could not read."""
    for path in damaged:
        table.withdraw(path)
    plan, is_matrix = job.plan, job.source.is_matrix
    identity, footage = _open_matrix(job) if is_matrix else _open_video(job, may_hold)
    is_held = isinstance(footage, Video) and footage.packets.medium is not DISK
    if not (is_held or files.is_remote(identity.group)):
        os.utime(identity.group)  # tells a later sweep for drafts to look here
    others = [] if is_matrix else reuse.others_like(identity.group, identity.content.hash)
    fingerprints = {
        name: fingerprint(each, identity.content.hash) for name, each in plan.fingerprints.items()
    }
    stored: dict[str, Table] = {}
    for stage in plan.stages:
        if stage.table is not None:
            found = reuse.find(
                identity.group, others, stage.table, fingerprints[stage.name], is_held
            )
            stored |= {stage.name: found} if found is not None else {}
    due = {stage.name: stage for stage in plan.needed_for(stored, is_matrix)}
    rows = {name: len(found) for name, found in stored.items()}
    if isinstance(footage, Video) and any(isinstance(each, FrameStage) for each in due.values()):
        decode = Decode.lay_out(plan, due, footage, identity.group, fingerprints, is_held)
        due, rows = {decode.name: decode} | due, rows | decode.rows
    context = Context(
        plan.request,
        identity.video,
        job.source.path,
        identity.folder,
        footage,
        identity.duration_s,
        rows,
        caption_for(job, identity),
    )
    intermediate = tuple(each.table for each in plan.stages if each.is_intermediate and each.table)
    return Opened(identity, context, stored, due, fingerprints, intermediate, is_held)


def _open_matrix(job: Job) -> tuple[Identity, Matrix | Video]:
    request, path = job.plan.request, job.source.path
    if request.models or request.favoured:
        raise VideoError("Is a matrix, and actions are found in video. Leave it out of the search.")
    matrix = ReadyMatrix(path.rstrip("/"), request.camera.fps, request.camera.window)
    if not matrix.shape[0]:
        raise outside_range(matrix.duration_s)
    matrix.drop_missing()
    known = _unchanged(job)
    content = known.content if known and known.content else Content(files.hash_of(path))
    identity = _identity(
        job, _recording_of(job, content, {}, None), content, matrix.duration_s, None
    )
    identity = replace(identity, created=matrix.created)
    table.ensure_group(identity.group)
    return identity, matrix


def _open_video(job: Job, may_hold: bool) -> tuple[Identity, Matrix | Video]:
    request, path = job.plan.request, job.source.path
    packets, rows = None, None
    if (recording := _unchanged(job)) and recording.content:
        packets = _stored_index(job, _group_of(job, recording.folder), recording.content)
    if packets is not None:
        footage = msgspec.convert(packets.notes, Footage)
    else:
        lengths = {each.content.packets - 1 for each in job.earlier if each.content}
        ((footage, rows, prefixes),) = helper.stream(
            "keyreel.video.probe:probe",
            path,
            request.camera.fps,
            lengths,
            timeout_s=request.timeout_s,
        )
        recording = _recording_of(job, footage.content, prefixes, rows)
    assert footage.content is not None
    identity = _identity(job, recording, footage.content, footage.duration_s, footage)
    is_held = may_hold and footage.duration_s < CLIP_S and not packs.exists(identity.group)
    if packets is None and not is_held:
        packets = _stored_index(job, identity.group, footage.content)
        table.ensure_group(identity.group)
    if packets is None:
        packets = table.save(
            f"{identity.group}/index",
            _index_fingerprint(job, footage.content),
            (index.PACKETS,),
            {"packets": rows},
            footage,
            "packet",
            medium_for(is_held),
        )
    return identity, Video(path, footage, packets, request.timeout_s)


def _index_fingerprint(job: Job, content: Content) -> str:
    return fingerprint("index", _INDEX_VERSION, content.hash, job.plan.request.camera.fps)


def _stored_index(job: Job, group: str, content: Content) -> Table | None:
    packs.unpack(group)
    return table.find(f"{group}/index", _index_fingerprint(job, content))


def _unchanged(job: Job) -> Recording | None:
    stamp = job.source.stamp
    return next(
        (r for r in job.earlier if r.stamp == stamp and r.file == "present" and r.content), None
    )


def _recording_of(
    job: Job, content: Content, prefixes: Mapping[int, str], packets: Array | None
) -> Recording | None:
    """The earlier recording that has this content, or has grown into it."""
    for each in job.earlier:
        if each.content and each.content.hash == content.hash:
            return each
    for each in job.earlier:
        if each.path != files.printable(job.source.path) and files.exists(each.path):
            continue  # that is another file, and it is still there
        if each.content is None:
            if each.duration_s and _is_same_without_hash(job, each, packets):
                return each
        elif 1 < each.content.packets <= content.packets and (
            prefixes.get(each.content.packets - 1) == each.content.prefix
        ):
            return each
    return None


def _is_same_without_hash(job: Job, recording: Recording, packets: Array | None) -> bool:
    """For a recording whose content was never hashed, the file's time or its packet sizes must do."""
    if packets is not None:
        for group in recording.groups:
            try:
                found = table.find(f"{files.under(job.plan.request.out, group)}/index")
                sizes = found.read("packets")[:-1, index.SIZE] if found else None
            except DamagedStoreError:
                continue
            if sizes is not None:
                is_start = np.array_equal(sizes, packets[: len(sizes), index.SIZE])
                if not is_start or len(np.unique(sizes)) > min(100, _VARIED_SIZES * len(sizes)):
                    return is_start
    return recording.modified == job.source.modified


def _identity(
    job: Job,
    recording: Recording | None,
    content: Content,
    duration_s: float,
    footage: Footage | None,
) -> Identity:
    if recording is not None:
        names = recording.id, recording.video, recording.folder
    else:
        unique = fingerprint(job.source.name, content.hash)
        while unique in {each.id for each in job.earlier}:  # that one has grown since it held this
            unique = fingerprint(unique)
        names = unique, job.source.name, files.slug(job.source.name, unique)
    return Identity(
        *names,
        _group_of(job, names[2]),
        content,
        duration_s,
        footage,
        footage.created if footage else "",
    )


def _group_of(job: Job, folder: str) -> str:
    """In a store that others may share, each output has groups of its own."""
    out, store = job.plan.request.out, job.plan.request.store
    return f"{store}/{folder}" + ("" if store == f"{out}/store" else f"_{fingerprint(out)[:6]}")
