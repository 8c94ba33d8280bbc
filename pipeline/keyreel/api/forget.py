"""`keyreel.forget`."""

from datetime import datetime

from keyreel.api import results
from keyreel.api.output import Output, write_to
from keyreel.api.when import Time, check_camera, when_of
from keyreel.core import files
from keyreel.core.errors import plain_errors
from keyreel.core.records import Recording
from keyreel.migration import outputs
from keyreel.store.catalog import Catalog


def forget(
    out: files.PathLike,
    *,
    camera: str | None = None,
    from_: Time = None,
    to: Time = None,
    dry_run: bool = False,
) -> list[str]:
    """Delete the results, pictures and features of recordings, and return their names.

    It takes those of `camera` that lie wholly between `from_` and `to`, on the pages' clock; with
    none of the three, all. A date alone means its first moment. Footage is never touched.
    """
    _, start, end = when_of(camera, from_, to)

    def chosen(catalog: Catalog) -> dict[str, str]:
        check_camera(catalog, camera, out)
        days = [
            (name, day)
            for name, day in sorted(catalog.cards())
            if camera in (None, name) and start.date().isoformat() <= day <= end.date().isoformat()
        ]
        return {
            r.id: r.video
            for day in days
            for r in catalog.of_day(*day)
            if _lies_within(r, start, end)
        }

    def work(output: Output) -> list[str]:
        output.remove(chosen(output.catalog))
        output.publish(output.new(), [], {"camera": camera, "from": from_, "to": to})
        return output.removed

    with plain_errors():
        folder = results.open(out).out
        if dry_run:
            return list(outputs.read(folder, chosen).values())
    return write_to(folder, None, "forget", work)


def _lies_within(recording: Recording, start: datetime, end: datetime) -> bool:
    """One with no clock counts as the moment at which its file was written."""
    first = recording.moment.replace(tzinfo=None)
    last = recording.moment_at(recording.duration_s) if recording.started else first
    return start <= first < end and last.replace(tzinfo=None) <= end
