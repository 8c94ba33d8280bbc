"""The `keyreel actions` commands."""

from typing import Any

import click

import keyreel
from keyreel.cli import options, printing, scores
from keyreel.cli.options import example, settings_options
from keyreel.core.settings import (
    CLOCK_SETTINGS,
    ActionSettings,
    CameraSettings,
    ClusterSettings,
    SearchSettings,
    VisionSettings,
)

_SPAN = ("start_s", "end_s", "quick")
_labels = click.argument("labels", nargs=-1, required=True, metavar="LABELS.csv...")
_model = click.argument("model", metavar="MODEL")


@click.group(
    epilog=example(
        "actions train labels.csv -o falls.model", "actions search falls.model footage/ -o review"
    )
)
def actions() -> None:
    """Teach Keyreel actions, and find them."""


@actions.command(epilog=example("actions train labels.csv -o falls.model"))
@_labels
@click.option("-o", "--out", required=True, metavar="MODEL", help="File for the model.")
@options.store("MODEL-store")
@settings_options(
    ActionSettings,
    VisionSettings,
    CameraSettings,
    ClusterSettings,
    without=("detector", *CLOCK_SETTINGS, *_SPAN),
)
def train(labels: tuple[str, ...], out: str, **settings: Any) -> None:
    """Learn the actions in a label file: video,start_s,end_s,label,group."""
    scores.model_quality(keyreel.actions.train(labels, out, progress=True, **settings))


@actions.command(epilog=example("actions search falls.model footage/ -o review"))
@_model
@options.inputs
@options.out
@options.store("OUT/store")
@settings_options(SearchSettings, CameraSettings, ClusterSettings)
def search(model: str, inputs: tuple[str, ...], out: str, **settings: Any) -> None:
    """Rank videos for each action, and say when it occurs."""
    options.start_decoder(settings)
    printing.finish(keyreel.actions.search(model, inputs, out, progress=True, **settings))


@actions.command(epilog=example("actions explain falls.model hall.mp4 --action falling -o why.mp4"))
@_model
@click.argument("video", metavar="VIDEO")
@click.option("--action", required=True, metavar="NAME", help="One of the model's actions.")
@click.option(
    "-o", "--out", required=True, metavar="FILE", help="A video (.mp4) or a still (.jpg, .png)."
)
@options.store("MODEL-store")
@settings_options(SearchSettings, CameraSettings, ClusterSettings, without=CLOCK_SETTINGS)
def explain(model: str, video: str, action: str, out: str, **settings: Any) -> None:
    """Draw the evidence for and against an action."""
    options.start_decoder(settings)
    found = keyreel.actions.explain(model, video, action, out, progress=True, **settings)
    spans = ", ".join(f"{hit.start_s:g}-{hit.end_s:g} s" for hit in found.hits)
    printing.say(
        f"{action}: score {found.score:.2f}, {f'found at {spans}' if spans else 'not found'}.\nEvidence: {out}"
    )


@actions.command(epilog=example("actions evaluate labels.csv --json"))
@_labels
@options.as_json
@options.as_csv
@options.store("./keyreel-store")
@settings_options(
    ActionSettings,
    VisionSettings,
    CameraSettings,
    ClusterSettings,
    without=("variant", "detector", *CLOCK_SETTINGS, *_SPAN),
)
def evaluate(labels: tuple[str, ...], as_json: bool, as_csv: bool, **settings: Any) -> None:
    """Compare the paper's classifiers and ours on a label file."""
    found = keyreel.actions.evaluate(labels, progress=not (as_json or as_csv), **settings)
    show = scores.actions_as_csv if as_csv else scores.action_scores
    (printing.document if as_json else show)(found)


@actions.command(epilog=example("actions score falls.model other-house/labels.csv"))
@_model
@click.argument("labels", metavar="LABELS.csv")
@options.as_json
@options.store("MODEL-store")
@settings_options(
    SearchSettings, CameraSettings, ClusterSettings, without=(*CLOCK_SETTINGS, *_SPAN)
)
def score(model: str, labels: str, as_json: bool, **settings: Any) -> None:
    """Try a model on other labelled footage: precision, recall and false alarms an hour."""
    found = keyreel.actions.score(model, labels, progress=not as_json, **settings)
    (printing.document if as_json else scores.trade)(found)
