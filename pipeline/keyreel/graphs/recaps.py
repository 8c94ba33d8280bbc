"""Recap videos that draw on several files."""

import logging
from itertools import groupby

import msgspec

from keyreel import files
from keyreel.errors import DamagedStoreError, VideoError
from keyreel.graphs import decoding, pictures
from keyreel.graphs.driver import Driver
from keyreel.graphs.plans import Task, fetch_all
from keyreel.records import Footage, VideoResult


def write_all(
    driver: Driver,
    moments: dict[str, list[tuple[VideoResult, float]]],
    store: str,
    timeout_s: float,
) -> None:
    """For each path, a recap of these moments, as far as their footage is still there."""
    tasks = [
        Task(_write, path, tuple(chosen), store, timeout_s)
        for path, chosen in moments.items()
        if chosen
    ]
    for problem in filter(None, driver.run(fetch_all(tasks))):
        logging.getLogger("keyreel").warning("%s", problem)


def _write(
    path: str, moments: tuple[tuple[VideoResult, float], ...], store: str, timeout_s: float
) -> str:
    clips = []
    for result, group in groupby(moments, lambda moment: moment[0]):
        packets = decoding.stored_index(f"{store}/{result.store}", None)
        if packets is not None and files.exists(result.path):
            video = decoding.Video(
                result.path, msgspec.convert(packets.notes, Footage), packets, timeout_s
            )
            clips.append((video, [seconds for _, seconds in group]))
    try:
        if clips:
            pictures.write_recap(clips, path)
    except (VideoError, DamagedStoreError) as error:
        return f"{path} was not written: {error}"
    return ""
