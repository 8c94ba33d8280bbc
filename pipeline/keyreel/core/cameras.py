"""Which camera a video belongs to."""

import functools
import re

_DATE = re.compile(r"(19|20)\d\d([-_.]?\d\d){0,2}([-_T ]?\d\d([-_.:]?\d\d){0,2})?")
_PART_OF_A_DATE = re.compile(r"\d\d")


def camera_of(video: str) -> str:
    """Its folder, without the folders by which a recorder sorts files into dates and hours."""
    return _without_dates(video.rpartition("/")[0])


@functools.lru_cache(maxsize=4096)
def _without_dates(folder: str) -> str:
    kept, in_date = [], False
    for part in folder.split("/"):
        in_date = bool(_DATE.fullmatch(part) or (in_date and _PART_OF_A_DATE.fullmatch(part)))
        if not in_date:
            kept.append(part)
    return "/".join(kept)
