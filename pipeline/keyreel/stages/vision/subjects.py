"""A helper job that says what each event's subject is, from crops along its track."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.picture import shrink
from keyreel.core.records import LABELS, Box, Track
from keyreel.stages.corpus.descriptor import as_bytes
from keyreel.stages.vision import motion_crop
from keyreel.stages.vision.weights import Weights
from keyreel.video.index import PacketRun

_CLASSES = {
    "person": {"person", "pedestrian", "man", "woman"},
    "vehicle": set("bicycle car motorcycle motorbike bus train truck boat van vehicle".split()),
    "animal": {
        *"bird cat dog horse sheep cow elephant bear zebra giraffe animal".split(),
        "teddy bear",
    },
}
_DETECTED_SIDE, _EMBEDDED_SIDE = 224, 112  # pixels
_CONTEXT, _LEAST_CONTEXT = 1.8, 0.3  # times the subject's size; share of the picture's height
_SURE, _ENOUGH = 0.85, 0.55  # confidence that needs no further look; that makes a label
_OVERLAP = (0.08, 0.25)  # of a detection with what moves, from counting not at all to fully
_CHANGED_SHARE = 0.3  # of a detection's box, against the scene without the subject
_SAME_PLACE = 0.7  # overlap of two detections
_TRAVEL = 1.0  # times its own size


class Sighting(NamedTuple):
    run: PacketRun
    frame: int
    box: Box


class Seen(NamedTuple):
    label: str
    confidence: float
    embedding: bytes


@dataclass
class Subject:
    sightings: Sequence[Sighting]
    """The best first."""
    without: Sequence[tuple[PacketRun, int]]
    """Frames from before it came and after it went."""
    track: Track

    @cached_property
    def scenes(self) -> list[Array]:
        return [_pixels(*each) for each in self.without]

    @property
    def travels(self) -> bool:
        boxes = np.reshape([point[1:] for point in self.track], (-1, 2, 2))
        moved = np.ptp(boxes, axis=0).min(axis=0) if len(boxes) else np.zeros(2)
        return bool(
            len(boxes) and (moved > _TRAVEL * np.median(np.diff(boxes, axis=1), axis=(0, 1))).any()
        )


def identify(subjects: list[Subject], detector: Weights, embedder: Weights) -> Iterator[Seen]:
    while subjects:  # each lets go of its pictures when it is done
        subject = subjects.pop(0)
        looks, embedding = list[Array](), b""
        for run, frame, box in subject.sightings:
            image = _pixels(run, frame)
            embedding = embedding or _embedding(embedder, image, box)
            looks.append(_confidences(detector, image, box, subject))
            best, second = np.sort(looks[-1])[:-3:-1]
            if best - second >= _SURE:
                break
        found = (np.max(looks, axis=0) + np.mean(looks, axis=0)) / 2
        is_known = np.max(looks, axis=0)[found.argmax()] >= _ENOUGH
        label, confidence = (
            (LABELS[found.argmax()], found.max()) if is_known else ("other", 1 - found.max())
        )
        yield Seen(label, round(float(confidence), 2), embedding)


def _pixels(run: PacketRun, frame: int) -> Array:
    from keyreel.video.stills import pixels

    return next(filter(None, pixels(run, [frame], None)))[1]


def _confidences(detector: Weights, image: Array, box: Box, subject: Subject) -> Array:
    """For person, vehicle and animal: the surest detection that is what moves."""
    place = motion_crop.square_around(box, image.shape, _CONTEXT, _LEAST_CONTEXT)
    chances, boxes = _detections(detector, image, place)
    scores = chances * np.interp(_overlaps(boxes, np.array(box)), _OVERLAP, (0, 1))[:, None]
    for _ in range(len(LABELS)):
        query, kind = np.unravel_index(scores.argmax(), scores.shape)
        if scores.max() < _ENOUGH / 2 or not _is_part_of_scene(
            detector, image, place, boxes[query], int(kind), subject
        ):
            break
        scores[_overlaps(boxes, boxes[query]) > _SAME_PLACE / 2, kind] = 0
    return np.asarray(scores.max(axis=0))


def _detections(detector: Weights, image: Array, place: tuple[slice, slice]) -> tuple[Array, Array]:
    """Each query's chance of each label, and its box as shares of the whole picture."""
    from keyreel.stages.vision import networks

    rows, columns = place
    crop = image[place]
    scale = _DETECTED_SIDE / (crop.shape[0] * crop.shape[1]) ** 0.5
    size = (max(32, 32 * round(side * scale / 32)) for side in crop.shape[1::-1])
    (chances,), (boxes,), names = networks.detect(detector, [_resized(crop, *size)])
    members = np.array([[name in each for each in _CLASSES.values()] for name in names])
    corner, extent = (columns.start, rows.start) * 2, crop.shape[1::-1] * 2
    return (chances @ members).clip(max=1), (boxes * extent + corner) / (image.shape[1::-1] * 2)


def _is_part_of_scene(
    detector: Weights,
    image: Array,
    place: tuple[slice, slice],
    box: Array,
    kind: int,
    subject: Subject,
) -> bool:
    """Whether it stands there before and after, like a parked car behind a branch."""
    for scene in subject.scenes:
        if scene.shape != image.shape or (
            subject.travels and _changed_share(scene, image, box) >= _CHANGED_SHARE
        ):
            return False
        chances, boxes = _detections(detector, scene, place)
        if not ((chances[:, kind] >= _ENOUGH / 2) & (_overlaps(boxes, box) >= _SAME_PLACE)).any():
            return False
    return bool(subject.scenes)


def _changed_share(first: Array, second: Array, box: Array) -> float:
    size = (320, 240)
    change = motion_crop.change(
        *(cv2.cvtColor(shrink(each, size), cv2.COLOR_RGB2GRAY) for each in (first, second))
    )
    left, top, right, bottom = (box.clip(0, 0.999) * (size * 2)).astype(int)
    return float((change[top : bottom + 1, left : right + 1] > 0).mean())


def _overlaps(boxes: Array, box: Array) -> Array:
    """Intersection over union."""
    shared = (
        (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2]))
        .clip(min=0)
        .prod(axis=1)
    )
    return np.asarray(
        shared
        / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod() - shared + 1e-9)
    )


def _resized(crop: Array, width: int, height: int) -> Array:
    method = cv2.INTER_AREA if crop.shape[1] > width else cv2.INTER_CUBIC
    return cv2.resize(crop, (width, height), interpolation=method)


def _embedding(embedder: Weights, image: Array, box: Box | None) -> bytes:
    from keyreel.stages.vision import networks

    crop = image[motion_crop.square_around(box, image.shape, 1.1, 0.1)] if box else image
    (whole,), _ = networks.embed(embedder, [_resized(crop, _EMBEDDED_SIDE, _EMBEDDED_SIDE)])
    return as_bytes(whole).tobytes()


def embedding_of_picture(embedder: str, image: Array, box: Box | None) -> tuple[str, bytes]:
    """`embedder` is as the catalog notes it. Returns its revision, and the embedding."""
    weights = Weights.of(*msgspec.json.decode(embedder))
    return weights.revision, _embedding(weights, np.ascontiguousarray(image), box)
