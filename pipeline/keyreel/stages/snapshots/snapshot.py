"""A snapshot: the median of a few seconds, which passers-by are not in, as a small JPEG."""

from dataclasses import dataclass

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.columns import Column
from keyreel.stages.foreground.pictures import planes_of
from keyreel.stages.foreground.stacks import SIZE
from keyreel.store.table import Table

SLOT_S = 4.0
COLUMNS = (
    Column(
        "span",
        "float64",
        "seconds and frame of its first slot's middle, then its last's",
        {"field": 4},
    ),
    Column("jpeg", "uint8", "the picture, squeezed to 128 x 96", ragged=True),
)


@dataclass(frozen=True)
class Snapshot:
    first_s: float
    first_frame: int
    last_s: float
    """Until here the picture stayed as it was."""
    last_frame: int
    jpeg: bytes

    def decoded(self) -> Array:
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR))


def encoded(pixels: Array) -> bytes:
    """From a row of the `pictures` table."""
    (luma,), ((blue, red),) = planes_of(pixels[None])
    planes = [luma, cv2.resize(red, SIZE), cv2.resize(blue, SIZE)]
    image = cv2.cvtColor(cv2.merge(planes), cv2.COLOR_YCrCb2BGR)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def read(table: Table) -> list[Snapshot]:
    pairs = zip(table.read("span").tolist(), table.ragged("jpeg"), strict=True)
    return [Snapshot(a, int(b), c, int(d), jpeg.tobytes()) for (a, b, c, d), jpeg in pairs]
