"""The default prior on grey levels."""

from collections.abc import Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from mrfkit.component import Array, check_count
from mrfkit.compute import single_blas
from mrfkit.experts import storage
from mrfkit.experts.steps import Weights
from mrfkit.experts.training import train
from mrfkit.filters import smooth_fill
from mrfkit.image import Image
from mrfkit.priors.base import Prior
from mrfkit.problems import Observation, Problem

_LEAST_EXAMPLE = 16


@cache
def _shipped(name: str) -> Weights:
    return storage.load(Path(storage.__file__).with_name(f"{name}.npz"), guided=name == "colours")


class Experts(Prior):
    """A field of learned filters on 8×8 cliques, with heavy-tailed experts.

    `NSHP` with a Cauchy innovation is its one-filter case. Here each clique has 64 filters, and a
    latent state that sets how hard each one's expert pulls. The weights are learned through the
    solver, for every noise level at once.

    Parameters
    ----------
    weights : Weights, optional
        As `load` gives them. By default, weights that were learned on photographs.
    n_adapt : int, default=200
        If `fit` is given `clean` images, the number of training steps that adapt a copy of the
        weights to them, at about the noise level of X.

    Examples
    --------
    >>> import tempfile
    >>> from mrfkit import Restorer
    >>> clean = 100 * np.tri(64)
    >>> noisy = np.random.default_rng(0).normal(clean, 20)
    >>> model = Restorer(Experts(n_adapt=2)).fit(noisy, clean=[clean.T])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.prior_.save(f"{folder}/mine.npz")
    ...     prior = Experts.load(f"{folder}/mine.npz")
    >>> bool(np.std(Restorer(prior).fit_transform(noisy) - clean) < 5)
    True
    """

    models = "grey levels"

    def __init__(self, weights: Weights | None = None, n_adapt: int = 200) -> None:
        self.weights = weights
        self.n_adapt = n_adapt

    def check(self) -> None:
        check_count("n_adapt", self.n_adapt, 0)
        if not isinstance(self.weights, Weights | None):
            raise ValueError(
                "weights must come from a fitted prior; to read a file, use Experts.load."
            )

    def experts(self) -> Weights:
        """Give the weights of the half-quadratic steps."""
        return self.weights or _shipped("photographs")

    def guided_experts(self) -> Weights:
        """Give the weights for a channel that a restored one guides. They are never adapted."""
        return _shipped("colours")

    def fit(self, problem: Problem, clean: Sequence[Image] | None = None) -> Self:
        assert isinstance(problem, Observation)
        if not clean:
            return self
        planes = [plane for image in clean if image.valid.any() for plane in _planes(image)]
        if min(min(plane.shape[:2]) for plane in planes) < _LEAST_EXAMPLE:
            raise ValueError(f"clean images must be at least {_LEAST_EXAMPLE} pixels on each side.")
        weights, sigma = self.experts(), problem.deviation
        with single_blas:
            for _, step in train(
                weights, planes, (sigma / 2, sigma * 1.5), self.n_adapt, 0.005, problem.seed
            ):
                weights = step
        return self.replace(weights=weights)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the weights to a file, which is replaced if it exists."""
        storage.save(self.experts(), Path(path))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a prior that `save` wrote. The file holds plain arrays, and nothing is unpickled."""
        return cls(storage.load(Path(path)))


def _planes(image: Image) -> Array:
    return np.moveaxis(smooth_fill(image), -1, 0).reshape(-1, *(1, *image.shape)[-2:], 1)
