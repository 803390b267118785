"""The estimator for grey levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfkit.containers import Batch
from mrfkit.criteria import psnr_scorer
from mrfkit.estimator import FieldEstimator
from mrfkit.image import Image
from mrfkit.likelihoods import Gaussian, Likelihood, Sensor
from mrfkit.priors import NSHP, Experts, Pairwise
from mrfkit.problems import Observation, State
from mrfkit.solvers import HalfQuadratic, RecursiveFilter, Reweighted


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

    _models = "grey levels"

    def _defaults(self) -> dict[str, list[Any]]:
        is_experts = isinstance(
            self.solver if self.prior is None else self.prior, Experts | HalfQuadratic | None
        )
        return {
            "prior": [Experts(), NSHP(), Pairwise()],
            "likelihood": [Sensor() if is_experts else Gaussian()],
            "solver": [HalfQuadratic(), RecursiveFilter(scans=8), Reweighted()],
        }

    def _learn(self, likelihood: Likelihood, batch: Batch, y: Any) -> list[Image]:
        self.likelihood_ = likelihood.fit_noise(self._sample(batch.images))
        return batch.images

    def _problem(self, image: Image) -> Observation:
        return Observation(image, self.likelihood_, self.seed_, self.fill_missing)

    def _output(self, batch: Batch, states: Sequence[State]) -> Any:
        results = [
            s.estimate.astype(i.values.dtype, copy=np.may_share_memory(s.estimate, i.values))
            for s, i in zip(states, batch.images, strict=True)
        ]
        for result, image in zip(results, batch.images, strict=True):
            if not (self.fill_missing and image.valid.any()):
                result[~image.valid] = np.nan
        return batch.pack(results, "c")

    def score(self, X: Any, y: Any = None) -> float:
        """Estimate the PSNR of `transform(X)` in dB, without the truth. `y` is ignored.

        The noise level for this is measured on X, so candidates can differ in their own.
        """
        if not any(image.valid.any() for image in self._accept(X).images):
            return 0.0  # A band without data must not spoil a search.
        return psnr_scorer(self, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
