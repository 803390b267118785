"""The default prior on grey levels."""

from collections.abc import Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from mrfkit.core.component import Array, check_count, check_positive
from mrfkit.core.contracts import closed_form_of
from mrfkit.core.filters import smooth_fill
from mrfkit.core.image import Image
from mrfkit.core.problem import Observation
from mrfkit.core.threads import single_blas
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.priors.base import Prior
from mrfkit.priors.experts import storage
from mrfkit.priors.experts.components import Components
from mrfkit.priors.experts.networks import Network
from mrfkit.priors.experts.steps import DRAFT_STRIDE, STRIDE, Weights
from mrfkit.priors.experts.training import train

_LEAST_EXAMPLE = 16


@cache
def _shipped(name: str) -> Weights:
    return storage.load(Path(storage.__file__).with_name(f"{name}.npz"), guided="colours" in name)


def _network(weights: Weights, name: str) -> Network:
    """Pair shipped weights with those for coloured noise and drafts, which suit no others."""
    if weights is not _shipped(name):
        return Network(weights)
    drafts = _shipped(f"{name}_drafts") if name == "photographs" else None
    return Network(weights, _shipped(f"{name}_coloured"), drafts)


class Experts(Prior):
    """An unrolled network: eight learned steps of inference in a field of experts.

    Each 8×8 clique has 64 filters with heavy-tailed experts, and a latent state that sets how much
    each expert counts. Every step has weights of its own, which were learned end to end for all
    noise levels at once. So it is a denoiser, and has no energy to evaluate.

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
        super().check()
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

    def denoise(self, values: Array, deviation: float) -> Array:
        """Remove white Gaussian noise of this deviation from an image with channels last."""
        check_positive("deviation", deviation, optional=False)
        if np.ndim(values) not in (2, 3, 4) or not np.isfinite(values).all():
            raise ValueError("values must be finite, with up to three axes and then the channels.")
        noise = Stabiliser.even(values, deviation)
        components = Components.of(Image.of(values, (1.0,) * (values.ndim - 1)), noise)
        restored = components.restore(noise.forward(values), noise, 1, self._both(), STRIDE)
        return noise.backward(restored, np.result_type(values, np.float32))

    @closed_form_of("denoise")
    def structure_of(self, image: Image, noise: Stabiliser) -> Components:
        return Components.of(image, noise)

    @closed_form_of("denoise")
    def denoise_coloured(
        self, channels: Array, noise: Stabiliser, structure: Any, deviation: float, is_draft: bool
    ) -> Array:
        plain, guided = self._both()
        networks = (plain.for_drafts() if is_draft else plain), guided
        stride = DRAFT_STRIDE if is_draft else STRIDE
        return np.asarray(structure.restore(channels, noise, deviation, networks, stride))

    def _both(self) -> tuple[Network, Network]:
        plain, guided = self.experts(), self.guided_experts()
        return _network(plain, "photographs"), _network(guided, "colours")

    @closed_form_of("denoise")
    def halo(self, ndim: int) -> int:
        return 24 if ndim < 3 else 16

    def fit(self, problem: Observation, clean: Sequence[Image] | None = None) -> Self:
        if not clean:
            return self
        planes = [plane for image in clean if image.valid.any() for plane in _planes(image)]
        if min(min(plane.shape) for plane in planes) < _LEAST_EXAMPLE:
            raise ValueError(f"clean images must be at least {_LEAST_EXAMPLE} pixels on each side.")
        weights, sigma = self.experts(), problem.deviation
        sigmas = sigma / 2, sigma * 1.5
        with single_blas:
            for _, step in train(weights, planes, sigmas, self.n_adapt, 0.005, problem.seed):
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
    return np.moveaxis(smooth_fill(image), -1, 0).reshape(-1, *(1, *image.shape)[-2:])
