"""The camera, the times and the region that a question names."""

import re
from collections.abc import Sequence
from datetime import datetime

from keyreel.core import settings
from keyreel.core.errors import KeyreelError
from keyreel.core.records import Box
from keyreel.core.settings import CameraSettings, unknown
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import When

Time = str | datetime | None


def when_of(camera: str | None, from_: Time, to: Time) -> When:
    """A date alone means its first moment."""
    when = When(
        camera, _moment(from_, "--from") or datetime.min, _moment(to, "--to") or datetime.max
    )
    if when.end <= when.start:
        raise KeyreelError(
            f"--to ({to}) must be later than --from ({from_}). For a whole day, give the next day as --to."
        )
    return when


def check_camera(catalog: Catalog, camera: str | None, out: object) -> None:
    if camera is not None and camera not in (known := catalog.cameras()):
        raise KeyreelError(f"{out}: {unknown('camera', camera, known)}")


def region_of(region: Sequence[float]) -> Box:
    try:
        return settings.build(CameraSettings, {"include": [region]}).include[0]
    except KeyreelError:
        raise KeyreelError(
            f"--region {region}: give left,top,right,bottom as shares of the picture, from 0 to 1, "
            "with left < right and top < bottom."
        ) from None


def _moment(value: Time, option: str) -> datetime | None:
    if value is None:
        return None
    try:
        moment = datetime.fromisoformat(str(value))
        if moment.tzinfo is None and re.match(r"\d{4}-\d\d-\d\d", str(value)):
            return moment
    except ValueError:
        pass
    raise KeyreelError(
        f"{option}: '{value}' is not a time as the pages show it. Write 2026-05-24 18:00, with no zone."
    )
