"""Many matrices read as one, end to end, without a merged copy."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from keyreel.core.arrays import Array, Rows, joined
from keyreel.core.errors import KeyreelError, VideoError
from keyreel.store.matrix import Blocks, Matrix

_APART_S = 10_000.0  # between matrices on the common timeline, so that no smoothing joins two


class Corpus(Matrix):
    def __init__(self, named: Sequence[tuple[str, Matrix]]) -> None:
        self.names, self.members = [name for name, _ in named], [each for _, each in named]
        width = self.members[0].shape[1]
        for name, each in named:
            if each.shape[1] != width:
                raise KeyreelError(
                    f"{name} has {each.shape[1]:,} features, and {self.names[0]} has {width:,}. "
                    "Give matrices of one kind."
                )
        self.starts = [0, *itertools.accumulate(each.shape[0] for each in self.members)]
        self.shape = self.starts[-1], width

    def read(self, start: int, stop: int) -> Array:
        return np.concatenate(list(self.blocks(range(start, stop))))

    def blocks(self, rows: range) -> "_Chained":
        first, last = np.searchsorted(self.starts, (rows[0], rows[-1]), "right") - 1
        return _Chained(
            tuple(
                Blocks(each, range(max(0, rows.start - at), min(each.shape[0], rows.stop - at)))
                for each, at in zip(
                    self.members[first : last + 1], self.starts[first:], strict=False
                )
            )
        )

    def block_starts(self) -> list[int]:
        pairs = zip(self.members, self.starts, strict=False)
        return [at + start for each, at in pairs for start in each.block_starts()]

    def timeline(self) -> Rows:
        timelines, end = [], 0.0
        for timeline in (each.timeline() for each in self.members):
            timelines.append(timeline | {"time": timeline["time"] + end})
            end = timelines[-1]["time"][-1] + _APART_S
        return joined(timelines)

    def origins(self) -> Rows:
        """Each row's video, and its frame and time in that."""
        timelines = [each.timeline() for each in self.members]
        found = {
            name: np.concatenate([each[name] for each in timelines]) for name in ("frame", "time")
        }
        return {"video": np.repeat(np.array(self.names, object), np.diff(self.starts)), **found}


@dataclass(frozen=True)
class _Chained:
    """It holds only the matrices that it reads, and so is small to send."""

    pieces: tuple[Blocks, ...]

    def __iter__(self) -> Iterator[Array]:
        for piece in self.pieces:
            try:
                yield from piece
            except VideoError as error:
                raise VideoError(f"{piece.matrix.path}: {error}") from None
