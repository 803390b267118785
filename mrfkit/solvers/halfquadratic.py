"""Inference under a prior that is known by its denoiser."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.contracts import methods_of, offers
from mrfkit.core.image import thin
from mrfkit.core.problem import Observation
from mrfkit.core.state import State
from mrfkit.likelihoods.approximations.stabiliser import FAR, Stabiliser
from mrfkit.priors.protocols import ColouredDenoiser, Denoiser
from mrfkit.solvers.base import Solver
from mrfkit.solvers.deblurring import Deblurring
from mrfkit.solvers.pyramid import binned, block_of, with_means_of

# Whether each round is a draft.
_ONCE, _INPAINTING = (False,), (False,) * 4
#: Coarser scales than an eighth would need too wide a halo.
_MAX_DEPTH = 3
# Over what width a scale's means are matched, in pixels of the next. The next scale's own fine
# detail is less sure than the present one's, and the data are noisy over all but wide areas.
_OF_ESTIMATE, _OF_DATA = 0.6, 4.0


class HalfQuadratic(Solver):
    """Alternate between the likelihood and a prior's `denoise`, as plug-and-play methods do.

    The noise is first made Gaussian and even. Unless its tails are heavy, that is one transform,
    and the denoiser is called once. Otherwise each observation is replaced by a Gaussian one
    around the current estimate, which takes four rounds, as does inferring holes. A blur takes
    twelve rounds, each with a step towards the data.

    Examples
    --------
    >>> from mrfkit import Restorer
    >>> clean = 100 * np.tri(64)
    >>> noisy = np.random.default_rng(0).normal(clean, 20)
    >>> bool(np.std(Restorer(solver=HalfQuadratic()).fit_transform(noisy) - clean) < 5)
    True
    """

    needs = methods_of(Denoiser)
    tolerance = None
    serves_blur = True
    coarser_: list[Any] = []  # noqa: RUF012

    def fit(self, prior: Denoiser, problem: Observation) -> Self:
        valid, (values, noise, _) = problem.image.valid, problem.gaussian
        some = thin(values[valid], 2**14)
        # Inpainting starts at a deviation of half the image's spread, in units of the noise.
        contrast = max(float(noise.forward(some).std(axis=1).mean()) / 2, 1)
        structure = None
        if offers(prior, ColouredDenoiser):
            structure = prior.structure_of(replace(problem.image, values=values), noise)
        means = some.mean(axis=0, dtype=float)
        scales, block = [problem.approximation], block_of(valid.shape)
        while len(scales) <= _MAX_DEPTH and (coarser := scales[-1].coarser(block)):
            scales.append(coarser)
        fitted = {"contrast_": contrast, "means_": means, "structure_": structure}
        # Too little noise merely leaves some, unless a blur is undone, which amplifies it.
        excess = problem.blurred.excess() if problem.blurred else 0.0
        return self.replace(**fitted, coarser_=scales[1:], excess_=excess)

    def halo(self, prior: Any, ndim: int) -> int:
        return super().halo(prior, ndim) << len(self.coarser_)

    def iterate(
        self, prior: Denoiser, problem: Observation, start: State | None = None
    ) -> Iterator[State]:
        yield State(problem.image.values)
        if problem.image.valid.any() and problem.blurred:
            noise = problem.gaussian.stabiliser.exact()
            denoise = partial(self._denoised, prior, is_draft=True)
            yield from Deblurring(problem.blurred, noise, denoise).rounds(
                self.contrast_, self.excess_
            )
        elif problem.image.valid.any():
            yield from self._rounds(prior, problem, self.coarser_)

    def _rounds(self, prior: Denoiser, problem: Observation, coarser: list[Any]) -> Iterator[State]:
        image, approximation = problem.image, problem.approximation
        values, noise, estimate = problem.gaussian
        is_inpainting = problem.fills and not image.valid.all()
        if noise.is_noiseless and not is_inpainting:
            return
        is_scored = approximation.gains_from_scoring
        rounds = _INPAINTING if is_inpainting else approximation.rounds if is_scored else _ONCE
        for done, is_draft in enumerate(rounds, 1):
            if done > 1 and is_scored:
                values, noise, _ = approximation.around(image.values, estimate)
            if not image.valid.all():
                values = np.where(image.valid[..., None], values, estimate)
            # Treating the noise as stronger at first carries edges into the holes.
            deviation = 1 if is_scored else self.contrast_ ** (1 - done / len(rounds))
            channels = noise.forward(values)
            if done > 1 and noise.inverse is not None and not image.valid.all():
                # An estimate is no observation: its bias has been taken out already.
                (means, truths), holes = noise.inverse, ~image.valid
                channels[:, holes] = np.interp(estimate[holes].T, truths, means)
            # The transform cuts off values beside which the noise is as nothing. They stay.
            is_far = max(channels.max(), -channels.min()) >= FAR and np.abs(channels) >= FAR
            channels = self._denoised(prior, channels, noise, deviation, is_draft)
            estimate = noise.backward(channels, values.dtype)
            if np.any(is_far):
                np.copyto(estimate, values, where=np.moveaxis(is_far, 0, -1))
            if approximation.stays_in_range:
                estimate.clip(image.values.min(), image.values.max(), out=estimate)
            if done < len(rounds):
                yield State(estimate)
        if approximation.keeps_totals:
            estimate = self._with_coarser_means(prior, problem, estimate, coarser)
        yield State(estimate, 0.0)

    def _with_coarser_means(
        self, prior: Denoiser, problem: Observation, estimate: Array, coarser: list[Any]
    ) -> Array:
        """Take the low frequencies from the next scale, or after the last from the data."""
        small, zero = binned(problem.image, estimate), problem.approximation.zero
        if not coarser:
            return with_means_of(estimate, small.values, _OF_DATA, zero)
        *_, last = self._rounds(prior, Observation(small, coarser[0], problem.seed), coarser[1:])
        return with_means_of(estimate, last.estimate, _OF_ESTIMATE, zero)

    def _denoised(
        self, prior: Any, channels: Array, noise: Stabiliser, deviation: float, is_draft: bool
    ) -> Array:
        if offers(prior, ColouredDenoiser):
            return prior.denoise_coloured(channels, noise, self.structure_, deviation, is_draft)
        # A network may expect the image's own units. Under even noise these are the very values.
        unit, zero = noise.deviation_at(self.means_), noise.forward(self.means_[None])[:, 0]
        values = self.means_ + unit * (np.moveaxis(channels, 0, -1) - zero.astype(float))
        # Correlated noise has its power at a spectral density of Σρ² times its variance. White
        # noise that is half-way to that, on a logarithmic scale, stands in for it best.
        deviation *= unit * float(np.square(noise.correlation).sum()) ** 0.25
        result = _checked(prior, np.ascontiguousarray(values), deviation)
        return np.ascontiguousarray(np.moveaxis((result - self.means_) / unit + zero, -1, 0))


def _checked(prior: Denoiser, values: Array, deviation: float) -> Array:
    result, name = prior.denoise(values, deviation), f"{type(prior).__name__}.denoise"
    if (shape := getattr(result, "shape", None)) != values.shape:
        raise ValueError(
            f"{name} must return the shape that it is given, {values.shape} with channels last, "
            f"but returned {type(result).__name__ if shape is None else shape}."
        )
    result = np.asarray(result)
    if not np.isfinite(result).all():
        raise ValueError(f"{name} returned NaN or infinity.")
    return result
