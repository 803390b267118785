"""From a study of the images to the levels of their classes, their noise, and their blur."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfkit.core.blur import Psf
from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.core.sampling import sample_of
from mrfkit.estimators.classes import softness
from mrfkit.estimators.classes.appearance import Study
from mrfkit.estimators.classes.em import fit_classes, with_unused
from mrfkit.estimators.classes.sharp import Refocus, fit_sharp_classes
from mrfkit.likelihoods.blur.blurred import Camera

#: Flat classes explain an image if their `misfit` is less. It is mostly under 0.15 for blurred
#: drawings, and more for pages and nuclei, whose objects differ in brightness.
_FLAT = 0.25
#: Under a narrower blur than this, `Shapes` does as well without it.
_SOFT = 0.5
#: So many pixels are enough to find a blur's width and the levels under it.
_PIXELS = 2**16


@dataclass(frozen=True)
class Model:
    """The classes' levels and noise, and under a blur the camera.

    Attributes
    ----------
    moves : ndarray of bool
        For each level, whether it is estimated, and is not given, pinned, a frame's or unused.
    used : slice
        The classes that the images show.
    """

    likelihood: Any
    levels: Array
    moves: Array
    used: slice
    camera: Camera | None = None
    misfit: float = 0.0


@dataclass(frozen=True)
class Fitter:
    """Fits models under the `likelihood` and the `psf` that a user gave.

    Attributes
    ----------
    sample : callable
        Joins images into a bounded one, of tiles with a given side.
    is_bright : callable
        Tells whether a blank at these levels gets the last label.
    """

    likelihood: Any
    psf: Psf | None
    sample: Callable[..., Image]
    is_bright: Callable[[Array], bool]

    def given(self, images: list[Image], levels: Array) -> Model:
        """Fit the noise around a user's levels."""
        model = Model(self.likelihood, levels, np.zeros(len(levels), bool), slice(0, len(levels)))
        model = self._plain(self._small(images), model)
        return self._under(self.psf, images, model) if self.psf else model

    def found(self, study: Study, is_free: bool, seeks_blur: bool) -> tuple[Study, Model]:
        """Fit the classes of a study. If the noise `is_free`, its images may be changed further.

        Only if flat classes explain the images can a blur tell their true levels, or be found.
        """
        linear = study.in_own_units()
        if self.psf:
            model = self._under(self.psf, linear.images, self._of(linear))
            if model.misfit < _FLAT:
                return linear, model
        elif seeks_blur and self._seems_soft(linear):
            first = softness.gaussian()
            model = self._under(first, linear.images, self._of(linear), softness.refocused)
            assert model.camera is not None
            if model.misfit < _FLAT and softness.width_of(model.camera.psf) > _SOFT:
                return linear, model
        study = study if is_free and not self.psf else linear
        study = study.with_edges() if is_free else study
        model = self._of(study)
        if self.psf:
            fixed = replace(model, moves=np.zeros_like(model.moves))
            model = replace(self._under(self.psf, study.images, fixed), moves=model.moves)
        return study, model

    def _seems_soft(self, study: Study) -> bool:
        if len(study.levels) < 2:
            return False
        return softness.seems_soft(sample_of(study.images, _PIXELS // 2), study.levels, 2 * _FLAT)

    def _small(self, images: list[Image]) -> Image:
        # Many small tiles represent an image best.
        return self.sample(images, side=48, rare=True)

    def _of(self, study: Study) -> Model:
        count, small = study.appearance.n_classes, self._small(study.images)
        is_bright = self.is_bright(study.appearance.plain(study.levels))
        levels, used = with_unused(study.levels, count, small, is_bright)
        moves = np.zeros(count, bool)
        moves[used] = ~study.is_fixed
        return self._plain(small, Model(self.likelihood, levels, moves, used))

    def _plain(self, small: Image, model: Model) -> Model:
        if not (model.moves.any() or self.likelihood.unset()):
            return model
        likelihood, levels = fit_classes(small, self.likelihood, model.levels, model.moves)
        return replace(model, likelihood=likelihood, levels=levels)

    def _under(
        self, psf: Psf, images: list[Image], model: Model, refocus: Refocus | None = None
    ) -> Model:
        image = sample_of(images, _PIXELS, 128, rare=True, gap=2 * psf.reach)
        start = model.likelihood, model.levels, model.moves
        camera, levels, misfit = fit_sharp_classes(image, psf, self.likelihood, *start, refocus)
        likelihood = camera.noise.likelihood
        return replace(model, likelihood=likelihood, levels=levels, camera=camera, misfit=misfit)
