"""Dense optical flow, and the part of it that the camera's own motion does not explain."""

import cv2
import numpy as np

from keyreel.core.arrays import Array

_FEWEST_MATCHES, _FEWEST_INLIERS = 50, 25


def between(before: Array, after: Array) -> Array:
    """Farnebäck's flow, (height, width, 2) in pixels. Faster methods lose thin, quick limbs."""
    return np.asarray(
        cv2.calcOpticalFlowFarneback(
            before, after, None, 0.5, 2, 10, 1, 7, 1.5, cv2.OPTFLOW_FARNEBACK_GAUSSIAN
        )
    )


def without_camera(flow: Array, corners: Array) -> Array:
    """The flow less that of the homography which most of these (x, y) corners follow."""
    if len(corners) <= _FEWEST_MATCHES:
        return flow
    start = corners.astype(np.float32)
    homography, inliers = cv2.findHomography(
        start, start + flow[corners[:, 1], corners[:, 0]], cv2.RANSAC, 1.0, maxIters=200
    )
    if homography is None or inliers.sum() <= _FEWEST_INLIERS:
        return flow
    grid = cv2.merge(
        np.meshgrid(*(np.arange(side, dtype=np.float32) for side in flow.shape[1::-1]))
    )
    return np.asarray(flow - (cv2.perspectiveTransform(grid, homography) - grid))
