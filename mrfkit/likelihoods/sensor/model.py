"""The noise of real sensors: the default likelihood of `Restorer`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from mrfkit.core.component import Array, check_positive
from mrfkit.core.contracts import closed_form_of, offers
from mrfkit.core.image import Image, thin
from mrfkit.core.sampling import Sample
from mrfkit.core.statistics import robust_spread
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.likelihoods.base import Likelihood
from mrfkit.likelihoods.forms import GaussianNoise
from mrfkit.likelihoods.sensor.spectra import Blocks, channel_correlation, clipping


class Sensor(Likelihood):
    """Gaussian noise whose variance may rise with the signal, be correlated, and be clipped.

    In a channel of mean m, the variance at the value x is scale² (relative² + gain (x − m)), which
    covers Poisson–Gaussian noise. Each part is modelled only if the image shows it clearly, so on
    white Gaussian noise this comes out as `Gaussian`.

    Parameters
    ----------
    scale : float, optional
        The deviation at the mean value, pooled over the channels.
    gain : array-like of shape (n_channels,), optional
    correlation : 2-D array-like, optional
        The autocorrelation in a plane, with lag zero at the centre. `[[1]]` is white noise.
    limits : (float, float), optional
        Where values are clipped. Whatever is unset is estimated.

    Attributes
    ----------
    relative_, means_ : ndarray of shape (n_channels,)
    shared_ : ndarray of shape (n_channels, n_channels)
        The noise's correlation between channels.

    Examples
    --------
    >>> from mrfkit import Restorer
    >>> counts = np.random.default_rng(0).poisson(np.tile(np.linspace(5, 100, 256), (256, 1)))
    >>> noise = Restorer(likelihood=Sensor()).fit(counts).likelihood_
    >>> round(noise.scale**2 * float(noise.gain[0]), 1)
    1.0
    """

    describes = ("grey levels",)

    def __init__(
        self,
        scale: float | None = None,
        gain: ArrayLike | None = None,
        correlation: ArrayLike | None = None,
        limits: tuple[float, float] | None = None,
    ) -> None:
        self.scale = scale
        self.gain = gain
        self.correlation = correlation
        self.limits = limits

    def check(self) -> None:
        check_positive("scale", self.scale)
        if self.gain is not None and not np.isfinite(np.asarray(self.gain, dtype=float)).all():
            raise ValueError(f"gain must be finite, got {self.gain}.")
        if self.correlation is not None:
            lags = np.asarray(self.correlation, dtype=float)
            if (
                lags.ndim != 2
                or lags.size % 2 == 0
                or lags.flat[lags.size // 2] != 1
                or not (np.abs(lags) <= 1).all()
            ):
                raise ValueError(
                    "correlation must be a 2-D array with odd sides, and 1 at the centre."
                )
        if self.limits is not None and not (
            len(self.limits) == 2 and self.limits[0] < self.limits[1]
        ):
            raise ValueError(f"limits must be a lower and an upper value, got {self.limits}.")

    def _deviations(self, x: Array) -> Array:
        variance = self.relative_**2 + np.asarray(self.gain) * (x - self.means_)
        return np.asarray(self.scale * np.sqrt(np.maximum(variance, self.least_)))

    def logpdf(self, y: Array, x: Array) -> Array:
        """Return one pixel's log-density, without clipping. Channels are last."""
        deviations = self._deviations(x)
        return np.asarray(
            -(((y - x) / deviations) ** 2) / 2 - np.log(deviations * np.sqrt(2 * np.pi))
        )

    def fit_noise(self, image: Image) -> Self:
        if not offers(self, GaussianNoise):
            # A subclass's own `logpdf` is asked of single values, so one law serves all channels.
            image = _channels_side_by_side(image)
        pixels = thin(image.pixels(), 2**17).astype(float)
        limits, (low, high) = (
            self.limits or clipping(pixels),
            np.quantile(pixels, [0.002, 0.998], axis=0),
        )
        # Keep a few wild values from setting the range, unless they are all that varies.
        reach = np.where(high > low, 2 * (high - low), np.inf)
        pixels = np.clip(pixels, low - reach, high + reach)
        means = pixels.mean(axis=0)
        blocks = [Blocks.of(image, channel, limits) for channel in range(image.n_channels)]
        found = [b.autocorrelation() for b in thin(np.array(blocks, dtype=object), 4)]
        correlation = np.asarray(
            self.correlation if self.correlation is not None else np.ones((1, 1)), float
        )
        if self.correlation is None and 2 * len(lags := [f for f in found if f is not None]) > len(
            found
        ):
            correlation = np.mean(lags, axis=0)
        variance, slope, least = np.transpose(
            [b.profile(correlation, m) for b, m in zip(blocks, means, strict=True)]
        )
        # Too few pixels to measure noise in, and a handful of colours, make an icon.
        variance *= len(pixels) > 256 or len(np.unique(pixels, axis=0)) > min(len(pixels) / 4, 8)
        is_exact = self.scale is None and not variance.any()
        # A noise-free channel still needs a positive scale to divide by.
        variance = np.maximum(variance, [(1e-4 * (robust_spread(p) or 1)) ** 2 for p in pixels.T])
        pooled = float(variance.mean())
        return self.replace(
            scale=self.scale or pooled**0.5,
            gain=slope / pooled if self.gain is None else np.broadcast_to(self.gain, means.shape),
            correlation=correlation,
            limits=limits,
            relative_=np.sqrt(variance / pooled),
            # 3/8 of a count is Anscombe's offset.
            least_=np.maximum(np.maximum(least, 0.01 * variance), 3 / 8 * slope**2) / pooled,
            means_=means,
            is_exact_=is_exact,
            shared_=channel_correlation(image),
            range_=np.quantile(pixels, [0, 0.9999], axis=0),
        )

    def draw(self, y: Array) -> Array:
        """Simulate noise like that in the observations `y`, always the same."""
        noise, lags = (
            np.random.default_rng(0).choice([-1.0, 1.0], y.shape),
            np.asarray(self.correlation),
        )
        if lags.size > 1 and y.ndim > 2:
            root = fft.fftshift(fft.ifft2(np.sqrt(np.abs(fft.fft2(lags)))).real)
            noise = ndimage.convolve(
                noise, (root / np.linalg.norm(root))[(None,) * (y.ndim - 3)][..., None], mode="wrap"
            )
        return np.asarray(noise * self._deviations(np.clip(y, *self.range_)))

    @closed_form_of("logpdf")
    def noise_variance(self, pilot: Callable[[], Array]) -> Array:
        return self._deviations(pilot() if np.any(self.gain) else self.means_) ** 2

    @closed_form_of("logpdf")
    def stabiliser(self, y: Array) -> Stabiliser:
        assert self.limits is not None
        low, high = self.range_
        knots = low + np.linspace(0, 1, 200)[:, None] ** 2 * np.maximum(
            high - low, self._deviations(self.means_)
        )
        deviations = self._deviations(knots)
        lags = np.asarray(self.correlation)
        return Stabiliser(
            knots.T, deviations.T, lags, self.shared_, self.limits, is_noiseless=self.is_exact_
        )


def _channels_side_by_side(image: Image) -> Image:
    planes = [replace(image, values=image.values[..., [c]]) for c in range(image.n_channels)]
    return Sample.whole(planes).image(planes)
