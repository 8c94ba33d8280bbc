"""Local moments: a reconstruction of the LMoD descriptor, whose definition was not at hand.

Each block of a four-level spatial pyramid gives 72 values: for luminance, hue, flow magnitude and
edge strength, four moments of its pixels and seven of each of its row and column profiles.
"""

import cv2
import numpy as np

from keyreel.core.arrays import Array, magnitude
from keyreel.stages.points.histograms import gradient

SIZE = (96, 64)
_LEVELS = (1, 2, 4, 8)


def _moments(raw: Array) -> Array:
    """Mean, deviation, skewness and kurtosis from the means of x to x⁴, on the first axis."""
    mean, second, third, fourth = raw
    variance = (second - mean**2).clip(min=0)
    scale = variance + 1e-4
    skewness = (third - 3 * mean * second + 2 * mean**3) / scale**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / scale**2
    # Compressing the unbounded two keeps a few flat blocks from owning the mixture.
    return np.stack([mean, np.sqrt(variance), np.arcsinh(skewness) / 4, np.arcsinh(kurtosis) / 4])


def _powers(values: Array) -> Array:
    squares = values * values
    return np.stack([values, squares, squares * values, squares * squares])


def _of_profile(profile: Array) -> Array:
    """Three moments of a profile's values, and four of its shape as a distribution over position."""
    shares = (profile + 1e-3) / (profile + 1e-3).sum(axis=-1, keepdims=True)
    positions = _powers(np.linspace(-1, 1, profile.shape[-1]))
    return np.concatenate(
        [
            _moments(_powers(profile).mean(axis=-1))[1:],
            _moments(np.moveaxis(shares @ positions.T, -1, 0)),
        ]
    )


def describe(rgb: Array, flow_magnitude: Array) -> Array:
    """(85, 72) for a picture and its flow, both of `SIZE`."""
    luminance = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) / np.float32(255)
    hue = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)[:, :, 0] / 180
    channels = np.stack(
        [luminance, hue, np.tanh(flow_magnitude / 4), 4 * magnitude(*gradient(luminance))]
    )
    finest = _LEVELS[-1]
    pixel_powers = (
        _powers(channels)
        .reshape(4, 4, finest, -1, SIZE[0])
        .mean(axis=3)
        .reshape(4, 4, finest, finest, -1)
        .mean(axis=4)
    )
    levels = []
    for count in _LEVELS:
        blocks = channels.reshape(4, count, SIZE[1] // count, count, SIZE[0] // count)
        pixels = pixel_powers.reshape(4, 4, count, finest // count, count, finest // count).mean(
            axis=(3, 5)
        )
        parts = [
            _moments(pixels),
            _of_profile(blocks.mean(axis=4).swapaxes(2, 3)),
            _of_profile(blocks.mean(axis=2)),
        ]
        levels.append(np.concatenate(parts).swapaxes(0, 1).reshape(72, -1).T)
    return np.concatenate(levels, dtype=np.float32)
