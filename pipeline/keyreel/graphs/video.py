"""All that a run does for one input, as one plan, and the result that it comes to."""

from msgspec.structs import replace

from keyreel import clock, files
from keyreel.errors import PassingError, VideoError
from keyreel.graphs import pictures, summaries
from keyreel.graphs.job import Job, bare_result
from keyreel.graphs.plans import Plan
from keyreel.records import Interval, Summary, VideoResult

_SPANS_NAMED = 5


def process(job: Job) -> Plan[VideoResult]:
    order = job.order
    wants_points = bool(order.models or order.favoured)
    if wants_points:
        from keyreel.graphs import searching
    material = yield from summaries.material_of(job, (searching.POINTS,) if wants_points else ())
    result = replace(
        bare_result(job, "ok"), store=job.slug, duration_s=round(material.duration_s, 3)
    )
    seen, summary = material.seen, None
    if order.summary is not None:
        favour = (yield from searching.favour(job, material)) if order.favoured else None
        summary = yield from summaries.summarize(job, material, favour)
    if seen is None:
        return replace(result, summary=summary, message=_remarks((), summary))
    if summary is not None:
        summary = yield from pictures.with_stills(job, seen.video, summary)
        summary = yield from pictures.with_exports(job, seen.video, summary)
    findings = (
        (yield from searching.findings(job, seen))
        if order.models
        else None
        if order.models is None
        else ()
    )
    footage, report = seen.video.footage, seen.report
    return replace(
        result,
        status="partial" if report.unread else "ok",
        message=_remarks(report.unread, summary),
        size=footage.size,
        codec=footage.codec,
        started=clock.start_of(
            job.source.name, footage.created, order.camera.name_time, order.camera.timezone
        ),
        unread=tuple((round(start, 3), round(end, 3)) for start, end in report.unread),
        skipped_s=report.skipped_s,
        summary=summary,
        findings=findings,
    )


def result_of(job: Job, value: VideoResult | VideoError) -> VideoResult:
    if isinstance(value, VideoResult):
        return value
    failure = bare_result(job, "failed", files.printable(str(value)))
    return replace(failure, store=job.slug, may_pass=isinstance(value, PassingError))


def _remarks(unread: tuple[Interval, ...], summary: Summary | None) -> str:
    remarks = []
    if unread:
        remarks.append(
            f"Damaged or missing: {_listed(unread)}. The rest was read; export it again if you can."
        )
    for kind in dict.fromkeys(each.kind for each in summary.blackouts) if summary else ():
        assert summary is not None
        spans = tuple((each.start_s, each.end_s) for each in summary.blackouts if each.kind == kind)
        remarks.append(f"The picture is {kind}: {_listed(spans)}. Check the camera.")
    if summary and summary.events_left_out:
        remarks.append(
            f"{summary.events_left_out} fainter events are past the cap. Raise sensitivity, or give -k."
        )
    if summary and summary.spectrum and summary.spectrum.capped:
        remarks.append(
            f"The singular-value band was cut at component {summary.spectrum.band[1]}, the most that is computed."
        )
    return " ".join(remarks)


def _listed(spans: tuple[Interval, ...]) -> str:
    named = ", ".join(f"{start:.2f}-{end:.2f} s" for start, end in spans[:_SPANS_NAMED])
    return named + (
        f" and {len(spans) - _SPANS_NAMED} more spans" if len(spans) > _SPANS_NAMED else ""
    )
