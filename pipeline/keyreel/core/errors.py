"""Errors that users meet. Each message names the file, the cause and the remedy."""

import contextlib
import errno
from collections.abc import Iterator


class KeyreelError(Exception):
    """The work cannot start or go on. The command line prints it and exits with status 2."""


class VideoError(KeyreelError):
    """One input cannot be read, and trying again will not help. Other inputs go on."""


class TransientError(VideoError):
    """One input failed for a reason outside its content, such as a stalled disk or a lost worker."""


class DecoderError(TransientError):
    """The decoder crashed or hung. Only a later run tries again, so it costs one time limit."""


class DamagedStoreError(KeyreelError):
    """A chunk of the stored table at `path` is missing or altered."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is damaged, or a run is rewriting it."


class DamagedCatalogError(KeyreelError):
    """SQLite cannot read the catalog, or a row fails its checksum."""


def is_s3_failure(error: BaseException) -> bool:
    """s3fs lets these through as they are, and they are not OSErrors."""
    return type(error).__module__.startswith(("botocore", "aiobotocore", "aiohttp"))


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Turn what disks and S3 raise into a message."""
    try:
        yield
    except OSError as error:
        place = f" at {error.filename}" if error.filename else ""
        if is_disk_full(error):
            raise KeyreelError(
                f"The disk is full{place}. Free some space and run again: earlier results are whole."
            ) from None
        raise KeyreelError(
            f"Storage failed{place} ({error.strerror or error}). Check its permissions, and run again."
        ) from None
    except Exception as error:
        if not is_s3_failure(error):
            raise
        raise KeyreelError(
            f"S3 failed ({error}). Check AWS_ENDPOINT_URL and the keys in the environment."
        ) from None
