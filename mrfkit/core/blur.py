"""The blur g in equation (1) of Zhang (1993), by which a scene reaches a frame."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import fft

from mrfkit.core.component import Array
from mrfkit.core.image import Window
from mrfkit.core.threads import thread_count

#: The share of a kernel's weight that may be cut from each end of an axis.
_NEGLIGIBLE = 1e-4
#: A Gaussian is sampled out to so many deviations, as in `scipy.ndimage`.
_TAILS = 4
#: The most values in a Gaussian kernel. A wider one is a slip, and would exhaust the memory.
_LARGEST = 2**24


@dataclass(frozen=True)
class Psf:
    """A point spread function.

    Attributes
    ----------
    kernel : ndarray of shape (..., n_channels or 1)
        It sums to 1 in each channel. Its axes of space are in the order z, y, x.
    centre : tuple of int
        The entry that weighs a pixel's own light.
    """

    kernel: Array
    centre: tuple[int, ...]

    @classmethod
    def of(cls, given: Any, axes: str = "yx", n_channels: int = 1) -> Psf | None:
        """Read the `psf` of an estimator, for images with these axes. None if nothing blurs."""
        if given is None:
            return None
        space, numbers = [axis for axis in axes if axis in "zyx"], checked_psf(given)
        is_kernel = numbers.ndim > (0 if hasattr(given, "ndim") else 1)
        kernel = numbers if is_kernel else _gaussian(numbers, len(space))
        if kernel.ndim == len(space):
            kernel = kernel[..., None]
        if kernel.ndim != len(space) + 1 or kernel.shape[-1] not in (1, n_channels):
            channels = f", and perhaps a last one of {n_channels} channels" * (n_channels > 1)
            raise ValueError(
                f"psf has shape {numbers.shape}, but a kernel needs the image's {len(space)} axes "
                f"of space{channels}. The deviations of a Gaussian go in a tuple."
            )
        kernel = kernel.transpose(*(space.index(a) for a in "zyx" if a in space), len(space))
        kernel = kernel / (np.abs(kernel).max() or 1)
        sums, sizes = (a.sum(axis=tuple(range(len(space)))) for a in (kernel, np.abs(kernel)))
        if not (sums > 1e-6 * sizes).all():
            raise ValueError("psf must have a positive sum, in each channel that it has.")
        psf = cls(kernel / sums, tuple(n // 2 for n in kernel.shape[:-1]))._trimmed()
        return psf if max(psf.kernel.shape[:-1]) > 1 else None

    def _trimmed(self) -> Psf:
        window, space = [], tuple(range(len(self.centre)))
        for axis, centre in enumerate(self.centre):
            weights = np.abs(np.moveaxis(self.kernel, axis, -2)).sum(axis=space[:-1]).max(axis=1)
            first, last = (
                int(np.argmax(w.cumsum() > _NEGLIGIBLE)) for w in (weights, weights[::-1])
            )
            window.append(slice(min(first, centre), max(len(weights) - last, centre + 1)))
        kernel = self.kernel[tuple(window)]
        centres = (centre - span.start for centre, span in zip(self.centre, window, strict=True))
        return Psf(kernel / kernel.sum(axis=space), tuple(centres))

    def of_channels(self, chosen: Array) -> Psf:
        """Give the blur of some of the channels."""
        return Psf(self.kernel[..., chosen], self.centre) if self.kernel.shape[-1] > 1 else self

    @property
    def margins(self) -> list[tuple[int, int]]:
        """How far before and after a pixel its light comes from, along each axis."""
        return [(n - 1 - c, c) for n, c in zip(self.kernel.shape, self.centre, strict=False)]

    @property
    def energy(self) -> float:
        """The share of white noise's variance that a blur leaves."""
        return float(np.square(self.kernel).sum() / self.kernel.shape[-1])

    @property
    def reach(self) -> int:
        """The greatest of the margins."""
        return int(np.max(self.margins))


def checked_psf(given: Any) -> Array:
    """Return the numbers of a `psf`, whose shape only an image can judge."""
    try:
        numbers = np.ma.asanyarray(given)
    except ValueError:
        numbers = np.ma.asanyarray(None)
    if numbers.dtype.kind not in "biuf" or isinstance(given, bool) or not numbers.size:
        raise ValueError(
            f"psf must be a Gaussian's deviation, a tuple of them, or an array, got {given!r}."
        )
    if not np.isfinite(filled := numbers.astype(float).filled(np.nan)).all():
        raise ValueError("psf contains NaN or infinity.")
    return np.asarray(filled)


def _gaussian(deviations: Array, ndim: int) -> Array:
    if deviations.shape not in ((), (ndim,)) or (deviations < 0).any():
        raise ValueError(
            f"psf needs a number of at least 0, or one for each of the image's {ndim} axes of "
            f"space, got {deviations.tolist()}. A stack is a volume only if its axes are named "
            "zyx, and a kernel goes in an array."
        )
    deviations = np.broadcast_to(deviations, ndim)
    radii = np.floor(_TAILS * np.minimum(deviations, _LARGEST) + 0.5)
    if np.prod(2 * radii + 1) > _LARGEST:
        raise ValueError(
            f"psf={deviations.tolist()} makes a kernel over the limit of {_LARGEST:,} values. "
            "A deviation is in pixels."
        )
    pairs = zip(radii, deviations, strict=True)
    lines = (np.exp(-((np.arange(-r, r + 1) / (s or 1)) ** 2) / 2) for r, s in pairs)
    return np.asarray(reduce(np.multiply.outer, lines))


@dataclass(frozen=True)
class Blur:
    """Takes a scene to a frame of this shape. Arrays are float32, with channels last.

    The scene goes on beyond the frame by the margins of the `psf`, so it neither wraps nor mirrors.
    """

    psf: Psf
    shape: tuple[int, ...]

    @property
    def frame(self) -> Window:
        """Where the frame lies in the scene."""
        pairs = zip(self.psf.margins, self.shape, strict=True)
        return tuple(slice(before, before + n) for (before, _), n in pairs)

    @property
    def scene(self) -> tuple[int, ...]:
        """The shape of the scene."""
        return tuple(n + sum(m) for m, n in zip(self.psf.margins, self.shape, strict=True))

    @cached_property
    def lengths(self) -> list[int]:
        """The shape of the Fourier transforms."""
        return [fft.next_fast_len(n, real=True) for n in self.scene]

    @cached_property
    def transfer(self) -> Array:
        """The kernel's spectrum, shifted so that the frame comes first."""
        kernel = self.psf.kernel
        places = (np.arange(1 - n, 1) for n in kernel.shape[:-1])
        padded = np.zeros((*self.lengths, kernel.shape[-1]), np.float32)
        padded[np.ix_(*places)] = kernel
        return self._spectrum(padded)

    @cached_property
    def power(self) -> Array:
        """The kernel's power spectrum."""
        return np.asarray(np.abs(self.transfer) ** 2)

    @property
    def squared_frequencies(self) -> Array:
        """At each entry of a spectrum, the square of its frequency in radians a pixel."""
        lines = [*map(fft.fftfreq, self.lengths[:-1]), fft.rfftfreq(self.lengths[-1])]
        squares = np.ix_(*(np.square(2 * np.pi * line, dtype=np.float32) for line in lines))
        return np.asarray(reduce(np.add, squares)[..., None])

    def __call__(self, scene: Array) -> Array:
        return self.filtered(scene, self.transfer, self.shape)

    def adjoint(self, frame: Array) -> Array:
        """Give each pixel of the scene the values that its light reaches, in those shares."""
        return self.filtered(frame, self.transfer.conj(), self.scene)

    def extended(self, frame: Array) -> Array:
        """Make a scene by repeating the borders of a frame, as a first guess."""
        return np.pad(frame, [*self.psf.margins, (0, 0)], "edge")

    def filtered(self, values: Array, gains: Array, shape: tuple[int, ...]) -> Array:
        """Multiply the spectrum of a frame or a scene, and give the first pixels of the result."""
        spectrum, workers = self._spectrum(values), thread_count()
        spectrum *= gains
        # One axis at a time, so that what will be cut off is not transformed further.
        for axis, n in enumerate(shape[:-1]):
            spectrum = fft.ifft(spectrum, axis=axis, overwrite_x=True, workers=workers)
            spectrum = spectrum[(slice(None),) * axis + (slice(n),)]
        result = fft.irfft(spectrum, self.lengths[-1], -2, workers=workers)
        return np.ascontiguousarray(result[..., : shape[-1], :])

    def _spectrum(self, values: Array) -> Array:
        workers = thread_count()
        spectrum = fft.rfft(values, self.lengths[-1], -2, workers=workers)
        for axis, n in reversed(list(enumerate(self.lengths[:-1]))):
            spectrum = fft.fft(spectrum, n, axis, overwrite_x=True, workers=workers)
        return np.asarray(spectrum)
