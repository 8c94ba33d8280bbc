"""Turning what users name (files, folders, globs, S3 URLs) into sources with unique names."""

import errno
import functools
import glob
import os
import posixpath
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from keyreel.core import files
from keyreel.core.errors import KeyreelError
from keyreel.core.records import ARRAYS, MARKS, MATRIX_FOLDER, NOT_A_FILE, Source
from keyreel.store import root
from keyreel.store.lock import LOCK_NAME

VIDEO_SUFFIXES = frozenset(
    "264 265 3g2 3gp asf avc avi dav divx dv f4v flv h263 h264 h265 hevc ifv ivf m1v m2t m2ts m2v m4v "
    "mjpeg mjpg mkv mod mov mp4 mpeg mpg mts mxf nut obu ogv ps qt rm rmvb tod ts vob webm wmv wtv y4m".split()
)
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_SYSTEM_FOLDERS = (
    "lost+found",
    "@eaDir",
    "#recycle",
    "$RECYCLE.BIN",
    "System Volume Information",
    "__MACOSX",
)
_OUR_FOLDERS = ("stills", "recaps", ARRAYS, MARKS)
_RECAP_ENDING = re.compile(r"(\.day\d*)?\.(mp4|mkv)$")


@dataclass
class Listing:
    sources: list[Source] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    """Why the source at this path cannot be read."""
    passed_over: int = 0

    def refuse(self, name: str, path: str, message: str, size: int = NOT_A_FILE) -> None:
        self.sources.append(Source(files.printable(name), path, size, 0.0))
        self.problems[path] = message


def gather(inputs: Sequence[files.PathLike], every: bool = False) -> Listing:
    """Everything that the inputs name, once each. It is an error if none, or not `every` one, can be read."""
    paths = list(dict.fromkeys(map(files.absolute, inputs)))
    if not paths:
        raise KeyreelError("No input was given. Name a video, a folder or a matrix.")
    listings = [list_input(path) for path in paths]
    whole, seen = Listing(passed_over=sum(each.passed_over for each in listings)), set()
    for listing in listings:
        listing.sources = [source for source in listing.sources if source.path not in seen]
        seen |= {source.path for source in listing.sources}
        whole.problems |= listing.problems
    _part_names(listings)
    whole.sources = [source for listing in listings for source in listing.sources]
    if len(whole.sources) == len(whole.problems) or (every and whole.problems):
        raise KeyreelError(
            "\n".join(f"{path}: {message}" for path, message in whole.problems.items())
            or f"No videos or matrices in {', '.join(paths)} ({whole.passed_over} other files). "
            "Give a folder that holds some, or name the files."
        )
    return whole


def _part_names(listings: list[Listing]) -> None:
    """Put parent folders in front of an input's names until they collide with no other's."""
    while True:
        counts = Counter(source.name for listing in listings for source in listing.sources)
        colliding = [
            each for each in listings if any(counts[source.name] > 1 for source in each.sources)
        ]
        if not colliding:
            return
        names = [source.name for listing in colliding for source in listing.sources]
        if names == [_with_parent(source) for listing in colliding for source in listing.sources]:
            raise KeyreelError(
                f"Two inputs are both called {counts.most_common(1)[0][0]}. Rename one."
            )
        for listing in colliding:
            listing.sources = [
                replace(source, name=_with_parent(source)) for source in listing.sources
            ]


def _with_parent(source: Source) -> str:
    parts = files.printable(source.path).rstrip("/").split("/")
    return "/".join(parts[-source.name.count("/") - 2 :])


def list_input(path: str) -> Listing:
    """A file is taken whatever its name; a folder or a glob gives its videos and matrices."""
    listing = Listing()
    try:
        (_list_bucket if files.is_remote(path) else _list_disk)(path, listing)
    except FileNotFoundError:
        listing.refuse(os.path.basename(path), path, "No such file or folder. Check the path.")
    except OSError as error:
        listing.refuse(os.path.basename(path), path, _unreadable(error))
    listing.sources.sort(key=lambda source: source.name)
    return listing


def _unreadable(error: OSError) -> str:
    if error.errno == errno.ELOOP:
        return "Is a link that leads back to itself. Remove it, or point it at the footage."
    return f"Cannot be read ({error.strerror or error}). Check its permissions and its disk."


def _is_wanted(name: str) -> bool:
    suffix = name.rpartition(".")[2].lower()
    return (
        "." in name and not name.startswith(".") and (suffix in VIDEO_SUFFIXES or suffix == "npy")
    )


def _fixed_part(pattern: str) -> str:
    return re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]


def _list_disk(path: str, listing: Listing) -> None:
    if os.path.isdir(path):
        _walk(path, "", listing, set())
    elif os.path.lexists(path) or not glob.has_magic(path):
        _add_file(os.path.basename(path), path, os.stat(path), listing)
    else:
        top, seen = _fixed_part(path) or "/", set[tuple[int, int]]()
        matches = {files.relative(match, top) or "." for match in glob.glob(path, recursive=True)}
        if not matches:
            raise FileNotFoundError
        for name in sorted(matches):
            match = posixpath.normpath(f"{top}/{name}")
            folders = list(_folders_between(top, f"{top}/{name}"))
            walked = name != "." and any(files.relative(each, top) in matches for each in folders)
            if walked or _is_hidden_from(top, match, os.path.exists):
                continue
            if not os.path.isdir(match):
                _add_found(name, match, listing)
            elif name == "." or not _is_left_out(os.path.basename(match)):
                _walk(match, "" if name == "." else f"{name}/", listing, seen)


def _add_found(name: str, path: str, listing: Listing) -> None:
    if not _is_wanted(name.rpartition("/")[2]):
        listing.passed_over += 1
        return
    try:
        _add_file(name, path, os.stat(path), listing)
    except OSError as error:
        rotated_away = isinstance(error, FileNotFoundError) and not os.path.islink(path)
        if not rotated_away:
            listing.refuse(name, path, _unreadable(error), size=0)


def _add_file(name: str, path: str, status: os.stat_result, listing: Listing) -> None:
    if name.lower().endswith((".csv", ".npz", ".mat", ".parquet")):
        listing.refuse(
            name,
            path,
            "Is neither a video nor a matrix that is read. Save a matrix as .npy or Zarr.",
        )
    elif stat.S_ISREG(status.st_mode):
        listing.sources.append(Source(files.printable(name), path, status.st_size, status.st_mtime))
    else:
        listing.refuse(name, path, "Is a pipe or a device. Record it to a file first.")


def _walk(folder: str, prefix: str, listing: Listing, seen: set[tuple[int, int]]) -> None:
    status = os.stat(folder)
    if (status.st_dev, status.st_ino) in seen:  # a link that leads back
        return
    seen.add((status.st_dev, status.st_ino))
    with os.scandir(folder) as scan:
        entries = sorted((entry.name, _is_folder(entry)) for entry in scan)
    names = {name for name, _ in entries}
    if not names.isdisjoint(_ZARR_MARKS) and not root.is_store(folder):
        if not prefix or root.format_of(folder) is None:  # our features are no input unless named
            parts = [
                os.stat(f"{top}/{name}") for top, _, inner in os.walk(folder) for name in inner
            ]
            size = sum(part.st_size for part in parts)
            modified = max(part.st_mtime for part in parts)
            name = files.printable(prefix.rstrip("/") or os.path.basename(folder))
            listing.sources.append(Source(name, folder + MATRIX_FOLDER, size, modified))
        return
    for name, is_folder in entries:
        path = f"{folder}/{name}"
        if _is_ours(path, os.path.exists):
            continue
        if not is_folder:
            _add_found(prefix + name, path, listing)
        elif not _is_left_out(name):
            try:
                _walk(path, f"{prefix}{name}/", listing, seen)
            except OSError as error:
                listing.refuse(prefix + name, path, _unreadable(error))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """An entry that cannot be examined may be a folder, and listing it will say what is wrong."""
    try:
        return entry.is_dir()
    except OSError:
        return not _is_wanted(entry.name)


def _is_left_out(folder_name: str) -> bool:
    return folder_name.startswith(".") or folder_name in _SYSTEM_FOLDERS


def _is_ours(path: str, exists: Callable[[str], bool]) -> bool:
    """Whether Keyreel wrote it. A user's folder may have the name of one of ours, or be one."""
    folder, _, name = path.rpartition("/")
    if name == root.BY_CONTENT:
        return exists(f"{folder}/zarr.json")
    outer, _, folder_name = folder.rpartition("/")
    return (
        folder_name in _OUR_FOLDERS
        and files.is_slug(_RECAP_ENDING.sub("", name))
        and exists(f"{outer}/{LOCK_NAME}")
    )


def _is_hidden_from(top: str, path: str, exists: Callable[[str], bool]) -> bool:
    """Whether a walk from the top would leave this out."""
    folders = list(_folders_between(top, path))[1:]
    return any(_is_left_out(os.path.basename(each)) for each in folders) or any(
        _is_ours(each, exists) for each in (*folders, path)
    )


def _list_bucket(url: str, listing: Listing) -> None:
    system, key = files.bucket_system(), url.removeprefix("s3://")
    is_glob = glob.has_magic(key) and not system.exists(key)
    if is_glob:  # within a name, ** is *, as on a disk; fsspec refuses it there
        key = re.sub(r"(?<=[^/])\*{2,}|\*{2,}(?=[^/])", "*", key)
    found = system.glob(key, detail=True) if is_glob else system.find(key, detail=True)
    for folder in [name for name, info in found.items() if is_glob and info["type"] == "directory"]:
        found |= system.find(folder, detail=True)
    objects = {
        name: (info["size"], info["LastModified"].timestamp())
        for name, info in found.items()
        if info["type"] == "file" and not name.endswith("/")
    }
    if not objects:
        raise FileNotFoundError
    if list(objects) == [key]:
        listing.sources.append(Source(os.path.basename(key), url, *objects[key]))
        return
    top = _fixed_part(key) if is_glob else key
    matrices: dict[str, list[tuple[int, float]]] = {}
    is_store = functools.cache(root.is_store)
    for name, details in objects.items():
        folders = list(_folders_between(top, name))
        if _is_hidden_from(top, name, system.exists if is_glob else objects.__contains__):
            continue
        matrix = next(
            (
                f
                for f in folders
                if any(f"{f}/{m}" in objects for m in _ZARR_MARKS) and not is_store(f"s3://{f}")
            ),
            None,
        )
        if matrix is not None:
            matrices.setdefault(matrix, []).append(details)
        elif _is_wanted(os.path.basename(name)):
            listing.sources.append(Source(name[len(top) + 1 :], f"s3://{name}", *details))
        else:
            listing.passed_over += 1
    for folder, parts in matrices.items():
        if folder == top or root.format_of(f"s3://{folder}") is None:
            sizes, times = zip(*parts, strict=True)
            name = folder[len(top) + 1 :] or os.path.basename(folder)
            listing.sources.append(
                Source(name, f"s3://{folder}{MATRIX_FOLDER}", sum(sizes), max(times))
            )


def _folders_between(top: str, key: str) -> Iterator[str]:
    yield top
    for part in key[len(top) + 1 :].split("/")[:-1]:
        top = f"{top}/{part}"
        yield top
