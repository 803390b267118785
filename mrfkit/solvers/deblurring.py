"""Half-quadratic rounds under a blur, after Zhang et al. (2021)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.state import State
from mrfkit.likelihoods.approximations.stabiliser import Stabiliser
from mrfkit.likelihoods.blur.blurred import Blurred
from mrfkit.solvers.deconvolution import nearest, wiener

#: From stabilised channels, their noise, and its deviation, to a draft of the restored ones.
Denoise = Callable[[Array, Stabiliser, float], Array]

# The next four did best on simulated blurs of Kodak pictures and generated scenes. Only the
# margin matters much: too little leaves noise, which the next round amplifies.
#: The weight of the last estimate against the data: in the first round, times the contrast
#: squared, and in the last.
_FIRST, _LAST = 0.05, 0.33
#: The denoiser is told of this much more noise than there is, since blur is left as well.
_MARGIN = 1.15
#: How far the noise that it is told of lies from the peak of its spectrum towards the mean.
_TOWARDS_MEAN = 0.3
#: Each round goes on by this share of the last one's change.
MOMENTUM = 0.4
#: What a contrast of 1 adds to every weight. So little light is far from Gaussian.
#: It falls with the sixth power, to be gone by a contrast of 3.
_FAINT = 0.7
#: What is clipped may be wrong by these shares of the range, in the first round and the last.
_GLARE = 1.0, 0.03
#: The first scene has at least this share of the light of a smoothed image.
_LIT = 0.3
#: Another round would gain 0.02 dB.
_ROUNDS = 12
#: No kernel is known well enough to believe a greater contrast, in deviations of the noise.
_MOST_CONTRAST = 125
#: How far beyond the frame the prior is applied, in a plane and in a volume.
_BEYOND = 12, 4
#: Drafts leave a pattern on their grid of cliques, so each round moves that by so many pixels.
_SHIFTS = (0, 0, 2), (2, 2, 0), (1, 3, 1), (3, 1, 3), (0, 2, 0), (2, 0, 2), (1, 1, 3), (3, 3, 1)


class Round(NamedTuple):
    """The weight of the last estimate against the data, and what the denoiser then does."""

    ratio: float
    deviation: float
    shifts: tuple[int, ...]


def schedule(power: Array, contrast: float) -> list[Round]:
    """Plan for a kernel's power spectrum, and a contrast in deviations of the noise."""
    plan = []
    ratios = np.geomspace(_FIRST / contrast**2, _LAST, _ROUNDS) + _FAINT / contrast**6
    for n, ratio in enumerate(ratios.tolist()):
        noise = power / (power + ratio) ** 2
        variance = noise.max() ** (1 - _TOWARDS_MEAN) * noise.mean() ** _TOWARDS_MEAN
        plan.append(Round(ratio, _MARGIN * float(variance) ** 0.5, _SHIFTS[n % len(_SHIFTS)]))
    return plan


@dataclass(frozen=True)
class Deblurring:
    """Alternates between the scene that is `nearest` to the data and a denoiser.

    The first steps trust the data most, and so amplify the noise most. The denoiser works where
    the `noise` is even, and the step counts a change in the same units.
    """

    data: Blurred
    noise: Stabiliser
    denoise: Denoise

    def rounds(self, contrast: float, excess: float) -> Iterator[State]:
        """Yield each round's estimate, for an image of this contrast in deviations of its noise.

        The noise is taken to be stronger than its model by at least the factor `excess`.
        """
        data, blur = self.data, self.data.blur
        unit = max(contrast / _MOST_CONTRAST, excess, 1)
        plan = schedule(blur.power, max(contrast / unit, 1))
        x = self._first(unit)
        guess = x.copy()
        for this, doubt in zip(plan, np.geomspace(*_GLARE, len(plan)), strict=True):
            spread = np.square(data.deviations(self.noise, x)) / np.float32(this.ratio)
            y, variance = data.around(blur(x))
            variance += data.glare(x, doubt) / unit**2
            stepped = nearest(blur, y, variance, guess, spread, data.floor, this.ratio)
            del spread, y, variance
            told = this._replace(deviation=unit * this.deviation)
            self._denoise(stepped, x, told)
            for clipped in data.clipped:
                clipped.hold(stepped)
            guess, x = stepped + np.float32(MOMENTUM) * (stepped - x), stepped
            if this is not plan[-1]:
                yield data.state(x)
        yield replace(data.state(data.with_totals(x)), change=0.0)

    def _first(self, unit: float) -> Array:
        data, smooth = self.data, self.data.start()
        y, variance = data.around(data.pilot)
        variance = variance * np.float32(unit**2) + data.glare(smooth, _GLARE[0])
        # A scene that rings down to no light would have no noise there, and could not rise again.
        return np.maximum(wiener(data.blur, y, variance), data.floor + _LIT * (smooth - data.floor))

    def _denoise(self, stepped: Array, before: Array, this: Round) -> None:
        """Denoise a scene in place, in and around the frame."""
        data, beyond = self.data, _BEYOND[stepped.ndim > 3]
        near = tuple(slice(max(s.start - beyond, 0), s.stop + beyond) for s in data.blur.frame)
        # A logarithm would blow up a step down towards zero, so such steps follow its tangent.
        down = np.minimum(stepped[near] - before[near], 0)
        channels = self.noise.forward(data.plain(stepped[near] - down))
        channels += np.moveaxis(down / data.deviations(self.noise, before[near]), -1, 0)
        shifts = [0, *(s * (n > 1) for s, n in zip(this.shifts, down.shape[:-1], strict=False))]
        channels = np.pad(channels, [(shift, 0) for shift in shifts], "symmetric")
        channels = self.denoise(channels, self.noise, this.deviation)
        channels = channels[tuple(slice(shift, None) for shift in shifts)]
        values = data.scaled(self.noise.backward(channels, data.image.values.dtype))
        stepped[near] = np.maximum(values, data.floor)
