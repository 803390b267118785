"""What a blurred image says of labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from mrfkit.core.component import Array
from mrfkit.likelihoods.blur.blurred import Blurred

#: No outline follows the pixels exactly, which adds noise of this share of a step between levels.
_ROUGHNESS = 0.1
# The first guess is a vote among neighbours. Each leans to a level that it is at by these log-odds.
# It counts for a quarter if the squared spread around it is this share of a squared step.
_LEAN, _FLAT = 4.0, 0.02

#: From beliefs to the slopes of the log-likelihood in them, and a bound on how fast those change.
Pull = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class BlurredClasses(Blurred):
    """The likelihood of a scene in which each pixel has one of the `levels`.

    Beliefs and scores have the planes of `Evidence.scores`.
    """

    levels: Array

    @cached_property
    def _levels(self) -> Array:
        return self.scaled(self.levels)

    @cached_property
    def _planes(self) -> Array:
        return np.diff(self._levels, axis=0) if len(self.levels) == 2 else self._levels

    @cached_property
    def _gap(self) -> float:
        distances = np.linalg.norm(self._levels[:, None] - self._levels, axis=-1)
        return float(distances.min(initial=distances.max() or 1, where=distances > 0))

    def scene(self, belief: Array) -> Array:
        """Give the mean level of each pixel."""
        planes = self._planes / 2 if len(belief) == 1 else self._planes
        mixed = np.einsum("k...,kc->...c", belief, planes)
        return np.asarray(mixed + self._levels.mean(axis=0) if len(belief) == 1 else mixed)

    def _distances(self, scene: Array) -> Array:
        return np.stack([np.square(scene - level).sum(axis=-1) for level in self._levels])

    def first_scores(self) -> Array:
        """Let flat places vote, since a ramp between two classes passes the levels of others."""
        blur, pilot, unit = self.blur, self.pilot, np.float32(self._gap**2)
        scene = blur.extended(pilot)
        spread = np.maximum(blur(scene * scene) - blur(scene) ** 2, 0).sum(axis=-1) / unit
        votes = special.softmax(-_LEAN / unit * self._distances(pilot), axis=0)
        votes *= (_FLAT / (_FLAT + spread)) ** 2
        scores = np.log(np.maximum(self.blurred_planes(votes, back=True).mean(axis=-1), 1e-7))
        scores = np.maximum(scores - scores.max(axis=0), -_LEAN)
        return np.asarray(np.diff(scores, axis=0) if len(scores) == 2 else scores)

    def blurred_planes(self, planes: Array, back: bool = False) -> Array:
        """Blur a plane for each class, or take it `back`. The result has the kernel's channels."""
        ones, blur = np.ones(self.blur.psf.kernel.shape[-1], np.float32), self.blur
        return np.array([(blur.adjoint if back else blur)(p[..., None] * ones) for p in planes])

    def pull_near(self, belief: Array) -> Pull:
        """Give the pull of the observations, with their noise made Gaussian around some beliefs."""
        blur, least = self.blur, np.float32(self._gap**2 / 4)
        y, variance = self.around(blur(self.scene(belief)))
        weights = 1 / (variance + np.float32((_ROUGHNESS * self._gap) ** 2))
        information = np.maximum(blur.adjoint(weights), 0).mean(axis=-1)
        own = information * np.float32(blur.psf.energy / 2)

        def pull(belief: Array) -> tuple[Array, Array]:
            # A pixel's own light is in the blurred scene already. `own` takes it out again.
            scene = self.scene(belief)
            slopes = blur.adjoint((y - blur(scene)) * weights)
            scores = np.einsum("...c,kc->k...", slopes, self._planes)
            if len(belief) == 1:
                return scores + (4 * least) * own * belief, least * information
            distances = self._distances(scene)
            scores -= np.einsum("...c,...c", slopes, scene) + own * distances
            spread = np.maximum(np.einsum("k...,k...", belief, distances), least)
            return scores, np.maximum(distances / 4, spread) * information

        return pull
