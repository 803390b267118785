"""The prior on large cliques."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import optimize

from mrfkit.core.component import Array, check_count
from mrfkit.core.image import Image, thin
from mrfkit.core.problem import Evidence
from mrfkit.core.statistics import repetition
from mrfkit.priors.base import Prior
from mrfkit.priors.shapes.cliques import Clique, against_the_rest, planes_of
from mrfkit.priors.shapes.windows import LIMIT

_SIZES = (5, 9, 13, 19, 29, 43)
_MAX_SIZE = 63
#: A size is tried if its side times the signal-to-noise ratio lies in this range.
_WORTH_TRYING = 4.4, 35
_LEAST_WEIGHT = 0.25
#: Under strong noise the data hardly fix the weights, so they are drawn towards being equal.
_STIFFNESS = 40
#: In nats.
_BY_CHANCE = 14
#: With no structure and less signal to noise than this, one class takes all, by these log-odds.
_PLAIN, _SURE = 2.0, 30.0


class Shapes(Prior):
    """A mixture of templates: each small window is flat, an edge, a bar, a corner or a curve.

    Pairwise priors round corners and erase thin lines; this one keeps them. `fit` learns from the
    noisy image how common each kind and angle of template is, and which window sizes best predict
    each pixel from the others. Windows of `clean` examples become templates too.

    Classes are taken one against the rest, and a volume through its three families of planes. Where
    noise is correlated, each pixel's word counts for less.

    Parameters
    ----------
    sizes : sequence of int, optional
        The sides of the windows, odd and from 3 to 63. Chosen from the data if unset.

    Attributes
    ----------
    cliques_ : list of Clique
        The templates of each size and plane, with their probabilities.
    weights_ : ndarray
        The weight of each clique's log-odds.
    bias_ : ndarray of shape (n_classes,)
        What each class gains at every pixel.
    trust_ : float
        The factor on each pixel's log-odds, which is 1 under white noise.

    Examples
    --------
    >>> from mrfkit import Segmenter
    >>> lines = (np.indices((96, 96)).sum(axis=0) % 16 == 0).astype(int)
    >>> noisy = np.random.default_rng(0).normal(lines, 0.5)
    >>> bool((Segmenter(Shapes(), levels=(0, 1)).fit_transform(noisy) == lines).mean() > 0.99)
    True
    """

    def __init__(self, sizes: Sequence[int] | None = None) -> None:
        self.sizes = sizes

    def check(self) -> None:
        super().check()
        if self.sizes is not None and (np.ndim(self.sizes) != 1 or not len(self.sizes)):
            raise ValueError(f"sizes must be a sequence of window sides, got {self.sizes!r}.")
        for size in () if self.sizes is None else self.sizes:
            check_count("sizes", size, 3)
            if size % 2 == 0 or size > _MAX_SIZE:
                raise ValueError(f"sizes must be odd and at most {_MAX_SIZE}, got {size}.")

    def fit(self, problem: Evidence, clean: Sequence[Image] | None = None) -> Self:
        if problem.guide is not None:
            raise ValueError("Shapes takes no guide; use Potts.")
        trust = 1 / repetition(float(np.nan_to_num(problem.correlation or 0)))
        problem = _tempered(problem, trust)
        odds = against_the_rest(problem)
        examples = [np.where(image.valid, image.values[..., 0], -1) for image in clean or []]
        cliques = [
            Clique.learn(int(size), axes, odds, problem, examples)
            for size in (_worth_trying(problem, odds) if self.sizes is None else self.sizes)
            for axes in planes_of(problem.shape)
        ]
        chosen = thin(np.flatnonzero(problem.active), int(2**17 * trust) // len(odds))
        said = np.zeros((len(cliques), len(odds), len(chosen)), np.float32)
        for row, clique in zip(said, cliques, strict=True):
            total = np.zeros_like(odds)
            clique.add_context(total, odds, 1)
            row[:] = total.reshape(len(odds), -1)[:, chosen]
        own = problem.scores.reshape(len(odds), -1)[:, chosen]
        useful = np.arange(len(cliques))
        if self.sizes is None:
            # Each clique costs a pass over the image, so keep only those that count.
            weights = _stack(said, own)[0]
            useful = np.argsort(-weights)[: 3 * len(planes_of(problem.shape))]
            useful = np.sort(useful[weights[useful] >= _LEAST_WEIGHT * weights.max()])
        weights, bias, fit = _stack(said[useful], own)
        cliques = [cliques[i] for i in useful]
        # Shares fitted to pure noise predict it a little by chance. That is no reason to draw.
        _, flat_bias, flat_fit = _stack(said[:0], own)
        if fit < flat_fit + _BY_CHANCE:
            weights, bias = 0 * weights, flat_bias
            if _signal_to_noise(problem, odds) < _PLAIN:
                bias = _SURE * (np.arange(len(bias)) == bias.argmax())
        sizes = (
            tuple(sorted({clique.size for clique in cliques})) if self.sizes is None else self.sizes
        )
        return self.replace(
            sizes=sizes, cliques_=cliques, weights_=weights, bias_=bias, trust_=trust
        )

    @property
    def reach(self) -> int:
        """How far one pixel's word carries. Weighing several classes takes it a little further."""
        return int(max(clique.size for clique in self.cliques_) + 8 * (len(self.bias_) > 2))

    def halo(self, ndim: int) -> int:
        return self.reach

    def context(self, evidence: Evidence) -> Array:
        """Give what the other pixels say of each one, in the form of `evidence.scores`."""
        self._warn_of_guide(evidence)
        odds = against_the_rest(_tempered(evidence, self.trust_))
        total = np.empty_like(odds)
        for plane, bias in zip(
            total, np.diff(self.bias_) if len(odds) == 1 else self.bias_, strict=True
        ):
            plane.fill(bias)
        for clique, weight in zip(self.cliques_, self.weights_, strict=True):
            clique.add_context(total, odds, weight, evidence.origin)
        if self.trust_ < 1:
            # The pixel's own word counts for as little as the others' do.
            total -= np.float32(1 - self.trust_) * evidence.scores
        return total


def _tempered(evidence: Evidence, trust: float) -> Evidence:
    return replace(evidence, scores=np.float32(trust) * evidence.scores) if trust < 1 else evidence


def _signal_to_noise(evidence: Evidence, odds: Array) -> float:
    # For levels d deviations apart, the mean squared log-odds is d² + d⁴ / 4.
    gaps = np.abs(odds).min(axis=0)[evidence.active]
    return float(np.sqrt(2 * np.sqrt(1 + np.mean(np.minimum(gaps, LIMIT) ** 2)) - 2))


def _worth_trying(evidence: Evidence, odds: Array) -> list[int]:
    ratio, (low, high) = _signal_to_noise(evidence, odds), _WORTH_TRYING
    fitting = [size for size in _SIZES if size <= max(*evidence.shape, _SIZES[0])]
    tried = [size for size in fitting if low <= size * ratio <= high] or fitting[-1:]
    # Three planes see three times as much, and cost as much more.
    return tried[:3] if len(planes_of(evidence.shape)) > 1 else tried


def _stack(said: Array, own: Array) -> tuple[Array, Array, float]:
    """Weigh what the cliques say so as to best predict each pixel's own observation.

    A clique's word on a pixel leaves that pixel out, so this is leave-one-out cross-validation.
    Returns the weights, each class's bias and the log-likelihood.
    """
    count, planes, _ = said.shape

    def normalise(scores: Array) -> tuple[float, Array]:
        top = scores.max(axis=0) if planes > 1 else np.maximum(scores[0], 0)
        odds = np.exp(np.maximum(scores - top, -40))
        total = odds.sum(axis=0) + (np.exp(-np.minimum(top, 40)) if planes == 1 else 0)
        return float((np.log(total) + top).sum(dtype=float)), odds / total

    def log_likelihood(params: Array) -> tuple[float, Array]:
        weights, bias = np.split(params.astype(np.float32), [count])
        context = np.einsum("c,cpn->pn", weights, said) + bias[:, None]
        (before, prior), (after, posterior) = normalise(context), normalise(context + own)
        surplus = posterior - prior
        return after - before, np.r_[np.einsum("cpn,pn->c", said, surplus), surplus.sum(axis=1)]

    own = np.clip(own, -4 * LIMIT, 4 * LIMIT)
    start = np.r_[np.ones(count) / max(count, 1), np.zeros(planes)]
    base, stiffness = log_likelihood(start)[0], _STIFFNESS if count else 0.1

    def cost(params: Array) -> tuple[float, Array]:
        (value, slope), away = log_likelihood(params), params - start
        return base - value + stiffness * away @ away / 2, stiffness * away - slope

    bounds = [(0, None)] * count + [(None, None)] * planes
    params = optimize.minimize(
        cost, start, jac=True, bounds=bounds, options={"ftol": 1e-4, "maxiter": 40}
    ).x
    return params[:count], np.r_[[0.0] * (planes == 1), params[count:]], log_likelihood(params)[0]
