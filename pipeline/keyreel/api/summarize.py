"""`keyreel.summarize`, and what it shares with `keyreel.actions.search`."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import msgspec

from keyreel.api import requests
from keyreel.api.options import SummaryOptions, shows_settings
from keyreel.api.output import Output, write_to
from keyreel.api.results import Results
from keyreel.core import files, settings
from keyreel.core.errors import plain_errors
from keyreel.core.naming import Naming
from keyreel.core.records import Problem, Recording
from keyreel.core.settings import CameraSettings, ClusterSettings, ExportSettings, SummarySettings
from keyreel.engine import due
from keyreel.engine.jobs import Job
from keyreel.sources.listing import gather
from keyreel.stages.registry import Plan
from keyreel.stages.request import Request
from keyreel.store.catalog import FileState

Inputs = files.PathLike | Iterable[files.PathLike]


@shows_settings(SummaryOptions)
def summarize(
    inputs: Inputs,
    out: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Unpack[SummaryOptions],
) -> Results:
    """Choose key-frames from videos or matrices, and add them to the pages and tables under `out`.

    `inputs` are files, folders, globs or S3 URLs; `features` and `method` may be functions. The
    result covers these inputs. One that fails does not raise: see its status and message.
    """
    values: dict[str, Any] = dict(options)
    own = requests.own_functions(values)
    summary, camera, exports, cluster = settings.share_out(
        values, SummarySettings, CameraSettings, ExportSettings, ClusterSettings
    )
    with plain_errors():
        request = requests.with_summary(Request(camera=camera, exports=exports), summary, **own)
    shown = msgspec.structs.asdict(summary) | {kind: each.name for kind, each in own.items()}
    all_shown = {"summary": shown, "camera": camera, "exports": exports}
    return run_once(inputs, out, store, request, cluster, progress, all_shown)


def run_once(
    inputs: Inputs,
    out: files.PathLike,
    store: files.PathLike | None,
    request: Request,
    cluster: ClusterSettings,
    progress: bool,
    shown_settings: object,
) -> Results:
    """Carry out one request for these inputs."""
    with plain_errors():
        listing = gather([inputs] if isinstance(inputs, str | os.PathLike) else list(inputs))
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
        naming = Naming([each.name for each in listing.sources])
        for source in listing.sources:
            named = naming.of(source.name, source.modified, request.camera.name_time)
            earlier = due.candidates(catalog, source, is_nightly=False)
            state = FileState.of(earlier[0]) if earlier else None
            if source.path in listing.problems:
                output.note(
                    Job(source, plan, named=named),
                    Problem(message=listing.problems[source.path], retryable=True),
                )
            elif due.why_due(source, state, plan, False, "retryable", now) or due.lacks_files(
                earlier[0], folder
            ):
                jobs.append(Job.of(source, plan, earlier, "", named))
            else:
                output.ids[source.name] = earlier[0].id
        output.process(jobs, cluster, progress, request.exports.recap == "day")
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
