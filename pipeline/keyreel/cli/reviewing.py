"""The commands that ask an output what it holds."""

from typing import Any

import click

import keyreel
from keyreel.cli import options, printing
from keyreel.cli.options import example
from keyreel.core.clock import offset_text

_LISTED = 50
_out = click.argument("out", metavar="OUT")


@click.command(
    epilog=example(
        "events review --from '2026-05-24 18:00' --unusual", "events review --region 0.6,0.5,1,1"
    )
)
@_out
@options.when
@click.option("--label", metavar="NAME", help="person, vehicle, animal or other; or an action.")
@click.option("--region", type=options.REGION, help="Only those whose track passes through this.")
@click.option("--like", metavar="EVENT|IMAGE", help="The nearest to this event or picture first.")
@click.option("--unusual", is_flag=True, help="The oddest first.")
@click.option("--limit", type=int, help=f"At most so many.  [default: {_LISTED}; all with --json]")
@options.as_json
def events(out: str, as_json: bool, limit: int | None, **question: Any) -> None:
    """List events, by camera, time, label and region."""
    is_cut = limit is None and not as_json
    found = keyreel.events(out, limit=_LISTED + 1 if is_cut else limit, **question)
    if as_json:
        printing.document(found)
        return
    rows = [
        [
            each["event"],
            each["camera"],
            each["started"][:19].replace("T", " ")
            or f"{each['video']} {offset_text(each['start_s'])}",
            f"{each['end_s'] - each['start_s']:.0f} s",
            each["label"],
            "" if each["unusual"] is None else f"{each['unusual']:.2f} {each['reason']}",
        ]
        for each in (found[:_LISTED] if is_cut else found)
    ]
    if not rows:
        printing.say("No event matches.")
        return
    cut = (
        f"The first {_LISTED} events. Use --limit or --json for more."
        if len(found) > len(rows)
        else "Events"
    )
    printing.table(cut, ["event", "camera", "began", "for", "label", "unusual"], rows)
    if question["unusual"] and all(each["unusual"] is None for each in found):
        printing.say("Their cameras have too little history to say what is unusual.")


@click.command(epilog=example("changes review --camera site/door --region 0.4,0.7,0.6,0.9"))
@_out
@options.when
@click.option("--region", type=options.REGION, required=True, help="The part of the picture.")
@options.as_json
def changes(out: str, as_json: bool, **question: Any) -> None:
    """Find when a region of one camera changed and stayed changed."""
    if question["camera"] is None:
        raise click.UsageError("Give --camera, as videos.csv names it: '' if it has no name.")
    found = keyreel.changes(out, **question)
    if as_json:
        printing.document(found)
        return
    for change in found:
        printing.say(f"{change['score']:.0%} of the region changed")
        for side in ("before", "after"):
            printing.say(
                f"  {side + ':':7} {change[side]['caption']}, {out}/{change[side]['image']}"
            )
    if not found:
        printing.say("Nothing changed there and stayed so.")


@click.command(epilog=example("digest review --from '2026-05-24 18:00' -o night.html"))
@_out
@options.when
@click.option("-k", type=int, default=24, show_default=True, help="At most so many events.")
@click.option("-o", "file", required=True, metavar="FILE", help="A page (.html) or a video (.mp4).")
def digest(out: str, file: str, **question: Any) -> None:
    """Write the events that matter most as one page or one video."""
    found = keyreel.digest(out, file, **question)
    printing.say(f"{len(found['events']):,} of {found['total']:,} events: {found['file']}")


@click.command(
    epilog=example(
        "clip review --event 3fa2c81b90-5d1e07aa -o visitor.mp4",
        "clip review --camera site/door --from '2026-05-24 18:00' --to '2026-05-24 18:05' -o door.mp4",
    )
)
@_out
@click.option("--event", metavar="ID", help="As events.csv or hits.csv has it.")
@options.when
@click.option(
    "-o", "file", required=True, metavar="FILE", help="It ends in .mp4, .mkv, .mov or .ts."
)
def clip(out: str, file: str, **question: Any) -> None:
    """Copy the original footage of an event or a time, with its audio."""
    found = keyreel.clip(out, file, **question)
    start = found["started"] or f"{offset_text(found['start_s'])} in {found['videos'][0]}"
    printing.say(
        f"{found['file']}: {found['duration_s']:.1f} s from {start}\nSHA-256: {found['sha256']}"
    )
    for gap in found["gaps"]:
        printing.say(f"Gap from {gap['from']} to {gap['to']}: {gap['cause']}", err=True)
    if found["gaps"]:
        raise click.exceptions.Exit(1)


@click.command(epilog=example("serve review"))
@_out
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any other needs KEYREEL_SECRET."
)
def serve(out: str, port: int, host: str) -> None:
    """Serve the pages, with playback of any format, region queries, marks and verdicts."""
    keyreel.serve(out, port=port, host=host, announce=printing.say)


COMMANDS = (events, changes, digest, clip, serve)
