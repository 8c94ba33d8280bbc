"""Which frames the packet sizes vouch for as idle.

In a variable-rate stream of a still scene, predicted frames are a few dozen bytes, and anything
that moves costs more. Each packet is compared with the usual size at its place in the group of
pictures. Any excess, in one packet or summed over neighbours, is doubt, and so is a stream whose
sizes vary too much to show a small object, or one with too few groups to know what is usual.

An H.264 packet can be decoded straight after its I-frame, without those between. There, a slight
excess is only marked for such a spot check, which costs far less than a doubt and sees more.
"""

import numpy as np

from keyreel.core.arrays import Array
from keyreel.video.index import NUMBER, SIZE, Entries, Flag, flagged

MOST_SPOTS = 8
"""In one group of pictures."""
_FEWEST_GROUPS, _GROUPS_COMPARED, _LONGEST_GROUP = 8, 300, 512
_WINDOWS = (1, 4, 8, 16, 32)
_LARGEST_EXCESS = np.array([62, 28, 19, 12, 7.5])
"""Bytes a packet, for each window: about what the faintest events add at 1080p."""
_FULL_HD = 1920 * 1080
_SPOT_FROM, _SPOT_UP_TO = 0.5, 1.75  # times the limit
_PIECE = 50  # packets; limits come from pieces this long, so they do not grow with the group
_SAFETY_FRAMES = 2


def idle_flags(packets: Array, codec: str, pixels: int) -> Array:
    """QUIET for the packets of frames after a group's last doubt, and SPOT for those to check first."""
    entries = Entries(packets)
    doubted, spots = np.ones(len(packets), bool), np.zeros(len(packets), bool)
    can_spot = codec == "h264" and bool(flagged(packets[entries.places], Flag.CLOSED).all())
    groups = np.c_[entries.places[:-1], entries.places[1:]]  # the last has no I-frame after it
    lengths = np.diff(groups)[:, 0]
    groups = groups[(lengths > _WINDOWS[2]) & (lengths <= _LONGEST_GROUP)]
    if len(groups) >= _FEWEST_GROUPS:
        for part in np.array_split(groups, -(-len(groups) // _GROUPS_COMPARED)):
            places = part[:, :1] + np.arange(1, np.diff(part).max())
            present = places < part[:, 1:]
            sizes = np.where(present, packets[places.clip(max=len(packets) - 1), SIZE], np.nan)
            doubts, checks = _judge(sizes, pixels, can_spot)
            doubted[places[present]], spots[places[present]] = doubts[present], checks[present]
    doubted |= flagged(packets, Flag.SUSPECT)
    # By frame number, since an open group's last frames are stored after the next I-frame.
    numbers = packets[:, NUMBER]
    group = (np.searchsorted(entries.numbers, numbers, "right") - 1).clip(min=0)
    last_doubt = entries.numbers.copy()
    predicted = doubted & ~flagged(packets, Flag.ENTRY)
    np.maximum.at(last_doubt, group[predicted], numbers[predicted] + _SAFETY_FRAMES)
    return np.asarray((numbers > last_doubt[group]) * (Flag.QUIET | spots * Flag.SPOT))


def _judge(sizes: Array, pixels: int, can_spot: bool) -> tuple[Array, Array]:
    """Doubts and spots. `sizes` is (group, place), NaN past a group's end."""
    everything, nothing = np.ones(sizes.shape, bool), np.zeros(sizes.shape, bool)
    scores = _scores(sizes, pixels, _SPOT_UP_TO if can_spot else 1.3)
    if scores is None:
        return everything, nothing
    alone, highest = scores[0], scores.max(axis=0)
    rank = np.argsort(np.argsort(-alone, axis=1, kind="stable"), axis=1)
    if can_spot:
        spots = (alone > _SPOT_FROM) & (rank < MOST_SPOTS)
        return (highest > _SPOT_UP_TO) | ((alone > 1) & ~spots), spots
    # What appears and then stays put costs two packets: one to come, and one to go.
    pair = (rank < 2) & (alone.sum(axis=1, where=rank < 2, keepdims=True) > 1.6)
    return (highest > 1) | pair, nothing


def _scores(sizes: Array, pixels: int, noisiest: float) -> Array | None:
    """(window, group, place): the excess around each packet, in limits. None if sizes tell nothing."""
    means = np.nanmean(sizes, axis=1)
    calm = sizes[means <= 1.25 * np.percentile(means, 25) + 8]
    known = np.count_nonzero(~np.isnan(calm), axis=0) >= _FEWEST_GROUPS
    # Anything larger is padding or noise, whose bytes an event can take over unseen.
    largest_idle = 100 + min(pixels, 2 * _FULL_HD) / 5000
    if not known.any() or np.nanmedian(calm) > largest_idle:
        return None
    usual = np.full(sizes.shape[1], np.nan)
    usual[known] = np.nanmedian(calm[:, known], axis=0)
    ceilings = _LARGEST_EXCESS * min(1, pixels / _FULL_HD) ** 0.35
    scores = np.zeros((len(_WINDOWS), *sizes.shape))
    for score, window, ceiling in zip(scores, _WINDOWS, ceilings, strict=True):
        if window > known.sum():
            break
        noise = _usual_peak(_excess(calm[:, known] - usual[known], window)) + 1 / window**0.5
        if noise > noisiest * ceiling:
            return None
        # The middle of a window in excess is doubted; the picture there then decides.
        excess = _excess(sizes - usual, window)
        score[:, window // 2 :][:, : excess.shape[1]] = excess / min(1.3 * noise, ceiling)
    scores[0, (~known & ~np.isnan(sizes)) | (sizes > 5 * largest_idle)] = np.inf
    return scores


def _usual_peak(excess: Array) -> float:
    pieces = np.array_split(excess, -(-excess.shape[1] // _PIECE), axis=1)
    peaks = np.concatenate([piece.max(axis=1) for piece in pieces])
    return max(0.0, float(min(np.percentile(peaks, 80), 1.5 * np.median(peaks) + 1)))


def _excess(differences: Array, window: int) -> Array:
    sums = np.pad(np.nan_to_num(differences).cumsum(axis=1), ((0, 0), (1, 0)))
    return np.asarray((sums[:, window:] - sums[:, :-window]) / window)
