"""`kmeans`: the frames nearest the cluster centres.

De Avila, Lopes, da Luz and Araújo, "VSUMM", Pattern Recognition Letters 2011. As in the key-frame
paper's comparison, it runs on the given features with the count fixed, so VSUMM's colour
histograms and its removal of similar key-frames are left out. Inferred: one k-means++ start.
"""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from keyreel.core.arrays import Array


def choose(features: Array, count: int, seed: int) -> Array:
    # It warns when there are fewer distinct frames than clusters, which is ordinary here.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1, "openmp"):
        distances = KMeans(count, n_init=1, random_state=seed).fit_transform(features)
    return np.unique(distances.argmin(axis=0))
