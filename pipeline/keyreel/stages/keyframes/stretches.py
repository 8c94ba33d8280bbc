"""Choosing frames so that as many different stretches as possible hold one.

Change points are uncertain, so no single segmentation is trusted. Every way to cut the rows into
`count` stretches is weighed by its kernel scatter, its lengths and the cuts it follows. That gives
the chance that two rows share a stretch, and a second dynamic programme picks the rows that
maximise the expected number of stretches covered.
"""

import numpy as np

from keyreel.core.arrays import Array, Rows, sliced
from keyreel.linalg import exact
from keyreel.stages.keyframes import salient_svd

_MOST_AT_ONCE = 32
_ATOMS = 400
_SCATTER_WEIGHT = 15.0
_JUMP_WEIGHT = 8.0
_LENGTH_SPREAD = 0.7  # standard deviation of a stretch's log length


def choose(signals: Rows, count: int) -> Array:
    """`count` distinct rows, ascending; all of them if there are no more.

    `signals` has "worth", "mass", "jump" and "place". Large jobs are halved and rows are pooled,
    which bounds each dynamic programme, so the cost is near linear.
    """
    length = len(signals["mass"])
    if count >= length:
        return np.arange(length)
    if count > _MOST_AT_ONCE:
        share = np.cumsum(signals["mass"], dtype=np.float64)
        first = count // 2
        middle = int(
            np.searchsorted(share, share[-1] * first / count).clip(first, length - count + first)
        )
        head, tail = sliced(signals, slice(middle)), sliced(signals, slice(middle, None))
        return np.asarray(np.r_[choose(head, first), middle + choose(tail, count - first)])

    starts = _atom_starts(signals["mass"], signals["jump"], count)
    sizes = np.diff(starts, append=length)
    place = np.add.reduceat(signals["place"], starts, dtype=np.float64) / sizes[:, None]
    worth = signals["worth"] + 0.02 * np.repeat(_distinction(place), sizes)
    mass = np.add.reduceat(signals["mass"], starts, dtype=np.float64)
    best = np.maximum.reduceat(worth, starts)
    if count == 1:
        middle_of_mass = np.abs((np.cumsum(mass) - mass / 2) / mass.sum() - 0.5)
        atoms = np.array([np.argmax(best - 0.1 * middle_of_mass)])
    else:
        together = _chance_together(
            _log_weights(place, mass, signals["jump"][starts], count), count
        )
        atoms = _best_cover(together, best / best.max(), count)
    return np.array([starts[a] + worth[starts[a] : starts[a] + sizes[a]].argmax() for a in atoms])


def _atom_starts(mass: Array, jump: Array, count: int) -> Array:
    """Groups of rows of about equal mass, never across one of the sharpest cuts."""
    atoms = min(_ATOMS, 40 * count)
    if len(mass) <= atoms:
        return np.arange(len(mass))
    share = np.cumsum(mass + 0.5 * mass.mean(), dtype=np.float64)
    even = np.searchsorted(share, np.arange(atoms) / atoms * share[-1])
    sharpest = np.argsort(-jump, kind="stable")[: 3 * count]
    spaced = np.arange(count) * len(mass) // count  # there must be an atom for each frame
    return np.unique(np.r_[even, spaced, sharpest[jump[sharpest] > 0]])


def _distinction(place: Array) -> Array:
    """The paper's two measures in the local subspace, 0 to 1: band saliency and leverage."""
    from keyreel.linalg.band import middle_band

    values, vectors = exact.svd(place)
    first, stop = middle_band(values, min(place.shape))
    if first == stop:
        return np.zeros(len(place))
    saliency = salient_svd.raw_saliency([place], vectors[:, first:stop])
    leverage = np.square(place @ vectors[:, :stop] / values[:stop]).sum(axis=1)
    return np.asarray((saliency / saliency.max() + leverage / leverage.max()) / 2)


def _log_weights(place: Array, mass: Array, jump: Array, count: int) -> Array:
    """Entry (a, b): the log weight of a stretch from atom a up to atom b."""
    centred = place - place.mean(axis=0)
    squares = np.square(centred).sum(axis=1)
    distance = (squares[:, None] + squares - 2 * centred @ centred.T).clip(min=0)
    unlike = 1 - np.exp(-distance / (distance.mean() + 1e-12))
    sums = np.pad((unlike / (unlike.mean() + 1e-12)).cumsum(axis=0).cumsum(axis=1), (1, 0))
    edges = np.arange(len(sums))
    atoms = edges - edges[:, None]
    scatter = (np.diag(sums) + np.diag(sums)[:, None] - 2 * sums) / atoms.clip(min=1)
    share = np.r_[0, np.cumsum(mass)] * count / mass.sum()
    log_length = np.log((share - share[:, None]).clip(min=1e-3))
    weights = (
        -_SCATTER_WEIGHT * scatter * count / len(place)
        - log_length**2 / (2 * _LENGTH_SPREAD**2)
        + _JUMP_WEIGHT * np.r_[jump.clip(max=3), 0]
    )
    return np.where(atoms > 0, weights, -np.inf)


def _log_step(before: Array, log_weights: Array) -> Array:
    terms = before[:, None] + log_weights
    peak = terms.max(axis=0).clip(min=-1e30)
    with np.errstate(divide="ignore"):
        return np.asarray(peak + np.log(np.exp(terms - peak).sum(axis=0)))


def _chance_together(log_weights: Array, count: int) -> Array:
    """Entry (i, j), i ≤ j: the chance that atoms i and j lie in one stretch (forward-backward)."""
    log_weights = log_weights.astype(np.float32)
    edges = len(log_weights)
    forward, backward = np.full((2, count + 1, edges), -np.inf, np.float32)
    forward[0, 0] = backward[0, -1] = 0
    for done in range(count):
        forward[done + 1] = _log_step(forward[done], log_weights)
        backward[done + 1] = _log_step(backward[done], log_weights.T)
    stretch = np.zeros((edges, edges))
    for done in range(count):
        stretch += np.exp(
            forward[done, :, None] + log_weights + backward[count - 1 - done] - forward[count, -1]
        )
    return stretch.cumsum(axis=0)[:, ::-1].cumsum(axis=1)[:, ::-1][:-1, 1:]


def _best_cover(together: Array, worth: Array, count: int) -> Array:
    gain = worth * (1 - together * worth[:, None])
    gain[np.tril_indices(len(worth))] = -np.inf
    total, previous = worth, []
    for _ in range(count - 1):
        options = total[:, None] + gain
        previous.append(options.argmax(axis=0))
        total = options.max(axis=0)
    chosen = [int(total.argmax())]
    for pointers in reversed(previous):
        chosen.append(int(pointers[chosen[-1]]))
    return np.array(chosen[::-1])
