"""`keyreel.decompose`."""

import logging
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Unpack

import msgspec
import numpy as np
import xarray

from keyreel.api import results
from keyreel.api.options import ClusterOptions, shows_settings
from keyreel.core import files, settings
from keyreel.core.errors import DamagedStoreError, KeyreelError, VideoError, plain_errors
from keyreel.core.records import Source
from keyreel.core.settings import ClusterSettings, Seed, Settings
from keyreel.engine.cluster import connect, run_within_task
from keyreel.engine.runner import Runner
from keyreel.linalg import decompose as linalg
from keyreel.linalg import lazy, svd
from keyreel.linalg.decompose import Target
from keyreel.migration import outputs
from keyreel.sources.listing import gather
from keyreel.store.corpus import Corpus
from keyreel.store.matrix import Matrix, ReadyMatrix, check_form

_LEFT_VALUES = 64 << 20  # of U, past which it stays a Dask array
_OPENED_AT_ONCE = 8
_TASKS_PER_THREAD = 4  # the fewest, so that workers finish together


class _Request(Settings, frozen=True, kw_only=True):
    rank: Annotated[int, msgspec.Meta(ge=1, le=4096)]
    tolerance: Annotated[float, msgspec.Meta(ge=1e-10, le=1)]
    seed: Seed


@shows_settings(ClusterOptions)
def decompose(
    features: Any,
    rank: int = 100,
    *,
    tolerance: float = 1e-3,
    seed: int = 0,
    compute: bool = True,
    **options: Unpack[ClusterOptions],
) -> xarray.Dataset:
    """The leading singular triplets and leverage scores of (frame, feature) matrices, uncentred.

    `features` is a NumPy, Dask or xarray array; a Zarr or `.npy` matrix; a folder, glob or list of
    matrices; or an output, for its features. Up to 2,048 features the SVD is exact but for rounding.
    Beyond, it is iterated until each singular value's estimated relative `error` is within `tolerance`.

    The result has `singular_value(component)`, `error(component)`, `leverage(frame)`,
    `left_vectors(frame, component)` and `right_vectors(feature, component)`, with fewer than `rank`
    components if the matrix has fewer. With `compute=False` they are Dask arrays, nothing is read
    yet, and such components are zero.
    """
    request = settings.build(_Request, {"rank": rank, "tolerance": tolerance, "seed": seed})
    cluster = settings.build(ClusterSettings, options)
    try:
        with plain_errors():
            source, coordinates, paths = _opened(features)
            target = Target(min(request.rank, *source.shape), request.tolerance, request.seed)
            if not compute:
                return _dataset(_lazily(source, target), coordinates)
            with connect(cluster, paths, light=True) as runner:
                return _dataset(_computed(source, target, runner), coordinates)
    except (VideoError, DamagedStoreError) as error:
        raise KeyreelError(f"{'The array: ' * _is_array(features)}{error}") from None


def _is_array(features: Any) -> bool:
    first = features[0] if isinstance(features, list | tuple) and features else features
    is_named = isinstance(first, str | os.PathLike | results.Results)
    return not is_named


def _opened(features: Any) -> tuple[Any, dict[str, Any], list[str]]:
    """A `Corpus` or an array, its rows' coordinates, and the paths that workers must reach."""
    if _is_array(features):
        return *_as_array(features), []
    if isinstance(features, results.Results):
        named = features.matrices()
    elif isinstance(features, list | tuple) or not outputs.is_output(files.absolute(features)):
        sources = gather(features if isinstance(features, list | tuple) else [features], every=True)
        with ThreadPoolExecutor(_OPENED_AT_ONCE) as pool:
            named = list(pool.map(_open_matrix, _matrices_among(sources.sources)))
    else:
        named = results.open(features).matrices()
    corpus = Corpus(named)
    coordinates = {name: ("frame", values) for name, values in corpus.origins().items()}
    return corpus, coordinates, [named[0][1].path]


def _matrices_among(sources: Sequence[Source]) -> list[Source]:
    if matrices := [each for each in sources if each.is_matrix]:
        return matrices
    raise KeyreelError(
        f"{sources[0].path} is not a .npy or Zarr matrix. Summarize videos first, and give that output."
    )


def _open_matrix(source: Source) -> tuple[str, Matrix]:
    try:
        return source.name, ReadyMatrix(source.path.rstrip("/"))
    except VideoError as error:
        raise KeyreelError(f"{source.path}: {error}") from None


def _as_array(features: Any) -> tuple[Any, dict[str, Any]]:
    coordinates = {}
    if isinstance(features, xarray.DataArray):
        rows = next((name for name in ("frame", "time") if name in features.dims), ...)
        features = features if rows is ... else features.transpose(rows, ...)
        coordinates = {
            str(name): ("frame", value.data)
            for name, value in features.coords.items()
            if value.dims == features.dims[:1]
        }
        # An array that was opened without decoding still has its marks and its scale.
        features = xarray.decode_cf(features.drop_vars(features.coords).to_dataset(name="values"))[
            "values"
        ].data
    features = features if hasattr(features, "to_delayed") else np.asarray(features)
    check_form(features.shape, features.dtype)
    return features, coordinates


def _parts(source: Any, runner: Runner | None = None) -> svd.Parts:
    if isinstance(source, Matrix):
        return svd.Parts.of(source)
    if not isinstance(source, np.ndarray):
        return lazy.parts_of(source, _TASKS_PER_THREAD * runner.threads if runner else math.inf)
    pieces = linalg.pieces_of(source)
    sent = runner.client.scatter(pieces, hash=False) if runner else pieces
    return linalg.parts_of(sent, list(map(len, pieces)), source.shape[1])


def _lazily(source: Any, target: Target) -> dict[str, Any]:
    parts = _parts(source)
    found = lazy.factors(parts, target, run_within_task)
    left = lazy.left(parts, found, target.rank)
    return {
        "singular_value": lazy.part_of(found, "values", (target.rank,)),
        "error": lazy.part_of(found, "error", (target.rank,)),
        "leverage": (left**2).sum(axis=1),
        "left_vectors": left,
        "right_vectors": lazy.part_of(found, "right", (parts.shape[1], target.rank)),
    }


def _computed(source: Any, target: Target, runner: Runner) -> dict[str, Any]:
    parts = _parts(source, runner)
    rows, width = parts.shape
    if not isinstance(source, np.ndarray) and runner.has_room_for(rows * width * 4):
        parts = runner.run(linalg.in_memory(parts))
    wants_left = rows * target.rank <= _LEFT_VALUES
    found, leverage, left = runner.run(linalg.with_left(parts, target, wants_left))
    if (worst := found.error.max(initial=0)) > target.tolerance:
        logging.getLogger("keyreel").warning(
            "The SVD stopped at its limit of reads with an error of %.1e, above the tolerance.",
            worst,
        )
    return {
        "singular_value": found.values,
        "error": found.error,
        "leverage": leverage.astype(np.float64),
        "left_vectors": lazy.left_of_known(_parts(source), found) if left is None else left,
        "right_vectors": found.right,
    }


def _dataset(variables: dict[str, Any], coordinates: dict[str, Any]) -> xarray.Dataset:
    dimensions = {
        "singular_value": ("component",),
        "error": ("component",),
        "leverage": ("frame",),
        "left_vectors": ("frame", "component"),
        "right_vectors": ("feature", "component"),
    }
    return xarray.Dataset({n: (dimensions[n], each) for n, each in variables.items()}, coordinates)
