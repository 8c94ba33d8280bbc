"""`keyreel.changes`."""

from collections.abc import Sequence
from typing import Any

from keyreel.api import results
from keyreel.api.when import Time, check_camera, region_of, when_of
from keyreel.core import files
from keyreel.core.errors import plain_errors
from keyreel.migration import outputs
from keyreel.review import region_changes
from keyreel.store.catalog import Catalog


def changes(
    out: files.PathLike,
    *,
    camera: str,
    region: Sequence[float],
    from_: Time = None,
    to: Time = None,
) -> list[dict[str, Any]]:
    """When a region of a camera's picture changed and stayed changed, from the stored snapshots.

    Each change has a `before` and an `after`, with their video, time_s and image, and as its `score`
    the share of the region that changed. Images are written under OUT, and named relative to it.
    """
    when, box = when_of(camera, from_, to), region_of(region)

    def find(catalog: Catalog) -> list[dict[str, Any]]:
        check_camera(catalog, camera, out)
        return region_changes.find(catalog, folder, when, box)

    with plain_errors():
        folder = results.open(out).out
        return outputs.read(folder, find)
