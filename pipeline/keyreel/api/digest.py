"""`keyreel.digest`."""

from collections.abc import Iterable
from typing import Any

from keyreel.api import results
from keyreel.api.when import Time, check_camera, when_of
from keyreel.core import files, own_files
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.migration import outputs
from keyreel.review import digest_files, digests, queries
from keyreel.store.catalog import Catalog

MAX_EVENTS = 1000


def digest(
    out: files.PathLike,
    file: files.PathLike,
    *,
    camera: str | None = None,
    from_: Time = None,
    to: Time = None,
    k: int = 24,
) -> dict[str, Any]:
    """Write up to `k` events in order of time, as one .html page or one .mp4 video.

    The unusual are chosen first, then hits, then each kind of the routine before any twice. The
    result has the ids of the `events` shown, and the `total` that they were chosen from.
    """
    when, path = when_of(camera, from_, to), files.absolute(file)
    if not path.lower().endswith((".html", ".mp4")):
        raise KeyreelError(f"{path}: end a digest's name in .html or .mp4.")
    if not 1 <= k <= MAX_EVENTS:
        raise KeyreelError(f"Give -k from 1 to {MAX_EVENTS:,}.")

    def choose(catalog: Catalog) -> tuple[Iterable[bytes], dict[str, Any]]:
        check_camera(catalog, camera, out)
        shown, total = digests.of_time(catalog, when, k)
        named = (camera or "All cameras", from_ and f"from {from_}", to and f"to {to}")
        if path.lower().endswith(".html"):
            content: Iterable[bytes] = [
                digest_files.page(folder, shown, total, " ".join(map(str, filter(None, named))))
            ]
        elif shown:
            content = digest_files.video(catalog, folder, shown, total)
        else:
            raise KeyreelError(f"{out} has no event in those times, so there is no video to write.")
        return content, {"file": path, "events": [each.id for each in shown], "total": total}

    with plain_errors():
        folder = results.open(out).out
        own_files.check(path, "digest")
        content, record = outputs.read(folder, queries.indexed(choose))
        own_files.write(path, "digest", content)
    return record
