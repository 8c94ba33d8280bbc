"""`keyreel.clip`."""

from typing import Any

from keyreel.api import results
from keyreel.api.when import Time, check_camera, when_of
from keyreel.core import files
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.migration import outputs
from keyreel.review import clips, footage, moments
from keyreel.store.catalog import Catalog

_MARGIN_S = 1.0  # before and after an event


def clip(
    out: files.PathLike,
    file: files.PathLike,
    *,
    event: str | None = None,
    camera: str | None = None,
    from_: Time = None,
    to: Time = None,
) -> dict[str, Any]:
    """Copy the original packets of an event, or of a camera between two times, with their audio.

    The clip begins at the I-frame before what was asked for. The result, which is also written to
    FILE.json, has its `sha256`, when it truly `started`, its `videos`, and any `gaps`.
    """
    given, path = [each is not None for each in (camera, from_, to)], files.absolute(file)
    if any(given) if event is not None else not all(given):
        raise KeyreelError("Give either --event, or all of --camera, --from and --to.")
    if not path.lower().endswith(tuple(clips.FORMATS)):
        raise KeyreelError(f"{path}: end a clip's name in {', '.join(clips.FORMATS)}.")
    when = when_of(camera, from_, to)

    def find(catalog: Catalog) -> tuple[list[footage.Piece], list[dict[str, str]]]:
        check_camera(catalog, camera, out)
        clips.check_replaceable(catalog, folder, path)
        if event is None:
            return clips.pieces_of(catalog, folder, when)
        if (found := moments.with_id(catalog, event)) is None:
            raise KeyreelError(f"{out} has no event '{event}'. Take an id from keyreel events.")
        span = max(0, found.start_s - _MARGIN_S), found.end_s + _MARGIN_S
        pieces = footage.pieces_from(catalog, folder, found.recording, *span)
        there_s = sum(each.recording.duration_s for each in pieces)
        first, last = (
            f"{found.recording.moment_at(s):%Y-%m-%d %H:%M:%S}" for s in (there_s, found.end_s)
        )
        return pieces, [{"from": first, "to": last, "cause": "Its footage has gone"}] * (
            found.end_s > there_s + 0.5
        )

    with plain_errors():
        folder = results.open(out).out
        return clips.export(*outputs.read(folder, find), path)
