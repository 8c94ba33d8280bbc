"""Ordering events by how near they are to one event, or to a picture."""

from collections.abc import Iterator

import cv2
import numpy as np

from keyreel.core import files
from keyreel.core.arrays import Array
from keyreel.core.errors import KeyreelError
from keyreel.core.records import Box
from keyreel.stages.corpus import descriptor
from keyreel.stages.corpus.history import PLAIN
from keyreel.stages.corpus.look import look_of
from keyreel.stages.foreground.stacks import SIZE
from keyreel.store.event_index import ID_LENGTH, EventIndex, When

_WEIGHTS = {"look": 1.0, "size": 0.5, "direction": 0.2, "place": 0.2, "hour": 0.02}
_EMBEDDING_WEIGHT = 6.0
_LARGEST_PICTURE_BYTES = 64 << 20
_SAME_SCENE = 0.6  # correlation of a picture with a camera's usual one
_SUBJECT_LEVELS = 20  # by which a subject differs from the scene
_MIDDLE: Box = (0.15, 0.15, 0.85, 0.85)
_FIRST_SORTED = 2000


def nearest(index: EventIndex, out: str, like: str, when: When) -> Iterator[tuple[str, str, str]]:
    """The camera, the day and the id of each event that has a descriptor, the nearest first."""
    wanted = _of_event(index, like) or _of_picture(index, out, like)
    weights = np.concatenate(
        [np.full(part.stop - part.start, _WEIGHTS[name]) for name, part in descriptor.PARTS.items()]
    )
    days, scores = list[tuple[str, str, str]](), dict[tuple[str, str], Array]()
    for key, row in wanted.items():
        probe = (row * (weights if key == PLAIN else _EMBEDDING_WEIGHT)).astype(np.float32)
        for camera, day, ids, rows in index.all_descriptors(when, key):
            days += [(camera, day, ids)] * (key == PLAIN)
            found = np.frombuffer(rows, np.int8).reshape(-1, len(probe)).astype(np.float32) @ probe
            scores[camera, day] = scores.get((camera, day), 0) + found
    every = np.concatenate(
        [np.zeros(0, np.float32), *(scores[camera, day] for camera, day, _ in days)]
    )
    starts = np.cumsum([0, *(len(ids) // ID_LENGTH for *_, ids in days)])
    if own := index.with_id(like):
        yield own.camera, own.day, own.id
    for place in _descending(every):
        camera, day, ids = days[which := int(np.searchsorted(starts, place, "right")) - 1]
        if (event := ids[(place - starts[which]) * ID_LENGTH :][:ID_LENGTH]) != like:
            yield camera, day, event


def _descending(scores: Array) -> Iterator[int]:
    """The rest are sorted only if they are asked for."""
    bar = np.partition(scores, -_FIRST_SORTED)[-_FIRST_SORTED] if len(scores) > _FIRST_SORTED else 0
    for part in (scores >= bar, scores < bar):
        places = np.flatnonzero(part)
        yield from places[np.argsort(-scores[places], kind="stable")].tolist()


def _of_event(index: EventIndex, event: str) -> dict[str, Array] | None:
    if (entry := index.with_id(event)) is None:
        return None
    ids, found = descriptor.unpacked(index.descriptors(entry.camera, entry.day))
    if event not in ids:
        raise KeyreelError(
            f"{event} has no track, and so no descriptor. Choose an event of a video."
        )
    return {key: rows[ids.index(event)] for key, rows in found.items()}


def _of_picture(index: EventIndex, out: str, name: str) -> dict[str, Array]:
    paths = [files.absolute(name), files.under(out, name)]
    if (path := next(filter(files.exists, paths), None)) is None:
        raise KeyreelError(f"--like: '{name}' is no event's id in {out}, and no picture. Check it.")
    with files.open_binary(path) as file:
        content = np.frombuffer(file.read(_LARGEST_PICTURE_BYTES) or b"?", np.uint8)
    if (image := cv2.imdecode(content, cv2.IMREAD_COLOR)) is None:
        raise KeyreelError(f"{path} is not a picture that can be read. Save it as JPEG or PNG.")
    box = _box_on_record(index, out, path) or _subject_in(image, _scenes(index, out))
    row = np.zeros(descriptor.WIDTH, np.int8)
    row[descriptor.PARTS["look"]] = np.frombuffer(look_of(image, box or _MIDDLE), np.int8)
    found = {PLAIN: row}
    if embedder := index.catalog.get("embedder"):
        from keyreel.stages.vision import subjects

        revision, embedding = subjects.embedding_of_picture(embedder, image[..., ::-1], box)
        found[revision] = np.frombuffer(embedding, np.int8)
    return found


def _box_on_record(index: EventIndex, out: str, path: str) -> Box | None:
    """Where the subject is, if the picture is one of this output's own stills."""
    image = path.removeprefix(f"{out}/").replace(".small.jpg", ".jpg")
    unique = image.removeprefix("stills/").partition("/")[0][-12:]
    recordings = index.catalog.with_id_like(unique) if image != path else []
    return next((e.box for each in recordings for e in each.events if e.image == image), None)


def _scenes(index: EventIndex, out: str) -> Iterator[Array]:
    """Each camera's usual picture on a few of its latest recordings."""
    from keyreel.stages.snapshots import snapshot
    from keyreel.store import reuse

    for camera in index.catalog.cameras():
        for recording in index.catalog.where(
            "camera = ? ORDER BY day DESC, video DESC LIMIT 4", camera
        ):
            table = reuse.latest(recording.groups_under(out), "snapshots")
            if table is not None and (found := snapshot.read(table)):
                yield np.median([each.decoded() for each in found[:: 1 + len(found) // 9]], axis=0)


def _subject_in(image: Array, scenes: Iterator[Array]) -> Box | None:
    """The largest thing that is not part of the scene, if the picture is of a known one."""
    small, best, usual = cv2.resize(image, SIZE, interpolation=cv2.INTER_AREA), _SAME_SCENE, None
    for scene in scenes if small.std() else ():
        if scene.std() and (likeness := np.corrcoef(small.ravel(), scene.ravel())[0, 1]) > best:
            best, usual = likeness, scene
    if usual is None:
        return None
    gain, offset = np.polyfit(usual.ravel(), small.ravel(), 1)
    differs = np.abs(small - gain * usual - offset).max(axis=2) > _SUBJECT_LEVELS
    solid = cv2.morphologyEx(differs.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    count, _, boxes, _ = cv2.connectedComponentsWithStats(solid)
    if count < 2:
        return None
    left, top, width, height = (boxes[1 + boxes[1:, 4].argmax(), :4] / (SIZE * 2)).tolist()
    return left, top, left + width, top + height
