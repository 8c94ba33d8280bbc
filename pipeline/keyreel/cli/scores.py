"""Printing the tables of evaluations and of a model's quality."""

from typing import TYPE_CHECKING, Any

from keyreel.cli.printing import csv_table, say, table

if TYPE_CHECKING:
    from keyreel.stages.actions.model import Model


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
            "{:.2f} to {:.2f}".format(*each.mcc_range) if each.mcc_range else "",
            shown(each.average_precision),
        ]
        for action, each in model.quality.items()
    ]
    table(
        f"Cross-validation over {max(each.groups for each in model.quality.values())} groups of your examples",
        ["action", "with", "without", "window s", "MCC", "MCC, 90% range", "AP"],
        rows,
    )
    for action, each in model.quality.items():
        if each.advice:
            say(f"{action}: {each.advice}")
    say(
        "These figures hold for spans like the labelled ones, from the same cameras.\n"
        "For false alarms an hour, and for other cameras, use keyreel actions score."
    )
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


def keyframes_as_csv(found: dict[str, Any]) -> None:
    names = ("ir", "ms_per_frame", "reconstruction_error")
    csv_table(
        [
            {"method": method, "video": video, "segments": found["segments"][video]}
            | {name: scores.get(name) for name in names}
            for method, each in found["methods"].items()
            for video, scores in each["videos"].items()
        ]
    )


def actions_as_csv(found: dict[str, Any]) -> None:
    csv_table(
        [
            {"action": action, "variant": variant, "prevalence": row["prevalence"]}
            | {name: row[variant][name] for name in ("mcc", "mcc_std", "average_precision")}
            for action, row in found["actions"].items()
            for variant in found["mean"]
        ]
    )


def trade(found: dict[str, Any]) -> None:
    names = ("threshold", "found", "hits", "precision", "recall", "false_alarms_per_hour")
    for action, each in found["actions"].items():
        rows = [
            [f"{'>' * (row['threshold'] == each['threshold'])} {row['threshold']:g}"]
            + ["" if row[name] is None else f"{row[name]:g}" for name in names[1:]]
            for row in each["trade"]
        ]
        title = f"{action}: {each['spans']:,} labelled spans in {60 * found['hours']:,.1f} minutes of video"
        table(title, [*names[:-1], "false alarms an hour"], rows)
