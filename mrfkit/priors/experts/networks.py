"""Suiting a network to the spectrum of the noise."""

from dataclasses import dataclass, replace

import numpy as np

from mrfkit.core.component import Array
from mrfkit.priors.experts.steps import Weights

#: White noise that is added to the spectrum which the filters are told of, as a share of its peak.
#: Where real noise has little power it is far from Gaussian, and must not pass for detail.
_FLOOR = 0.3


def peak_of(correlation: Array) -> float:
    """Give the spectral density at which noise of unit variance has its power: 1 if it is white."""
    return float(np.square(correlation).sum())


def told(correlation: Array) -> Array:
    """Give the autocovariance that the filters are told of, in units of the spectrum's peak."""
    lags = correlation / peak_of(correlation)
    lags.flat[lags.size // 2] += _FLOOR
    return lags / (1 + _FLOOR)


@dataclass(frozen=True)
class Network:
    """Weights for `white` noise, and perhaps others for strongly `coloured` noise."""

    white: Weights
    coloured: Weights | None = None
    #: What stands in for `white` in a draft.
    draft: Weights | None = None

    def for_drafts(self) -> Network:
        """Give the network to use at twice the stride."""
        return replace(self, white=self.draft or self.white)

    def suited_to(self, correlation: Array) -> tuple[Weights, Array]:
        """Give weights, and the autocovariance to tell them, in units of the spectrum's peak.

        They pass smoothly from one set to the other. Weights that know only white noise do best
        when they are told of white noise as strong as the peak.
        """
        peak = peak_of(correlation)
        if self.coloured is None or peak == 1:
            return self.white, np.ones((1, 1))
        pairs = zip(self.white.learned, self.coloured.learned, strict=True)
        matrices, vectors, step_sizes = (b + (a - b) / peak for a, b in pairs)
        blend = replace(self.white, matrices=matrices, vectors=vectors, step_sizes=step_sizes)
        return blend, told(correlation)
