"""Iteratively reweighted least squares."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from mrfkit.core.component import Array
from mrfkit.core.contracts import methods_of
from mrfkit.core.filters import smooth_fill
from mrfkit.core.image import Window
from mrfkit.core.lattice import pairs
from mrfkit.core.problem import Observation
from mrfkit.core.state import State
from mrfkit.likelihoods import Density
from mrfkit.priors.protocols import PairCosted
from mrfkit.solvers.base import Solver
from mrfkit.solvers.deconvolution import nearest

#: Under a blur, a gap between the two scenes costs so much more each time. It then closes in about
#: 40 iterations, near the minimum.
_TIGHTER = 1.08


class Reweighted(Solver):
    """Minimise a `Pairwise` energy by fitting a parabola to each term and solving, in turn.

    The minimum is global if the noise and the potential are convex, as `Gaussian` and `Laplacian`
    are. Channels are taken one by one, and a pair's cost falls with the `spacing` along its axis.
    A blur is split off by the alternating direction method of multipliers.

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
    serves_blur = True

    def iterate(
        self, prior: PairCosted, problem: Observation, start: State | None = None
    ) -> Iterator[State]:
        if problem.blurred:
            yield from _deblurred(prior, problem, start)
            return
        image, additive = problem.image, problem.additive
        x = smooth_fill(image).astype(float) if start is None else start.estimate
        yield State(x)
        pairs = _Pairs.of(prior, image.valid | problem.fills, image.spacing, problem.deviation)
        while True:
            errors = additive.values - x
            trust = (
                1 / additive.variance
                if additive.density is None
                else additive.density.curvature(errors)
            )
            x = x + (move := pairs.move(x, errors, trust * image.valid[..., None]))
            yield State(x, float(np.sqrt(np.mean(move**2)) / pairs.unit))


@dataclass(frozen=True)
class _Pairs:
    """The prior's part of the energy, and the noise's deviation as a `unit`."""

    potential: Density
    windows: list[tuple[Window, Window]]
    strengths: list[Array]
    unit: float

    @classmethod
    def of(
        cls, prior: PairCosted, linked: Array, spacing: tuple[float, ...], unit: float
    ) -> _Pairs:
        potential, beta = prior.pair_cost()
        windows = [pairs(offset, linked.shape) for offset in np.eye(linked.ndim, dtype=int)]
        strengths = [
            beta * min(spacing) / size * (linked[a] & linked[b])[..., None]
            for (a, b), size in zip(windows, spacing, strict=True)
        ]
        return cls(potential, windows, strengths, unit)

    def move(self, x: Array, errors: Array, trust: Array) -> Array:
        """Give the way to the least of all the parabolas, where the data's are `errors` away."""
        force, ties, unit = trust * errors, [], self.unit
        for (a, b), strength in zip(self.windows, self.strengths, strict=True):
            tie = strength * self.potential.curvature(step := x[b] - x[a])
            force[a] += tie * step
            force[b] -= tie * step
            ties.append(tie * unit**2)
        return unit * _solve(trust * unit**2, ties, self.windows, force * unit)


def _deblurred(prior: PairCosted, problem: Observation, start: State | None) -> Iterator[State]:
    """Keep one scene near the data and one smooth, and add up their gap until it closes."""
    data, (potential, beta) = problem.blurred, prior.pair_cost()
    blur, unit = data.blur, data.camera.unit
    scene = start.scene() if start and start.scene else data.start()
    yield data.state(scene)
    pairs = _Pairs.of(prior, np.ones(blur.scene, bool), problem.image.spacing, unit)
    # The two agree soonest if their gap costs about as much as a step between pixels does.
    ratio = float(np.clip(beta * unit**2 * potential.curvature(np.array([unit]))[0], 1e-4, 1))
    x, gap = scene * np.float64(unit), np.zeros_like(scene)
    while True:
        spread = np.full_like(scene, 1 / ratio)
        y, variance = data.around(blur(scene))
        gap += nearest(blur, y, variance, scene - gap, spread, data.floor, ratio)
        errors, trust = unit * gap.astype(float) - x, np.array(ratio / unit**2)
        x = x + (move := pairs.move(x, errors, trust))
        scene = (x / unit).astype(np.float32)
        gap, ratio = (gap - scene) / _TIGHTER, min(ratio * _TIGHTER, 1e6)
        # A change counts by as much as is left of it in the image.
        change = float(np.sqrt(blur.psf.energy * np.mean(move**2)) / unit)
        yield replace(data.state(data.with_totals(np.maximum(scene, data.floor))), change=change)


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
