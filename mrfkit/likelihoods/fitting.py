"""Maximum likelihood for a likelihood of which only `logpdf` is known."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from mrfkit.core.component import Array
from mrfkit.core.contracts import offers
from mrfkit.core.image import Image, thin
from mrfkit.core.statistics import robust_spread
from mrfkit.likelihoods.forms import Unnormalised
from mrfkit.likelihoods.sensor.level import noise_level, small_blocks

_STAND_INS = 512


def fit_to_classes(
    likelihood: Any, y: Array, context: Array, levels: Array, move_levels: bool
) -> tuple[Any, Array]:
    """Do the work of `Likelihood.fit_classes`."""
    chosen = thin(np.arange(len(y)), 2**15 // y.shape[1])
    y, context = y[chosen], context[:, chosen]
    spread = robust_spread(y - levels[context.argmax(axis=0)]) or 1.0
    start, chances, (values, which) = likelihood.guess(spread), np.exp(context), _grouped(y)

    def candidate(step: Array) -> tuple[Any, Array]:
        shift = spread * step[len(start) :, None] if move_levels else 0
        return _moved(likelihood, start, step, spread), levels + shift

    def cost(step: Array) -> float:
        tried, moved = candidate(step)
        logpdf = tried.class_logpdf(values, moved)
        best = logpdf.max(axis=0)
        mixture = np.einsum("kn,kn->n", chances, np.exp(logpdf - best).take(which, axis=1))
        joint = np.log(mixture + 1e-300) + best.take(which)
        # A wild pixel counts as unlikely, and no more, so that it cannot set the parameters.
        fit = np.maximum(joint, np.median(joint[::16]) - 25 * y.shape[1]).mean()
        return float(y.shape[1] * _log_total(tried, start) - fit)

    size = len(start) + move_levels * len(levels)
    return candidate(_least(cost, likelihood, list(start), size)) if size else (likelihood, levels)


def fit_to_plain_blocks(likelihood: Any, image: Image) -> Any:
    """Estimate the unset parameters where an image is flat, with a true value for each block."""
    blocks, spread = small_blocks(image), noise_level(image) or 1.0
    blocks = blocks.reshape(len(blocks), *blocks.shape[-2:]) if blocks.ndim > 2 else blocks[:, None]
    blocks = blocks[np.ptp(blocks, axis=(1, 2)) > 0] if blocks.size else blocks
    if not blocks.size:
        raise ValueError(f"The image has no noise to estimate {likelihood.unset()} from: set them.")
    # Slopes and edges show in the means of rows and columns, which hold little of the noise.
    shape = blocks.mean(axis=1).var(axis=1) + blocks.mean(axis=2).var(axis=1)
    plain = np.argsort(shape / blocks.var(axis=(1, 2)))[: max(len(blocks) // 2, 1)]
    y = thin(blocks[np.sort(plain)], 64).reshape(-1, 1, blocks[0].size)
    low, middle, high = np.quantile(y, [0.16, 0.5, 0.84], axis=-1, keepdims=True)
    x = middle + np.maximum((high - low) / 2, spread / 4) * np.linspace(-2, 1, 13)[:, None]
    start = likelihood.guess(spread)

    def cost(step: Array) -> float:
        tried = _moved(likelihood, start, step, spread)
        fits = tried.finite_logpdf(y, x).mean(axis=-1).max(axis=1) - _log_total(tried, start)
        # Blocks with detail in them fit worse, and must not set the parameters.
        return -float(np.sort(fits)[len(fits) // 8 :].mean())

    return _moved(
        likelihood, start, _least(cost, likelihood, list(start), len(start), 0.02), spread
    )


def _grouped(y: Array) -> tuple[Array, Array]:
    """Let a few of one channel's values stand in for those near them. Return them, and for whom."""
    if y.shape[1] > 1:
        return y, np.arange(len(y))
    values, ranks = np.unique(y[:, 0], return_inverse=True)
    # Stand-ins are even in the arcsine of the rank, and so dense in the tails.
    places = np.sin(np.linspace(0, np.pi / 2, _STAND_INS)) ** 2 * (len(values) - 1)
    kept = (
        np.unique(np.rint(places).astype(int))
        if len(values) > _STAND_INS
        else np.arange(len(values))
    )
    return values[kept, None], np.searchsorted((kept[1:] + kept[:-1]) / 2, ranks)


def _moved(likelihood: Any, start: dict[str, float], steps: Array, spread: float) -> Any:
    # A parameter is in the image's units or has none, so resolve the smaller of the two.
    moves, unit = zip(start.items(), steps.tolist(), strict=False), min(spread, 1.0)
    return likelihood.replace(
        **{name: likelihood.bounds_of(name).moved(at, step, unit) for (name, at), step in moves}
    )


def _log_total(likelihood: Any, start: dict[str, float]) -> float:
    """A constant that was left out matters only if a shape is sought, with which it changes."""
    is_shaped = bool(start.keys() - {"scale"})
    return likelihood.log_total() if is_shaped and offers(likelihood, Unnormalised) else 0.0


def _least(
    cost: Callable[[Array], float],
    likelihood: Any,
    names: list[str],
    size: int,
    tolerance: float = 3e-3,
) -> Array:
    """Minimise over the steps of the named parameters, and of any others after them."""
    start, axes = np.zeros(size), np.eye(size)
    # The units of any parameter but a scale are unknown, so first find its order of magnitude.
    for i in (i for i, name in enumerate(names) if name != "scale"):
        tries = start + np.outer(np.arange(-24, 25, 1.5), axes[i])
        start = tries[np.nanargmin([cost(step) + 1e-4 * abs(step[i]) for step in tries])]
    # Where a parameter changes its sign there is often a saddle, so start on either side too.
    signed = [i for i, name in enumerate(names) if likelihood.bounds_of(name).has_both_signs]
    starts = [start, *(start + way * axes[i] for i in signed for way in (-2, 2))]

    def descend(start: Array) -> Any:
        options = {"initial_simplex": start + 0.2 * np.eye(size + 1, size, -1), "xatol": tolerance}
        bounds = list(zip(start - 7, start + 7, strict=True))
        return optimize.minimize(cost, start, method="Nelder-Mead", bounds=bounds, options=options)

    return np.asarray(min(map(descend, starts), key=lambda found: found.fun).x)
