"""Fingerprints: short hashes that change whenever what they cover does."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import msgspec
import xxhash


def fingerprint(*parts: object) -> str:
    """Hash plain values, arrays, structs and dataclasses. A field with `compare=False` is left out."""
    return xxhash.xxh3_64_hexdigest(msgspec.msgpack.encode(_plain(parts)))


def _plain(value: Any) -> object:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="surrogatepass")
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    if isinstance(value, msgspec.Struct):
        return _plain(msgspec.structs.asdict(value))
    if dataclasses.is_dataclass(value):
        compared = [each.name for each in dataclasses.fields(value) if each.compare]
        return _plain({name: getattr(value, name) for name in compared})
    if isinstance(value, Mapping):
        return {name: _plain(value[name]) for name in sorted(value)}
    if hasattr(value, "__array__"):
        return [value.dtype.str, value.shape, value.tobytes()]
    return value
