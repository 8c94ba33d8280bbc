"""Files on a local disk or on S3, behind one small interface. Paths are absolute strings."""

import contextlib
import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from typing import IO, Any

import xxhash

from keyreel.errors import KeyreelError

PathLike = str | os.PathLike[str]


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
    return os.path.abspath(os.path.join(base, os.path.expanduser(text)))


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
    except (FileNotFoundError, NotADirectoryError):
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
    os.makedirs(folder, exist_ok=True)
    draft = f"{folder}/.{uuid.uuid4().hex}.partial"
    try:
        with open(draft, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        remove(draft)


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
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(os.path.basename(path) for path in paths)


def digest(*parts: object) -> str:
    """A short fingerprint of values whose `repr` is stable."""
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


def sample_digest(path: str, size: int) -> Iterator[str]:
    """A fingerprint of a file's two ends. A generator, so that it can run in a helper process."""
    with open_binary(path) as file:
        head = file.read(1 << 16)
        file.seek(max(0, size - (1 << 16)))
        yield xxhash.xxh3_64_hexdigest(head + file.read(1 << 16))


def slug(name: str) -> str:
    """A folder name for a video that is safe on any disk, in any URL and in any letter case."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[-60:]
    return f"{readable}-{digest(name)[:12]}".lstrip("-")


def printable(name: str) -> str:
    """A file name with any bytes that are not UTF-8 spelled out."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def is_s3_failure(error: BaseException) -> bool:
    """s3fs lets these through as they are, and they are not OSErrors."""
    return type(error).__module__.startswith(("botocore", "aiobotocore", "aiohttp"))


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _content_type(path: str) -> str:
    import mimetypes

    return mimetypes.guess_type(os.path.basename(path))[0] or "application/octet-stream"
