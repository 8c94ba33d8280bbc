"""A recap video for each camera and day. One that shows footage which has gone is never rewritten."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from keyreel.core import files
from keyreel.core.captions import Caption
from keyreel.core.errors import DamagedStoreError, VideoError
from keyreel.core.records import Recording
from keyreel.sources.listing import list_input
from keyreel.store import packs
from keyreel.store.catalog import Catalog
from keyreel.store.publication import Recap

if TYPE_CHECKING:
    from keyreel.engine.runner import Runner

Due = dict[tuple[str, str], Recap]
"""By camera and day."""


def due_for(
    catalog: Catalog, day: Sequence[Recording], digest: Mapping[str, list[float]], out: str
) -> Recap | None:
    """The recap to write for these moments, if any. It continues those that can no longer be made."""
    by_id, earlier = {each.id: each for each in day}, catalog.recaps(day[0].camera, day[0].day)

    def has_footage(key: str) -> bool:
        recording = by_id.get(key)
        if (
            recording is None
            or recording.file != "present"
            or not any(map(packs.exists, recording.groups_under(out)))
        ):
            return False
        return [each.stamp for each in list_input(recording.path).sources] == [recording.stamp]

    written = [each for each in earlier if files.exists(f"{out}/{each.path}")]
    last = written.pop() if written and all(map(has_footage, written[-1].moments)) else None
    shown = {key for each in written for key in each.moments}
    moments = {key: times for key, times in digest.items() if key not in shown and has_footage(key)}
    if not moments or (last and last.moments == moments):
        return None
    name = files.slug(f"{day[0].camera} {day[0].day}")
    paths = (f"recaps/{name}.day{part + 1 if part else ''}.mp4" for part in range(len(written) + 1))
    return Recap(last.path if last else next(p for p in paths if p not in dict(written)), moments)


def write_all(runner: "Runner", catalog: Catalog, due: Due, out: str, timeout_s: float) -> None:
    from keyreel.core.steps import fetch_all, tasks

    calls = [
        (recap, tuple(catalog.with_ids(recap.moments)), out, timeout_s) for recap in due.values()
    ]
    for (key, recap), problem in zip(
        due.items(), runner.run(fetch_all(tasks(_recap, calls))), strict=True
    ):
        if problem:
            logging.getLogger("keyreel").warning(
                "%s/%s was not written: %s", out, recap.path, problem
            )
        else:
            catalog.put_recap(*key, recap)


def _recap(recap: Recap, recordings: Sequence[Recording], out: str, timeout_s: float) -> str | None:
    """Write it, or return why that failed."""
    from keyreel.stages.context import Video
    from keyreel.stages.exports.tasks import write_recap

    clips = []
    try:
        for recording in recordings:
            if (video := Video.stored(recording, out, timeout_s)) is None:
                raise DamagedStoreError(recording.store)
            clips.append((video, Caption.of(recording), recap.moments[recording.id]))
        write_recap(clips, f"{out}/{recap.path}")
    except (VideoError, DamagedStoreError) as error:
        return str(error)
    return None
