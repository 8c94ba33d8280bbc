"""Arrays as inputs of `summarize`. Each is saved under OUT, so that results can be made again."""

import os
from typing import Any

from keyreel.core import files
from keyreel.core.errors import KeyreelError, VideoError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import ARRAYS, Source
from keyreel.sources.listing import list_input


def is_array(value: Any) -> bool:
    if isinstance(value, str | os.PathLike):
        return False
    is_of_names = getattr(getattr(value, "dtype", None), "kind", "") in ("O", "U")
    return hasattr(value, "data_vars") or (hasattr(value, "ndim") and not is_of_names)


def saved(array: Any, number: int, out: str) -> Source:
    """`number` names it if it has no name of its own."""
    from dask.tokenize import tokenize
    from msgspec.structs import replace

    from keyreel.store import reading

    try:
        values = reading.as_frames(array)
    except VideoError as error:
        raise KeyreelError(f"Array {number}: {error}") from None
    name = files.printable(str(values.name or f"array{number}"))
    path = f"{out}/{ARRAYS}/{files.slug(name, fingerprint(name, tokenize(values)))}"
    if not reading.is_saved(path):
        reading.save_matrix(path, values)
    return replace(list_input(path).sources[0], name=name)
