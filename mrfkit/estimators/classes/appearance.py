"""How real images differ from flat classes under even noise, and how to take that out of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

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

    @property
    def is_evened(self) -> bool:
        return self.evening is not None and not self.is_linear

    def evened(self, values: Array) -> Array:
        return self.evening.forward(values) if self.evening and self.is_evened else values

    def plain(self, values: Array) -> Array:
        return self.evening.backward(values) if self.evening and self.is_evened else values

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
        if shading:
            return Corrections([self.evening, shading, Unevening(self.evening), self.edges])
        return Corrections([self.edges])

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
    source : Survey
        The images as they were given.
    frames, seen : dict
        The values of each image's frames, and its classes if those were sought.
    levels : ndarray of shape (n, n_channels)
        Of the classes that were found, which may be fewer than were asked for.
    is_fixed : ndarray of bool
        For each of them, whether it is a frame's or the user's, and so must not be fitted again.
    """

    appearance: Appearance
    source: Survey
    frames: Mapping[Scene, list[Array]]
    seen: Mapping[Scene, Shown | None] = field(default_factory=dict)
    levels: Array = field(default_factory=lambda: np.zeros((0, 1)))
    is_fixed: Array = field(default_factory=lambda: np.zeros(0, bool))

    @classmethod
    def of(cls, survey: Survey, n_classes: int, drifts: bool, is_free: bool) -> Study:
        """Study a survey. Unless the noise `is_free`, its images are changed only by shading."""
        survey.images()  # It refuses one without data.
        frames = survey.from_overviews(lambda overview, _: frames_of(overview))
        raw = cls(Appearance(n_classes), survey, frames)
        if not any(image.valid.any() for image in raw.images):
            raw = replace(raw, frames={scene: [] for scene in frames})
        evening = Evening.of(sample_of(raw.images, _SAMPLE // 2, 64))
        # Shading is added to the noise that a user names, but classes are easier to find evened.
        model = Appearance(n_classes, drifts, evening if is_free or not drifts else None)
        is_alone = len(survey.found) == 1 and survey.whole(next(iter(survey.found))) is not None
        seen = survey.from_overviews(model.classes_of) if drifts or is_alone else {}
        found = list(filter(None, seen.values()))
        # Shaded images are brought to the levels of one that shows the most classes, if it can be
        # of one that is evenly lit, since those stay as they are.
        first = max(found, key=lambda c: (len(c.levels), c.shading is None), default=None)
        model = replace(model, reference=first.levels if first else None)
        study = replace(raw, appearance=model, seen=seen)
        if not (is_alone and found):
            sample = sample_of(study.images, _SAMPLE, 48, rare=True)
            plain = replace(model, drifts=False)
            found = [plain._found(sample, sample.shape, any(raw.frames.values()))]

        levels, is_fixed = informed(found[0].levels, n_classes, study.images)
        if found[0].has_spare and len(levels) < n_classes:
            frame = model.evened(np.array(next(filter(None, raw.frames.values()))[:1], float))
            order = by_brightness(levels := np.vstack([levels, frame]))
            levels, is_fixed = levels[order], np.r_[is_fixed, True][order]
        model = replace(model, reference=(first or found[0]).levels)
        return study._keeping(study.survey, appearance=model, levels=levels, is_fixed=is_fixed)

    @property
    def corrections(self) -> dict[Scene, Corrections]:
        """What is done to each image."""
        return {s: self.appearance.correction(self.seen.get(s)) for s in self.source.found}

    @cached_property
    def survey(self) -> Survey:
        """The images, corrected."""
        return self.source.mapped(self.corrections)

    @cached_property
    def images(self) -> list[Image]:
        """The same, with frames as no data."""
        return [
            without(self.frames[scene], image, raw)
            for scene, images in self.survey.found.items()
            for image, raw in zip(images, self.source.found[scene], strict=True)
        ]

    def in_own_units(self) -> Study:
        """Undo the evening, since a user's noise and a blur are of the light itself."""
        model = self.appearance
        if not model.is_evened:
            return self
        linear = replace(model, is_linear=True)
        return replace(self, appearance=linear, levels=model.plain(self.levels))

    def with_edges(self) -> Study:
        """Also bring objects that are beyond the classes back to them."""
        model = self.appearance
        evening = model.evening if model.is_evened else None
        edges = Edges.of(sample_of(self.images, _SAMPLE), self.levels, evening)
        survey = self.survey.mapped(dict.fromkeys(self.source.found, Corrections([edges])))
        return self._keeping(survey, appearance=replace(model, edges=edges))

    def _keeping(self, survey: Survey, **changes: Any) -> Study:
        """Give a changed copy, whose corrected images are at hand."""
        other = replace(self, **changes)
        vars(other)["survey"] = survey
        return other
