"""Routine nights as records, with no footage: people pass along a path, leftwards, in the evening."""

from datetime import datetime, timedelta

import numpy as np

from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Event, Recording, Summary, event_id
from keyreel.stages.corpus.look import look_of

KINDS = ("hour", "place", "direction", "size", "look")


def _look(colour):
    image = np.full((30, 30, 3), (90, 130, 110), np.uint8)
    image[10:20, 12:18] = colour
    return look_of(image, (0.33, 0.33, 0.67, 0.67))


_COATS = [
    _look(each) for each in ((30, 30, 30), (70, 40, 30), (90, 90, 95), (120, 60, 40), (40, 50, 70))
]
_ORANGE = _look((20, 140, 255))


def recording_of(began, chance, odd=None, camera="site/yard"):
    y, scale = chance.gauss(0.2 if odd == "place" else 0.7, 0.03), chance.lognormvariate(0, 0.12)
    width, height = np.multiply((0.2, 0.4) if odd == "size" else (0.05, 0.16), scale) / 2
    places = np.linspace(chance.uniform(0.8, 0.9), chance.uniform(0.1, 0.2), 6)
    places = places[:: -1 if odd == "direction" else 1]
    boxes = (
        np.array([(x - width, y - height, x + width, y + height) for x in places])
        .clip(0, 1)
        .round(3)
    )
    key = fingerprint(camera, began.isoformat(), chance.random())
    event = Event(
        id=event_id(key, 0),
        start_s=2,
        end_s=8,
        frame=100,
        time_s=4,
        confidence=0.8,
        box=tuple(boxes[2].tolist()),
        track=tuple((2.0 + n, *box) for n, box in enumerate(boxes.tolist())),
        look=_ORANGE if odd == "look" else chance.choice(_COATS),
    )
    name = f"{camera}/{began:%Y%m%d_%H%M%S}.mp4"
    return Recording(
        id=key,
        video=name,
        camera=camera,
        path=f"/footage/{name}",
        folder=f"v-{key[:12]}",
        duration_s=10,
        size=(640, 360),
        codec="h264",
        started=began,
        summary=Summary(events=(event,)),
    )


def night_of(night, chance, odd=None, camera="site/yard", count=10):
    """With `odd`, its last event is unusual in that way."""
    midnight = datetime(2026, 5, 1) + timedelta(night)

    def at(hours):
        return midnight + timedelta(seconds=round(3600 * hours))

    found = [recording_of(at(chance.uniform(17, 23)), chance, None, camera) for _ in range(count)]
    return found + [recording_of(at(3 if odd == "hour" else 20), chance, odd, camera)] * bool(odd)
