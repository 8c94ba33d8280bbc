"""A recording's whole Zarr group as one ZIP file, for the thousands of short files that recorders write."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Mapping

from keyreel.core import files
from keyreel.store.medium import Memory

SUFFIX = ".zip"
_LARGEST_BYTES = 256 << 20  # unpacked; no clip's tables come near it


def exists(group: str) -> bool:
    """Whether anything is stored of this group, packed or not."""
    return files.exists(f"{group}/zarr.json") or files.exists(group + SUFFIX)


def holding(path: str) -> Memory:
    """The packed files of the group or the table at this path. A damaged pack has none."""
    group = path if files.is_slug(posixpath.basename(path)) else posixpath.dirname(path)
    try:
        with zipfile.ZipFile(io.BytesIO(files.read(group + SUFFIX) or b"")) as pack:
            entries = [
                each for each in pack.infolist() if _is_below(f"{group}/{each.filename}", path)
            ]
            if sum(each.file_size for each in entries) > _LARGEST_BYTES:
                return Memory()
            return Memory({f"{group}/{each.filename}": pack.read(each) for each in entries})
    except zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError:
        return Memory()


def _is_below(entry: str, path: str) -> bool:
    return entry.startswith(f"{path}/") and ".." not in entry[len(path) :]


def pack(group: str, held: Mapping[str, bytes] | None) -> None:
    """Write these files as the group's pack; with None, those of its folder, which then goes."""
    contents = held or {path: files.read(path) or b"" for path in files.all_under(group)}
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, data in contents.items():
            method = zipfile.ZIP_DEFLATED if path.endswith(".json") else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(path[len(group) + 1 :]), data, method)
    files.write(group + SUFFIX, content.getvalue(), durable=held is None)
    if held is None:
        files.remove(f"{group}/zarr.json")
        files.remove_tree(group)


def unpack(group: str) -> None:
    """Make it a folder again, if it is packed, so that tables can be added."""
    if files.exists(group + SUFFIX):
        write_folder(holding(group).contents)
        files.remove(group + SUFFIX)


def write_folder(contents: Mapping[str, bytes]) -> None:
    """Completion marks come last."""
    for path in sorted(contents, key=lambda each: b'"keyreel"' in contents[each][:100]):
        files.write(path, contents[path])
