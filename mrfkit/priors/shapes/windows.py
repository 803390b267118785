"""Posteriors over templates, for many windows at once.

A template's score is a few differences of a window's running sums. The kernels work on a batch of
windows side by side, so that every step is a vector operation.
"""

from dataclasses import dataclass

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import fast_exp, index, kernel
from mrfkit.core.threads import each, in_bands
from mrfkit.priors.shapes.templates import Templates, snake

_LANES = 64
_TASK = 32 * _LANES
#: No one pixel is believed more than this, which also keeps float32 exact enough.
LIMIT = 7.0
#: A window whose pixels all have at least these log-odds for one class is flat. Most of a page is.
_AGREED = 0.5


@dataclass(frozen=True)
class Windows:
    """Square windows, centred on a grid over a stack of planes of log-odds."""

    padded: Array
    size: int
    stride: int
    shape: tuple[int, ...]
    #: How far before the first row and column the grid starts.
    phase: tuple[int, ...]

    @classmethod
    def over(
        cls, planes: Array, size: int, stride: int, phase: tuple[int, ...] = (0, 0)
    ) -> Windows:
        margins = [(0, 0), *((size // 2 + p, size // 2 + stride) for p in phase)]
        padded = np.zeros(np.sum(margins, axis=1) + planes.shape, np.result_type(planes, LIMIT))
        inside = padded[
            tuple(slice(a, a + n) for (a, _), n in zip(margins, planes.shape, strict=True))
        ]

        def fill(first: int, last: int) -> None:
            np.clip(planes[:, first:last], -LIMIT, LIMIT, out=inside[:, first:last])

        in_bands(fill, planes.shape[1], planes.size)
        shape = np.add(planes.shape, (0, *phase))
        return cls(padded, size, stride, tuple(shape), phase)

    def _centres(self, n: int) -> Array:
        return np.arange(0, n + self.stride // 2, self.stride)

    @property
    def origins(self) -> Array:
        """The flat index of each window's first pixel."""
        z, y, x = np.ix_(np.arange(self.shape[0]), *map(self._centres, self.shape[1:]))
        _, height, width = self.padded.shape
        return np.asarray((z * height + y) * width + x).ravel()

    @property
    def steps(self) -> Array:
        """The flat step from a window's first pixel to each of its pixels."""
        rows, columns = np.divmod(snake(self.size), self.size)
        return np.asarray(rows * self.padded.shape[-1] + columns)

    def group_likelihoods(self, templates: Templates, origins: Array) -> Array:
        """Average the likelihood over each group and over its negatives: (windows, groups, 2)."""
        counts = np.bincount(templates.groups)
        log_shares = np.repeat(-np.log(counts[templates.groups, None], dtype=np.float32), 2, axis=1)
        shared = self.padded.ravel(), self.steps, templates.runs, templates.first, log_shares

        signs = _agreement(origins, *shared[:2])
        result, mixed = (
            np.zeros((len(origins), len(counts), 2), np.float32),
            np.flatnonzero(signs == 0),
        )
        # The first group is the template of zeros, and its negative.
        result[signs < 0, 0, 0] = result[signs > 0, 0, 1] = 1

        def task(start: int) -> None:
            some = mixed[start : start + 4 * _LANES]
            result[some] = _by_group(origins[some], *shared, templates.groups, len(counts))

        each(task, range(0, len(mixed), 4 * _LANES))
        return result

    def context(self, templates: Templates, log_shares: Array) -> Array:
        """Give each pixel's probability of being 1 given the others, blended over its windows."""
        taper = np.sin(np.pi * (np.arange(self.size) + 0.5) / self.size).astype(np.float32) ** 2
        weights, origins = np.outer(taper, taper).ravel()[snake(self.size)], self.origins
        shared = self.padded.ravel(), self.steps, templates.runs, templates.first, log_shares
        # Tasks overlap by a window's height, so on a large image they are long.
        length = _TASK * max(len(origins) // (32 * _TASK), 1)
        tasks = np.split(origins, range(length, len(origins), length))
        total = np.zeros(self.padded.size, np.float32)

        def blend(task: Array) -> Array:
            part = np.zeros(task[-1] - task[0] + shared[1].max() + 1, np.float32)
            signs = _agreement(task, *shared[:2])
            _add(part, task[signs > 0] - task[0], shared[1], weights)
            _blend(part, task[0], task[signs == 0], *shared, weights)
            return part

        for task, part in zip(tasks, each(blend, tasks), strict=True):
            total[task[0] : task[0] + len(part)] += part

        def coverage(n: int) -> Array:
            comb = np.bincount(self._centres(n), minlength=n).astype(np.float32)
            return np.convolve(comb, taper)[self.size // 2 :][:n]

        (_, height, width), half = self.shape, self.size // 2
        inside = total.reshape(self.padded.shape)[:, half : half + height, half : half + width]
        rows, columns = coverage(height)[:, None], coverage(width)

        def average(first: int, last: int) -> None:
            inside[:, first:last] /= rows[first:last]
            inside[:, first:last] /= columns

        in_bands(average, height, inside.size)
        return inside[:, self.phase[0] :, self.phase[1] :]


@kernel
def _score(
    scores: Array,
    best: Array,
    own: Array,
    sums: Array,
    origins: Array,
    flat: Array,
    steps: Array,
    runs: Array,
    first: Array,
    log_shares: Array,
) -> None:
    """Fill `scores` with Σ (template − ½) log-odds, and `best` with the largest log-posterior."""
    n, half = len(steps), np.float32(0.5)
    for lane in range(_LANES):
        origin = origins[min(lane, len(origins) - 1)]
        for i in range(n):
            own[i, lane] = flat[index(origin + steps[i])]
    for i in range(n):
        for lane in range(_LANES):
            sums[i + 1, lane] = sums[i, lane] + own[i, lane]
    best[:] = -1e30
    for t in range(len(scores)):
        for lane in range(_LANES):
            scores[t, lane] = -half * sums[n, lane]
        for r in range(index(first[t]), index(first[t + 1]), index(2)):
            a, b, c, d = runs[r, 0], runs[r, 1], runs[r + index(1), 0], runs[r + index(1), 1]
            for lane in range(_LANES):
                scores[t, lane] += sums[b, lane] - sums[a, lane] + sums[d, lane] - sums[c, lane]
        plus, minus = log_shares[t, 0], log_shares[t, 1]
        for lane in range(_LANES):
            best[lane] = max(best[lane], plus + scores[t, lane], minus - scores[t, lane])


@kernel
def _workspace(n_templates: int, n_pixels: int) -> tuple[Array, Array, Array, Array]:
    scores, best = np.empty((n_templates, _LANES), np.float32), np.empty(_LANES, np.float32)
    own = np.empty((n_pixels, _LANES), np.float32)
    return scores, best, own, np.zeros((n_pixels + 1, _LANES), np.float32)


@kernel
def _by_group(
    origins: Array,
    flat: Array,
    steps: Array,
    runs: Array,
    first: Array,
    log_shares: Array,
    groups: Array,
    n_groups: int,
) -> Array:
    scores, best, own, sums = _workspace(len(log_shares), len(steps))
    result = np.empty((len(origins), n_groups, 2), np.float32)
    for start in range(0, len(origins), _LANES):
        batch = origins[start : start + _LANES]
        _score(scores, best, own, sums, batch, flat, steps, runs, first, log_shares)
        total = np.zeros((n_groups, 2, _LANES), np.float32)
        for t in range(len(scores)):
            g, share = index(groups[t]), log_shares[t, 0]
            for lane in range(_LANES):
                total[g, 0, lane] += fast_exp(share + scores[t, lane] - best[lane])
                total[g, 1, lane] += fast_exp(share - scores[t, lane] - best[lane])
        for lane in range(len(batch)):
            for g in range(n_groups):
                result[start + lane, g, 0], result[start + lane, g, 1] = (
                    total[g, 0, lane],
                    total[g, 1, lane],
                )
    return result


@kernel
def _agreement(origins: Array, flat: Array, steps: Array) -> Array:
    """Give the sign of the log-odds on which all of a window's pixels agree, or else zero."""
    signs = np.zeros(len(origins), np.int8)
    for n, origin in enumerate(origins):
        sign, i = 1 if flat[index(origin + steps[0])] > 0 else -1, 0
        while i < len(steps) and sign * flat[index(origin + steps[i])] > _AGREED:
            i += 1
        signs[n] = sign * (i == len(steps))
    return signs


@kernel
def _add(result: Array, origins: Array, steps: Array, weights: Array) -> None:
    for origin in origins:
        for i in range(len(steps)):
            result[index(origin + steps[i])] += weights[i]


@kernel
def _blend(
    result: Array,
    corner: int,
    origins: Array,
    flat: Array,
    steps: Array,
    runs: Array,
    first: Array,
    log_shares: Array,
    weights: Array,
) -> None:
    n, zero, one = len(steps), np.float32(0), np.float32(1)
    scores, best, own, sums = _workspace(len(log_shares), n)
    jumps, (total, ones, lead) = np.empty_like(sums), np.empty((3, _LANES), np.float32)
    for start in range(0, len(origins), _LANES):
        batch = origins[start : start + _LANES]
        _score(scores, best, own, sums, batch, flat, steps, runs, first, log_shares)
        jumps[:], total[:], ones[:] = 0, 0, 0
        for t in range(len(scores)):
            plus, minus, alive = log_shares[t, 0], log_shares[t, 1], np.int32(0)
            for lane in range(_LANES):
                top = max(plus + scores[t, lane], minus - scores[t, lane])
                alive |= np.int32(top - best[lane] > np.float32(-13))
            if not alive:
                continue
            for lane in range(_LANES):
                positive = fast_exp(plus + scores[t, lane] - best[lane])
                negative = fast_exp(minus - scores[t, lane] - best[lane])
                total[lane] += positive + negative
                ones[lane] += negative
                lead[lane] = positive - negative
            for r in range(index(first[t]), index(first[t + 1])):
                a, b = runs[r, 0], runs[r, 1]
                for lane in range(_LANES):
                    jumps[a, lane] += lead[lane]
                for lane in range(_LANES):
                    jumps[b, lane] -= lead[lane]
        for i in range(n):
            for lane in range(_LANES):
                ones[lane] += jumps[i, lane]
                # Divide the pixel's own evidence out of its posterior.
                h, odds = own[i, lane], fast_exp(-abs(own[i, lane]))
                one_side = max(ones[lane], zero) * (odds if h > 0 else one)
                other_side = max(total[lane] - ones[lane], zero) * (one if h > 0 else odds)
                own[i, lane] = weights[i] * one_side / (one_side + other_side)
        for lane in range(len(batch)):
            origin = batch[lane] - corner
            for i in range(n):
                result[index(origin + steps[i])] += own[i, lane]
