"""Reading and upgrading an output of any format."""

import contextlib
from collections.abc import Callable

from keyreel.core import files
from keyreel.migration import format_1
from keyreel.store import catalog_files
from keyreel.store.catalog import Catalog


def is_output(out: str) -> bool:
    return catalog_files.exists(out) or format_1.is_at(out)


def read[T](out: str, query: Callable[[Catalog], T]) -> T:
    """Answer from the output's catalog. An older format is converted in memory, and left as it is."""
    if catalog_files.exists(out):
        return catalog_files.read(out, query)
    with contextlib.closing(Catalog.create()) as catalog:
        if format_1.is_at(out):
            format_1.load(out, catalog)
        return query(catalog)


def upgrade(out: str) -> list[str]:
    """Give a locked output a catalog in today's format, and say what could not be carried over.

    The old records go only once the catalog is on the disk, so stopping at any point loses nothing.
    """
    notices: list[str] = []
    if format_1.is_at(out):
        if not catalog_files.exists(out):
            catalog_files.create(out, lambda catalog: notices.extend(format_1.load(out, catalog)))
        if not files.is_remote(out):
            files.sweep_drafts(out, since=0)
        format_1.retire(out)
    elif not catalog_files.exists(out) and not _has_pages(out):
        catalog_files.create(out)
    return notices


def _has_pages(out: str) -> bool:
    """Then its catalog was deleted, and opening it gives an account of that."""
    return any(
        name.endswith(".html") and files.is_slug(name[:-5])
        for name in files.names_in(f"{out}/videos")
    )
