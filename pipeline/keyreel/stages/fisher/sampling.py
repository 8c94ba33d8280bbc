"""A helper job that gathers local descriptors from a few frames, to fit mixtures on."""

from collections.abc import Iterator, Sequence

import numpy as np

from keyreel.core.arrays import Rows
from keyreel.core.picture import Size
from keyreel.stages.fisher.descriptor import LocalDescriptors
from keyreel.video.frames import Decoder
from keyreel.video.index import PacketRun


def local_descriptors(
    run: PacketRun, frames: range, size: Size, kinds: Sequence[str], most: int
) -> Iterator[Rows | None]:
    local, found = LocalDescriptors(size, kinds), []
    for decoded in Decoder(run):
        if decoded.number >= frames.stop:
            break
        if decoded.number in frames and not decoded.damaged:
            found.append(local.push(decoded.picture))
        yield None
    if found:
        random = np.random.default_rng(frames.start)
        yield {
            kind: random.permutation(np.concatenate([each[kind] for each in found]))[:most]
            for kind in kinds
        }
