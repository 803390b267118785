"""Pictures, plug-ins and strategies that several test files use."""

from inspect import isabstract, isclass

import numpy as np
from click.testing import CliRunner
from hypothesis import strategies as st
from scipy import ndimage, stats

from mrfkit import Segmenter
from mrfkit.cli import main
from mrfkit.criteria import FixedIterations
from mrfkit.likelihoods import Density, Gaussian, Likelihood
from mrfkit.priors import Prior

seeds = st.integers(0, 2**16)
small_shapes = st.tuples(st.integers(1, 7), st.integers(1, 7))


class Logistic(Density):
    """A user's noise: one method, not even normalised."""

    def standard_logpdf(self, r):
        return -2 * np.logaddexp(r / 2, -r / 2)


class Poisson(Likelihood):
    def logpdf(self, y, x):
        return stats.poisson.logpmf(y, x)


class Smooth(Prior):
    """A user's prior on grey levels: one method."""

    models = "grey levels"

    def __init__(self, beta=None):
        self.beta = beta

    def denoise(self, values, deviation):
        return ndimage.gaussian_filter(values, self.beta, axes=range(values.ndim - 1))


def built_in(module, base):
    """List the concrete classes of a kind that a package exports."""
    kinds = filter(isclass, (getattr(module, name) for name in module.__all__))
    return [k for k in kinds if issubclass(k, base) and k is not base and not isabstract(k)]


def mrfkit(*arguments, status=0):
    """Run the command line, and return all that it printed."""
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def blobs(size=64):
    y, x = np.indices((size, size)) * 64 / size
    return ((np.hypot(y - 22, x - 20) < 14) | ((y > 42) & (y < 58) & (x > 16))).astype(int)


def noisy(clean, sigma, seed=0):
    return clean + sigma * np.random.default_rng(seed).standard_normal(np.shape(clean))


def known(prior, n_iter=None, sigma=1.0, levels=(0, 1), **params):
    """A segmenter with nothing left to estimate."""
    stopping = None if n_iter is None else FixedIterations(n_iter)
    params = {"likelihood": Gaussian(sigma), "stopping": stopping} | params
    return Segmenter(prior, levels=levels, **params)


def error(labels, truth):
    return np.mean(labels != truth)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))
