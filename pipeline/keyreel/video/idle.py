"""Which frames the packet sizes vouch for as idle.

In a variable-rate stream of a still scene, predicted frames are a few dozen bytes, and anything
that moves costs more. Each packet is compared with the usual size of its kind, at its place in the
group of pictures. An excess summed over neighbours is doubt, and so is a stream whose sizes vary
too much to show a small object.

A lone excess, such as the tick of a clock, is only marked for a spot check: that packet is decoded
without those before it, which costs far less than a doubt and shows where the picture changed.
"""

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.quantiles import median, percentile
from keyreel.video.index import MICROSECONDS, NUMBER, SIZE, Entries, Flag, flagged

MOST_SPOTS = 8
"""In one piece."""
_PIECE = 50  # packets; limits come from pieces this long, so they do not grow with the group
_FEWEST_PIECES, _PIECES_COMPARED = 2, 120
_SHORTEST_GROUP, _LONGEST_GROUP = 9, 2000
_FEWEST_ALIKE = 7  # packets that tell what is usual at a place in the group
_WINDOWS = (1, 4, 8, 16, 32)
_LARGEST_EXCESS = np.array([62, 28, 19, 12, 7.5])
"""Bytes a packet, for each window: about what the faintest events add at 1080p."""
_LEAST_LIMIT = 0.15  # of that, however even the sizes are
_FULL_HD = 1920 * 1080
_SPOT_FROM, _SPOT_UP_TO = 0.7, 1.75  # times the limit
_UNSEEN_SPOTS = 2  # in each piece that no I-frame follows closely, whatever their size
_TICK_WITHIN_S, _TICKING_SHARE = 0.15, 0.6  # of its usual moment in the second; of the seconds
_LEAST_TICK_BYTES = 16
_SAFETY_FRAMES = 2


def idle_flags(packets: Array, codec: str, pixels: int) -> Array:
    """QUIET for the packets of frames after a group's last doubt, SPOT for those to check first, and TICK."""
    entries, numbers = Entries(packets), packets[:, NUMBER]
    doubted, marks = np.ones(len(packets), bool), np.zeros(len(packets), int)
    stored_in = (np.searchsorted(entries.places, np.arange(len(packets)), "right") - 1).clip(min=0)
    place = np.arange(len(packets)) - entries.places[stored_in]
    length = np.diff(entries.places, append=len(packets))[stored_in]
    is_last = stored_in == len(entries.places) - 1
    judged = np.flatnonzero((place > 0) & (length >= _SHORTEST_GROUP) & (length <= _LONGEST_GROUP))
    can_spot = codec == "hevc" or bool(flagged(packets[entries.places], Flag.CLOSED).all())
    rows = {
        "size": packets[:, SIZE],
        "time": packets[:, MICROSECONDS] / 1e6,
        "place": place,
        "kind": np.diff(numbers, prepend=0).clip(-8, 8),  # tells B-frames of each level apart
        "is_unseen": is_last | (length - place > 2 * _PIECE),
    }
    for part in np.array_split(judged, 1 + len(judged) // (_PIECE * _PIECES_COMPARED)):
        if len(part) >= _FEWEST_PIECES * _PIECE:
            doubted[part], marks[part] = _judge(
                {n: v[part] for n, v in rows.items()}, pixels, can_spot
            )
    # By frame number, since an open group's last frames are stored after the next I-frame.
    group = (np.searchsorted(entries.numbers, numbers, "right") - 1).clip(min=0)
    doubted |= flagged(packets, Flag.SUSPECT) | (is_last & (not can_spot))
    is_astray = (group != stored_in) & (marks & int(Flag.SPOT) > 0)
    doubted, marks = doubted | is_astray, marks * ~is_astray
    last_doubt = entries.numbers.copy()
    predicted = doubted & ~flagged(packets, Flag.ENTRY)
    np.maximum.at(last_doubt, group[predicted], numbers[predicted] + _SAFETY_FRAMES)
    return np.asarray((numbers > last_doubt[group]) * (Flag.QUIET | marks) | marks & int(Flag.TICK))


def _judge(rows: dict[str, Array], pixels: int, can_spot: bool) -> tuple[Array, Array]:
    """For consecutive predicted packets: doubts, and the flags of spots."""
    sizes, piece = rows["size"], np.arange(len(rows["size"])) // _PIECE
    everything = np.ones(len(sizes), bool), np.zeros(len(sizes), int)
    ticks = _ticks(sizes - _medians(sizes, rows["kind"], everything[0]), rows["time"]) & can_spot
    means = np.bincount(piece, sizes * ~ticks) / np.bincount(piece, ~ticks).clip(min=1)
    calm = (means <= 1.25 * percentile(means, 25) + 8)[piece]
    # Anything larger is padding or noise, whose bytes an event can take over unseen.
    largest_idle = 100 + min(pixels, 2 * _FULL_HD) / 5000
    if calm.sum() < _FEWEST_PIECES * _PIECE or median(sizes[calm]) > largest_idle:
        return everything
    excess = sizes - _medians(sizes, rows["kind"], calm & ~ticks)
    excess -= _medians(excess, rows["place"], calm & ~ticks, _FEWEST_ALIKE)
    scores = _scores(excess * ~ticks, calm, pixels, can_spot)
    if scores is None:
        return everything
    # A tick of the usual size is let pass: what hid in one would have to go in another.
    usual_tick = median(excess[ticks]) if ticks.any() else 0
    alone = np.where(ticks, (excess - usual_tick) / _ceilings(pixels)[0], scores[0])
    order = np.lexsort((-alone, piece))
    rank = np.empty(len(sizes), int)
    rank[order] = np.arange(len(sizes)) % _PIECE
    if not can_spot:
        # What appears and then stays put costs two packets: one to come, and one to go.
        pair = (rank < 2) & (np.bincount(piece, alone * (rank < 2)) > 1.6)[piece]
        return (scores.max(axis=0) > 1) | pair, everything[1]
    unseen = rows["is_unseen"] & (rank < _UNSEEN_SPOTS)
    spots = ((alone > _SPOT_FROM) | unseen) & (rank < MOST_SPOTS)
    doubts = (
        (scores[1:].max(axis=0) > _SPOT_UP_TO)
        | ((alone > 1) & ~spots)
        | (sizes > 10 * largest_idle)
    )
    return doubts, spots * Flag.SPOT | ticks * Flag.TICK


def _medians(values: Array, keys: Array, known: Array, fewest: int = 1) -> Array:
    """For each, the median of the known values with its key, or 0 if there are too few."""
    names, member = np.unique(keys, return_inverse=True)
    counts = np.bincount(member[known], minlength=len(names))
    ordered = np.append(values[known][np.lexsort((values[known], member[known]))], 0.0)
    return np.asarray(
        (ordered[np.cumsum(counts) - counts + counts // 2] * (counts >= fewest))[member]
    )


def _ticks(excess: Array, times: Array) -> Array:
    """The largest packet of each second, if those come at one moment of the second."""
    seconds = np.unique(times // 1, return_inverse=True)[1]
    largest = _largest_of_each(excess, seconds)
    turn = (np.exp(2j * np.pi * times[largest]) * (excess[largest] >= _LEAST_TICK_BYTES)).mean()
    if abs(turn) < _TICKING_SHARE:
        return np.zeros(len(times), bool)
    shifted = times - np.angle(turn) / (2 * np.pi) + 0.5
    near = np.abs(shifted % 1 - 0.5) <= _TICK_WITHIN_S
    ticks = np.zeros(len(times), bool)
    ticks[_largest_of_each(np.where(near, excess, -np.inf), shifted // 1)] = True
    return np.asarray(ticks & near)


def _largest_of_each(values: Array, keys: Array) -> Array:
    order = np.lexsort((-values, keys))
    return np.asarray(order[np.unique(keys[order], return_index=True)[1]])


def _scores(excess: Array, calm: Array, pixels: int, can_spot: bool) -> Array | None:
    """(window, packet): the excess around each packet, in limits. None if sizes tell nothing."""
    scores = np.zeros((len(_WINDOWS), len(excess)))
    for score, window, ceiling in zip(scores, _WINDOWS, _ceilings(pixels), strict=True):
        # The middle of a window in excess is doubted; the picture there then decides.
        means = np.convolve(excess, np.full(window, 1 / window), "same")
        noise = _usual_peak(means[calm]) + 1 / window**0.5
        if noise > (2 * _SPOT_UP_TO if can_spot else 1.3) * ceiling:
            return None
        limit = min(max(1.3 * noise, _LEAST_LIMIT * ceiling), ceiling)
        score[:] = means / limit
        if (
            window == 1 and can_spot
        ):  # what stands out alone is looked at, and is no doubt of its neighbours
            excess = np.minimum(excess, _SPOT_UP_TO * limit)
    return scores


def _ceilings(pixels: int) -> Array:
    return np.asarray(_LARGEST_EXCESS * min(1, pixels / _FULL_HD) ** 0.35)


def _usual_peak(excess: Array) -> float:
    peaks = np.maximum.reduceat(excess, np.arange(0, len(excess), _PIECE))
    return max(0.0, float(min(percentile(peaks, 80), 1.5 * median(peaks) + 1)))
