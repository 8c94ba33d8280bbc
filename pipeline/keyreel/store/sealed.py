"""JSON files that carry their format version and a checksum, so that damage is never believed."""

from typing import TypeVar

import msgspec
import xxhash

from keyreel import files
from keyreel.store.root import check_format
from keyreel.version import STORE_FORMAT

T = TypeVar("T")


class _Envelope(msgspec.Struct):
    format: int
    checksum: str
    content: msgspec.Raw


def write(path: str, value: object, *, durable: bool = False) -> None:
    content = msgspec.json.encode(value)
    envelope = _Envelope(STORE_FORMAT, xxhash.xxh3_64_hexdigest(content), msgspec.Raw(content))
    files.write(path, msgspec.json.encode(envelope), durable=durable)


def read(path: str, kind: type[T]) -> T | None:
    """None if the file is missing or damaged."""
    try:
        envelope = msgspec.json.decode(files.read(path) or b"", type=_Envelope)
        check_format(path, envelope.format)
        if xxhash.xxh3_64_hexdigest(memoryview(envelope.content)) != envelope.checksum:
            return None
        return msgspec.json.decode(envelope.content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
