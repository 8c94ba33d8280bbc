"""Small sites, and what their outputs show."""

import os
import time

from footage import crossing, write_video
from helpers import table

SMALL = (96, 72)
CLOCK = '\n[camera]\nname_time = "%Y%m%d_%H%M%S"'


def film(path, seed=0, seconds=4, age_days=0, **options):
    write_video(path, crossing([(1, 2.5)], seconds, SMALL, seed=seed), **options)
    os.utime(path, (time.time() - 86_400 * age_days,) * 2)
    return path


def shown(out):
    """Each key-frame's row, with its picture."""
    return {
        (*row.values(), (out / row["image"]).read_bytes()) for row in table(out / "keyframes.csv")
    }


def statuses(out):
    return sorted(
        (row["video"], row["status"], row["keyframes"]) for row in table(out / "videos.csv")
    )
