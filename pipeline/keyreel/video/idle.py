"""Which frames the packet sizes vouch for as idle.

In a variable-rate stream of a still scene, predicted frames are a few dozen bytes, and anything
that moves costs more. Each packet is compared with the usual size at its place in the group of
pictures. Any excess, in one packet or summed over neighbours, is doubt, and so is a stream whose
sizes vary too much to show a small object, or one with too few groups to know what is usual.
"""

import numpy as np

from keyreel.columns import Array
from keyreel.video.index import NUMBER, SIZE, Entries, Flag, flagged

_FEWEST_GROUPS, _GROUPS_COMPARED, _LONGEST_GROUP = 8, 300, 512
_LARGEST_IDLE_BYTES = 600
_WINDOWS = (1, 4, 8, 16, 32)
_LARGEST_EXCESS = np.array([90, 36, 24, 16, 12])
"""Bytes a packet, for each window, that the smallest event would add at 720p or more."""
_PIECE = 50  # packets; limits come from pieces this long, so they do not grow with the group
_SAFETY_FRAMES = 2


def quiet_packets(packets: Array, pixels: int) -> Array:
    """True for the packets of frames after which nothing in their group of pictures is in doubt."""
    entries = Entries(packets)
    doubted = np.ones(len(packets), bool)
    groups = np.c_[entries.places[:-1], entries.places[1:]]  # the last has no I-frame after it
    groups = groups[
        (np.diff(groups)[:, 0] > _WINDOWS[2]) & (np.diff(groups)[:, 0] <= _LONGEST_GROUP)
    ]
    ceiling = _LARGEST_EXCESS * np.clip(pixels / (1280 * 720), 0.15, 1) ** 0.5
    if len(groups) >= _FEWEST_GROUPS:
        for part in np.array_split(groups, -(-len(groups) // _GROUPS_COMPARED)):
            places = part[:, :1] + np.arange(1, np.diff(part).max())
            present = places < part[:, 1:]
            sizes = np.where(present, packets[places.clip(max=len(packets) - 1), SIZE], np.nan)
            doubted[places[present]] = _doubts(sizes, ceiling)[present]
    doubted |= flagged(packets, Flag.SUSPECT)
    # By frame number, since an open group's last frames are stored after the next I-frame.
    numbers = packets[:, NUMBER]
    group = (np.searchsorted(entries.numbers, numbers, "right") - 1).clip(min=0)
    last_doubt = entries.numbers.copy()
    predicted = doubted & ~flagged(packets, Flag.ENTRY)
    np.maximum.at(last_doubt, group[predicted], numbers[predicted] + _SAFETY_FRAMES)
    return np.asarray(numbers > last_doubt[group])


def _doubts(sizes: Array, ceiling: Array) -> Array:
    """`sizes` is (group, place), NaN past a group's end."""
    everything = np.ones(sizes.shape, bool)
    calm = sizes[
        np.nanmean(sizes, axis=1) <= 1.25 * np.nanpercentile(np.nanmean(sizes, axis=1), 25) + 8
    ]
    known = np.count_nonzero(~np.isnan(calm), axis=0) >= _FEWEST_GROUPS
    if not known.any() or np.nanmedian(calm) > _LARGEST_IDLE_BYTES:
        return everything
    usual = np.full(sizes.shape[1], np.nan)
    usual[known] = np.nanmedian(calm[:, known], axis=0)
    doubts = ~known | (sizes > 4 * _LARGEST_IDLE_BYTES)
    for window, most in zip(_WINDOWS, ceiling, strict=True):
        if window > known.sum():
            break
        typical = _excess(calm[:, known] - usual[known], window)
        peaks = np.concatenate(
            [
                piece.max(axis=1)
                for piece in np.array_split(typical, -(-typical.shape[1] // _PIECE), axis=1)
            ]
        )
        limit = min(np.percentile(peaks, 80), 1.5 * np.median(peaks) + 1) + 1 / window**0.5
        if limit > most:
            return everything
        # The middle of a window in excess is doubted; the picture there then decides.
        over = _excess(sizes - usual, window) > limit
        doubts[:, window // 2 : window // 2 + over.shape[1]] |= over
    return np.asarray(doubts)


def _excess(differences: Array, window: int) -> Array:
    sums = np.pad(np.nan_to_num(differences).cumsum(axis=1), ((0, 0), (1, 0)))
    return np.asarray((sums[:, window:] - sums[:, :-window]) / window)
