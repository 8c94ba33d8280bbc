"""The `keyreel` command. Each subcommand imports what it needs only when it runs."""

import gc
import io
import logging
import os
import signal
import sys
from typing import Any

import click

import keyreel
from keyreel.cli import options, printing, reviewing, scores
from keyreel.cli.actions import actions
from keyreel.cli.options import example, settings_options
from keyreel.core.errors import KeyreelError
from keyreel.core.settings import (
    CLOCK_SETTINGS,
    METHODS,
    CameraSettings,
    ClusterSettings,
    ExportSettings,
    SummarySettings,
    VisionSettings,
)


@click.group(
    epilog=example("summarize footage/ -o review"),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(keyreel.__version__, prog_name="keyreel")
def cli() -> None:
    """Key-frames and action search for archives of static-camera video."""


for command in (actions, *reviewing.COMMANDS):
    cli.add_command(command)


@cli.command(
    epilog=example(
        "summarize footage/ -o review", "summarize door.mp4 -o review -k 12 --method salient-svd"
    )
)
@options.inputs
@options.out
@options.store("OUT/store")
@click.option("--corpus", is_flag=True, help="Choose the -k frames for all inputs together.")
@settings_options(SummarySettings, CameraSettings, ExportSettings, VisionSettings, ClusterSettings)
def summarize(inputs: tuple[str, ...], out: str, **settings: Any) -> None:
    """Find the frames that show what happened.

    An INPUT is a video, a folder, a glob, an s3:// URL, or a (frame, feature) matrix as .npy or Zarr.
    """
    options.start_decoder(settings)
    printing.finish(keyreel.summarize(inputs, out, progress=True, **settings))


@cli.command(epilog=example("evaluate segments.csv --method events --method salient-svd"))
@click.argument("segments", metavar="SEGMENTS.csv")
@click.option(
    "--method",
    multiple=True,
    default=["events"],
    show_default=True,
    help=f"May be repeated: all, {', '.join(METHODS)}.",
)
@click.option("--sweep-alpha", is_flag=True, help="Try the paper's five values of α.")
@options.as_json
@options.as_csv
@options.store("./keyreel-store")
@settings_options(
    SummarySettings,
    CameraSettings,
    ClusterSettings,
    without=("k", "method", "model", "action", "quick", *CLOCK_SETTINGS),
)
def evaluate(segments: str, as_json: bool, as_csv: bool, **settings: Any) -> None:
    """Score key-frame methods on labelled segments."""
    found = keyreel.evaluate(segments, progress=not (as_json or as_csv), **settings)
    show = scores.keyframes_as_csv if as_csv else scores.keyframe_scores
    (printing.document if as_json else show)(found)


@cli.command(epilog=example("run nightly.toml --dry-run", "run nightly.toml"))
@click.argument("workflow", metavar="WORKFLOW.toml")
@click.option(
    "--dry-run", is_flag=True, help="Print what would be done and why, and change nothing."
)
@click.option("--retry", is_flag=True, help="Try every file that failed again now.")
@settings_options(ClusterSettings, without=("timeout_s",))
def run(workflow: str, dry_run: bool, retry: bool, **cluster: Any) -> None:
    """The nightly job: do what is new in a workflow's sources."""
    from keyreel.api import nightly

    if dry_run:
        printing.say("\n".join(nightly.dry_run(workflow, retry)))
    else:
        printing.finish(
            nightly.run(
                workflow,
                retry=retry,
                progress=True,
                **{name: value for name, value in cluster.items() if value is not None},
            )
        )


@cli.command(epilog=example("status review"))
@click.argument("out", metavar="OUT")
@options.as_json
def status(out: str, as_json: bool) -> None:
    """Show the last run, and what needs attention."""
    (printing.document if as_json else printing.status)(keyreel.status(out))


@cli.command(epilog=example("forget review --camera site/door --to 2026-05-01 --dry-run"))
@click.argument("out", metavar="OUT")
@options.when
@click.option("--dry-run", is_flag=True, help="Print what would go, and change nothing.")
def forget(out: str, dry_run: bool, **when: Any) -> None:
    """Delete the results of recordings: all, or those that lie wholly within the given times."""
    if not dry_run and set(when.values()) == {None} and sys.stdin.isatty():
        count = len(keyreel.forget(out, dry_run=True))
        click.confirm(f"Delete the results of all {count:,} recordings in {out}?", abort=True)
    names = keyreel.forget(out, dry_run=dry_run, **when)
    printing.removed(names, "Would forget" if dry_run else "Forgot", len(names))
    if not names:
        printing.say("No recording lies wholly within that, so there is nothing to forget.")


@cli.command(epilog=example("dismiss review --camera site/door"))
@click.argument("out", metavar="OUT")
@click.option("--camera", required=True, metavar="NAME", help="As videos.csv names it.")
def dismiss(out: str, camera: str) -> None:
    """Put away a camera's alarms until it records again. Its results stay."""
    keyreel.dismiss(out, camera=camera)
    printing.say(f"{camera} raises no alarm until it records again.")


@cli.command(epilog=example("demo -o keyreel-demo"))
@click.option(
    "-o",
    "--out",
    default="keyreel-demo",
    show_default=True,
    metavar="OUT",
    help="Folder for the drawn archive and its results.",
)
@settings_options(ClusterSettings, without=("timeout_s",))
def demo(out: str, **cluster: Any) -> None:
    """Draw a small archive, summarize it and find an action in it."""
    printing.finish(keyreel.demo(out, progress=True, **cluster))


class _Stopped(BaseException):
    """Not KeyboardInterrupt, which click would turn into status 1."""


def _stop(number: int, frame: object) -> None:
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_DFL)  # a second signal ends it at once
    raise _Stopped(number)


def main() -> None:
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")  # workers are the parallelism
    os.environ.setdefault("JOBLIB_MULTIPROCESSING", "0")  # it warns where /dev/shm is missing
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack a name's letters
    logging.getLogger("keyreel").addHandler(warnings := logging.StreamHandler())
    warnings.setLevel(logging.WARNING)
    # Dask logs tracebacks for troubles that it recovers from, or that we report in a sentence.
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    for name in ("distributed.client", "tornado", "asyncio", "waitress.queue"):
        logging.getLogger(name).addFilter(lambda record: False)
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, _stop)
    try:
        cli(prog_name="keyreel")
    except KeyreelError as error:
        printing.say(f"Error: {error}", err=True)
        sys.exit(2)
    except _Stopped as stopped:
        if "serve" not in sys.argv[1:2]:
            printing.say("Stopped. Finished videos are kept: run it again to go on.", err=True)
        sys.exit(128 + stopped.args[0])
    finally:
        gc.freeze()  # spares a last collection of every imported module
