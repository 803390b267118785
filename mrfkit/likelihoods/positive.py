"""Noise on quantities that cannot be negative: counts, radar power and MRI magnitudes."""

import math
from typing import ClassVar, Self

import numpy as np
from scipy import optimize, special, stats

from mrfkit.core.component import Array
from mrfkit.core.contracts import closed_form_of
from mrfkit.core.image import Image
from mrfkit.core.sampling import channels_side_by_side
from mrfkit.likelihoods.approximations.pooled import BEYOND, Counts, Looks
from mrfkit.likelihoods.base import Likelihood
from mrfkit.likelihoods.sensor.level import block_noise, by_frequency, small_blocks
from mrfkit.likelihoods.sensor.measure import Blocks


class _Positive(Likelihood):
    least = 0.0
    #: What to do with data that are negative.
    _advice: ClassVar[str]

    def check_values(self, y: Array) -> None:
        """Refuse observations that this noise cannot have made."""
        if y.size and (low := y.min()) < 0:
            raise ValueError(
                f"{type(self).__name__} cannot describe negative values, such as {low:.4g}. "
                f"{self._advice}"
            )

    def class_logpdf(self, y: Array, levels: Array) -> Array:
        self.check_values(y)
        return super().class_logpdf(y, levels)

    def _known(self, name: str) -> float:
        if (value := getattr(self, name)) is None:
            raise ValueError(f"The {name} of {self!r} is unset: give it, or fit an estimator.")
        return float(value)


class Poisson(_Positive):
    """Photon noise: y / gain is a count whose mean is x / gain.

    Parameters
    ----------
    gain : float, optional
        The value of one count. If unset, the data must be multiples of one step, which is taken
        for it. So it is 1 for plain counts.

    Examples
    --------
    >>> from mrfkit import Restorer
    >>> counts = np.random.default_rng(0).poisson(0.2 + np.tri(128))
    >>> rates = Restorer(likelihood=Poisson()).fit_transform(counts)
    >>> print(rates[:20, 60:].mean().round(1), rates[60:, :20].mean().round(1))
    0.2 1.2
    """

    parameter_bounds: ClassVar = {"gain": (0, math.inf)}
    _advice = "For counts with an offset or read noise, use Sensor."

    def __init__(self, gain: float | None = None) -> None:
        self.gain = gain

    def logpdf(self, y: Array, x: Array) -> Array:
        gain = self.gain or 1.0
        # Even a class without light may show a stray count.
        count, mean = y / gain, np.where(x >= 0, np.maximum(x / gain, 1e-9), np.nan)
        is_possible = count >= 0 if self.gain else (count >= 0) & (count == np.rint(count))
        log_mass = special.xlogy(count, mean) - mean - special.gammaln(count + 1)
        return np.where(is_possible, log_mass, -np.inf)

    def guess(self, spread: float) -> dict[str, float]:
        # The gain is read from the values, and not searched for.
        return {name: value for name, value in super().guess(spread).items() if name != "gain"}

    @closed_form_of("logpdf")
    def fit_noise(self, image: Image) -> Self:
        self.check_values(image.values)
        if self.gain is not None:
            return self
        values = np.unique(np.r_[0, image.some_pixels(2**16).ravel()].astype(float))
        if values[-1] < 2**53 and (values == values.round()).all():
            return self.replace(gain=float(np.gcd.reduce(values.astype(np.int64)) or 1))
        step = values[-1] / np.rint(values[-1] / np.diff(values).min())
        if np.abs(values / step - np.rint(values / step)).max() > 0.05 or values[-1] > 1e5 * step:
            raise ValueError(
                "Poisson needs whole counts, or multiples of one step. Give the value of one count "
                "as gain, or use Sensor, which estimates it."
            )
        return self.replace(gain=float(step))

    @closed_form_of("logpdf")
    def approximation(self, sample: Image) -> Counts:
        gain, y = self._known("gain"), sample.pixels()
        mean = max(float(y.mean(dtype=float)), gain / y.size)
        return Counts(self, gain=gain, mean=mean, top=100 * float(y.max()))


class Speckle(_Positive):
    """The speckle of radar or ultrasound power: y is x times Gamma noise of mean 1.

    Parameters
    ----------
    looks : float, optional
        The equivalent number of looks, which is 1 / the noise's variance. Estimated if unset.

    Attributes
    ----------
    correlation_ : 2-D ndarray
        The speckle's autocorrelation in a plane, with lag zero at the centre.

    Examples
    --------
    >>> from mrfkit import Restorer
    >>> power = np.random.default_rng(0).gamma(4, (1 + 9 * np.tri(128)) / 4)
    >>> round(Restorer(likelihood=Speckle()).fit(power).likelihood_.looks)
    4
    """

    parameter_bounds: ClassVar = {"looks": (0, math.inf)}
    _advice = "It needs power, so convert decibels by 10 ** (y / 10), and mark no data by NaN."
    correlation_: Array = np.ones((1, 1))

    def __init__(self, looks: float | None = None) -> None:
        self.looks = looks

    def logpdf(self, y: Array, x: Array) -> Array:
        looks, x = self._known("looks"), np.where(x > 0, x, np.nan)
        # A stored zero is a value too small to store, which the darkest class explains best.
        ratio = np.where(y >= 0, np.maximum(y / x, 1e-30), np.nan)
        norm = looks * math.log(looks) - math.lgamma(looks)
        return np.asarray(norm + (looks - 1) * np.log(ratio) - looks * ratio - np.log(x))

    def guess(self, spread: float) -> dict[str, float]:
        return super().guess(2.0)

    @closed_form_of("logpdf")
    def fit_noise(self, image: Image) -> Self:
        self.check_values(image.values)
        _refuse_decibels(image)
        is_seen = image.valid & (image.values > 0).all(axis=-1)
        if not is_seen.any():
            return self.replace(looks=self.looks or 1.0)
        logs = np.log(np.where(is_seen[..., None], image.values, np.nan))
        (noise,) = Blocks.of(channels_side_by_side(Image.of(logs, image.spacing))).noise
        looks = self.looks or _looks_for(noise.variance)
        return self.replace(looks=looks, correlation_=noise.correlation)

    @closed_form_of("logpdf")
    def approximation(self, sample: Image) -> Looks:
        y = sample.pixels()
        top = float(y.max()) or 1.0
        floor = float(y.min(initial=top, where=y > 0)) / 2
        mean = float(y.mean(dtype=float)) or 1.0
        looks, lags = self._known("looks"), self.correlation_
        return Looks(self, looks=looks, correlation=lags, mean=mean, floor=floor, top=BEYOND * top)


class Rician(_Positive):
    """The noise of an MRI magnitude: y = abs(x + n), for complex Gaussian noise n.

    Parameters
    ----------
    scale : float, optional
        The deviation of each of the two parts of n. Estimated if unset.

    Examples
    --------
    >>> from mrfkit import Restorer
    >>> real, imaginary = np.random.default_rng(0).normal(0, 10, (2, 128, 128))
    >>> magnitude = np.hypot(15 + real, imaginary)
    >>> restored = Restorer(likelihood=Rician(10)).fit_transform(magnitude)
    >>> round(magnitude.mean()), round(restored.mean())
    (19, 15)
    """

    parameter_bounds: ClassVar = {"scale": (0, math.inf)}
    _advice = "It needs magnitudes. For a real or an imaginary part, use Gaussian."

    def __init__(self, scale: float | None = None) -> None:
        self.scale = scale

    def logpdf(self, y: Array, x: Array) -> Array:
        scale = self._known("scale")
        a, b = y / scale, np.where(x >= 0, x / scale, np.nan)
        # A stored zero is a magnitude too small to store.
        log_a = np.log(np.where(a == 0, 1e-3, a))
        return np.asarray(log_a - (a - b) ** 2 / 2 + np.log(special.i0e(a * b)) - math.log(scale))

    @closed_form_of("logpdf")
    def fit_noise(self, image: Image) -> Self:
        self.check_values(image.values)
        return self if self.scale else self.replace(scale=_rician_scale(image))


def _rician_scale(image: Image) -> float:
    """Find the scale that explains the fine detail of the plain blocks, given their power."""
    blocks = small_blocks(image, largest=16)
    if not block_noise(blocks):  # An image without noise still needs a scale to divide by.
        return 1e-4 * (float(image.values.max()) or 1.0)
    axes, unit = tuple(range(1, blocks.ndim)), float(blocks.max())
    blocks = blocks[np.ptp(blocks, axis=axes) > 0] / unit
    waves = by_frequency(blocks)
    coarse, fine = np.split(waves, [waves.shape[1] // 4], axis=1)
    powers, count = np.square(blocks).mean(axis=axes), max(coarse.shape[1], 1)
    shapes, details = coarse.sum(axis=1) / count, fine.mean(axis=1)

    def plain(variances: Array) -> Array:
        """Pick the blocks to which noise could give their shape, or else the plainest."""
        ratios = shapes / (variances + 1e-300)
        return np.asarray(ratios <= max(1 + 3 * np.sqrt(2 / count), np.quantile(ratios, 0.1)))

    def excess(scale: float) -> float:
        variances = scale**2 * _rician_variance(powers / scale**2 - 2)
        return float((details / variances)[plain(variances)].mean()) - 1

    # Signal only adds power, so the darkest blocks bound the scale. Faint signal looks much like
    # more noise, so they are taken for air unless the detail is three standard errors too weak.
    dark = powers[plain(details)]
    dark = dark[dark <= np.quantile(dark, 0.02) * (1 + 6 / np.sqrt(blocks[0].size))]
    most = float(np.sqrt(dark.mean() / 2))
    if excess(most) > -3 * np.sqrt(4 / fine.size) or excess(1e-12 * most) <= 0:
        return unit * most
    return unit * float(optimize.brentq(excess, 1e-12 * most, most, rtol=1e-6, xtol=1e-300))


def _rician_variance(power: Array) -> Array:
    """Give a magnitude's variance at unit scale. A signal's estimated power may be negative."""
    seen = power.clip(0, 1e6)
    mean = np.sqrt(np.pi / 8) * ((2 + seen) * special.i0e(seen / 4) + seen * special.i1e(seen / 4))
    return np.asarray((2 + seen - mean**2) * (1 + power.clip(-1.9, 0) / 2))


def _looks_for(variance: float) -> float:
    """Find the number of looks whose logarithm has this variance."""
    variance = np.clip(variance, 1e-8, 100)
    found = optimize.brentq(lambda t: special.polygamma(1, math.exp(t)) - variance, -4, 20)
    return math.exp(found)


def _refuse_decibels(image: Image) -> None:
    """Speckle has a tail of bright pixels in most blocks, and its logarithm one of dark pixels."""
    blocks = small_blocks(image)
    blocks = blocks.reshape(len(blocks), -1) if blocks.size else np.zeros((0, 1))
    blocks = blocks[np.ptp(blocks, axis=1) > 0]
    if blocks.size >= 2**11 and np.median(stats.skew(blocks / blocks.max(), axis=1)) < -0.2:
        raise ValueError(
            "Speckle cannot describe these data, whose noise leans to the dark side as that of "
            "decibels does. It needs power, so convert decibels by 10 ** (y / 10)."
        )
