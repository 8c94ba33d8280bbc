"""Regions for descriptors that pool the whole picture: what is not watched is greyed out first."""

from dataclasses import dataclass, replace

from keyreel.core.arrays import Array
from keyreel.core.columns import Column
from keyreel.core.grid import Region, watched_cells
from keyreel.core.picture import Describer, Descriptor, Picture, Row, Size


def masked(
    descriptor: Descriptor, include: tuple[Region, ...], ignore: tuple[Region, ...]
) -> Descriptor:
    return _Masked(descriptor, include, ignore) if include or ignore else descriptor


@dataclass(frozen=True)
class _Masked:
    inner: Descriptor
    include: tuple[Region, ...]
    ignore: tuple[Region, ...]

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def rate(self) -> float:
        return self.inner.rate

    @property
    def context(self) -> tuple[int, int]:
        return self.inner.context

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.inner.columns

    def start(self, size: Size) -> "_MaskedDescriber":
        return _MaskedDescriber(self.inner.start(size), watched_cells(self.include, self.ignore))


@dataclass(frozen=True)
class _MaskedDescriber:
    inner: Describer
    watched: Array

    def push(self, picture: Picture) -> list[Row]:
        return self.inner.push(replace(picture, watched=self.watched, derived={}))

    def finish(self) -> list[Row]:
        return self.inner.finish()
