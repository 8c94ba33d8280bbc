"""An event as numbers, with no model: its hour, place, direction, size and look.

Each part is a soft histogram of unit length, so that no part drowns another, and the product of
two events' parts says how alike they are in it. A part that is not known is zero.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.records import Event
from keyreel.store.event_index import ID_LENGTH

UNIT = 127
"""The length of a part as it is stored, in signed bytes."""
LOOK_BINS = 24
_PLACES, _DIRECTIONS, _SIZES, _BANDS = (6, 8), 8, 12, 3
_WIDTHS = {
    "size": _SIZES * (1 + _BANDS),
    "place": _PLACES[0] * _PLACES[1],
    "direction": (_DIRECTIONS + 1) * (1 + _BANDS),
    "hour": 24,
    "look": LOOK_BINS,
}
_EDGES = [0, *itertools.accumulate(_WIDTHS.values())]
PARTS = {name: slice(*_EDGES[place : place + 2]) for place, name in enumerate(_WIDTHS)}
WIDTH = _EDGES[-1]
_PATH_POINTS = 16
_HOUR_SPREAD, _PLACE_SPREAD, _DIRECTION_SPREAD, _SIZE_SPREAD, _BAND_SPREAD = (
    0.7,
    0.5,
    0.6,
    0.55,
    0.5,
)
"""Standard deviations, in bins."""
_SIZE_STEP = 1.45  # ratio of the sides of neighbouring bins, from the whole picture down
_TRAVEL = 0.08  # of the picture, from which an event has a direction


def describe(events: Sequence[Event], hours: Array) -> Array:
    """(event, WIDTH) bytes. Events have tracks; `hours` is their time of day, or NaN."""
    paths = np.array([_path(each) for each in events]).reshape(-1, _PATH_POINTS, 4)
    x, y = np.moveaxis((paths[..., :2] + paths[..., 2:]) / 2, 2, 0)
    rows, columns = (
        _bumps(along * count - 0.5, count, _PLACE_SPREAD)
        for along, count in zip((y, x), _PLACES, strict=True)
    )
    bands = _unit(_bumps(y.mean(axis=1) * _BANDS - 0.5, _BANDS, _BAND_SPREAD))
    # Coming into view and leaving it make a subject look smaller than it is.
    area = np.percentile(np.prod(paths[..., 2:] - paths[..., :2], axis=2), 75, axis=1)
    smallness = (-np.log(area.clip(min=1e-6)) / (2 * np.log(_SIZE_STEP))).clip(0, _SIZES - 1)
    across, down = (each[:, -2:].mean(axis=1) - each[:, :2].mean(axis=1) for each in (x, y))
    travels = (np.hypot(across, down) / _TRAVEL - 0.5).clip(0, 1)[:, None]
    heading = np.arctan2(down, across) / (2 * np.pi) * _DIRECTIONS
    heading = _unit(_bumps(heading, _DIRECTIONS, _DIRECTION_SPREAD, is_round=True))
    looks = [each.look or bytes(LOOK_BINS) for each in events]
    parts = {
        "size": _alone_and_by_band(_bumps(smallness, _SIZES, _SIZE_SPREAD), bands),
        "place": np.einsum("epr,epc->erc", rows, columns).reshape(len(events), -1),
        "direction": _alone_and_by_band(np.hstack([travels * heading, 1 - travels]), bands),
        "hour": np.nan_to_num(_bumps(hours, 24, _HOUR_SPREAD, is_round=True)),
        "look": np.frombuffer(b"".join(looks), np.int8).reshape(-1, LOOK_BINS).astype(float),
    }
    return np.hstack([as_bytes(parts[name]) for name in PARTS])


def unpacked(stored: Mapping[str, tuple[str, bytes]]) -> tuple[list[str], dict[str, Array]]:
    """A day's descriptors as the catalog keeps them: the events' ids, and their rows by key."""
    text = next((ids for ids, _ in stored.values()), "")
    ids = [text[at : at + ID_LENGTH] for at in range(0, len(text), ID_LENGTH)]
    return ids, {
        key: np.frombuffer(rows, np.int8).reshape(len(ids), -1) for key, (_, rows) in stored.items()
    }


def as_bytes(values: Array) -> Array:
    return np.asarray(np.round(UNIT * _unit(values)), np.int8)


def _path(event: Event) -> Array:
    """Its boxes at even steps of time."""
    times, *sides = np.array(event.track).T
    steps = np.linspace(times[0], times[-1], _PATH_POINTS)
    return np.stack([np.interp(steps, times, side) for side in sides], axis=1)


def _bumps(places: Array, count: int, spread: float, is_round: bool = False) -> Array:
    apart = places[..., None] - np.arange(count)
    apart = (apart + count / 2) % count - count / 2 if is_round else apart
    return np.asarray(np.exp(-0.5 * np.square(apart / spread)))


def _alone_and_by_band(values: Array, bands: Array) -> Array:
    """What is far away is small, and a road has other directions than its pavement."""
    return np.hstack([values, (bands[:, :, None] * values[:, None]).reshape(len(values), -1)])


def _unit(values: Array) -> Array:
    return np.asarray(values / np.linalg.norm(values, axis=-1, keepdims=True).clip(min=1e-9))
