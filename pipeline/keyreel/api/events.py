"""`keyreel.events`."""

from collections.abc import Sequence
from typing import Any

from keyreel.api import results
from keyreel.api.when import Time, check_camera, region_of, when_of
from keyreel.core import files
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.migration import outputs
from keyreel.review import queries
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import EventIndex


def events(
    out: files.PathLike,
    *,
    camera: str | None = None,
    from_: Time = None,
    to: Time = None,
    label: str | None = None,
    region: Sequence[float] | None = None,
    like: files.PathLike | None = None,
    unusual: bool = False,
    limit: int | None = None,
) -> list[dict[str, Any]]:
    """The rows of events.csv that match, in order of time. Only the catalog is read.

    `label` is person, vehicle, animal or other, or an action, for its hits. An event's track must
    pass through `region`. With `unusual` the oddest come first, and with `like` those nearest to an
    event's id or to a picture.
    """
    when, box = when_of(camera, from_, to), None if region is None else region_of(region)
    if (like is not None and unusual) or (limit is not None and limit < 1):
        raise KeyreelError("Give --like or --unusual, not both, and a --limit of 1 or more.")
    question = queries.Question(
        when, label, box, None if like is None else str(like), unusual, limit
    )

    def answer(catalog: Catalog) -> list[dict[str, Any]]:
        check_camera(catalog, camera, out)
        return EventIndex(catalog).rows(queries.answer(catalog, folder, question))

    with plain_errors():
        folder = results.open(out).out
        return outputs.read(folder, queries.indexed(answer))
