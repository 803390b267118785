"""The noise of real sensors: the default likelihood of `Restorer`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, signal

from mrfkit.core.component import Array, check_positive
from mrfkit.core.contracts import closed_form_of, offers
from mrfkit.core.filters import smooth_fill
from mrfkit.core.image import Image
from mrfkit.core.sampling import channels_side_by_side
from mrfkit.core.statistics import principal_axes, robust_spread
from mrfkit.likelihoods.approximations.sensed import Sensed
from mrfkit.likelihoods.approximations.stabiliser import PrincipalNoise, Stabiliser
from mrfkit.likelihoods.base import Likelihood
from mrfkit.likelihoods.forms import GaussianNoise
from mrfkit.likelihoods.sensor import stripes
from mrfkit.likelihoods.sensor.impulses import Impulses
from mrfkit.likelihoods.sensor.level import clipping
from mrfkit.likelihoods.sensor.measure import Blocks, PlaneNoise

#: So many values may lie beyond the limits, as impulses and rounding leave them.
_STRAY = 0.05


class Sensor(Likelihood):
    """The noise of a real sensor, of which white Gaussian noise is the simplest case.

    In a channel of mean m, the variance at the true value x is

        scale² (relative² + gain (x − m) + curvature (x − m)²),

    which covers read, shot and multiplicative noise. That noise may be correlated between pixels
    and between channels, and be clipped. Each row and column may have an offset, and a share of
    the pixels may be impulses. Whatever is unset is estimated, by a small network that has learned
    from simulated sensors to tell noise from texture.

    Parameters
    ----------
    scale : float, optional
        The deviation at the mean value, pooled over the channels.
    gain : float or array-like of shape (n_channels,), optional
    correlation : 2-D array-like, optional
        The autocorrelation in a plane, with lag zero at the centre. `[[1]]` is white noise.
    limits : (float, float), optional
        Where values are clipped.
    curvature : float or array-like of shape (n_channels,), optional
        Zero if it is unset and `gain` is given.
    impulses : float or array-like of shape (n_channels,), optional
        The share of pixels that hold a wild value, as hot and dead pixels do. It is below a half.
    stripes : (float, float) or array-like of shape (n_channels, 2), optional
        The deviations of the rows' offsets and of the columns'.

    Attributes
    ----------
    relative_, means_ : ndarray of shape (n_channels,)
    shared_ : ndarray of shape (n_channels, n_channels)
        The noise's correlation between channels.
    laws_ : dict
        For each channel with impulses, the values that they take.
    components_ : ndarray of shape (n_channels, n_channels)
        Its columns are the image's principal components once the noise is even, weakest first.
    kinship_ : ndarray of shape (n_channels,)
        From 0 to 1, how far each of them shows the same scene as the strongest.
    correlations_ : list of 2-D ndarray
        The noise's autocorrelation in each of them. An estimated `correlation` is the last.

    Examples
    --------
    >>> from mrfkit import Restorer
    >>> counts = np.random.default_rng(0).poisson(np.tile(np.linspace(5, 100, 256), (256, 1)))
    >>> noise = Restorer(likelihood=Sensor()).fit(counts).likelihood_
    >>> noise.deviations(np.array([9, 25, 49])).round()
    array([3., 5., 7.])
    """

    describes = ("grey levels",)
    #: What may be given for each channel: its shape in one, and the range of its values.
    _BY_CHANNEL: ClassVar = {
        "gain": ((), -np.inf, np.inf, "finite"),
        "curvature": ((), -np.inf, np.inf, "finite"),
        "impulses": ((), 0, 0.5, "a share from 0 to below 0.5"),
        "stripes": ((2,), 0, np.inf, "two finite deviations, of the rows and of the columns"),
    }

    def __init__(
        self,
        scale: float | None = None,
        gain: ArrayLike | None = None,
        correlation: ArrayLike | None = None,
        limits: tuple[float, float] | None = None,
        *,
        curvature: ArrayLike | None = None,
        impulses: ArrayLike | None = None,
        stripes: ArrayLike | None = None,
    ) -> None:
        self.scale = scale
        self.gain = gain
        self.correlation = correlation
        self.limits = limits
        self.curvature = curvature
        self.impulses = impulses
        self.stripes = stripes

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        # A whole correlation would bury the other parameters.
        with np.printoptions(precision=4, threshold=50, edgeitems=0):
            return str(super().__repr__(N_CHAR_MAX))

    def check(self) -> None:
        check_positive("scale", self.scale)
        for name, (_, low, high, wanted) in self._BY_CHANNEL.items():
            values = np.asarray(0 if (given := getattr(self, name)) is None else given, dtype=float)
            if not (np.isfinite(values) & (low <= values) & (values < high)).all():
                raise ValueError(f"{name} must be {wanted}, got {given}.")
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
        limits = np.asarray((0, 1) if self.limits is None else self.limits, dtype=float)
        if limits.shape != (2,) or not limits[0] < limits[1]:
            raise ValueError(
                f"limits must be a lower and an upper value, perhaps infinite, got {self.limits}."
            )

    def logpdf(self, y: Array, x: Array) -> Array:
        """Return one pixel's log-density, without clipping or stripes. Channels are last."""
        deviations, share = self.deviations(x), np.asarray(self.impulses)
        usual = -(((y - x) / deviations) ** 2) / 2 - np.log(deviations * np.sqrt(2 * np.pi))
        if not self.laws_:
            return np.asarray(usual)
        y = np.broadcast_to(y, usual.shape)
        wild = np.zeros(usual.shape)
        for c, law in self.laws_.items():
            at = (..., c if len(share) > 1 else slice(None))
            wild[at] = law.density(y[at]) * (abs((y[at] - law.low) / law.span - 0.5) <= 0.5)
        with np.errstate(divide="ignore"):
            return np.asarray(np.logaddexp(np.log1p(-share) + usual, np.log(wild)))

    def deviations(self, x: Array, channel: int | slice = slice(None)) -> Array:
        """Give the deviation of the Gaussian noise at true values with channels last."""
        parts = self.means_, self.top_, self.relative_, self.gain, self.curvature, self.least_
        mean, top, relative, gain, curvature, least = (np.asarray(a)[channel] for a in parts)
        # Far beyond what was seen, a parabola is only a guess. Its tangent does less harm.
        step, beyond = np.minimum(x, top) - mean, np.maximum(x - top, 0)
        rise = np.maximum(gain + 2 * curvature * (top - mean), 0)
        variance = relative**2 + step * (gain + curvature * step) + rise * beyond
        return np.asarray(self.scale * np.sqrt(np.maximum(variance, least)))

    @property
    def _span(self) -> Array:
        """The range of each channel's values, which is at least the noise's deviation."""
        return np.asarray(np.maximum(np.ptp(self.range_, axis=0), self.deviations(self.means_)))

    def fit_noise(self, image: Image) -> Self:
        if not offers(self, GaussianNoise):
            # A subclass's own `logpdf` is asked of single values, so one law serves all channels.
            image = channels_side_by_side(image)
        given = {name: self._for_channels(name, image.n_channels) for name in self._BY_CHANNEL}
        low, high = (-np.inf, np.inf) if self.limits is None else self.limits
        if np.mean(((some := image.some_pixels(2**12)) < low) | (some > high)) > _STRAY:
            raise ValueError(
                f"Values cannot be clipped at limits={self.limits}, since they go from "
                f"{some.min():.4g} to {some.max():.4g}."
            )
        known, image = self.replace(**given, laws_={}), _tamed(image)
        if known.stripes is None:
            known.stripes = stripes.deviations(image)
        fitted, blocks = known._measured(image)
        if np.any(fitted.impulses):
            for c in np.flatnonzero(shares := np.asarray(fitted.impulses)).tolist():
                channel = replace(image, values=image.values[..., [c]])
                known.laws_[c] = Impulses.of(
                    channel, shares[c], partial(fitted.deviations, channel=c)
                )
            known.impulses, fitted.laws_ = shares, known.laws_
            fitted, blocks = known._measured(fitted._without_impulses(image))
        return fitted._with_spectra(blocks)

    def fit_variance(self, image: Image) -> Stabiliser:
        """Measure only how the variance follows the signal, and give what evens that out."""
        plain = self.replace(stripes=np.zeros((image.n_channels, 2)))
        return plain._measured(_tamed(image))[0]._evening()

    def _measured(self, image: Image) -> tuple[Self, Blocks]:
        pixels = image.some_pixels(2**17).astype(float)
        blocks = Blocks.of(stripes.removed(image, np.asarray(self.stripes)))
        limits, bounds = self.limits or clipping(image), np.array([pixels.min(0), pixels.max(0)])
        return self.replace(limits=limits, range_=bounds)._with_levels(blocks.noise, pixels), blocks

    def _for_channels(self, name: str, count: int) -> Array | None:
        given, shape = getattr(self, name), (count, *self._BY_CHANNEL[name][0])
        if given is None:
            return None
        if np.shape(given) not in ((), shape, shape[1:], (1, *shape[1:])):
            raise ValueError(
                f"{name} must have shape {shape[1:]} or {shape}, got {np.shape(given)}."
            )
        return np.broadcast_to(np.asarray(given, float), shape)

    def _with_levels(self, found: list[PlaneNoise], pixels: Array) -> Self:
        """Fill in what is unset of each channel's variance and impulses."""
        variance, slope, curvature, least, means, darkest, brightest, share = np.transpose(
            [noise[:-1] for noise in found]
        )
        # One or two odd pixels are no evidence of impulses.
        share = np.maximum(share - 2 / len(pixels), 0)
        is_exact = self.scale is None and not variance.any()
        # A noise-free channel still needs a positive scale to divide by.
        variance = np.maximum(variance, [(1e-4 * (robust_spread(p) or 1)) ** 2 for p in pixels.T])
        pooled = float(variance.mean())
        relative, gain, curvature, least = (
            a / pooled + 0.0 for a in (variance, slope, curvature, least)
        )
        scale = self.scale or pooled**0.5
        if self.gain is not None:
            gain, curvature, least = np.asarray(self.gain), 0 * curvature, 0.01 * relative
        curvature = curvature if self.curvature is None else np.asarray(self.curvature)
        # The value of one count is the slope where the signal starts. Speckle has none.
        at_darkest = np.maximum(gain + 2 * curvature * (darkest - means), 0) * scale
        count = np.minimum(at_darkest**2, (gain * scale) ** 2 - 4 * curvature * scale**2 * relative)
        fitted = self.replace(
            scale=scale,
            gain=gain,
            curvature=curvature,
            impulses=share if self.impulses is None else self.impulses,
            relative_=np.sqrt(relative),
            # 3/8 of a count is Anscombe's offset.
            least_=np.maximum(np.maximum(least, 1e-8 * relative), 3 / 8 * count),
            count_=scale * np.sqrt(np.maximum(count, 0)),
            means_=means,
            top_=np.full(len(found), brightest),
            is_exact_=is_exact,
        )
        return fitted.replace(top_=brightest + 3 * fitted.deviations(brightest))

    def _with_spectra(self, blocks: Blocks) -> Self:
        """Measure the noise of each principal component, once it is even."""
        # A single channel is its own component, and has been measured.
        basis, kinship = np.eye(1), np.ones(1)
        if blocks.values.shape[-1] > 1:
            channels = self._evening().forward(blocks.values)
            basis, kinship = principal_axes(channels, np.ones(channels.shape[1:], bool))
            components = np.tensordot(channels.astype(float), basis, (0, 0))
            blocks = replace(blocks, values=components, is_guided=True)
        found = blocks.noise
        # Each channel's level is known already, so only the correlation is taken from here.
        covariance = basis * [n.variance + 1e-4 for n in found] @ basis.T
        deviations = np.sqrt(covariance.diagonal())
        lags = [n.correlation if self.correlation is None else self.correlation for n in found]
        return self.replace(
            correlation=np.asarray(lags[-1], float),
            correlations_=[np.asarray(each, float) for each in lags],
            components_=basis,
            kinship_=kinship,
            shared_=covariance / np.outer(deviations, deviations),
        )

    def cleaned(self, image: Image) -> Image:
        """Take the stripes and the impulses out of an image, so that Gaussian noise is left."""
        return stripes.removed(self._without_impulses(image), np.asarray(self.stripes))

    def _without_impulses(self, image: Image) -> Image:
        if not self.laws_:
            return image
        values = np.array(smooth_fill(image), order="C")
        for c, law in self.laws_.items():
            values[..., c] = law.mended(values[..., c], partial(self.deviations, channel=c))[0]
        return replace(image, values=values)

    def draw(self, y: Array) -> Array:
        """Simulate Gaussian noise like that in the observations `y`, always the same."""
        noise = np.random.default_rng(0).choice([-1.0, 1.0], y.shape)
        if (lags := np.asarray(self.correlation)).size > 1 and y.ndim > 2:
            root = fft.fftshift(fft.ifft2(np.sqrt(np.abs(fft.fft2(lags)))).real)
            kernel = (root / np.linalg.norm(root))[(None,) * (y.ndim - 3)][..., None]
            noise = signal.fftconvolve(noise, kernel, "same", axes=(-3, -2))
        return np.asarray(noise * self.deviations(np.clip(y, *self.range_)))

    @closed_form_of("logpdf")
    def noise_variance(self, pilot: Callable[[], Array]) -> Array:
        is_even = not (np.any(self.gain) or np.any(self.curvature))
        return self.deviations(self.means_ if is_even else pilot()) ** 2

    @closed_form_of("logpdf")
    def stabiliser(self, y: Array) -> Stabiliser:
        return replace(
            self._evening(),
            correlation=np.asarray(self.correlation),
            shared=self.shared_,
            components=PrincipalNoise(self.components_, self.kinship_, self.correlations_),
        )

    @closed_form_of("logpdf")
    def approximation(self, sample: Image) -> Sensed:
        halo = stripes.LENGTH // 2 * bool(np.any(self.stripes))
        return Sensed(self, noise=self.stabiliser(sample.values), halo=halo)

    def _evening(self) -> Stabiliser:
        assert self.limits is not None
        # The variance changes fastest at the dark end.
        knots = self.range_[0] + np.linspace(0, 1, 200)[:, None] ** 3 * self._span
        return Stabiliser(
            knots.T, self.deviations(knots).T, limits=self.limits, is_noiseless=self.is_exact_
        )


def _tamed(image: Image) -> Image:
    """Keep a few wild values from setting the range, unless they are all that varies."""
    low, high = np.quantile(image.some_pixels(2**17).astype(float), [0.002, 0.998], axis=0)
    reach = np.where(high > low, 100 * (high - low), np.inf)
    bounds = np.array([low - reach, high + reach]).clip(image.values.min(), image.values.max())
    return replace(image, values=image.values.clip(*bounds.astype(image.values.dtype)))
