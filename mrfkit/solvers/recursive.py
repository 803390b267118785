"""The recursive filter of Kadaba et al. (1998) and Chang et al. (2001)."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from mrfkit.core.component import Array, check_choice, check_count
from mrfkit.core.contracts import methods_of
from mrfkit.core.problem import Observation
from mrfkit.core.state import State
from mrfkit.core.threads import each
from mrfkit.likelihoods import Density
from mrfkit.priors.protocols import Autoregressive
from mrfkit.solvers.base import Solver
from mrfkit.solvers.kernels import moments
from mrfkit.solvers.kernels.scan import COLUMNS, KNEE, MomentTable, Window, table_rows

_RULES: dict[str, moments.Rule] = {
    "table": moments.quadrature,
    "simpson": moments.simpson,
    "hermite": moments.hermite,
}
# The paper floors the series' variance at 120 for a noise variance of 26.2²; this has no units.
_HERMITE_FLOOR = 120 / 26.2**2
# Mirrored pixels around the image give the filter a run-up.
_MARGIN = 8
# Transpose, flip rows, flip columns. Each direction is followed by its opposite.
_DIRECTIONS = [(t, v ^ back, back) for t in (0, 1) for v in (0, 1) for back in (0, 1)]


class RecursiveFilter(Solver):
    """A Kalman filter along a raster scan, exact at each step for a non-Gaussian innovation.

    The state is the last few pixels of the current row and of the rows above. The update needs
    the mean and variance of the innovation given the prediction error. They depend on two numbers
    only, so `fit` tabulates them, and every density filters at one speed.

    Parameters
    ----------
    scans : {1, 2, 4, 8}, default=1
        How many scan directions to average.
    moments : {"table", "simpson", "hermite"}, default="table"
        What fills the table: a quadrature that resolves any peak, the paper's Simpson rule, or
        its Hermite series. The last two need Gaussian measurement noise.
    memory : int, default=5
        Pixels in the state for each row, or as many as the prior's order needs.

    Examples
    --------
    >>> from mrfkit import Restorer
    >>> from mrfkit.priors import NSHP
    >>> clean = 100 * np.tri(64)
    >>> noisy = clean + np.random.default_rng(0).normal(0, 20, clean.shape)
    >>> restored = Restorer(prior=NSHP(), solver=RecursiveFilter(scans=8)).fit_transform(noisy)
    >>> bool(np.std(restored - clean) < 12)
    True
    """

    needs = methods_of(Autoregressive)
    tolerance = None

    def __init__(self, scans: int = 1, moments: str = "table", memory: int = 5) -> None:
        self.scans = scans
        self.moments = moments
        self.memory = memory

    def check(self) -> None:
        super().check()
        check_choice("scans", self.scans, (1, 2, 4, 8))
        check_choice("moments", self.moments, tuple(_RULES))
        check_count("memory", self.memory)

    def fit(self, prior: Autoregressive, problem: Observation) -> Self:
        *_, mean, innovation = prior.recursion()
        additive = problem.additive
        if additive.density is not None and self.moments != "table":
            raise ValueError(f"moments={self.moments!r} needs Gaussian measurement noise.")
        # Work in units of the noise, so that the user's own units cannot matter.
        unit = problem.deviation
        innovation = innovation.replace(scale=innovation.width / unit)
        spread = innovation.width / innovation.scale_for(1.0)
        vague = (
            (np.quantile(np.abs(additive.values[problem.image.valid] - mean), 0.8) / unit) ** 2
            + spread**2
            + 1
        )

        least = max(np.min(additive.variance) / unit**2, 1e-3 * min(spread**2, 1))
        most = 16 * (vague + np.max(additive.variance) / unit**2)
        w = table_rows(least, most)
        even = np.linspace(-1, 1, COLUMNS + 1)[1:-1]
        nodes = KNEE * even / (1 - np.abs(even))
        y = np.sqrt(w + spread**2)[:, None] * nodes
        if additive.density is None:
            values = np.stack(each(lambda i: self._row(innovation, y[i], w[i]), range(len(w))))
        else:
            values = moments.joint(
                innovation, additive.density.replace(scale=1.0), y, w, 2 * vague**0.5
            )
        values[..., [0, 2]] /= np.sqrt(w + spread**2)[:, None, None]
        values[..., [1, 3, 4]] /= w[:, None, None]
        first, second = w[:2].view(np.int64).tolist()
        table = MomentTable(values, nodes, first, second - first, spread)
        return self.replace(table_=table, unit_=float(unit), vague_=float(vague))

    def _row(self, innovation: Density, y: Array, w: float) -> Array:
        # Least squares leaves residuals of mean zero, so a skewed density is centred.
        r, mass = innovation.standard_grid()
        near = mass * (np.abs(r) * innovation.scale_for(1.0) <= 6)
        centre = innovation.width * (near @ r) / near.sum()
        mean, variance = _RULES[self.moments](innovation, y + centre, w)
        mean -= centre
        if self.moments == "hermite":
            variance = np.maximum(variance, _HERMITE_FLOOR)
        return np.stack([y - mean, variance, mean, variance, -variance], axis=-1)

    def iterate(
        self, prior: Autoregressive, problem: Observation, start: State | None = None
    ) -> Iterator[State]:
        image = problem.image
        yield State(image.values)
        offsets, theta, mean, _ = prior.recursion()
        additive = problem.additive
        y = np.subtract(additive.values, mean, dtype=float) / self.unit_
        noise = np.where(image.valid[..., None], additive.variance / self.unit_**2, -1.0)

        def planes(array: Array) -> Array:
            by_channel = np.moveaxis(np.broadcast_to(array, y.shape), -1, 0)
            return by_channel.reshape(-1, *(1, *image.shape)[-2:])

        restored = np.zeros(planes(y).shape)
        for total, plane, variance in zip(restored, planes(y), planes(noise), strict=True):
            self._filter(total, plane, variance, offsets, theta)
        restored = np.moveaxis(restored.reshape(-1, *image.shape), 0, -1)
        yield State(restored * (self.unit_ / self.scans) + mean, 0.0)

    def _filter(
        self,
        total: Array,
        y: Array,
        noise: Array,
        offsets: Array,
        theta: Array,
    ) -> None:
        """Add the scans of one plane to `total`."""
        is_planar = theta[offsets[:, 0] < 0].any()
        directions = _DIRECTIONS if is_planar else _DIRECTIONS[:2] * 4
        margins = [(min(_MARGIN, n - 1),) * 2 for n in y.shape]
        inside = tuple(slice(m, m + n) for (m, _), n in zip(margins, y.shape, strict=True))
        y, noise = np.pad(y, margins, "reflect"), np.pad(noise, margins, "reflect")
        window = Window(offsets, theta, self.memory)

        def scan(direction: tuple[int, ...]) -> Array:
            transpose, *flips = direction
            axes = tuple(axis for axis, flip in enumerate(flips) if flip)

            def turn(array: Array) -> Array:
                return np.ascontiguousarray(np.flip(array.T if transpose else array, axes))

            result = np.flip(window.scan(turn(y), turn(noise), self.table_, self.vague_), axes)
            return (result.T if transpose else result)[inside]

        for result in each(scan, directions[: self.scans]):
            total += result
