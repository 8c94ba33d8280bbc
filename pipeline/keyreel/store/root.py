"""The top of a store, which can be checked without loading Zarr."""

from typing import TypeVar

import msgspec

from keyreel import files
from keyreel.errors import KeyreelError
from keyreel.version import STORE_FORMAT


class Versioned(msgspec.Struct):
    """What every group's mark holds, in any format."""

    format: int


M = TypeVar("M", bound=Versioned)


def check_format(path: str, found: int) -> None:
    if found > STORE_FORMAT:
        raise KeyreelError(
            f"{path} has store format {found}, and this Keyreel reads up to {STORE_FORMAT}. "
            "Upgrade Keyreel, or use another folder."
        )


def read_group(path: str, kind: type[M]) -> M | None:
    """The mark of the Keyreel group at this path, if there is a legible one."""
    try:
        group = msgspec.json.decode(files.read(f"{path}/zarr.json") or b"")
        return msgspec.convert(group["attributes"]["keyreel"], kind)
    except (ValueError, LookupError, TypeError):
        return None


def format_of(path: str) -> int | None:
    mark = read_group(path, Versioned)
    return None if mark is None else mark.format


def write_group(path: str, mark: object) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"keyreel": mark}}
    files.write(f"{path}/zarr.json", msgspec.json.encode(group))


def prepare(path: str) -> None:
    """Create the store, or check the one that is there."""
    found = format_of(path)
    if found is not None:
        check_format(path, found)
        return
    if (
        b'"node_type"' in (content := files.read(f"{path}/zarr.json") or b"")
        and b'"attributes":{"k' not in content
    ):
        raise KeyreelError(
            f"{path} holds Zarr data that Keyreel did not write. Choose another --store."
        )
    try:
        write_group(path, {"format": STORE_FORMAT, "store": True})
    except OSError as error:
        raise KeyreelError(
            f"Cannot write to {path} ({error.strerror or error}). Choose a store that you can write to."
        ) from None
