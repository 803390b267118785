"""How real images differ from flat classes under even noise, and how to take that out of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfkit.containers import Scene, Survey
from mrfkit.core.component import Array
from mrfkit.core.image import Image
from mrfkit.core.sampling import sample_of
from mrfkit.estimators.classes.edges import Edges
from mrfkit.estimators.classes.evening import Evening, Unevening
from mrfkit.estimators.classes.frames import frames_of, without
from mrfkit.estimators.classes.mixture import by_brightness
from mrfkit.estimators.classes.pins import informed
from mrfkit.estimators.classes.search import search
from mrfkit.estimators.classes.shading import Shading

#: A frame takes the place of a class that adds less than this to a point's log-likelihood, unless
#: that would leave only one. A class of voxels that mix two tissues adds up to about 0.035.
_FRAME_WORTH = 0.05
#: So many pixels show the noise and the edges.
_SAMPLE = 2**18


@dataclass(frozen=True)
class Shown:
    """The classes that an image shows, from dark to bright, once its `shading` is taken out."""

    levels: Array
    shading: Shading | None = None
    #: Whether it can spare a class for its frame.
    has_spare: bool = False


@dataclass(frozen=True)
class Corrections:
    """Steps that are each taken on the result of the last."""

    steps: Sequence[Evening | Unevening | Shading | Edges | None]

    def __call__(self, image: Image) -> Image:
        for step in filter(None, self.steps):
            image = step.apply(image)
        return image


@dataclass(frozen=True)
class Appearance:
    """What a model knows of its images, beyond the levels and the noise that is left.

    Attributes
    ----------
    drifts : bool
        Whether each image's shading is sought.
    reference : ndarray
        The evened levels to which a shaded image is brought.
    is_linear : bool
        Whether an image is evened only to be unshaded, and is then in its own units again.
    """

    n_classes: int
    drifts: bool = False
    evening: Evening | None = None
    reference: Array | None = None
    edges: Edges | None = None
    is_linear: bool = False

    @property
    def halo(self) -> int:
        return self.edges.halo if self.edges else 0

    def evened(self, values: Array) -> Array:
        return self.evening.forward(values) if self.evening and not self.is_linear else values

    def plain(self, values: Array) -> Array:
        return self.evening.backward(values) if self.evening and not self.is_linear else values

    def classes_of(self, overview: Image, shape: tuple[int, ...]) -> Shown | None:
        """Find the classes of an image of this shape, unless it has no data."""
        frames = frames_of(overview)
        image = without(frames, Corrections([self.evening])(overview), overview)
        return self._found(image, shape, bool(frames)) if image.valid.any() else None

    def correction(self, classes: Shown | None = None) -> Corrections:
        """Give what to do to an image with these classes."""
        shading = classes.shading if classes else None
        if classes and shading and self.reference is not None:
            shading = shading.matched(classes.levels, self.reference)
        if not (self.is_linear and self.evening):
            return Corrections([self.evening, shading, self.edges])
        steps = [self.evening, shading, Unevening(self.evening)] if shading else []
        return Corrections([*steps, self.edges])

    def find_correction(self, overview: Image, shape: tuple[int, ...]) -> Corrections:
        return self.correction(self.classes_of(overview, shape))

    def _found(self, image: Image, shape: tuple[int, ...], is_framed: bool) -> Shown:
        found = search(image, self.n_classes, self.drifts)
        if is_framed and found.count == self.n_classes > 2 and found.support.gain < _FRAME_WORTH:
            found = search(image, self.n_classes - 1, self.drifts)
        points = found.fit.points
        levels = points.centre + found.fit.mixture.means @ points.axes
        return Shown(
            levels[by_brightness(levels)],
            Shading.of(found.fit, image, shape),
            is_framed and found.count < self.n_classes,
        )


@dataclass(frozen=True)
class Study:
    """What the images of a `fit` show, without their frames.

    Attributes
    ----------
    survey : Survey
        The images, corrected.
    images : list of Image
        The same, with frames as no data.
    levels : ndarray of shape (n, n_channels)
        Of the classes that were found, which may be fewer than were asked for.
    is_fixed : ndarray of bool
        For each of them, whether it is a frame's or the user's, and so must not be fitted again.
    """

    appearance: Appearance
    corrections: Mapping[Scene, Corrections]
    survey: Survey
    images: list[Image]
    levels: Array
    is_fixed: Array

    @classmethod
    def of(
        cls, survey: Survey, n_classes: int, drifts: bool, is_free: bool, is_blurred: bool
    ) -> Study:
        """Study a survey. Unless the noise `is_free`, its images are changed only by shading.

        A blur is linear in the light, so an image that `is_blurred` stays in its own units too.
        """
        frames = survey.from_overviews(lambda overview, _: frames_of(overview))

        def unframed(corrected: Survey) -> list[Image]:
            return [
                without(frames[scene], image, raw)
                for scene, images in corrected.found.items()
                for image, raw in zip(images, survey.found[scene], strict=True)
            ]

        if not any(image.valid.any() for image in unframed(survey)):
            frames = dict.fromkeys(frames, [])  # noqa: RUF024
        evening = Evening.of(sample_of(unframed(survey), _SAMPLE // 2, 64))
        # Shading is added to the noise that a user names, but classes are easier to find evened.
        model = Appearance(n_classes, drifts, evening if is_free or not drifts else None)
        is_alone = len(survey.found) == 1 and survey.whole(next(iter(survey.found))) is not None
        seen = survey.from_overviews(model.classes_of) if drifts or is_alone else {}
        found = list(filter(None, seen.values()))
        # Shaded images are brought to the levels of one that shows the most classes, if it can be
        # of one that is evenly lit, since those stay as they are.
        first = max(found, key=lambda c: (len(c.levels), c.shading is None), default=None)
        model = replace(model, reference=first.levels if first else None)
        corrected = survey.mapped({s: model.correction(seen.get(s)) for s in survey.found})
        if not (is_alone and found):
            sample = sample_of(unframed(corrected), _SAMPLE, 48, rare=True)
            plain = replace(model, drifts=False)
            found = [plain._found(sample, sample.shape, any(frames.values()))]

        levels, is_fixed = informed(found[0].levels, n_classes, unframed(corrected))
        if found[0].has_spare and len(levels) < n_classes:
            frame = model.evened(np.array(next(filter(None, frames.values()))[:1], float))
            order = by_brightness(levels := np.vstack([levels, frame]))
            levels, is_fixed = levels[order], np.r_[is_fixed, True][order]
        if model.reference is None:
            model = replace(model, reference=found[0].levels)
        if model.evening and (is_blurred or not is_free):
            levels, model, evening = model.plain(levels), replace(model, is_linear=True), None
            corrected = survey.mapped({s: model.correction(seen.get(s)) for s in survey.found})
        if is_free:
            edges = Edges.of(sample_of(unframed(corrected), _SAMPLE), levels, evening)
            corrected = corrected.mapped(dict.fromkeys(survey.found, Corrections([edges])))
            model = replace(model, edges=edges)
        corrections = {scene: model.correction(seen.get(scene)) for scene in survey.found}
        return cls(model, corrections, corrected, unframed(corrected), levels, is_fixed)
