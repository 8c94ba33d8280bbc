"""Telling apart the cameras of folders that separate calls add to one output."""

import contextlib
import functools
import os
import posixpath
from collections.abc import Callable

from msgspec.structs import replace

from keyreel.core import files
from keyreel.core.naming import Naming
from keyreel.core.records import Named, Source
from keyreel.store.catalog import Catalog


def separator(catalog: Catalog) -> Callable[[Source, Named], Named]:
    """A camera whose name another folder's has taken gets its own folder's name too."""

    @functools.cache
    def first_of(camera: str) -> tuple[str, str, int] | None:
        found = catalog.query(
            "SELECT id FROM recordings WHERE camera = ? ORDER BY day, video LIMIT 1", camera
        )
        first = next(catalog.with_ids([key for (key,) in found]), None)
        if first is None or not first.path.endswith(f"/{first.video}"):
            return None
        root = first.path.removesuffix(f"/{first.video}")
        # A folder that has gone may be this one, moved.
        return (root, first.video, first.bytes) if files.exists(root) else None

    @functools.cache
    def is_copy(root: str, video: str, size: int) -> bool:
        with contextlib.suppress(OSError), files.open_binary(f"{root}/{video}") as file:
            return file.seek(0, os.SEEK_END) == size
        return False

    def camera_above(root: str, video: str) -> str:
        return Naming([name := f"{posixpath.basename(root)}/{video}"]).of(name, 0).camera

    def separated(source: Source, named: Named) -> Named:
        root = source.path.removesuffix(f"/{source.name}")
        if not named.start or root == source.path or not (first := first_of(named.camera)):
            return named
        other, video, size = first
        if root == other or is_copy(root, video, size):
            return named
        # Folders that differ only in a date hold one camera.
        own = camera_above(root, source.name)
        return named if own == camera_above(other, source.name) else replace(named, camera=own)

    return separated
