"""`keyreel.summarize`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from keyreel import files, inputs, settings
from keyreel.api import orders, session
from keyreel.api.output import Output, writing
from keyreel.api.results import Results
from keyreel.errors import KeyreelError
from keyreel.graphs.job import Job, Order
from keyreel.records import VideoResult
from keyreel.settings import CameraSettings, ClusterSettings, ExportSettings, SummarySettings

Inputs = files.PathLike | Iterable[files.PathLike]


def summarize(
    inputs: Inputs,
    out: files.PathLike,
    *,
    store: files.PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Results:
    """Choose key-frames from videos or matrices, and write them with a page and tables under `out`.

    `inputs` are files, folders, globs or S3 URLs. `options` are the summary, camera, export and
    cluster settings, such as `k=12` or `workers=4`; `features` and `method` may be functions.
    An input that fails does not raise: its status and cause are in the results.
    """
    own = orders.own_functions(options)
    summary, camera, exports, cluster = settings.share_out(
        options, SummarySettings, CameraSettings, ExportSettings, ClusterSettings
    )
    order = Order("", camera=camera, exports=exports, timeout_s=cluster.timeout_s)
    with session.plain_errors():
        order = orders.with_summary(order, summary, **own)
    shown = msgspec.structs.asdict(summary) | {kind: each.name for kind, each in own.items()}
    return run_once(
        inputs,
        out,
        store,
        order,
        cluster,
        progress,
        {"summary": shown, "camera": camera, "exports": exports},
    )


def run_once(
    named: Inputs,
    out: files.PathLike,
    store: files.PathLike | None,
    order: Order,
    cluster: ClusterSettings,
    progress: bool,
    shown_settings: object,
) -> Results:
    """Carry out one order for these inputs. The tables then list them alone."""
    with session.plain_errors():
        listing = inputs.gather([named] if isinstance(named, str | os.PathLike) else list(named))
    with writing(out, store) as output:
        if output.ledger.catalog.nightly:
            raise KeyreelError(
                f"{output.out} is kept by `keyreel run`. Choose another output; "
                f"--store {output.store} reuses its features."
            )
        order = replace(order, store=output.store, out=output.out)
        output.day_recaps = order.exports.recap == "day"
        jobs, ledger = [Job(source, order) for source in listing.sources], output.ledger
        names = {job.source.name for job in jobs}
        earlier = {result.video: result for result in ledger.results(names)}
        due = []
        for job in jobs:
            if job.source.path in listing.problems:
                output.note(job, "failed", listing.problems[job.source.path])
            elif not _is_done(job, output, earlier.get(job.source.name)):
                due.append(job)
        output.process(due, cluster, progress)
        for name in ledger.entries.keys() - names:
            ledger.drop(name, delete_files=False)
        results = ledger.results(names)
        output.publish(results, shown_settings, passed_over=listing.passed_over)
        return Results(
            output.out,
            output.new,
            [result for result in results if result.status in ("partial", "failed")],
            output.notices,
        )


def _is_done(job: Job, output: Output, result: VideoResult | None) -> bool:
    if result is None or result.may_pass:
        return False
    if output.ledger.entries[result.video].why_outdated(job.source, output.recipe(job)):
        return False
    needed = [f"{output.out}/{path}" for path in result.files()]
    needed += [f"{job.group}/zarr.json"] if result.summary and result.store else []
    return all(map(files.exists, needed))
