"""Scoring each tile of each picture by how badly it fits what that tile usually shows.

A swaying branch stays within a few directions of its tile's own singular vectors, and a passer-by
does not, so ridge leverage tells them apart. Pictures are log luminance, so light only adds to
them. Their `detail` and their `broad` blur are scored apart. A score of 1 is barely unusual.
"""

import cv2
import numpy as np

from keyreel.core.arrays import Array, runs
from keyreel.core.grid import CELLS, GRID
from keyreel.core.quantiles import median, percentile
from keyreel.stages.foreground import stacks
from keyreel.stages.foreground.specks import without_specks
from keyreel.stages.foreground.stacks import SQUARE
from keyreel.stages.foreground.steadying import steady

_SLOW_S = 2.0  # motion that is too slow to show between rows shows over this long
_BLACK_OFFSET = 16  # grey levels added before the logarithm, so that noise in the dark stays small
_WHITE = 232  # grey levels from which a pixel is clipped and says nothing
_BLUR_PIXELS = 2.5
_USUAL_FROM_ROWS = 32
_COLOUR_WEIGHT = 0.012  # log luminance that counts as much as one level of chroma
# The ridge, in log luminance: the least that is noise. Then how far any tile may shift or fade.
_FLOOR, _SHIFT_PIXELS, _CONTRAST_SHARE = 0.02, 0.25, 0.15
_SPREAD = 2.0  # standard deviations of a tile's usual variation that score 1
_POOLED_SHARE = 0.15  # of its and its neighbours' variance, added to every direction
_DETAIL_FROM_LIGHT = 0.12  # detail that a change of light leaves, as a share of that change
_BROAD_FLOOR, _BROAD_SPREAD, _BROAD_MOST = 0.06, 6.0, 4.0
_TEXTURE_KEPT = 0.5  # share of the background's texture that light keeps and a body does not
_TEXTURE_NEW = 3.0  # times the background's texture, that a body's own edges bring
_SHADOW_SCORE, _SHADOW_CELLS = 1.2, 60  # a shadow of a subject's size counts at high sensitivity
_TEXTURE_FLOOR = 1e-3  # mean square of the Laplacian, below which texture may be the codec's
# A tile is restless if its usual change between rows exceeds this share of the floor, and so many times
# that of the picture's calm tiles. There, scores are divided by those of its gusts.
_RESTLESS_SHARE, _RESTLESS_OVER = 0.5, 2.0
_GUST_PERCENTILE, _GUST_SCORE, _GUST_MOST = 90, 1.2, 1.5
_FOLIAGE_CELLS, _FOLIAGE_PERCENTILE, _FOLIAGE_SCORE = 24, 60, 0.7
_MOVING_SHARE = 0.3  # of a tile's difference from the background, that must be new
# A row in which most tiles score above this, and above the usual, fits the model as a whole badly.
_MISFIT_SCORE, _MISFIT_OVER, _MISFIT_PERCENTILE, _FEWEST_ROWS = 0.5, 1.5, 60, 8
_FLASH = 0.2  # step of log luminance between rows, around which exposure has not settled


def scores(luma: Array, chroma: Array, times: Array, may_split: bool = True) -> Array:
    """(row, 24, 32) scores of what moves and does not fit, for a window of up to a few hundred rows.

    `luma` is (row, 96, 128) and `chroma` (row, 2, 24, 32), both uint8.
    """
    if len(luma) < 2:
        return np.zeros((len(luma), *GRID), np.float32)
    logarithms = np.log(np.arange(256, dtype=np.float32) + _BLACK_OFFSET)
    detail = cv2.LUT(luma.reshape(len(luma), -1), logarithms).reshape(luma.shape)
    broad = stacks.each(cv2.GaussianBlur, detail, (0, 0), _BLUR_PIXELS)
    detail -= broad
    level = stacks.cell_means(broad)
    steady(detail, level)
    sample = np.unique(np.linspace(0, len(luma) - 1, _USUAL_FROM_ROWS).astype(int))
    gain = median((level - median(level[sample], axis=0)).reshape(-1, CELLS), axis=1)
    level -= gain[:, None, None]
    tiles = stacks.tiled(detail[sample])
    usual = sample[alike := _most_repeated(tiles, level[sample])]

    def background_of(cells: Array) -> Array:
        return np.asarray(
            cells.reshape(-1, CELLS)[usual.T, np.arange(CELLS)].mean(axis=0).reshape(GRID)
        )

    background = stacks.untiled(tiles[np.arange(CELLS)[:, None], alike].mean(axis=1))
    level -= background_of(level)
    colours = [
        plane - background_of(plane) for plane in np.moveaxis(chroma.astype(np.float32), 1, 0)
    ]
    unclipped = luma < _WHITE
    rows = _tile_rows(without_specks((detail - background) * unclipped), colours)
    fine, coarse = (
        _fine_scores(rows, background, level),
        _broad_scores(level, detail, background, unclipped),
    )
    misfit = percentile(fine.reshape(-1, CELLS), _MISFIT_PERCENTILE, axis=1)
    misfit /= max(_MISFIT_SCORE, _MISFIT_OVER * percentile(misfit, 25))
    fine /= np.maximum(1, misfit)[:, None, None]
    (is_moving, is_restless), (is_shifting, is_wavering) = (
        _motion(rows, times),
        _motion(stacks.tiled_cells(level), times),
    )
    found = np.maximum(
        _without_gusts(fine, is_restless) * is_moving,
        _without_gusts(coarse, is_restless & is_wavering).clip(max=_BROAD_MOST)
        * (is_moving & (fine > 1) | is_shifting),
    )
    # After the lights change or the camera turns, the picture has another usual state.
    for start, stop in runs(misfit > 1) if may_split else ():
        if _FEWEST_ROWS <= stop - start < len(luma):
            found[start:stop] = scores(
                luma[start:stop], chroma[start:stop], times[start:stop], False
            )
    found[np.convolve(np.abs(np.diff(gain)) > _FLASH, np.ones(4))[1:-1] > 0] = 0
    return np.asarray(found)


def _most_repeated(tiles: Array, level: Array) -> Array:
    """(tile, row): for each tile, the quarter of the rows that are most alike.

    An empty scene repeats itself and a person never quite does, so this holds where a median fails.
    """
    rows = np.concatenate([tiles, stacks.tiled_cells(level)], axis=2)
    rows -= np.einsum("trv->tv", rows)[:, None] / rows.shape[1]
    gram = rows @ rows.transpose(0, 2, 1)
    squares = np.einsum("tii->ti", gram)
    distances = squares[:, :, None] + squares[:, None] - 2 * gram
    count = min(len(level) - 1, 1 + max(2, len(level) // 4))
    centre = np.einsum("trn->tr", np.sort(distances, axis=2)[:, :, :count]).argmin(axis=1)
    return np.argsort(distances[np.arange(CELLS), centre], axis=1, kind="stable")[:, :count]


def _tile_rows(residual: Array, colours: list[Array]) -> Array:
    """(tile, row, value): a matrix for each tile, of its pixels and its two colours."""
    local = [_COLOUR_WEIGHT * (each - stacks.each(cv2.blur, each, (5, 5))) for each in colours]
    return np.concatenate([stacks.tiled(residual), *map(stacks.tiled_cells, local)], axis=2)


def ridge_leverage(rows: Array, inliers: Array, prior: Array) -> Array:
    """(tile, row): xᵀ(C + prior)⁻¹x for each row x, where C is the mean of xxᵀ over a tile's inliers."""
    weighted = rows * (inliers / inliers.sum(axis=1, keepdims=True)).astype(rows.dtype)[:, :, None]
    whitened = rows @ _whitening(weighted.transpose(0, 2, 1) @ rows + prior)
    return np.asarray(np.einsum("trv,trv->tr", whitened, whitened))


def _whitening(matrices: Array) -> Array:
    """For each positive definite C = UᵀU, U⁻¹, by Cholesky's method on [C | I].

    With tiles on the last axis each step serves them all, which beats a LAPACK call for each.
    """
    size = matrices.shape[1]
    both = np.zeros((size, 2 * size, len(matrices)), matrices.dtype)
    both[:, :size] = matrices.transpose(1, 2, 0)
    for step in range(size):
        both[step, size + step] = 1
        columns = slice(step, size + step + 1)  # the others are 0
        row = both[step, columns]
        row -= np.einsum("kt,kct->ct", both[:step, step], both[:step, columns])
        row /= np.sqrt(row[0])
    return np.ascontiguousarray(both[:, size:].T)


def _fine_scores(rows: Array, background: Array, level: Array) -> Array:
    size = rows.shape[2]
    energy = np.vecdot(rows, rows) / size
    leverage = energy / np.float32(_FLOOR**2)  # an upper bound, which settles every calm tile
    inliers = energy <= median(energy)[:, None]
    live = np.flatnonzero(leverage.max(axis=1) > 1)
    slopes = [_SHIFT_PIXELS * each for each in np.gradient(background)]
    allowed = np.pad(
        stacks.tiled(np.stack([*slopes, _CONTRAST_SHARE * background])), ((0, 0), (0, 0), (0, 2))
    )[live]
    for _ in range(2):  # the second fit has all rows but those that the first found unusual
        variance = (energy * inliers).sum(axis=1) / inliers.sum(axis=1, dtype=np.float32)
        variance = np.maximum(variance, cv2.medianBlur(variance.reshape(GRID), 3).ravel())
        ridge = (_FLOOR**2 + _POOLED_SHARE * variance[live])[:, None, None] * np.eye(
            size, dtype=np.float32
        )
        prior = (allowed.transpose(0, 2, 1) @ allowed + ridge) / _SPREAD**2
        leverage[live] = ridge_leverage(rows[live], inliers[live], prior) / (size * _SPREAD**2)
        inliers = leverage <= np.maximum(3 * median(leverage)[:, None], 0.25)
    light = stacks.each(cv2.dilate, np.abs(level), SQUARE).reshape(-1, CELLS).T
    leverage /= 1 + np.square(_DETAIL_FROM_LIGHT * light) * leverage / (energy + 1e-9)
    return np.asarray(np.sqrt(leverage.clip(min=0)).T.reshape(-1, *GRID))


def _broad_scores(level: Array, detail: Array, background: Array, unclipped: Array) -> Array:
    """Patches that are lighter or darker and also hide the background's texture, as light does not."""
    noise = cv2.medianBlur(percentile(np.abs(level), 35, axis=0), 3)
    found = stacks.opened(np.abs(level) / np.hypot(_BROAD_FLOOR, _BROAD_SPREAD * noise))
    found[found <= 1] = 0
    texture = cv2.Laplacian(background, cv2.CV_32F)[None]
    energy = stacks.cell_means(np.square(texture))[0]
    row, y, x = cells = np.nonzero(found)
    around, usual = stacks.patches(detail, cells, 1), stacks.patches(texture, (0 * row, y, x))
    seen = around[:, :-2, 1:-1] + around[:, 2:, 1:-1] + around[:, 1:-1, :-2] + around[:, 1:-1, 2:]
    seen = np.where(stacks.patches(unclipped, cells), seen - 4 * around[:, 1:-1, 1:-1], usual)
    products = (each.mean(axis=(1, 2)) for each in (seen * usual, np.square(seen - usual)))
    # Without this weight, one strong edge would decide.
    weight = 1 / (energy[y, x] + median(energy.ravel()) + _TEXTURE_FLOOR)
    patch = stacks.labelled(found > 0)[cells]
    shared, new, own = (np.bincount(patch, each * weight) for each in (*products, energy[y, x]))
    area = np.bincount(patch)
    is_body = (shared < _TEXTURE_KEPT * own + 1e-9) | (new > _TEXTURE_NEW * area)
    most = np.where(is_body, np.inf, _SHADOW_SCORE * (area <= _SHADOW_CELLS))
    found[cells] = np.minimum(found[cells], most[patch])
    return found


def _motion(rows: Array, times: Array) -> tuple[Array, Array]:
    """Where a tile is changing, by row; and the tiles that hardly ever rest."""

    steps = np.diff(rows, axis=1)
    since = np.pad(np.vecdot(steps, steps), ((0, 0), (1, 0)))
    changed, energy = np.maximum(since, np.roll(since, -1, axis=1)), np.vecdot(rows, rows)
    # Only what differs from the background, and is not changing quickly, may be changing slowly.
    tile, row = np.nonzero(
        (changed <= _MOVING_SHARE**2 * energy) & (energy > _FLOOR**2 * rows.shape[2] / 4)
    )
    others = (
        np.searchsorted(times, times + side * _SLOW_S).clip(max=len(times) - 1) for side in (-1, 1)
    )
    slow = [rows[tile, row] - rows[tile, other[row]] for other in others]
    changed[tile, row] = np.minimum(*(np.vecdot(each, each) for each in slow))
    usual = np.sqrt(median(since, axis=1) / rows.shape[2])
    is_restless = usual > max(_RESTLESS_SHARE * _FLOOR, _RESTLESS_OVER * percentile(usual, 25))
    return (changed > _MOVING_SHARE**2 * energy).T.reshape(-1, *GRID), is_restless.reshape(GRID)


def _without_gusts(found: Array, is_restless: Array) -> Array:
    """In and beside tiles that never rest, only what exceeds their gusts counts."""
    usual = np.zeros(GRID, np.float32)
    usual[is_restless] = percentile(found[:, is_restless], _GUST_PERCENTILE, axis=0)
    gusts = (cv2.dilate(usual, SQUARE) / _GUST_SCORE).clip(1, _GUST_MOST)
    if is_restless.sum() < _FOLIAGE_CELLS:
        return np.asarray(found / gusts)
    # A gust stirs all the leaves at once, and a passer-by only some.
    now = percentile(found[:, is_restless], _FOLIAGE_PERCENTILE, axis=1) / _FOLIAGE_SCORE
    return np.asarray(
        found
        / np.maximum(gusts, now[:, None, None] * cv2.dilate(is_restless.view(np.uint8), SQUARE))
    )
