"""The moments of an innovation d, given a prediction error y = d + N(0, w).

These are equations (1) to (3) of Chang et al. (2001). Each rule takes a vector `y` and one `w`,
and returns E(d | y) and Var(d | y).
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from mrfkit.core.component import Array
from mrfkit.core.threads import each
from mrfkit.likelihoods import Density

Rule = Callable[[Density, Array, float], tuple[Array, Array]]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_BELL = np.array([0.8, 1.6, 2.5, 3.5, 5, 7])
_ZERO = np.zeros(1)


def _graded(width: float, reach: float) -> Array:
    """Distances that resolve a peak of this width, a far narrower one, and its tails."""
    count = int(np.clip(np.log2(max(reach / width, 2)), 4, 24))
    near = [2.0**-13, 2.0**-11, 2.0**-9.5, 2.0**-8, 2.0**-6, 2.0**-4, 0.25, 0.5, 0.75, 1, 1.5]
    return np.asarray(width * np.r_[near, np.geomspace(2, max(reach / width, 32), count)])


def _panels(y: Array, near_zero: Array, near_y: Array) -> tuple[Array, Array]:
    """Lay Gauss–Legendre nodes around 0, around each y and between; give their log-weights."""
    y = y[:, None]
    edges = np.hstack([0 * y + np.r_[-near_zero, near_zero], y + np.r_[-near_y, near_y]])
    edges = np.sort(np.hstack([edges, y * np.linspace(0, 1, 13)]))[..., None]
    half = np.diff(edges, axis=1) / 2
    nodes = edges[:, :-1] + half * (1 + _NODES)
    return nodes.reshape(len(y), -1), np.log(half * _WEIGHTS + 1e-300).reshape(len(y), -1)


def _mean_and_variance(values: Array, weights: Array) -> tuple[Array, Array]:
    mean = (weights * values).sum(axis=-1)
    return mean, (weights * (values - mean[..., None]) ** 2).sum(axis=-1)


def quadrature(density: Density, y: Array, w: float) -> tuple[Array, Array]:
    """Integrate over both peaks: the density's at 0, however narrow, and the Gaussian's at y."""
    d, log_weights = _panels(y, _graded(density.width, 8 * w**0.5), _BELL * w**0.5)
    log_weights += density.finite_logpdf(d, _ZERO) - (y[:, None] - d) ** 2 / (2 * w)
    return _mean_and_variance(d, special.softmax(log_weights, axis=1))


def simpson(density: Density, y: Array, w: float) -> tuple[Array, Array]:
    """Apply the paper's Simpson rule: 400 steps over y ± 4√w."""
    z = np.linspace(-4, 4, 401)
    d = y[:, None] + z * w**0.5
    log_weights = np.log(np.r_[1, np.tile([4, 2], 200)[:-1], 1]) - z**2 / 2
    return _mean_and_variance(d, special.softmax(log_weights + density.finite_logpdf(d, _ZERO), 1))


def hermite(density: Density, y: Array, w: float, terms: int = 10) -> tuple[Array, Array]:
    """Sum the paper's series (4) in t = y / √(2w). Past |t| = 1 it fails, so `simpson` is used."""
    unit = (2 * w) ** 0.5
    d, log_weights = _panels(_ZERO, _graded(density.width, 8 * unit), np.arange(1, 15) * unit / 2)
    x = d[0] / unit
    weights = special.softmax(log_weights[0] + density.finite_logpdf(d[0], _ZERO) - x**2)
    basis = np.polynomial.hermite.hermvander(x, terms) / special.factorial(np.arange(terms + 1))
    coefficients = basis.T @ (weights[:, None] * d.T ** np.arange(3))
    total, first, second = np.polynomial.polynomial.polyval(y / unit, coefficients)
    series = first / total, second / total - (first / total) ** 2
    mean, variance = np.where(np.abs(y) <= unit, series, simpson(density, y, w))
    return mean, variance


def joint(density: Density, noise: Density, y: Array, variances: Array, limit: float) -> Array:
    """Give the moments of g and d, given y = g + d + v with g ~ N(0, w) and v from `noise`.

    `y` has a row for each of the `variances`. The last axis of the result holds E g, Var g, E d,
    Var d and their covariance. An image has a finite range, so d is tapered beyond `limit`; or else
    a wild value of the noise would be half believed to be an edge.
    """
    # First the sum s = d + v, on a grid: its density, and the moments of d given it.
    narrow, reach = min(density.width, noise.width), 2 * np.abs(y).max()
    grid = narrow * np.sinh(np.linspace(-1, 1, 2001) * np.arcsinh(reach / narrow))
    d, log_weights = _panels(grid, _graded(density.width, reach), _graded(noise.width, reach))
    log_weights += density.finite_logpdf(d, _ZERO) + noise.finite_logpdf(grid[:, None], d)
    log_weights -= (d / limit) ** 2 / 2
    log_density = special.logsumexp(log_weights, axis=1)
    mean, variance = _mean_and_variance(d, special.softmax(log_weights, axis=1))

    def moments(y: Array, w: float) -> Array:
        s, log_weights = _panels(y, _graded(narrow, 8 * w**0.5)[5:], _BELL * w**0.5)
        g = y[:, None] - s
        log_weights += np.interp(s, grid, log_density) - g**2 / (2 * w)
        weights, given_s = special.softmax(log_weights, axis=1), np.interp(s, grid, mean)
        mean_g, var_g = _mean_and_variance(g, weights)
        mean_d, var_d = _mean_and_variance(given_s, weights)
        var_d += (weights * np.interp(s, grid, variance)).sum(axis=1)
        both = (weights * (g - mean_g[:, None]) * (given_s - mean_d[:, None])).sum(axis=1)
        return np.stack([mean_g, var_g, mean_d, var_d, both], axis=-1)

    return np.stack(each(lambda pair: moments(*pair), zip(y, variances, strict=True)))
