"""What a prior may offer. Each solver names which of these it needs."""

from typing import Any, Protocol

from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.core.lattice import Couplings
from mrfkit.core.problem import Evidence
from mrfkit.likelihoods import Density
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser

__all__ = [
    "AdaptivelyCoupled",
    "Autoregressive",
    "ColouredDenoiser",
    "Coupled",
    "Denoiser",
    "PairCosted",
    "Windowed",
]


class Coupled(Protocol):
    """A prior on labels whose energy is a sum over pairs, as `Potts` is."""

    def couplings(self, evidence: Evidence) -> Couplings:
        """Give the neighbours of a pixel, and the cost of disagreeing with each."""


class AdaptivelyCoupled(Protocol):
    """A prior on labels whose pairs change with the estimate, as those of `FlexibleIsing` do."""

    def adaptive_couplings(self, evidence: Evidence, belief: Array) -> Couplings:
        """Give the couplings for the next sweep, from the beliefs after the last."""


class Windowed(Protocol):
    """A prior on labels that is solved exactly in each window, as `Shapes` is."""

    def context(self, evidence: Evidence) -> Array:
        """Give what the other pixels say of each one, in the form of `evidence.scores`."""


class Denoiser(Protocol):
    """A prior on grey levels that is known by how it removes noise, as `Experts` is."""

    def denoise(self, values: Array, deviation: float) -> Array:
        """Remove white Gaussian noise of this deviation from an image with channels last."""


class ColouredDenoiser(Protocol):
    """A `Denoiser` that can also use the noise's correlation between pixels and channels."""

    def structure_of(self, image: Image, noise: Stabiliser) -> Any:
        """Measure on a sample whatever must be the same in every tile."""

    def denoise_coloured(
        self, channels: Array, noise: Stabiliser, structure: Any, deviation: float, is_draft: bool
    ) -> Array:
        """Restore stabilised channels, which come first and may be overwritten.

        A draft is only the start of another round, and so may be rough.
        """


class Autoregressive(Protocol):
    """A prior on grey levels that predicts each pixel from earlier ones, as `NSHP` does."""

    def recursion(self) -> tuple[Array, Array, float, Density]:
        """Give the offsets, their weights, the mean, and the density of the innovation."""


class PairCosted(Protocol):
    """A prior on grey levels whose energy is a sum over pairs, as `Pairwise` is."""

    def pair_cost(self) -> tuple[Density, float]:
        """Give the density of the step between adjacent pixels, and its weight β."""
