"""Files on a local disk or on S3, behind one small interface.

Paths are absolute strings with forward slashes, on Windows too.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from typing import IO, Any
from urllib.parse import quote

import xxhash

from keyreel.core.errors import KeyreelError

PathLike = str | os.PathLike[str]
_system: Any = os.path
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.partial")
_SLUG = re.compile(r"\w+-[0-9a-f]{12}(_[0-9a-f]{6})?", re.ASCII)


def is_remote(path: str) -> bool:
    return path.startswith("s3://")


def absolute(path: PathLike, base: str = "") -> str:
    """An S3 URL as it is, or a local path that means the same on every worker."""
    if not isinstance(path, str | os.PathLike):
        raise KeyreelError(
            f"Expected a path, not a {type(path).__name__}. Save it to a file, and give that."
        )
    text = os.fspath(path)
    if is_remote(text):
        if "@" in text.split("/")[2] or "Signature=" in text:
            raise KeyreelError(
                "An s3:// URL must hold no keys. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
            )
        return text.rstrip("/")
    if text.partition("://")[0].isalnum() and "://" in text:
        scheme = text.partition("://")[0]
        raise KeyreelError(f"{scheme}:// addresses are not read. Give a path or an s3:// URL.")
    return _slashed(_system.abspath(_system.join(base, _system.expanduser(text))))


def _slashed(path: str) -> str:
    return path.replace(_system.sep, "/")


def resolved(path: str) -> str:
    """A local path with its links followed."""
    return _slashed(_system.realpath(path))


def under(folder: str, path: str) -> str:
    """A path that is relative to a folder, or else absolute already."""
    return path if is_remote(path) or _system.isabs(path) else f"{folder}/{path}"


def relative(path: str, folder: str) -> str | None:
    """On Windows there is none between two drives."""
    try:
        return _slashed(_system.relpath(path, folder))
    except ValueError:
        return None


def as_url(path: str) -> str:
    return f"file://{'' if path.startswith('/') else '/'}{quote(path, safe='/:')}"


def bucket_system() -> Any:
    """The S3 file system. Keys come from each process's environment, never from a task."""
    import fsspec

    try:
        return fsspec.filesystem("s3", use_listings_cache=False)
    except ImportError:
        raise KeyreelError(
            "s3:// URLs need the S3 extra. In Keyreel's folder, run: pip install '.[s3]'"
        ) from None


def open_binary(path: str) -> IO[bytes]:
    opened: IO[bytes] = (
        bucket_system().open(path, "rb", block_size=1 << 20)
        if is_remote(path)
        else open(path, "rb")  # noqa: SIM115
    )
    return opened


def read(path: str) -> bytes | None:
    """The file's content, or None if there is no such file."""
    try:
        if is_remote(path):
            return bytes(bucket_system().cat_file(path))
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError, NotADirectoryError:
        return None


def exists(path: str) -> bool:
    return bool(bucket_system().exists(path)) if is_remote(path) else os.path.exists(path)


@contextlib.contextmanager
def replacing(path: str, *, durable: bool = False) -> Iterator[IO[bytes]]:
    """Write a file that readers see whole or not at all; a `durable` one outlasts a power cut."""
    if is_remote(path):
        upload = bucket_system().open(path, "wb", ContentType=_content_type(path))
        try:
            yield upload
        except BaseException:
            upload.discard()
            upload.closed = True
            raise
        upload.close()
        return
    folder = os.path.dirname(path)
    make_folder(folder, durable=durable)
    draft = draft_in(folder)
    try:
        with open(draft, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        remove(draft)
        raise
    if durable:
        sync(folder)


def draft_in(folder: str) -> str:
    return f"{folder}/.{os.urandom(16).hex()}.partial"


def make_folder(folder: str, *, durable: bool = False) -> None:
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
        if durable:
            sync(os.path.dirname(folder))


def sync(folder: str) -> None:
    """Put a folder's entries on the disk. Windows and some network shares have no such call."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sweep_drafts(folder: str, since: float, depth: int = 0) -> None:
    """Delete the drafts that killed writers left. Recordings' folders are searched if changed since then."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if _DRAFT.fullmatch(entry.name):
                remove(entry.path)
            elif entry.is_dir(follow_symlinks=False) and (
                entry.stat().st_mtime >= since if is_slug(entry.name) else depth < 2
            ):
                sweep_drafts(entry.path, since, 0 if is_slug(entry.name) else depth + 1)


def write(path: str, content: bytes, *, durable: bool = False) -> None:
    with replacing(path, durable=durable) as file:
        file.write(content)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        (bucket_system().rm_file if is_remote(path) else os.remove)(path)


def remove_tree(path: str) -> None:
    if is_remote(path):
        for key in bucket_system().find(path):
            bucket_system().rm_file(key)
    else:
        shutil.rmtree(path, ignore_errors=True)


def names_in(folder: str) -> list[str]:
    """The names directly under a folder; none if it does not exist."""
    try:
        paths = bucket_system().ls(folder) if is_remote(folder) else os.listdir(folder)
    except FileNotFoundError, NotADirectoryError:
        return []
    return sorted(os.path.basename(path) for path in paths)


def slug(name: str, unique: str = "") -> str:
    """A name that is safe on any disk, in any URL and in any letter case. It ends in a hash."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[-60:]
    unique = unique or xxhash.xxh3_64_hexdigest(repr((name,)).encode())
    return f"{readable}-{unique[:12]}".lstrip("-")


def is_slug(name: str) -> bool:
    return bool(_SLUG.fullmatch(name))


def all_under(folder: str) -> list[str]:
    """The paths of the files below a folder, at any depth."""
    if is_remote(folder):
        return sorted(f"s3://{key}" for key in bucket_system().find(folder))
    return sorted(
        _slashed(os.path.join(top, name)) for top, _, names in os.walk(folder) for name in names
    )


def hash_of(path: str) -> str:
    """The hash of a file's content, or of all the files under a path that ends in a slash."""
    running = xxhash.xxh3_64()
    for each in all_under(path) if path.endswith("/") else [path]:
        running.update(os.fsencode(each[len(path) :]))
        with open_binary(each) as file:
            while block := file.read(1 << 20):
                running.update(block)
    return running.hexdigest()


def printable(name: str) -> str:
    """A file name with any bytes that are not UTF-8 spelled out."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def _content_type(path: str) -> str:
    import mimetypes

    return mimetypes.guess_type(os.path.basename(path))[0] or "application/octet-stream"
