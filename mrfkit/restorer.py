"""The estimator for grey levels."""

import copy
from typing import Any

import numpy as np

from mrfkit.component import Array
from mrfkit.containers import Batch, Output, pieces, survey
from mrfkit.criteria import psnr_scorer
from mrfkit.defaults import GREY_LEVELS
from mrfkit.estimator import FieldEstimator
from mrfkit.image import Image
from mrfkit.likelihoods import Likelihood
from mrfkit.problems import Observation, State


class Restorer(FieldEstimator):
    """Remove noise from grey levels.

    A component left as None gets the best default for the others. A component's parameter left
    unset is estimated by `fit`; one that is given is never changed.

    Parameters
    ----------
    prior : Prior, optional
        `Experts` by default.
    likelihood : Likelihood, optional
        `Sensor` by default, or `Gaussian` under another prior.
    solver : Solver, optional
        By default the one for the prior: `HalfQuadratic`, `RecursiveFilter(scans=8)` or
        `Reweighted`.
    stopping : StoppingRule, optional
        `Convergence` by default.
    tuning : Tuning, optional
        How an unset β is chosen; `LeastRisk` by default.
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
    n_iter_, stop_reason_, history_
        How the run on the first image went.

    Examples
    --------
    >>> clean = 100 * np.tri(64)
    >>> noisy = clean + np.random.default_rng(0).normal(0, 20, clean.shape)
    >>> bool(np.std(Restorer().fit_transform(noisy) - clean) < 5)
    True
    """

    _defaults = GREY_LEVELS

    def score(self, X: Any, y: Any = None) -> float:
        """Estimate the PSNR of `transform(X)` in dB, without the truth. `y` is ignored.

        The noise level for this is measured on X, so candidates can differ in their own.
        """
        if not (found := survey(self._accept(X).scenes)):
            return 0.0  # A band without data must not spoil a search.
        images = pieces(found, "X")
        same = {"axes": "zyxc"[-images[0].values.ndim :], "spacing": images[0].spacing}
        return psnr_scorer(copy.copy(self).set_params(**same), [i.with_nan() for i in images])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _learn(self, likelihood: Likelihood, batch: Batch, y: Any) -> Image:
        sample = self._sample(pieces(survey(batch.scenes), "X"), varied=True)
        self.likelihood_ = likelihood.fit_noise(sample)
        return sample

    def _problem(self, image: Image) -> Observation:
        return Observation(image, self.likelihood_, self.seed_, self.fill_missing)

    @property
    def _output(self) -> Output:
        return Output()

    def _result(self, image: Image, state: State) -> Array:
        is_input = np.may_share_memory(state.estimate, image.values)
        result = state.estimate.astype(image.values.dtype, copy=is_input)
        if not (self.fill_missing and image.valid.any()):
            result[~image.valid] = np.nan
        return result
