from collections import Counter
from itertools import product

import numpy as np
import pytest

from mrfkit.priors import Ising


@pytest.mark.parametrize(("n_classes", "shares"), [(2, None), (3, None), (2, (0.5, 0.5))])
def test_sampler_matches_enumeration(n_classes, shares):
    shape, betas = ((2, 3) if n_classes == 2 else (1, 3)), {1: 0.7, 2: 0.1, 4: 0.4}
    sites = list(np.ndindex(shape))

    def weight(x):
        pairs = product(enumerate(sites), repeat=2)
        unlike = (np.sum(np.subtract(s, t) ** 2) for (i, s), (j, t) in pairs if x[i] != x[j])
        return np.exp(-sum(betas.get(distance, 0) for distance in unlike) / 2)

    states = [x for x in product(range(n_classes), repeat=len(sites)) if not shares or sum(x) == 3]
    exact = np.array([weight(x) for x in states])
    prior, rng, n = Ising(tuple(betas.values()), order=3), np.random.default_rng(0), 2000
    draws = Counter(
        tuple(
            prior.sample(
                shape, n_classes=n_classes, shares=shares, n_sweeps=25, random_state=rng
            ).flat
        )
        for _ in range(n)
    )
    assert set(draws) <= set(states)
    expected = n * exact / exact.sum()
    chi_square = np.sum((np.array([draws[x] for x in states]) - expected) ** 2 / expected)
    assert chi_square < len(states) + 4 * np.sqrt(2 * len(states))
