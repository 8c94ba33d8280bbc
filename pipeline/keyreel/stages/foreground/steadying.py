"""Taking a camera's shake out of a stack of pictures."""

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.quantiles import median, percentile
from keyreel.stages.foreground import stacks
from keyreel.stages.foreground.stacks import SIZE, TILE

_REACH_PIXELS = 12
_REFERENCE_ROWS = 15
_TEXTURED_PERCENTILE = 70
_SHAKEN = 0.05  # share of the texture's energy that differs from the reference
_IMPROVED = (
    0.7  # a shift that leaves more of that difference is a large subject's, not the camera's
)
_CONTRAST_LIMIT = (
    0.05  # log luminance; stronger edges weigh no more, so that one subject cannot lead
)
_AT_ONCE = 16  # pictures that fit the cache
_WINDOW = np.sqrt(cv2.createHanningWindow(SIZE, cv2.CV_32F))
_BACKWARD = cv2.WARP_INVERSE_MAP


def steady(detail: Array, level: Array) -> None:
    """Shift, in place, each picture and its cells' levels to where most of its texture usually is."""
    reference = median(detail[:: -(-len(detail) // _REFERENCE_ROWS)], axis=0)
    energy = stacks.cell_means(np.square(reference)[None])[0]
    textured = energy >= percentile(energy.ravel(), _TEXTURED_PERCENTILE)

    def misfit(pictures: Array) -> Array:
        differences = stacks.cell_means(np.square(pictures - reference))
        return np.asarray(median(differences[:, textured] / (energy[textured] + 1e-5), axis=1))

    before = np.concatenate(
        [misfit(detail[at : at + _AT_ONCE]) for at in range(0, len(detail), _AT_ONCE)]
    )

    def spectrum(picture: Array) -> Array:
        return cv2.dft(np.tanh(picture / _CONTRAST_LIMIT) * _WINDOW)

    wanted = spectrum(reference)
    for row in np.flatnonzero(before > _SHAKEN):
        shift = _peak(cv2.idft(cv2.mulSpectrums(spectrum(detail[row]), wanted, 0, conjB=True)))
        moved = cv2.warpAffine(
            detail[row],
            np.c_[np.eye(2), shift],
            SIZE,
            reference.copy(),
            cv2.INTER_CUBIC | _BACKWARD,
            cv2.BORDER_TRANSPARENT,
        )
        if misfit(moved[None])[0] < _IMPROVED * before[row]:
            detail[row] = moved
            level[row] = cv2.warpAffine(
                level[row],
                np.c_[np.eye(2), shift / TILE],
                level.shape[:0:-1],
                None,
                cv2.INTER_LINEAR | _BACKWARD,
                cv2.BORDER_REPLICATE,
            )


def _peak(correlation: Array) -> Array:
    """The shift in x and y with the highest correlation, to a fraction of a pixel."""
    near = np.arange(-_REACH_PIXELS - 1, _REACH_PIXELS + 2)
    patch = correlation[np.ix_(near, near)]
    y, x = np.add(divmod(int(patch[1:-1, 1:-1].argmax()), len(near) - 2), 1)
    before, at, after = np.array([patch[y, x - 1 : x + 2], patch[y - 1 : y + 2, x]]).T
    return np.asarray(
        near[[x, y]] + ((before - after) / (2 * (before - 2 * at + after) - 1e-9)).clip(-1, 1)
    )
