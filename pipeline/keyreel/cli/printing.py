"""What commands print, and the exit status that goes with it."""

import json
import shutil
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import click
import msgspec

if TYPE_CHECKING:
    from keyreel.api.results import Results

_PROBLEMS_SHOWN = 20


def say(text: str, *, err: bool = False) -> None:
    """Print a line. Control characters in a file's name must not reach the terminal."""
    if not text.replace("\n", "").isprintable():
        text = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    click.echo(text, err=err)


def document(value: object) -> None:
    click.echo(msgspec.json.format(json.dumps(value, allow_nan=False)))


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    from tabulate import tabulate

    def drawn(columns: list[int]) -> str:
        alignment = ["left", *["right"] * (len(columns) - 1)]
        cells = [[row[at] for at in columns] for row in [header, *rows]]
        return tabulate(cells, "firstrow", disable_numparse=True, colalign=alignment)

    # A table that is wider than the terminal goes on below, with its first column again.
    parts, width = [[0]], shutil.get_terminal_size().columns
    for column in range(1, len(header)):
        if len(parts[-1]) > 1 and max(map(len, drawn([*parts[-1], column]).splitlines())) > width:
            parts.append([0])
        parts[-1].append(column)
    say("\n\n".join([textwrap.fill(title, width), *map(drawn, parts)]) + "\n")


def csv_table(rows: Sequence[dict[str, object]]) -> None:
    from keyreel.review.tables import encoded

    click.echo(encoded([rows[0], *(row.values() for row in rows)]), nl=False)


def finish(results: "Results") -> NoReturn:
    """The closing summary of a run, then exit: 1 if something was partial or failed."""
    from keyreel.migration import outputs
    from keyreel.review import words
    from keyreel.review.cards import Counts
    from keyreel.store import runs

    _, summary = outputs.read(results.out, runs.last_finished)
    broken = {alarm["camera"] for alarm in summary["cameras"] if alarm["kind"] == "broken"}
    problems = [r for r in results.problems if r.camera not in broken or r.status != "failed"]
    for result in problems[:_PROBLEMS_SHOWN]:
        say(f"{result.video}: {result.status}: {result.message}", err=True)
    if len(problems) > _PROBLEMS_SHOWN:
        say(f"{len(problems) - _PROBLEMS_SHOWN} more are in {results.out}/videos.csv", err=True)
    remarks: dict[str, list[str]] = {}
    for result in (each for each in results.new if each.status == "ok" and each.message):
        remarks.setdefault(result.message, []).append(result.video)
    for message, (video, *others) in list(remarks.items())[:_PROBLEMS_SHOWN]:
        say(f"{video}{f' and {len(others):,} more' * bool(others)}: {message}", err=True)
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
        say(": ".join(filter(None, (alarm["camera"], alarm["message"]))))
    if most and len(found) > most:
        say(f"{len(found) - most:,} more alarms are on the page.")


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
