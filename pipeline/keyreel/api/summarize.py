"""`keyreel.summarize`, and what it shares with `keyreel.actions.search`."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack, cast

import msgspec

from keyreel.api import arrays, requests
from keyreel.api.options import SummaryOptions, shows_settings
from keyreel.api.output import Output, write_to
from keyreel.api.results import Results
from keyreel.core import files, settings
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.core.naming import Naming
from keyreel.core.records import Problem, Recording
from keyreel.core.settings import (
    CameraSettings,
    ClusterSettings,
    ExportSettings,
    SummarySettings,
    VisionSettings,
)
from keyreel.engine import due, namesakes
from keyreel.engine.jobs import Job
from keyreel.sources.listing import Listing, gather
from keyreel.stages.registry import Plan
from keyreel.stages.request import Request
from keyreel.store.catalog import FileState

Inputs = files.PathLike | Iterable[Any]
"""Paths or arrays, or one of either."""


@shows_settings(SummaryOptions)
def summarize(
    inputs: Inputs,
    out: files.PathLike,
    *,
    store: files.PathLike | None = None,
    corpus: bool = False,
    progress: bool = False,
    **options: Unpack[SummaryOptions],
) -> Results:
    """Choose key-frames from videos or matrices, and add them to the pages and tables under `out`.

    `inputs` are files, folders, globs, S3 URLs or arrays; `features` and `method` may be functions.
    With `corpus`, `k` frames are chosen for all inputs together. The result covers these inputs.
    One that fails does not raise: see its status and message.
    """
    values: dict[str, Any] = dict(options)
    own = requests.own_functions(values)
    summary, camera, exports, cluster, vision = settings.share_out(
        values, SummarySettings, CameraSettings, ExportSettings, ClusterSettings, VisionSettings
    )
    if corpus and summary.k is None:
        raise KeyreelError("--corpus needs -k, the number of frames for all inputs.")
    if corpus and summary.model is not None:
        raise KeyreelError("--corpus cannot favour an action. Leave out --model.")
    with plain_errors():
        request = Request(camera=camera, exports=exports, vision=requests.vision_of(vision))
        request = requests.with_summary(request, summary, **own)
    shown = msgspec.structs.asdict(summary) | {kind: each.name for kind, each in own.items()}
    all_shown = {"summary": shown, "camera": camera, "exports": exports, "vision": vision}
    return run_once(inputs, out, store, request, cluster, progress, all_shown, corpus)


def run_once(
    inputs: Inputs,
    out: files.PathLike,
    store: files.PathLike | None,
    request: Request,
    cluster: ClusterSettings,
    progress: bool,
    shown_settings: object,
    as_corpus: bool = False,
) -> Results:
    """Carry out one request for these inputs."""
    is_one = isinstance(inputs, str | os.PathLike) or arrays.is_array(inputs)
    every: list[Any] = [inputs] if is_one else list(cast(Iterable[Any], inputs))
    paths = [each for each in every if not arrays.is_array(each)]
    with plain_errors():
        listing = gather(paths) if paths or not every else Listing()
    folder = files.absolute(out)
    request = replace(
        request,
        out=folder,
        store=files.absolute(store or f"{folder}/store"),
        timeout_s=cluster.timeout_s,
    )
    plan = Plan.of(request)

    def work(output: Output) -> Results:
        catalog, jobs, now = output.catalog, [], time.time()
        for recording in catalog.missing_inputs():  # a mistyped name is not a result
            catalog.remove(recording)
        for number, each in enumerate(filter(arrays.is_array, every), 1):
            source = arrays.saved(each, number, folder)
            is_taken = any(other.name == source.name for other in listing.sources)
            listing.sources.append(
                msgspec.structs.replace(source, name=source.name + f"-{number}" * is_taken)
            )
        naming = Naming([each.name for each in listing.sources])
        separated = namesakes.separator(catalog)
        for source in listing.sources:
            named = naming.of(source.name, source.modified, request.camera.name_time)
            named = separated(source, named)
            earlier = due.candidates(catalog, source, is_nightly=False)
            state = FileState.of(earlier[0]) if earlier else None
            if source.path in listing.problems:
                output.note(
                    Job(source, plan, named=named),
                    Problem(message=listing.problems[source.path], retryable=True),
                )
            elif (
                as_corpus
                or due.why_due(source, state, plan, False, "retryable", now)
                or due.lacks_files(earlier[0], folder)
            ):
                jobs.append(Job.of(source, plan, earlier, "", named))
            else:
                output.ids[source.name] = earlier[0].id
        output.process(jobs, cluster, progress, request.exports.recap == "day", as_corpus)
        new = output.new()
        covered = [_as_asked(each, request) for each in catalog.with_ids(set(output.ids.values()))]
        covered.sort(key=lambda each: (each.camera, each.day, each.video))
        output.publish(new, covered, shown_settings, passed_over=listing.passed_over)
        problems = [each for each in covered if each.status in ("partial", "failed")]
        return Results(folder, new, problems, output.notices, covered=covered, ids=output.ids)

    return write_to(
        folder, request.store, "search" if request.summary is None else "summarize", work
    )


def _as_asked(recording: Recording, request: Request) -> Recording:
    """A search's result shows its own model's findings alone."""
    asked = {each.fingerprint for each in request.models}
    if not asked or recording.findings is None:
        return recording
    findings = tuple(each for each in recording.findings if each.model_fingerprint in asked)
    return msgspec.structs.replace(recording, findings=findings)
