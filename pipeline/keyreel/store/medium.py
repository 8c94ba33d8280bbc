"""Where a table's files are: on a disk or S3, or in memory while a clip is worked on."""

from dataclasses import dataclass, field

from keyreel.core import files


@dataclass(frozen=True)
class Medium:
    """The disk, or S3."""

    def read(self, path: str) -> bytes | None:
        return files.read(path)

    def write(self, path: str, content: bytes) -> None:
        files.write(path, content)

    def remove_tree(self, path: str) -> None:
        files.remove_tree(path)


@dataclass(frozen=True, eq=False)
class Memory(Medium):
    contents: dict[str, bytes] = field(default_factory=dict, repr=False)
    """By path, in the order in which they were last written."""

    def read(self, path: str) -> bytes | None:
        return self.contents.get(path)

    def write(self, path: str, content: bytes) -> None:
        self.contents.pop(path, None)
        self.contents[path] = content

    def remove_tree(self, path: str) -> None:
        for each in [each for each in self.contents if each.startswith(f"{path}/")]:
            del self.contents[each]


DISK = Medium()


def medium_for(is_held: bool) -> Medium:
    """For a new table. Each has a memory of its own, which travels with it between tasks."""
    return Memory() if is_held else DISK
