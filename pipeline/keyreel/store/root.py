"""The top of a store, which can be checked without loading Zarr."""

import posixpath
from typing import Any

import msgspec

from keyreel.core import files
from keyreel.core.errors import KeyreelError
from keyreel.core.version import STORE_FORMAT
from keyreel.store import packs
from keyreel.store.medium import DISK, Medium


class Versioned(msgspec.Struct):
    """What every group's mark holds, in any format."""

    format: int


BY_CONTENT = "by-content"


def check_format(path: str, found: int) -> None:
    if found > STORE_FORMAT:
        raise KeyreelError(
            f"{path} has store format {found}, and this Keyreel reads up to {STORE_FORMAT}. "
            "Upgrade Keyreel, or use another folder."
        )


def read_group[M: Versioned](path: str, kind: type[M], medium: Medium = DISK) -> M | None:
    """The mark of the Keyreel group at this path, if there is a legible one."""
    try:
        group = msgspec.json.decode(medium.read(f"{path}/zarr.json") or b"")
        return msgspec.convert(group["attributes"]["keyreel"], kind)
    except ValueError, LookupError, TypeError:
        return None


class _Root(Versioned):
    store: bool


def is_store(path: str) -> bool:
    return read_group(path, _Root) is not None


def format_of(path: str) -> int | None:
    mark = read_group(path, Versioned)
    return None if mark is None else mark.format


def write_group(path: str, mark: object, medium: Medium = DISK) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"keyreel": mark}}
    medium.write(f"{path}/zarr.json", msgspec.json.encode(group))


def prepare(path: str) -> None:
    """Create the store, or check the one that is there and mark it with this format."""
    found = format_of(path)
    if found is not None:
        check_format(path, found)
    if found == STORE_FORMAT:
        return
    if (
        b'"node_type"' in (content := files.read(f"{path}/zarr.json") or b"")
        and b'"attributes":{"k' not in content
    ):
        raise KeyreelError(
            f"{path} holds Zarr data that Keyreel did not write. Choose another --store."
        )
    try:
        write_group(path, _Root(STORE_FORMAT, store=True))
    except OSError as error:
        raise KeyreelError(
            f"Cannot write to {path} ({error.strerror or error}). Choose a store that you can write to."
        ) from None


class _Index(Versioned):
    notes: dict[str, Any] = {}


def remove_group(path: str) -> None:
    """Delete a recording's folder of pictures or of features, and any note of it under its content."""
    store, name = posixpath.split(path)
    assert files.is_slug(name), path
    index = read_group(f"{path}/index", _Index) or read_group(
        f"{path}/index", _Index, packs.holding(f"{path}/index")
    )
    if index is not None and (content := index.notes.get("content")):
        note = f"{store}/{BY_CONTENT}/{posixpath.basename(content['hash'])}"
        if (files.read(note) or b"").split() == [name.encode()]:
            files.remove(note)
    files.remove(path + packs.SUFFIX)
    files.remove_tree(path)
