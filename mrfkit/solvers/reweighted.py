"""Iteratively reweighted least squares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from mrfkit.core.component import Array
from mrfkit.core.contracts import methods_of
from mrfkit.core.filters import smooth_fill
from mrfkit.core.lattice import pairs
from mrfkit.core.problem import Observation
from mrfkit.core.state import State
from mrfkit.likelihoods import Density
from mrfkit.priors.protocols import PairCosted
from mrfkit.solvers.base import Solver


class Reweighted(Solver):
    """Minimise a `Pairwise` energy by fitting a parabola to each term and solving, in turn.

    The minimum is global if the noise and the potential are convex, as `Gaussian` and `Laplacian`
    are. Channels are taken one by one, and a pair's cost falls with the `spacing` along its axis.

    Examples
    --------
    >>> from mrfkit import Restorer
    >>> from mrfkit.likelihoods import Gaussian
    >>> from mrfkit.priors import Pairwise
    >>> model = Restorer(Pairwise(Gaussian(1), beta=1), Gaussian(1), Reweighted())
    >>> model.fit_transform([[0, 3]]).round(3).tolist()
    [[1.0, 2.0]]
    """

    needs = methods_of(PairCosted)
    tolerance = 1e-3

    def iterate(
        self, prior: PairCosted, problem: Observation, start: State | None = None
    ) -> Iterator[State]:
        image, additive, unit = problem.image, problem.additive, problem.deviation
        potential, beta = prior.pair_cost()
        x = smooth_fill(image).astype(float) if start is None else start.estimate
        yield State(x)
        linked = (image.valid | problem.fills)[..., None]
        windows = [pairs(offset, image.shape) for offset in np.eye(image.valid.ndim, dtype=int)]
        strengths = [
            beta * min(image.spacing) / size * (linked[a] & linked[b])
            for (a, b), size in zip(windows, image.spacing, strict=True)
        ]
        while True:
            errors, steps = additive.values - x, [x[b] - x[a] for a, b in windows]
            trust = (
                1 / additive.variance
                if additive.density is None
                else _curvature(additive.density, errors)
            )
            trust = trust * image.valid[..., None]
            ties = [
                strength * _curvature(potential, step)
                for strength, step in zip(strengths, steps, strict=True)
            ]
            force = trust * errors
            for (a, b), tie, step in zip(windows, ties, steps, strict=True):
                force[a] += tie * step
                force[b] -= tie * step
            move = unit * _solve(
                trust * unit**2, [tie * unit**2 for tie in ties], windows, force * unit
            )
            x = x + move
            yield State(x, float(np.sqrt(np.mean(move**2)) / unit))


def _curvature(density: Density, r: Array) -> Array:
    """Fit a parabola about zero to −log f, tangent at each r. A cusp at zero is rounded off."""
    far, zero = np.copysign(np.maximum(np.abs(r), 0.01 * density.width), r), np.zeros(1)
    rise = density.finite_logpdf(0.995 * far, zero) - density.finite_logpdf(1.005 * far, zero)
    return np.asarray(np.clip(rise / (0.01 * far * far), 0, 1e4 / density.width**2))


def _solve(trust: Array, ties: list[Array], windows: list[Any], force: Array) -> Array:
    """Solve (trust + the graph Laplacian of `ties`) move = force, roughly."""
    diagonal = np.broadcast_to(trust, force.shape) + np.float32(1e-9)
    for (a, b), tie in zip(windows, ties, strict=True):
        diagonal[a] += tie
        diagonal[b] += tie
    diagonal, ties = diagonal.astype(np.float32), [tie.astype(np.float32) for tie in ties]

    def apply(flat: Array) -> Array:
        x = flat.reshape(force.shape)
        result = diagonal * x
        for (a, b), tie in zip(windows, ties, strict=True):
            result[a] -= tie * x[b]
            result[b] -= tie * x[a]
        return np.asarray(result.ravel())

    system, scaling = (
        LinearOperator((force.size,) * 2, f, dtype=np.float32)
        for f in (apply, lambda v: v / diagonal.ravel())
    )
    return np.asarray(
        cg(system, force.ravel().astype(np.float32), rtol=0.1, atol=1e-9, maxiter=40, M=scaling)[
            0
        ].reshape(force.shape),
        float,
    )
