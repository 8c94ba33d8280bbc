"""Files at a path that the user names. Each ends in a mark, and only a file with that mark is replaced."""

from collections.abc import Iterable

from keyreel.core import files
from keyreel.core.errors import KeyreelError


def _mark(path: str, kind: str) -> bytes:
    """A comment in a page; to a player, an empty MP4 box."""
    text = f"Keyreel {kind}".encode()
    return (
        b"<!-- %s -->" % text
        if path.lower().endswith(".html")
        else (8 + len(text)).to_bytes(4) + b"free" + text
    )


def check(path: str, kind: str) -> None:
    if files.exists(path):
        with files.open_binary(path) as file:
            file.seek(max(0, file.seek(0, 2) - len(mark := _mark(path, kind))))
            if file.read() not in (b"", mark):
                raise KeyreelError(
                    f"{path} exists and is not an earlier {kind}. Choose another name, or remove it."
                )


def write(path: str, kind: str, content: Iterable[bytes]) -> None:
    with files.replacing(path) as file:
        file.writelines(content)
        file.write(_mark(path, kind))
