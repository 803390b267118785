"""The local update that ICM and ICE share: add up the neighbours' beliefs, then decide."""

import numpy as np

from mrfkit.component import Array
from mrfkit.compute import fast_exp, in_bands, kernel
from mrfkit.lattice import Couplings, Padded
from mrfkit.problems import Evidence, State


class Field:
    """Beliefs on a padded lattice. They are zero in the margin and at inactive pixels."""

    def __init__(self, evidence: Evidence, offsets: Array, start: State | None, hard: bool) -> None:
        self._evidence, self._hard = evidence, hard
        self._layout = Padded(evidence.shape, offsets)
        self._belief = np.zeros((len(evidence.scores), self._layout.size), np.float32)
        self._spare: Array | None = None
        self._labels = evidence.active.astype(np.min_scalar_type(-evidence.n_classes))
        self._labels -= 1
        if start is None:
            # With no pull from the neighbours, a sweep is the pointwise rule.
            self.sweep(Couplings(offsets, np.zeros(len(offsets))), synchronous=not hard)
        else:
            self._labels[:] = np.where(evidence.active, np.maximum(start.estimate, 0), -1)
            known = State(self._labels) if hard else start
            inside = self._layout.inside(self._belief)
            np.multiply(known.beliefs(evidence.n_classes), evidence.active, out=inside)

    def state(self, change: float = np.inf) -> State:
        return State(self._labels, change, self._layout.inside(self._belief))

    def sweep(self, couplings: Couplings, synchronous: bool, scores: Array | None = None) -> State:
        """Update every pixel: all at once, or one by one in raster order."""
        rows = len(self._layout.starts), self._evidence.shape[-1]
        scores = (self._evidence.scores if scores is None else scores).reshape(-1, *rows)
        gains = None if couplings.gains is None else couplings.gains.reshape(-1, *rows)
        shared = (
            scores,
            self._labels.reshape(rows),
            self._layout.starts,
            self._layout.steps,
            couplings.weights.astype(np.float32),
            gains,
        )
        if not synchronous:
            offsets = couplings.offsets
            behind = np.flatnonzero(~offsets[:, :-1].any(axis=1) & (offsets[:, -1] < 0))
            return self.state(_in_raster_order(self._belief, *shared, behind, self._hard))
        old = self._belief
        new = np.zeros(old.shape, old.dtype) if self._spare is None else self._spare
        changes = in_bands(lambda a, b: _all_at_once(old, new, *shared, a, b), rows[0], scores.size)
        self._belief, self._spare = new, old
        return self.state(max(changes))


@kernel
def _gather(
    total: Array,
    belief: Array,
    row: int,
    start: int,
    steps: Array,
    weights: Array,
    gains: Array | None,
) -> None:
    """Add up the weighted beliefs of the neighbours of each pixel in a row."""
    width = total.shape[1]
    for plane in range(len(total)):
        out, source = total[plane], belief[plane]
        for x in range(width):
            out[x] = 0
        done = 0
        # Four neighbours a pass keep the sum in a register.
        while gains is None and done + 4 <= len(steps):
            a, b = source[start + steps[done] :], source[start + steps[done + 1] :]
            c, d = source[start + steps[done + 2] :], source[start + steps[done + 3] :]
            wa, wb, wc, wd = weights[done], weights[done + 1], weights[done + 2], weights[done + 3]
            for x in range(width):
                out[x] += wa * a[x] + wb * b[x] + wc * c[x] + wd * d[x]
            done += 4
        for j in range(done, len(steps)):
            a, wa = source[start + steps[j] :], weights[j]
            for x in range(width):
                out[x] += wa * a[x] if gains is None else wa * a[x] * gains[j, row, x]


@kernel
def _magnetisation(log_odds: np.float32) -> np.float32:
    """Return 2p − 1, which is tanh(log_odds / 2)."""
    one, odds = np.float32(1), fast_exp(-abs(log_odds))
    return np.float32(np.copysign((one - odds) / (one + odds), log_odds))


@kernel
def _all_at_once(
    old: Array,
    new: Array,
    scores: Array,
    labels: Array,
    starts: Array,
    steps: Array,
    weights: Array,
    gains: Array | None,
    first: int,
    last: int,
) -> float:
    planes, _, width = scores.shape
    total = np.empty((planes, width), np.float32)
    best, norm = np.empty(width, np.float32), np.empty(width, np.float32)
    change = np.zeros(width, np.float32)
    zero = np.float32(0)
    for row in range(first, last):
        start, label = starts[row], labels[row]
        _gather(total, old, row, start, steps, weights, gains)
        if planes == 1:
            before, after, own, pull = old[0, start:], new[0, start:], scores[0, row], total[0]
            for x in range(width):
                pull[x] += own[x]
                label[x] = label[x] if label[x] < 0 else pull[x] > 0
            for x in range(width):
                value = _magnetisation(pull[x]) if label[x] >= 0 else zero
                change[x] = max(change[x], abs(value - before[x]))
                after[x] = value
            continue
        for k in range(planes):
            own, pull = scores[k, row], total[k]
            for x in range(width):
                pull[x] += own[x]
                leads = (k == 0) | (pull[x] > best[x])
                best[x] = pull[x] if leads else best[x]
                label[x] = k if leads & (label[x] >= 0) else label[x]
        norm[:] = 0
        for k in range(planes):
            pull = total[k]
            for x in range(width):
                pull[x] = fast_exp(pull[x] - best[x])
                norm[x] += pull[x]
        for k in range(planes):
            before, after, pull = old[k, start:], new[k, start:], total[k]
            for x in range(width):
                value = pull[x] / norm[x] if label[x] >= 0 else zero
                change[x] = max(change[x], abs(value - before[x]))
                after[x] = value
    return float(change.max() / (2 if planes == 1 else 1))


@kernel
def _in_raster_order(
    belief: Array,
    scores: Array,
    labels: Array,
    starts: Array,
    steps: Array,
    weights: Array,
    gains: Array | None,
    behind: Array,
    hard: bool,
) -> float:
    planes, n_rows, width = scores.shape
    total, value = np.empty((planes, width), np.float32), np.empty(planes, np.float32)
    change = 0.0
    for row in range(n_rows):
        _gather(total, belief, row, starts[row], steps, weights, gains)
        for x in range(width):
            if labels[row, x] < 0:
                continue
            label = 0
            for k in range(planes):
                value[k] = total[k, x] + scores[k, row, x]
                label = k if value[k] > value[label] else label
            if planes == 1:
                label = int(value[0] > 0)
                value[0] = 2 * label - 1 if hard else _magnetisation(value[0])
            else:
                best, norm = value[label], 0.0
                for k in range(planes):
                    value[k] = (k == label) if hard else fast_exp(value[k] - best)
                    norm += value[k]
                for k in range(planes):
                    value[k] /= norm
            labels[row, x] = label
            for k in range(planes):
                step = value[k] - belief[k, starts[row] + x]
                if step == 0:
                    continue
                belief[k, starts[row] + x] = value[k]
                change = max(change, abs(step))
                # The rest of the row was added up before this pixel changed.
                for j in behind:
                    ahead = x - steps[j]
                    if ahead < width:
                        gain = 1.0 if gains is None else gains[j, row, ahead]
                        total[k, ahead] += weights[j] * gain * step
    return change / (2 if planes == 1 else 1)
