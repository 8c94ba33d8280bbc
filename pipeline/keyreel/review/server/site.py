"""One output, as the server reads it."""

import contextlib
import re
import tempfile
import threading
from collections.abc import Callable

from keyreel.core import files
from keyreel.core.records import unmarked_of
from keyreel.review.tables import TABLES
from keyreel.store import catalog_files
from keyreel.store.catalog import Catalog

_SLUG = r"\w+-([0-9a-f]{12})"
_PAGES = re.compile(
    rf"index\.html|assets/\w+\.(?:css|js)|(?:days/index|(?:days|actions|videos)/{_SLUG})\.html"
    rf"|data/(?:index|{_SLUG}\.\d+)\.js|(?:tables/[\d-]+/)?(?:{'|'.join(TABLES)})\.csv",
    re.ASCII,
)
_OF_A_RECORDING = re.compile(rf"(?:stills|sheets|chapters|recaps)/{_SLUG}[./][\w.-]+", re.ASCII)


class Site:
    def __init__(self, out: str) -> None:
        self.out, self._fetching = out, threading.Lock()
        self._copy = (
            tempfile.TemporaryDirectory(prefix="keyreel-") if files.is_remote(out) else None
        )
        self._version: object = None

    def read[T](self, query: Callable[[Catalog], T]) -> T:
        """A catalog on S3 is fetched once, and again when it has changed."""
        if self._copy is None:
            return catalog_files.read(self.out, query)
        name = f"{catalog_files.FOLDER}/{catalog_files.MAIN}"
        with self._fetching:
            if (version := files.bucket_system().ukey(f"{self.out}/{name}")) != self._version:
                catalog_files.copy(f"{self.out}/{name}", f"{self._copy.name}/{name}")
                self._version = version
        return catalog_files.read(self._copy.name, query)

    def content(self, name: str) -> bytes | None:
        """A page, a table, or a file that the catalog names. Nothing else under OUT is served."""
        path = f"{self.out}/{name}"
        if not (_PAGES.fullmatch(name) or self.read(lambda catalog: _is_named(catalog, name))):
            return None
        if (
            not files.is_remote(path)
            and files.resolved(path) != f"{files.resolved(self.out)}/{name}"
        ):
            return None  # a link
        with contextlib.suppress(IsADirectoryError):
            return files.read(path)
        return None


def _is_named(catalog: Catalog, name: str) -> bool:
    if (match := _OF_A_RECORDING.fullmatch(name)) is None:
        return False
    for recording in catalog.with_id_like(match[1]):
        own = recording.files()
        if (
            name in own
            or name in map(unmarked_of, own)
            or re.fullmatch(rf"stills/{recording.folder}/change-\d+\.jpg", name)
        ):
            return True
    return bool(catalog.query("SELECT 1 FROM recaps WHERE path = ?", name))
