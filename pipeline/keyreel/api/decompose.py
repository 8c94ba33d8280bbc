"""`keyreel.decompose`."""

import os
from typing import Annotated, Any

import msgspec
import numpy as np
import xarray

from keyreel import files, settings
from keyreel.api import session
from keyreel.errors import KeyreelError, VideoError
from keyreel.graphs import decompose as plans
from keyreel.graphs import svd
from keyreel.graphs.cluster import connect
from keyreel.settings import ClusterSettings, Seed, Settings
from keyreel.store.matrix import ReadyMatrix


class _Request(Settings, frozen=True, kw_only=True):
    rank: Annotated[int, msgspec.Meta(ge=1, le=4096)]
    seed: Seed


def decompose(
    features: Any, rank: int = 100, *, seed: int = 0, **cluster_options: Any
) -> xarray.Dataset:
    """The leading singular triplets and leverage scores of a (frame, feature) matrix, uncentred.

    `features` is the path of a Zarr or `.npy` matrix, or a NumPy, Dask or xarray array. It is read
    twice and never held whole. The result has `singular_value(component)`, `leverage(frame)`,
    `left_vectors(frame, component)` and `right_vectors(feature, component)`, with fewer than
    `rank` components if the matrix has fewer.
    """
    request = settings.build(_Request, {"rank": rank, "seed": seed})
    cluster = settings.build(ClusterSettings, cluster_options)
    path = files.absolute(features) if isinstance(features, str | os.PathLike) else None
    coordinates = {}
    if isinstance(features, xarray.DataArray):
        features = features.transpose("frame", ...) if "frame" in features.dims else features
        coordinates = {
            name: ("frame", value.values)
            for name, value in features.coords.items()
            if value.dims == features.dims[:1]
        }
        features = features.data
    try:
        with session.plain_errors():
            matrix = ReadyMatrix(path) if path else None
            with connect(cluster, [path] if path else [], light=True) as driver:
                parts = (
                    svd.Parts.of(matrix)
                    if matrix
                    else plans.parts_of_array(features, driver.client)
                )
                left, values, right = driver.run(plans.factorize(parts, request.rank, request.seed))
    except VideoError as error:
        raise KeyreelError(f"{path or 'The array'}: {error}") from None
    variables = {
        "singular_value": ("component", values),
        "leverage": ("frame", np.square(left).sum(axis=1)),
        "left_vectors": (("frame", "component"), left),
        "right_vectors": (("feature", "component"), right),
    }
    return xarray.Dataset(variables, coordinates)
