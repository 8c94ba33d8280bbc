"""Finding a recording's stored tables: in its own group, or in another with the same content.

Each group belongs to one recording of one output, so that forgetting it takes nothing from another.
`by-content/HASH` names the latest groups that were made from that content.
"""

import contextlib
import posixpath
from collections.abc import Iterable

from keyreel.core import files
from keyreel.core.errors import DamagedStoreError
from keyreel.store import table
from keyreel.store.medium import medium_for
from keyreel.store.root import BY_CONTENT
from keyreel.store.table import Table

_GROUPS_NOTED = 4


def others_like(group: str, content: str) -> list[str]:
    """Note this group under its content, and return the others that are noted there."""
    store, name = posixpath.split(group)
    path = f"{store}/{BY_CONTENT}/{content}"
    lines = (files.read(path) or b"").decode(errors="replace").split()
    names = [each for each in lines if files.is_slug(each)]
    if name not in names:
        files.write(path, "\n".join([name, *names][:_GROUPS_NOTED]).encode())
    return [f"{store}/{each}" for each in names if each != name]


def find(group: str, others: list[str], name: str, fingerprint: str, is_held: bool) -> Table | None:
    """The group's table of this name and fingerprint, copied from another group if need be.

    A group that `is_held` in memory is new, and has none of its own.
    """
    if not is_held and (own := table.find(path_of(group, name), fingerprint)) is not None:
        return own
    for other in others:
        if (found := table.find(path_of(other, name), fingerprint)) is not None:
            with contextlib.suppress(DamagedStoreError):
                return found.copy_to(path_of(group, name), medium_for(is_held))
    return None


def latest(groups: Iterable[str], name: str) -> Table | None:
    """The table of this name in the first of a recording's groups that has one."""
    tables = (table.find(path_of(group, name)) for group in groups)
    return next((each for each in tables if each is not None), None)


def path_of(group: str, name: str) -> str:
    """The table with no name is the group's own arrays."""
    return f"{group}/{name}" if name else group
