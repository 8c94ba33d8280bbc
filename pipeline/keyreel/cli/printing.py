"""What commands print, and the exit status that goes with it."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import click

if TYPE_CHECKING:
    from keyreel.api.results import Results
    from keyreel.stages.actions.model import Model

_PROBLEMS_SHOWN = 20


def say(text: str, *, err: bool = False) -> None:
    """Print a line. Control characters in a file's name must not reach the terminal."""
    click.echo("".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text), err=err)


def document(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from tabulate import tabulate

    alignment = ["left", *["right"] * (len(header) - 1)]
    say(f"{title}\n\n{tabulate(rows, header, disable_numparse=True, colalign=alignment)}\n")


def finish(results: "Results") -> NoReturn:
    """The closing summary of a run, then exit: 1 if something was partial or failed."""
    from keyreel.migration import outputs
    from keyreel.review import words
    from keyreel.review.cards import Counts

    _, summary = outputs.read(results.out, lambda catalog: catalog.last_finished_run())
    broken = {alarm["camera"] for alarm in summary["cameras"] if alarm["kind"] == "broken"}
    problems = [r for r in results.problems if r.camera not in broken or r.status != "failed"]
    for result in problems[:_PROBLEMS_SHOWN]:
        say(f"{result.video}: {result.status}: {result.message}", err=True)
    if len(problems) > _PROBLEMS_SHOWN:
        say(f"{len(problems) - _PROBLEMS_SHOWN} more are in {results.out}/videos.csv", err=True)
    for result in [each for each in results.new if each.status == "ok" and each.message][
        :_PROBLEMS_SHOWN
    ]:
        say(f"{result.video}: {result.message}", err=True)
    for notice in results.notices:
        say(notice, err=True)
    counts = Counts.of(results.new)
    say(f"{words.tally(counts)}." if counts.videos else "Nothing new to do.")
    if counts.skipped_hours:
        say(f"{words.length(counts.skipped_hours * 3600)} was idle and did not need decoding.")
    if counts.videos < summary["on_record"]["videos"]:
        say(f"On record: {words.tally(Counts(**summary['on_record']))}.")
    if summary.get("passed_over"):
        say(f"Passed over {words.counted(summary['passed_over'], 'other file')}.")
    removed(results.removed, "Pruned", _PROBLEMS_SHOWN)
    alarms(summary["cameras"], _PROBLEMS_SHOWN)
    say(f"Page: {results.page}")
    raise click.exceptions.Exit(1 if results.problems or results.notices else 0)


def removed(names: Sequence[str], verb: str, most: int) -> None:
    if names:
        say(
            f"{verb} {len(names):,} recording{'s' * (len(names) > 1)}, with results, stills and features:"
        )
        say("\n".join(f"  {name}" for name in names[:most]))
    if len(names) > most:
        say(f"  and {len(names) - most:,} more, which the run's log names")


def alarms(found: Sequence[dict[str, Any]], most: int | None = None) -> None:
    for alarm in found[:most]:
        say(f"{alarm['camera'] or 'Camera'}: {alarm['message']}")
    if most and len(found) > most:
        say(f"{len(found) - most:,} more alarms are on the page.")


def keyframe_scores(found: dict[str, Any]) -> None:
    def cell(scores: dict[str, Any], name: str, digits: int) -> str:
        return "refused" if scores.get(name) is None else f"{scores[name]:.{digits}f}"

    methods = found["methods"]
    rows = [
        [video, count, *(cell(each["videos"][video], "ir", 1) for each in methods.values())]
        for video, count in found["segments"].items()
    ]
    rows.append(["mean", "", *(cell(each, "ir", 1) for each in methods.values())])
    table(
        f"Independence Ratio, % ({found['features']} features)",
        ["video", "segments", *methods],
        rows,
    )
    means = [
        [
            name,
            cell(each, "ir", 1),
            cell(each, "ms_per_frame", 3),
            cell(each, "reconstruction_error", 4),
        ]
        for name, each in methods.items()
    ]
    table(
        "Means; time excludes features",
        ["method", "IR %", "ms a frame", "reconstruction error"],
        means,
    )
    automatic = found["automatic"]
    table(
        "The default summary, with no count given",
        ["video", "segments", "found", "frames", "of nothing"],
        [
            [video, *(each[name] for name in ("segments", "found", "frames", "frames_of_nothing"))]
            for video, each in (*automatic["videos"].items(), ("all", automatic))
        ],
    )
    for name, each in methods.items():
        for video, scores in each["videos"].items():
            if "refused" in scores:
                say(f"{name}, {video}: {scores['refused']}", err=True)


def model_quality(model: "Model") -> None:
    def shown(value: float | None) -> str:
        return "unknown" if value is None else f"{value:.2f}"

    rows = [
        [
            action,
            each.positives,
            each.negatives,
            f"{each.window_s:g}",
            shown(each.mcc),
            shown(each.average_precision),
        ]
        for action, each in model.quality.items()
    ]
    table(
        "Expected on new videos, by grouped cross-validation",
        ["action", "with", "without", "window s", "MCC", "AP"],
        rows,
    )
    for action, each in model.quality.items():
        if each.advice:
            say(f"{action}: {each.advice}")
    say(f"Model: {model.path}")


def action_scores(found: dict[str, Any]) -> None:
    variants, actions = list(found["mean"]), found["actions"]
    rows = [
        [
            action,
            f"{row['prevalence']:.1%}",
            f"{row['median_points']:.0f}",
            *(f"{row[variant]['mcc']:.2f} ±{row[variant]['mcc_std']:.2f}" for variant in variants),
            "{regime} {sigma_xy:g} {sigma_t:g} {C:g}".format(**row["saliency"]["chosen"]),
            f"{row['gain']:+.2f}",
        ]
        for action, row in actions.items()
    ]
    rows.append(
        ["mean", "", "", *(f"{found['mean'][variant]['mcc']:.2f}" for variant in variants), "", ""]
    )
    title = (
        f"MCC over {found['splits']} grouped half splits of {found['examples']:,} examples; "
        "gain is saliency less plain"
    )
    table(title, ["action", "prevalence", "points", *variants, "bias σxy σt C", "gain"], rows)
    precision = [
        [name, *(f"{row[variant]['average_precision']:.2f}" for variant in variants)]
        for name, row in (*actions.items(), ("mean", found["mean"]))
    ]
    table("Average precision", ["action", *variants], precision)


def status(found: dict[str, Any]) -> None:
    from keyreel.review import words
    from keyreel.review.cards import Counts

    last = found["last_run"]
    say(
        f"Last run: {last['began'][:19].replace('T', ' ')} UTC, {words.length(last['seconds']['wall'])}: "
        f"{words.tally(Counts(**last['processed']))}."
    )
    if found["unfinished"]:
        say(f"A later run is going on, or was stopped: see {found['unfinished']}")
    say(f"On record: {words.tally(Counts(**found['on_record']))}.")
    for notice in last["notices"]:
        say(notice)
    alarms(found["cameras"])
    for problem in found["problems"]:
        say(f"{problem['video']}: {problem['status']}: {problem['message']}")
    if found["more_problems"]:
        say(f"{found['more_problems']:,} more are in videos.csv.")
    say(f"Page: {found['page']}")
