"""A distribution over the templates of one size, and what it says of each pixel."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from mrfkit.core.component import Array
from mrfkit.core.image import thin
from mrfkit.core.problem import Evidence
from mrfkit.core.threads import each, in_bands
from mrfkit.priors.shapes.templates import Templates, stock, with_examples
from mrfkit.priors.shapes.windows import Windows

_MAX_WINDOWS, _MAX_EXAMPLES, _SLAB = 4096, 2000, 2**22
#: The least probability that a clique leaves to a class.
_DOUBT = 1e-3
#: The share of the templates that are not flat to keep, and how many may stand for them.
_KEEP = 0.92
_MAX_TEMPLATES = 800
#: Windows to a side that cover each pixel.
_OVERLAP = 3.2
_THICKNESS = 0.6


def planes_of(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """List the pairs of axes in which windows lie. A signal counts as a plane of one row."""
    return list(combinations(np.flatnonzero(np.array(shape) > 1).tolist(), 2)) or [(-2, -1)]


def _stacked(array: Array, axes: tuple[int, int]) -> Array:
    """View an image as a stack of planes."""
    turned = np.moveaxis(np.atleast_2d(array), axes, (-2, -1))
    return turned if turned.ndim == 3 else turned[None]


def _thickened(planes: Array, share: float) -> Array:
    """Add to each plane of a volume some of the evidence on either side, where shapes go on.

    A shape may also end there, so however sure the next plane is, its word is bounded.
    """
    if len(planes) == 1:
        return planes
    beside = ndimage.correlate1d(np.clip(planes, -1, 1), [share, 0, share], 0, mode="constant")
    return np.asarray(planes + beside)


def against_the_rest(evidence: Evidence) -> Array:
    """Give the log-odds of each class against whichever others are likely nearby."""
    if evidence.n_classes == 2:
        return evidence.scores
    density = np.exp(np.maximum(evidence.scores, -30))
    side, nearby = 7 if len(evidence.shape) < 3 else 5, np.ones_like(density)
    for _ in range(6):
        nearby *= nearby
        nearby *= density
        nearby *= evidence.active / nearby.sum(axis=0)
        each(lambda plane: ndimage.uniform_filter(plane, side, plane), nearby)
        np.maximum(nearby, 0, out=nearby)
        nearby += np.float32(1e-3)
    weighted = nearby * density

    def against(k: int) -> Array:
        others = [j for j in range(len(density)) if j != k]
        rest = sum(weighted[j] for j in others) / sum(nearby[j] for j in others)
        return np.asarray(np.log(density[k] / rest))

    return np.stack(each(against, range(len(density))))


@dataclass(frozen=True)
class Clique:
    """Templates in one plane, with the log-probability of each and of its negative."""

    templates: Templates
    log_shares: Array
    axes: tuple[int, int]
    #: In a volume, how much the planes on either side count.
    thickness: float

    @property
    def size(self) -> int:
        return self.templates.size

    @classmethod
    def learn(
        cls,
        size: int,
        axes: tuple[int, int],
        odds: Array,
        evidence: Evidence,
        examples: list[Array],
    ) -> Clique:
        """Fit the share of each group of templates to noisy log-odds, by EM."""
        templates = _templates(size, [_stacked(example, axes) for example in examples])
        active, spacing = evidence.active, evidence.spacing
        across = spacing[3 - sum(axes)] if len(spacing) == 3 and min(axes) >= 0 else min(spacing)
        thickness = _THICKNESS * min(spacing) / across
        planes = np.concatenate([_thickened(_stacked(plane, axes), thickness) for plane in odds])
        windows = Windows.over(planes, size, max(3, size // 4) | 1)
        present = Windows.over(
            np.concatenate([_stacked(active, axes)] * len(odds)).view(np.int8), size, windows.stride
        )
        origins = windows.origins[
            present.padded.ravel()[windows.origins + windows.steps[size * size // 2]] > 0
        ]
        likelihoods = windows.group_likelihoods(
            templates, thin(origins if len(origins) else windows.origins, _MAX_WINDOWS)
        )
        kinds = (2 * templates.kinds[:, None] + [0, 1]).ravel()
        shares = _mixture_shares(likelihoods.reshape(len(likelihoods), -1), kinds).reshape(-1, 2)

        # Most templates belong to groups that the image has no use for, and only cost time.
        counts, mass = np.bincount(templates.groups), shares.sum(axis=1)
        order = 1 + np.argsort(-(mass / counts)[1:], kind="stable")
        kept = np.r_[
            0, order[: 1 + np.searchsorted(np.cumsum(mass[order]), _KEEP * mass[order].sum())]
        ]
        own = (shares / counts[:, None])[templates.groups]
        # Of the rest, rare templates are drawn by lot, and each one drawn stands for its like.
        chance = _chances(own.sum(axis=1) * np.isin(templates.groups, kept))
        drawn = np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0) > 0
        return cls(
            templates.subset(drawn),
            np.log(own[drawn] / chance[drawn, None], dtype=np.float32),
            axes,
            thickness,
        )

    def add_context(
        self, total: Array, odds: Array, weight: float, origin: tuple[int, ...] = ()
    ) -> None:
        """Add to `total` what the other pixels say of each, in the form of `Evidence.scores`."""
        stride = max(round(self.size / _OVERLAP), 1)
        # A tile's windows lie on the grid of the whole image.
        corner = np.array((0,) * (2 - len(origin)) + origin if origin else (0, 0, 0))
        phase = tuple(corner[list(self.axes)] % stride)
        for target, source in zip(total, odds, strict=True):
            target, source = _stacked(target, self.axes), _stacked(source, self.axes)
            slab = max(_SLAB // source[0].size, 1)
            for top in range(0, len(source), slab):
                planes = _thickened(source[max(top - 1, 0) : top + slab + 1], self.thickness)[
                    min(top, 1) :
                ][:slab]
                windows = Windows.over(planes, self.size, stride, phase)
                said = windows.context(self.templates, self.log_shares)
                add = partial(_add_log, target[top : top + slab], said, weight, len(odds) == 1)
                in_bands(add, said.shape[1], said.size)


def _add_log(
    total: Array, said: Array, weight: float, as_odds: bool, first: int, last: int
) -> None:
    """Add the weighted log of probabilities, or of their odds, a few rows at a time."""
    step = max(2**16 * said.shape[1] // said.size, 1)
    for rows in (slice(top, min(top + step, last)) for top in range(first, last, step)):
        chances = np.clip(said[:, rows], _DOUBT, 1 - _DOUBT)
        total[:, rows] += np.float32(weight) * np.log(
            chances / (1 - chances) if as_odds else chances
        )


def _templates(size: int, examples: list[Array]) -> Templates:
    """Add to the stock the windows of clean labels that are whole and not flat."""
    found = []
    for labels in examples:
        if min(labels.shape[1:]) >= size:
            low, high = (
                f(labels, (1, size, size), mode="constant", cval=-1)
                for f in (ndimage.minimum_filter, ndimage.maximum_filter)
            )
            z, y, x = thin(
                np.argwhere((low >= 0) & (low < high)), _MAX_EXAMPLES // len(examples) + 1
            ).T
            windows = sliding_window_view(labels, (1, size, size))[z, y - size // 2, x - size // 2]
            found.append(windows.reshape(len(z), size * size) == high[z, y, x][:, None])
    return with_examples(size, np.concatenate(found)) if found else stock(size)


def _chances(shares: Array) -> Array:
    """Give chances in proportion to the shares, but at most 1, that add up to the budget."""
    scale = 1 / shares.sum()
    for _ in range(20):
        scale *= _MAX_TEMPLATES / np.minimum(scale * shares, 1).sum()
    chances = np.minimum(scale * shares, 1)
    chances[0] = 1
    return np.asarray(chances)


def _mixture_shares(likelihoods: Array, kinds: Array) -> Array:
    per_kind = np.bincount(kinds)[kinds]
    shares = np.where(kinds < 2, 5, 1 / per_kind)
    for _ in range(20):
        counts = shares * ((1 / (likelihoods @ shares.astype(np.float32))) @ likelihoods)
        # Each angle borrows a little from the others of its kind.
        counts = 0.9 * counts + 0.1 * np.bincount(kinds, counts)[kinds] / per_kind + 1e-3
        shares = counts / counts.sum()
    return np.asarray(shares)
