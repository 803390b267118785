"""Measures of a labelling or a restored image, as functions of plain arrays."""

import numpy as np
from numpy.typing import ArrayLike

from mrfkit.component import Array
from mrfkit.compute import kernel
from mrfkit.likelihoods import Gaussian, Likelihood
from mrfkit.problems import Intensities


def _matching(first: ArrayLike, second: ArrayLike) -> tuple[Array, Array]:
    a, b = (np.ma.filled(np.ma.asanyarray(x).astype(float), np.nan) for x in (first, second))
    if a.shape != b.shape:
        raise ValueError(f"The images must have one shape, got {a.shape} and {b.shape}.")
    return a, b


def _labels(labels: ArrayLike) -> Array:
    array = np.ma.asanyarray(labels)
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
    if array.ndim > 3:
        raise ValueError(f"labels must have at most 3 dimensions, got {array.ndim}.")
    boundary, labelled = _count_boundary(array.reshape((1, 1, *array.shape)[-3:]))
    return boundary / max(labelled, 1)


def d_bw(
    labels: ArrayLike,
    y: ArrayLike,
    *,
    levels: ArrayLike = (0, 1),
    likelihood: Likelihood | None = None,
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
    labels: ArrayLike, y: ArrayLike, noise: float | Likelihood, *, levels: ArrayLike = (0, 1)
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
    likelihood = noise if isinstance(noise, Likelihood) else Gaussian(noise)
    array, intensities = _intensities(labels, y, levels, likelihood)
    return combined(boundary_ratio(array), level_error(array, intensities), intensities)


def combined(boundary: float, error: float, intensities: Intensities) -> float:
    """Combine BR and d_bw into q."""
    return boundary / (intensities.variance + 1) + error


def level_error(labels: Array, intensities: Intensities) -> float:
    """Compute d_bw from what was measured of the data."""
    flat = labels.reshape(-1)
    counts = np.array([_count(flat, flat.dtype.type(k)) for k in range(len(intensities.levels))])
    return abs(float(counts @ intensities.levels / max(counts.sum(), 1)) - intensities.mean)


def _intensities(
    labels: ArrayLike, y: ArrayLike, levels: ArrayLike, likelihood: Likelihood
) -> tuple[Array, Intensities]:
    likelihood.check()
    array, values = _labels(labels), _matching(labels, y)[1]
    array = np.where(np.isnan(values), -1, array)
    table = np.asarray(levels, dtype=float).reshape(-1, 1)
    if len(table) < 2 or array.max() >= len(table):
        raise ValueError(f"levels needs a value for each label up to {max(array.max(), 1)}.")
    return array, Intensities.measure(values[array >= 0][:, None], table, likelihood)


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


@kernel
def _count(flat: Array, label: int) -> int:
    total = 0
    # Short runs are counted in narrow integers, of which a vector holds more.
    for start in range(0, len(flat), 2**14):
        run, count = flat[start : start + 2**14], np.uint16(0)
        for i in range(len(run)):
            count = np.uint16(count + np.uint16(run[i] == label))
        total += int(count)
    return total


@kernel
def _count_boundary(labels: Array) -> tuple[int, int]:
    depth, height, width = labels.shape
    padded, marks = np.full(width + 2, -1, labels.dtype), np.empty(width, np.int8)
    left, middle, right = padded[:-2], padded[1:-1], padded[2:]
    boundary = labelled = 0
    for z in range(depth):
        for y in range(height):
            row = labels[z, y]
            for x in range(width):
                middle[x] = row[x]
                marks[x] = 0
            _mark(marks, row, left, right)
            _mark(marks, row, labels[z, max(y - 1, 0)], labels[z, min(y + 1, height - 1)])
            if depth > 1:
                _mark(marks, row, labels[max(z - 1, 0), y], labels[min(z + 1, depth - 1), y])
            marked = present = np.int32(0)
            for x in range(width):
                marked = np.int32(marked + np.int32((marks[x] != 0) & (row[x] >= 0)))
                present = np.int32(present + np.int32(row[x] >= 0))
            boundary, labelled = boundary + int(marked), labelled + int(present)
    return boundary, labelled


@kernel
def _mark(marks: Array, row: Array, one: Array, other: Array) -> None:
    for x in range(len(row)):
        marks[x] |= ((one[x] != row[x]) & (one[x] >= 0)) | ((other[x] != row[x]) & (other[x] >= 0))
