"""What Zhang's criteria need of a noise, found from the classes' densities alone."""

import warnings

import numpy as np
from scipy import optimize, special

from mrfkit.core.component import Array


def mean_and_variance(class_logpdf: Array, levels: Array) -> tuple[Array, float]:
    """Estimate the true image's mean, and the variance of Gaussian noise that is as harmful.

    The mean comes from the most likely class shares, which are consistent under any noise. The
    variance gives successive classes the same overlap (Bhattacharyya coefficient).
    """
    density = special.softmax(class_logpdf.astype(float), axis=0)
    count = len(levels)

    def cost(shares: Array) -> tuple[float, Array]:
        mixture = shares @ density
        return -np.log(mixture).mean(), -(density / mixture).mean(axis=1)

    # SciPy before 1.16 warns when rounding takes a share just past its bound.
    warnings.filterwarnings("ignore", "Values in x were outside bounds", RuntimeWarning)
    shares = optimize.minimize(
        cost,
        np.full(count, 1 / count),
        jac=True,
        method="SLSQP",
        bounds=[(1e-9, 1)] * count,
        constraints=optimize.LinearConstraint(np.ones(count), 1, 1),
        tol=1e-12,
    ).x
    overlap = (np.sqrt(density[1:] * density[:-1]) / (shares @ density)).mean()
    squared_step = (np.diff(levels, axis=0) ** 2).sum(axis=1).mean()
    variance = -squared_step / (8 * np.log(np.clip(overlap, 1e-300, 1 - 1e-4)))
    return shares @ levels / shares.sum(), float(variance)
