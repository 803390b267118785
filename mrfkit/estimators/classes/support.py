"""Whether an image shows as many classes as were fitted to it, or any at all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mrfkit.estimators.classes.drift import Fit
from mrfkit.estimators.classes.mixture import DRAWS, Draws, Mixture

#: Separations, in deviations. Splitting mere noise gives 2.65, which is under the first. Halving an
#: even spread of values gives 3.5, so from the second a histogram has a valley. At the third, no
#: noise reaches from one class to the next.
SPLIT, APART, CLEAR = 2.85, 4.0, 8.0
#: So many standard errors, and so many nats, are not reached by chance.
SIGNIFICANT, _BY_CHANCE = 4, 12
#: A class with less than this share of its points off the slopes is only the rim of others.
_CORE = 0.2
#: A half, and room for chance.
_LASTING = 0.6


@dataclass(frozen=True)
class Support:
    """The fewest classes that explain the plain parts of an image as well as all do.

    Attributes
    ----------
    gain : float
        What a point's log-likelihood would lose with one class fewer.
    """

    mixture: Mixture
    gain: float

    @classmethod
    def of(cls, fit: Fit) -> Support:
        """Drop the classes that only split noise, or only hold the edges between two others."""
        mixture, is_plain, least = fit.mixture, fit.points.valid, 1
        # Whether noisy values have even two classes is for `Structure` to say.
        if not mixture.is_exact:
            is_plain, least = fit.plain(mixture.variance**0.5), 2
        if len(mixture.means) <= least or not is_plain.any():
            return cls(mixture, np.inf)
        draws, gain = Draws.of(fit.even[is_plain]), np.inf
        sizes, cores = (
            np.bincount(fit.labels[where], minlength=len(mixture.means))
            for where in (fit.points.valid, is_plain)
        )
        means = mixture.means[cores >= _CORE * sizes]
        means = means if len(means) >= least else mixture.means
        full = last = draws.fitted(means[None], 8, is_soft=True)[0]
        while len(last.means) > least:
            fewer = draws.fitted(last.merged()[None], 8, is_soft=True)[0]
            is_needed = last.is_exact and last.separation > CLEAR
            # Each further channel gives chance more freedom.
            gain, chance = full.score - fewer.score, _BY_CHANCE + 2 * (means.shape[1] - 1)
            if gain * len(draws.points) > chance or is_needed:
                break
            last = fewer
        return cls(last, gain)

    @property
    def count(self) -> int:
        return len(self.mixture.means)


@dataclass(frozen=True)
class Structure:
    """What is left of some points if they are taken for one class.

    Attributes
    ----------
    correlation : float
        Between neighbours.
    is_seen : bool
        Whether that is more than chance would give.
    is_mixed : bool
        Whether two Gaussians fit the histogram better than one.
    is_shaded : bool
        Whether drift took a tenth of the variance, which is more than it takes of any noise.
    """

    correlation: float
    is_seen: bool
    is_mixed: bool
    is_shaded: bool

    @classmethod
    def of(cls, blank: Fit) -> Structure:
        points, residuals = blank.points, blank.even - blank.levels
        correlation, n_pairs = points.correlation(residuals)
        draws = Draws.of(points.listed(residuals), DRAWS // 2)
        two = draws.likeliest(2, 16)[0]
        gain = two.score - draws.fitted(two.means[None, :1], 1, is_soft=True)[0].score
        independent = min(points.count * (1 - correlation**2) / (1 + correlation**2), DRAWS // 2)
        is_seen = correlation * n_pairs**0.5 > SIGNIFICANT
        is_shaded = points.listed(residuals).var() < 0.9 * points.listed(points.values).var()
        return cls(correlation, is_seen, gain * independent > _BY_CHANCE, bool(is_shaded))

    @property
    def is_noisy(self) -> bool:
        """Whether noise has more of the variance than the scene has."""
        return self.correlation < 0.45

    @property
    def is_smooth(self) -> bool:
        """Whether so little noise is left that wider blocks would only blur the scene."""
        return self.correlation > 0.7

    @staticmethod
    def shows_classes(at: Callable[[int], Structure], widths: Sequence[int]) -> bool:
        """Tell, from blocks of some widths, whether an image holds more than noise and grain.

        Grain is Gaussian, and ends within a few pixels. But a scene with under a tenth of the
        variance could not show that it is no Gaussian, and has the benefit of the doubt.
        """
        is_faint = at(1).correlation < 0.1
        if any(s.is_seen and (s.is_mixed or is_faint) for s in map(at, widths)):
            return True
        # Noise that is itself smooth would hide the edges of objects that passed for drift.
        if at(1).is_smooth and at(1).is_shaded:
            return True
        # Once blocks are wider than grain, doubling them halves their correlation.
        narrower, widest = at(widths[-2:][0]), at(widths[-1])
        is_lasting = widest.correlation > _LASTING * narrower.correlation
        return widest.is_seen and (is_lasting or not widest.is_noisy)
