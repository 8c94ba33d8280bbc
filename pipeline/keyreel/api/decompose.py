"""`keyreel.decompose`."""

import os
from typing import Annotated, Any, Unpack

import msgspec
import numpy as np
import xarray

from keyreel.api.options import ClusterOptions, shows_settings
from keyreel.core import files, settings
from keyreel.core.errors import KeyreelError, VideoError, plain_errors
from keyreel.core.settings import ClusterSettings, Seed, Settings
from keyreel.engine.cluster import connect
from keyreel.linalg import svd
from keyreel.linalg.decompose import factorize, parts_of_array
from keyreel.store.matrix import ReadyMatrix


class _Request(Settings, frozen=True, kw_only=True):
    rank: Annotated[int, msgspec.Meta(ge=1, le=4096)]
    seed: Seed


@shows_settings(ClusterOptions)
def decompose(
    features: Any, rank: int = 100, *, seed: int = 0, **options: Unpack[ClusterOptions]
) -> xarray.Dataset:
    """The leading singular triplets and leverage scores of a (frame, feature) matrix, uncentred.

    `features` is the path of a Zarr or `.npy` matrix, or a NumPy, Dask or xarray array. It is read
    twice and never held whole. The result has `singular_value(component)`, `leverage(frame)`,
    `left_vectors(frame, component)` and `right_vectors(feature, component)`, with fewer than
    `rank` components if the matrix has fewer.
    """
    request = settings.build(_Request, {"rank": rank, "seed": seed})
    cluster = settings.build(ClusterSettings, options)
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
        with plain_errors():
            matrix = ReadyMatrix(path) if path else None
            with connect(cluster, [path] if path else [], light=True) as runner:
                parts = svd.Parts.of(matrix) if matrix else parts_of_array(features, runner.client)
                left, values, right = runner.run(factorize(parts, request.rank, request.seed))
    except VideoError as error:
        raise KeyreelError(f"{path or 'The array'}: {error}") from None
    variables = {
        "singular_value": ("component", values),
        "leverage": ("frame", np.square(left).sum(axis=1)),
        "left_vectors": (("frame", "component"), left),
        "right_vectors": (("feature", "component"), right),
    }
    return xarray.Dataset(variables, coordinates)
