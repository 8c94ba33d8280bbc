"""`genetic`: column subset selection by a genetic search.

Mademlis, Tefas, Nikolaidis and Pitas, "Summarization of human activity videos via low-rank
approximation", ICASSP 2017. The key-frame paper gives its objective, the error of projecting all
frames on the chosen ones. Inferred: tournaments of two, a child drawn from its parents' frames,
one mutation a child on average, elitism, and the population's size and age.
"""

import numpy as np

from keyreel.core.arrays import Array

_POPULATION = 60
_GENERATIONS = 120
_ELITE = 2


def choose(features: Array, count: int, seed: int) -> Array:
    random, frames = np.random.default_rng(seed), len(features)
    gram = (features @ features.T).astype(np.float64)
    # The energy that a subset S captures is trace(G[S, S]⁺ (G G)[S, S]), whatever the width.
    squared, ridge = gram @ gram, (1e-7 * gram.diagonal().max() or 1) * np.eye(count)

    def captured(subsets: Array) -> Array:
        block = subsets[:, :, None], subsets[:, None, :]
        return np.asarray(
            np.linalg.solve(gram[block] + ridge, squared[block]).trace(axis1=1, axis2=2)
        )

    def child(mother: Array, father: Array) -> Array:
        genes = random.permutation(np.r_[mother, father])
        mutations = random.integers(frames, size=random.poisson(1))
        return np.array(list(dict.fromkeys([*mutations.tolist(), *genes.tolist()]))[:count])

    population = np.array([random.choice(frames, count, replace=False) for _ in range(_POPULATION)])
    for _ in range(_GENERATIONS):
        population = population[np.argsort(-captured(population), kind="stable")]
        parents = random.integers(_POPULATION, size=(_POPULATION - _ELITE, 2, 2)).min(axis=2)
        population = np.array(
            [*population[:_ELITE], *(child(*population[pair]) for pair in parents)]
        )
    best: Array = population[captured(population).argmax()]
    return np.sort(best)
