"""Learned tokens as evidence of an action.

Two spans are compared by the mean of a Gaussian kernel over all pairs of their samples: once on how
those look, and once on how they change. Landmarks make that an inner product (Nyström), so a score
is a sum over samples, and each sample is evidence with a place and a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.records import Interval
from keyreel.stages.vision.tokens import MOVING, SPREAD
from keyreel.store.table import Table

_LAGS_S = (1.3, 3.0, 6.0)
_CHANNELS = ((slice(0, 2), 0.5), (slice(1, 5), 2.0))
"""Look and change: their blocks of a sample's values, and the kernel's exponent at the mean distance."""
BLOCKS, CHANNELS = 2 + len(_LAGS_S), len(_CHANNELS)
LANDMARKS = 1200
_RIDGE = 1e-4
_MEASURED_SAMPLES = 256  # of a span, that give its length


@dataclass(frozen=True)
class TokenSet:
    """Samples in order of time."""

    time: Array
    box: Array
    values: Array
    """(sample, block, value): the spread, what moves, and that after less before over each lag."""

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, part: slice | Array) -> "TokenSet":
        return TokenSet(self.time[part], self.box[part], self.values[part])

    def within(self, span: Interval) -> "TokenSet":
        return self[slice(*np.searchsorted(self.time, span))]


def read(table: Table, span: Interval) -> TokenSet:
    """The samples of a span in which something moves, with their context from beyond it."""
    times, reach_s = table.read("time"), _LAGS_S[-1] + 1
    start, stop = np.searchsorted(times, (span[0] - reach_s, span[1] + reach_s)).tolist()
    rows = table.rows("box", "pooled", start=start, stop=stop)
    moves = rows["box"].any(axis=1)
    time, pooled = times[start:stop][moves], rows["pooled"][moves]
    moving = pooled[:, MOVING].astype(np.float64)
    sums = np.pad(moving.cumsum(axis=0), ((1, 0), (0, 0)))

    def mean_between(first: Array, stop: Array) -> Array:
        count = (stop - first)[:, None]
        return np.where(count > 0, (sums[stop] - sums[first]) / count.clip(min=1), moving)

    own = np.arange(len(time))
    changes = (
        mean_between(own + 1, np.searchsorted(time, time + lag_s + 1e-3))
        - mean_between(np.searchsorted(time, time - lag_s - 1e-3), own)
        for lag_s in _LAGS_S
    )
    values = np.stack([pooled[:, SPREAD], moving, *changes], axis=1).astype(np.float16)
    return TokenSet(time, rows["box"][moves], values).within(span)


@dataclass(frozen=True)
class TokenSpace:
    landmarks: Array
    """The values of samples of training examples."""
    whitening: Array
    """(channel, landmark, landmark): the inverse root of the landmarks' kernel."""

    @classmethod
    def fit(cls, samples: Array) -> "TokenSpace":
        chosen = np.arange(count := min(len(samples), LANDMARKS)) * len(samples) // max(1, count)
        landmarks = samples[chosen]
        kernels = _kernels(landmarks, landmarks, _standard_of(landmarks))
        squares, vectors = np.linalg.eigh(kernels.astype(np.float64))
        return cls(
            landmarks,
            (vectors / np.sqrt(squares.clip(min=0) + _RIDGE)[:, None]).astype(np.float32),
        )

    def features(self, found: TokenSet) -> Array:
        """(channel, sample, landmark), whose products are the kernels."""
        return np.asarray(_kernels(found.values, self.landmarks, self._standard) @ self.whitening)

    def embed(self, examples: Sequence[TokenSet]) -> Array:
        """(example, channel, landmark): each example's samples summed, at unit length."""
        edges = np.cumsum([0, *map(len, examples)])
        values = np.concatenate([each.values for each in examples])
        features = self.features(TokenSet(np.zeros(0), np.zeros(0), values))
        sums = np.stack([features[:, a:b].sum(axis=1) for a, b in pairwise(edges)])
        return np.asarray(sums / np.stack([self.length(each) for each in examples])[..., None])

    def length(self, found: TokenSet) -> Array:
        """By channel, that of the samples' sum. It counts what the landmarks cannot express too.

        So footage that is unlike all the examples says little, and is not blown up to say anything.
        """
        some = found.values[:: 1 + len(found) // _MEASURED_SAMPLES]
        total = _kernels(some, some, self._standard).sum(axis=(1, 2))
        return np.asarray(np.sqrt(total) * len(found) / max(1, len(some))).clip(min=1)

    @cached_property
    def _standard(self) -> tuple[Array, Array]:
        return _standard_of(self.landmarks)


def _standard_of(landmarks: Array) -> tuple[Array, Array]:
    """Their centre, and each block's spread."""
    known = landmarks.astype(np.float32)
    centre = known.sum(axis=0) / max(1, len(known))
    scale = np.sqrt(np.square(known - centre).sum(axis=(0, 2)) / max(1, len(known)) + 1e-6)
    return centre, scale[:, None]


def _kernels(values: Array, known: Array, standard: tuple[Array, Array]) -> Array:
    centre, scale = standard
    found = []
    for blocks, exponent in _CHANNELS:
        width = known.shape[2] * (count := blocks.stop - blocks.start)
        a, b = (
            ((each - centre) / scale)[:, blocks].reshape(len(each), width)
            for each in (values, known)
        )
        squares = (np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T).clip(min=0)
        found.append(np.exp(np.float32(-exponent / (2 * count)) * squares))
    return np.stack(found)
