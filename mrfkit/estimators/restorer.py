"""The estimator for grey levels."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast

from mrfkit.containers import Batch, Output, Survey
from mrfkit.core.contracts import closed_form_of
from mrfkit.core.image import Image
from mrfkit.core.problem import Observation
from mrfkit.criteria import psnr_scorer
from mrfkit.estimators.application import Application
from mrfkit.estimators.base import FieldEstimator, Prepared
from mrfkit.estimators.defaults import GREY_LEVELS, Parts
from mrfkit.estimators.gaps import Bands, Restoration
from mrfkit.estimators.inputs import refuse_weights
from mrfkit.likelihoods import Likelihood
from mrfkit.likelihoods.approximations.kinds import approximate, observe
from mrfkit.likelihoods.blur.blurred import Blurred, Camera
from mrfkit.likelihoods.blur.clipping import unclipped


class Restorer(FieldEstimator):
    """Remove noise, and a known blur, from grey levels.

    A component left as None gets the best default for the others. A component's parameter left
    unset is estimated by `fit`; one that is given is never changed.

    Parameters
    ----------
    prior : Prior, optional
        `Experts` by default.
    likelihood : Likelihood, optional
        `Sensor` by default, or `Gaussian` under `NSHP` and `Pairwise`.
    solver : Solver, optional
        By default the one for the prior: `HalfQuadratic`, `RecursiveFilter(scans=8)` or
        `Reweighted`.
    stopping : StoppingRule, optional
        `Convergence` by default.
    tuning : Tuning, optional
        How an unset β is chosen; `LeastRisk` by default.
    psf : float, tuple of float or ndarray, optional
        The blur. A number is a Gaussian's deviation in pixels, and a tuple gives one for each axis
        of space, in the order of `axes`. An array is a kernel over those axes, with a last axis
        of channels if they differ. It is centred as in `scipy.ndimage.convolve`, and scaled to
        sum to 1.
    axes : str, optional
        A letter for each axis: z, y, x are space, c is channels, n and t count separate images.
        Without it, a 2-D array is one image and a DataArray is read by its dimension names.
    spacing : sequence of float, optional
        The pixel size along each axis of space.
    fill_missing : bool, default=False
        Infer NaN and masked pixels, instead of leaving them NaN.
    n_jobs : int, optional
        Threads; every core by default. The result does not depend on it.
    random_state : int, RandomState or None, default=0
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    prior_, likelihood_, solver_
        Fitted copies of the components.
    approximation_
        How the solver restates the observations under that likelihood.
    psf_ : Psf or None
        The blur, whose `kernel` has the axes z, y, x and channels.
    camera_
        That blur, together with the noise and the values at which it is clipped.
    bands_
        Which channels had any data, and how a gap in one is filled from the others.
    n_iter_, stop_reason_, converged_, history_
        How the run on the first image went.

    Examples
    --------
    >>> import numpy as np
    >>> clean = 100 * np.tri(64)
    >>> noisy = clean + np.random.default_rng(0).normal(0, 20, clean.shape)
    >>> bool(np.std(Restorer().fit_transform(noisy) - clean) < 5)
    True
    """

    _defaults = GREY_LEVELS
    _takes_gaps = True

    @closed_form_of("fit", "transform")
    def fit_transform(self, X: Any, y: Any = None, *, clean: Any = None) -> Any:  # type: ignore[override]
        """Return `fit(X).transform(X)`, without solving the first image twice."""
        return self._fit_apply(self._read(X), y, clean)

    def score(self, X: Any, y: Any = None, sample_weight: None = None) -> float:
        """Estimate the PSNR of `transform(X)` in dB, without the truth. `y` is ignored.

        The noise level for this is measured on X, so candidates can differ in their own. Under a
        `psf` it is the PSNR of the result once that is blurred again, which is all that X can tell.
        """
        refuse_weights(sample_weight)
        survey = Survey.of(self._accept(X).scenes)
        if not survey.found:
            return 0.0  # A band without data must not spoil a search.
        images = survey.images()
        same = {"axes": "zyxc"[-images[0].values.ndim :], "spacing": images[0].spacing}
        return psnr_scorer(copy.copy(self).set_params(**same), [i.with_nan() for i in images])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit_likelihood(self, parts: Parts, survey: Survey, batch: Batch, y: Any) -> Prepared:
        bands = Bands.of(images := survey.images())
        images = [image for image in map(bands.live, images) if image.valid.any()]
        if not images:
            raise ValueError("No pixel of X has data in all its bands. Restore them one by one.")
        sample = self._sample(images, varied=True)
        self.bands_ = bands.related_as_in(sample)
        noisy = unclipped(sample) if self.psf_ else sample
        self.likelihood_ = cast(Likelihood, parts.likelihood).fit_noise(noisy)
        self.approximation_ = approximate(self.likelihood_, sample)
        psf = self.psf_.of_channels(bands.is_live) if self.psf_ else None
        self.camera_ = Camera.of(psf, self.approximation_, sample) if psf else None
        return Prepared(survey, sample)

    def _fit_prior(
        self, parts: Parts, sample: Image, clean: list[Image] | None
    ) -> tuple[Parts, Observation]:
        problem = self._pose(sample)
        return replace(parts, prior=parts.prior.fit(problem, clean)), problem

    @property
    def _pose(self) -> partial[Observation]:
        noise, seed, fills = self.approximation_, self.seed_, self.fill_missing
        return partial(
            _posed, self.bands_, self.camera_, approximation=noise, seed=seed, fills=fills
        )

    def _application(self) -> Application:
        least = self.likelihood_.least
        fields = self._shared_fields()
        # The tiles of a volume are too small for a wider halo.
        fields["halo"] += self.approximation_.halo * (self.ndim_ < 3)
        return Restoration(
            pose=self._pose, output=Output(), least=least, bands=self.bands_, **fields
        )


def _posed(bands: Bands, camera: Camera | None, image: Image, **options: Any) -> Observation:
    problem = observe(bands.completed(image), **options)
    return replace(problem, blurred=camera and Blurred(problem.image, camera))
