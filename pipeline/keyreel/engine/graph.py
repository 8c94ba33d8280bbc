"""The Dask graph: a named task for each stage, of one video or of a batch of clips."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from keyreel.core import files
from keyreel.core.errors import (
    DamagedStoreError,
    KeyreelError,
    TransientError,
    VideoError,
    is_disk_full,
)
from keyreel.core.steps import Step, Steps, fetch, keep, new_group, run_locally, task
from keyreel.core.timing import timed
from keyreel.engine.decoding import Decode
from keyreel.engine.opening import CLIP_S, Opened
from keyreel.stages.base import FrameStage, Stage, Stored
from keyreel.stages.context import Context
from keyreel.store import packs, reuse, table
from keyreel.store.medium import DISK, Memory, medium_for
from keyreel.store.table import Table

Failure = VideoError | DamagedStoreError
Results = dict[str, Any]


def as_failure(error: Exception) -> Failure:
    """An error as one input's failure. One that concerns the whole run is raised again."""
    if isinstance(error, VideoError | DamagedStoreError):
        return error.with_traceback(None)  # its frames hold futures
    if isinstance(error, KeyreelError) or is_disk_full(error):
        raise error
    logging.getLogger("keyreel").info("Unexpected error", exc_info=error)
    return TransientError(
        f"Processing failed ({type(error).__name__}: {error}). Run again; report it if it stays."
    )


def attempt[T](function: Callable[..., T], *arguments: Any) -> T | Failure:
    try:
        return function(*arguments)
    except Exception as error:
        return as_failure(error)


def for_video(opened: Opened, weight: float) -> Steps[Results]:
    """Submit each stage as soon as its graph is known, and wait for the results that go on record."""
    results: Results = dict(opened.stored)
    for stage in opened.due.values():
        results[stage.name] = yield from _adjusted(
            _stage_steps(opened, stage, results), stage, weight
        )
    names = tuple(name for name, stage in opened.due.items() if _is_kept(stage))
    node = task(
        _finish_video,
        replace(opened, due={}),
        names,
        [results[name] for name in names],
        key=(new_group("record"), opened.context.name),
    )
    found: Results = yield from fetch(node)
    return found


def for_clips(clips: Mapping[int, Opened], all_opened: Any) -> Steps[list[Results | Failure]]:
    """The same for clips, with one task for each stage. `all_opened` is a future, and keys are places in it."""
    stages = {name: stage for opened in clips.values() for name, stage in opened.due.items()}
    order = [Decode.name, *next(iter(clips.values())).fingerprints]
    futures, places = dict[str, Any](), tuple(clips)
    for stage in (stages[name] for name in order if name in stages):
        needs = [name for name in _needs(stage) if name in futures]
        node = task(
            _run_stage_on_clips,
            stage.name,
            all_opened,
            places,
            [futures[name] for name in needs],
            key=(new_group(stage.name), f"{len(clips)} clips"),
        )
        _, (futures[stage.name],) = yield Step([], [node], resources=stage.resources)
    reported = [future for name, future in futures.items() if _is_kept(stages[name])]
    found: list[Results | Failure] = yield from fetch(
        task(
            _finish_clips,
            all_opened,
            places,
            reported,
            key=(new_group("record"), f"{len(clips)} clips"),
        )
    )
    return found


def _is_kept(stage: Stage) -> bool:
    return not stage.is_intermediate


def _finish_video(opened: Opened, names: Sequence[str], values: list[Any]) -> Results:
    return _finish(opened, opened.stored | dict(zip(names, values, strict=True)))


@timed("store")
def _finish(opened: Opened, results: Results) -> Results:
    """Leave the lasting tables in the store: in one file, for a clip that is packed."""
    group, context = opened.identity.group, opened.context
    tables = {name: each for name, each in results.items() if isinstance(each, Table)}
    held = None
    if opened.is_held:
        table.withdraw(group, root := Memory())  # stands if no stage has filled the group itself
        media = (root, context.video.packets.medium, *(each.medium for each in tables.values()))
        held = {
            k: v for each in media if isinstance(each, Memory) for k, v in each.contents.items()
        }
    else:
        for path in (reuse.path_of(group, name) for name in opened.intermediate_tables):
            files.remove(f"{path}/zarr.json")  # its mark goes first
            files.remove_tree(path)
    if _is_packed(opened):
        packs.pack(group, held)
    elif held is not None:
        packs.write_folder(held)
    return results | {name: replace(each, medium=DISK) for name, each in tables.items()}


def _is_packed(opened: Opened) -> bool:
    context, request = opened.context, opened.context.request
    if opened.identity.footage is None or context.duration_s >= CLIP_S or not request.out:
        return False
    if request.packed_clips == "quiet":
        return not files.names_in(f"{request.out}/stills/{context.folder}")
    return request.packed_clips == "all"


def _finish_clips(
    all_opened: Sequence[Opened], places: Sequence[int], by_stage: list[list[Results | Failure]]
) -> list[Results | Failure]:
    found = _by_clip(all_opened, places, by_stage)
    return [
        each if isinstance(each, Exception) else attempt(_finish, all_opened[place], each)
        for place, each in zip(places, found, strict=True)
    ]


def _needs(stage: Stage) -> Sequence[str]:
    return [Decode.name] if isinstance(stage, FrameStage) else stage.needs


def _stage_steps(opened: Opened, stage: Stage, results: Results) -> Steps[Any]:
    """The stage's parts, then its own task. Returns that task's future."""
    inputs = {name: results[name] for name in _needs(stage) if name in results}
    inputs |= yield from stage.split(opened.context, inputs)
    path = reuse.path_of(opened.identity.group, stage.table or "")
    node = task(
        _compute,
        replace(stage, passes=()) if isinstance(stage, Decode) else stage,
        opened.context,
        (path, opened.fingerprints.get(stage.name), opened.is_held),
        tuple(inputs),
        list(inputs.values()),
        key=(new_group(stage.name), opened.context.name),
    )
    (future,) = yield from keep([node])
    return future


def _compute(
    stage: Stage,
    context: Context,
    target: tuple[str, str, bool],
    names: Sequence[str],
    values: list[Any],
) -> Any:
    result = timed(stage.name)(stage.compute)(context, dict(zip(names, values, strict=True)))
    if isinstance(result, Stored):
        path, fingerprint, is_held = target
        stored = result.columns, result.rows, result.notes, result.dimension
        return table.save(path, fingerprint, *stored, medium_for(is_held))
    return result


def _adjusted[T](steps: Steps[T], stage: Stage, weight: float) -> Steps[T]:
    """The steps with the stage's resources, and their progress as a share of this weight."""
    try:
        step = next(steps)
        while True:
            step = steps.send(
                (yield replace(step, resources=stage.resources, progress=step.progress * weight))
            )
    except StopIteration as stop:
        value: T = stop.value
        return value


def _run_stage_on_clips(
    name: str, all_opened: list[Opened], places: Sequence[int], needs: list[list[Results | Failure]]
) -> list[Results | Failure]:
    """One clip's failure is passed on as a value, so that it costs the others nothing."""
    found: list[Results | Failure] = []
    for place, results in zip(places, _by_clip(all_opened, places, needs), strict=True):
        opened = all_opened[place]
        if isinstance(results, Exception) or name not in opened.due:
            found.append(results if isinstance(results, Exception) else {})
            continue
        value = attempt(run_locally, _stage_steps(opened, opened.due[name], results))
        found.append(value if isinstance(value, VideoError | DamagedStoreError) else {name: value})
    return found


def _by_clip(
    all_opened: Sequence[Opened | Failure],
    places: Sequence[int],
    by_stage: list[list[Results | Failure]],
) -> list[Results | Failure]:
    found: list[Results | Failure] = []
    for number, place in enumerate(places):
        opened = all_opened[place]
        parts = [
            opened if isinstance(opened, Exception) else opened.stored,
            *(each[number] for each in by_stage),
        ]
        failures = [part for part in parts if isinstance(part, Exception)]
        results = {k: v for part in parts if isinstance(part, dict) for k, v in part.items()}
        found.append(failures[0] if failures else results)
    return found
