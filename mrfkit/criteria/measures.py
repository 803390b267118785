"""Measures of a labelling or a restored image, as functions of plain arrays."""

import numpy as np
from numpy.typing import ArrayLike

from mrfkit.core.component import Array
from mrfkit.core.problem import Intensities
from mrfkit.criteria.counting import count_boundary, count_label
from mrfkit.likelihoods import Gaussian
from mrfkit.likelihoods.base import DataTerm


def _matching(first: ArrayLike, second: ArrayLike) -> tuple[Array, Array]:
    a, b = (np.ma.filled(np.ma.asanyarray(x).astype(float), np.nan) for x in (first, second))
    if a.shape != b.shape:
        raise ValueError(f"The images must have one shape, got {a.shape} and {b.shape}.")
    return a, b


def _labels(labels: ArrayLike) -> Array:
    array: Array = np.ma.asanyarray(labels)
    if array.dtype.kind != "i":
        if not np.ma.allequal(array, array.astype(np.int64)):
            raise ValueError("labels must be integers.")
        array = array.astype(np.int64)
    return np.ascontiguousarray(np.ma.filled(array, -1), dtype=array.dtype.newbyteorder("="))


def misclassification_rate(truth: ArrayLike, labels: ArrayLike) -> float:
    """Return the share of wrong labels, among the pixels that are not −1 in either.

    Examples
    --------
    >>> misclassification_rate([[0, 1, 1, -1]], [[0, 1, 0, 1]])
    0.3333333333333333
    """
    a, b = _matching(truth, labels)
    return float(np.mean((a != b)[(a >= 0) & (b >= 0)]))


def boundary_ratio(labels: ArrayLike) -> float:
    """Return BR, the share of pixels that have a first-order neighbour of another label.

    Examples
    --------
    >>> boundary_ratio([[0, 0, 1, 1], [0, 0, 1, 1]])
    0.5
    """
    array = _labels(labels)
    if array.ndim > 3 or not array.size:
        raise ValueError(f"labels must be an image of up to 3 dimensions, got shape {array.shape}.")
    return boundary_share(array, int(np.count_nonzero(array >= 0)))


def boundary_share(labels: Array, n_labelled: int) -> float:
    """Compute BR of valid labels, of which `n_labelled` are not negative."""
    volume = np.ascontiguousarray(labels).reshape((1, 1, *labels.shape)[-3:])
    return float(count_boundary(volume, n_labelled < labels.size) / max(n_labelled, 1))


def d_bw(
    labels: ArrayLike,
    y: ArrayLike,
    *,
    levels: ArrayLike = (0, 1),
    likelihood: DataTerm | None = None,
) -> float:
    """Return how far the labels' mean level is from the data's: equation (10) of Zhang (1993).

    For two classes it is the error in the share of black pixels.

    Parameters
    ----------
    labels : array-like of int
        Indices into `levels`; −1 is no data.
    y : array-like
        The noisy image.
    levels : array-like, default=(0, 1)
        The true value of each class. The result is in units of the mean step between them.
    likelihood : Likelihood, optional
        The noise, if the mean of `y` does not estimate the true mean, as under `Cauchy`.

    Examples
    --------
    >>> d_bw([[0, 0, 0, 1]], [[10, 10, 30, 30]], levels=(10, 30))
    0.25
    """
    return level_error(*_intensities(labels, y, levels, likelihood or Gaussian(1.0)))


def q(
    labels: ArrayLike, y: ArrayLike, noise: float | DataTerm, *, levels: ArrayLike = (0, 1)
) -> float:
    """Return BR / (σ² + 1) + d_bw: equation (12) and section 4.4 of Zhang (1993).

    Parameters
    ----------
    labels, y, levels
        As for `d_bw`.
    noise : float or Likelihood
        The standard deviation of Gaussian noise in the units of `y`, or any likelihood.

    Examples
    --------
    >>> q([[0, 0, 1, 1]], [[0, 0, 1, 1]], 2.0)
    0.1
    """
    likelihood = noise if isinstance(noise, DataTerm) else Gaussian(noise)
    array, count, intensities = _intensities(labels, y, levels, likelihood)
    return combined(boundary_ratio(array), level_error(array, count, intensities), intensities)


def combined(boundary: float, error: float, intensities: Intensities) -> float:
    """Combine BR and d_bw into q."""
    return boundary / (intensities.variance + 1) + error


def level_error(labels: Array, n_labelled: int, intensities: Intensities) -> float:
    """Compute d_bw from what was measured of the data. The first level is 0."""
    flat, levels = labels.reshape(-1), intensities.levels
    total = sum(count_label(flat, flat.dtype.type(k)) * levels[k] for k in range(1, len(levels)))
    return abs(float(total / max(n_labelled, 1)) - intensities.mean)


def _intensities(
    labels: ArrayLike, y: ArrayLike, levels: ArrayLike, likelihood: DataTerm
) -> tuple[Array, int, Intensities]:
    likelihood.check()
    array, values = _labels(labels), _matching(labels, y)[1]
    array = np.where(np.isnan(values), -1, array)
    table = np.asarray(levels, dtype=float).reshape(-1, 1)
    if len(table) < 2 or array.max() >= len(table):
        raise ValueError(f"levels needs a value for each label up to {max(array.max(), 1)}.")
    observed = values[array >= 0][:, None]
    moments = likelihood.mean_and_variance(observed, table)
    return array, len(observed), Intensities.of(table, *moments)


def psnr(truth: ArrayLike, estimate: ArrayLike, peak: float = 255.0) -> float:
    """Return the peak signal-to-noise ratio in dB, over the pixels that are not NaN.

    Examples
    --------
    >>> round(psnr([[0.0, 1.0]], [[0.1, 0.9]], peak=1), 6)
    20.0
    """
    error = float(np.nanmean(np.subtract(*_matching(truth, estimate)) ** 2))
    return float(10 * np.log10(peak**2 / error)) if error else np.inf


def snr_improvement(truth: ArrayLike, noisy: ArrayLike, restored: ArrayLike) -> float:
    """Return by how many dB restoring lowered the squared error (Chang et al. 2001).

    Examples
    --------
    >>> round(snr_improvement([[0.0]], [[10.0]], [[1.0]]), 6)
    20.0
    """
    return psnr(truth, restored) - psnr(truth, noisy)
