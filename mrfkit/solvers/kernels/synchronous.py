"""Synchronous mean-field sweeps, several to a pass over memory.

A row can take its next sweep as soon as the rows around it have taken this one. So a batch of
sweeps moves down a band together while its rows are in the cache. Each sweep stops a little
further from the band's ends, and the wedges left between bands are filled in afterwards.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import half_tanh, index, kernel
from mrfkit.core.lattice import Couplings
from mrfkit.core.state import State
from mrfkit.core.threads import in_bands
from mrfkit.solvers.kernels.sweep import (
    Field,
    Neighbourhood,
    exponentiate,
    gather,
    group,
    weighted_sum,
)

_BATCH = 5
# Above this size, the extra arrays of a batch would cost more than it saves.
_MAX_BATCHED = 2**23
# Changes are added up as integers, so that the split into bands cannot alter the sum.
_TICKS = 2**20


def sweeps(field: Field, couplings: Couplings, count: int | None = None) -> Iterator[State]:
    """Yield the state after each of `count` sweeps, or without end, and leave it in `field`."""
    batch = count or (_BATCH if field.belief.size <= _MAX_BATCHED else 1)
    labels = np.empty((batch, *field.labels.shape), field.labels.dtype)
    spare = [np.zeros(field.belief.shape, np.float32) for _ in range(min(batch, 2))]

    advance = partial(_advance, field, field.neighbourhood(couplings), field.reach(couplings))

    def replay(origin: Array, done: int) -> Array:
        # A batch keeps only its last beliefs. Others are wanted once, if a run stops there.
        fresh = [np.zeros(origin.shape, np.float32) for _ in range(2)]
        advance(origin, fresh, np.empty_like(labels[:done]))
        return field.layout.inside(fresh[(done - 1) % 2])

    while True:
        origin, last = field.belief, (batch - 1) % 2
        changes = advance(origin, spare, labels)
        field.belief, field.labels = spare[last], labels[-1]
        for done in range(1, batch):
            yield State(labels[done - 1], changes[done - 1], partial(replay, origin, done))
        yield field.state(changes[-1])
        if count:
            return
        spare[last] = origin


def _advance(
    field: Field,
    neighbourhood: Neighbourhood,
    reach: int,
    origin: Array,
    spare: list[Array],
    labels: Array,
) -> list[float]:
    """Sweep once for each plane of `labels`, from `origin` into the `spare` arrays by turns."""
    scores = field.rows(field.scores)
    n_rows = scores.shape[1]
    block = max(2 * (len(labels) - 1) * reach, 1)
    arrays = (
        origin,
        spare[0],
        spare[-1],
        scores,
        field.rows(field.evidence.active[None])[0],
        field.occupied,
    )
    run = partial(_wavefront, *arrays, field.rows(labels), *neighbourhood, reach)

    def band(first: int, last: int) -> tuple[int, Array]:
        top, bottom = first * block, n_rows if last >= n_rows // block else last * block
        return top, run(top, bottom, reach * (top > 0), -reach * (bottom < n_rows))

    bands = in_bands(band, max(n_rows // block, 1), scores.size * len(labels))
    changes = [change for _, change in bands] + [run(t, t, -reach, reach) for t, _ in bands[1:]]
    return list((np.sum(changes, axis=0) / (2 * _TICKS * max(field.evidence.n_active, 1))).tolist())


@kernel
def _wavefront(
    origin: Array,
    even: Array,
    odd: Array,
    scores: Array,
    active: Array,
    occupied: Array,
    labels: Array,
    starts: Array,
    steps: Array,
    weights: Array,
    gains: Array | None,
    support: Array | None,
    reach: int,
    top: int,
    bottom: int,
    top_slope: int,
    bottom_slope: int,
) -> Array:
    planes, _, width = scores.shape
    total, work = np.empty((planes, width), np.float32), np.empty((2, width), np.float32)
    changes = np.zeros(len(labels), np.int64)
    for front in range(top, bottom + 2 * len(labels) * reach):
        for sweep in range(len(labels)):
            row = front - sweep * reach
            if not top + sweep * top_slope <= row < bottom + sweep * bottom_slope:
                continue
            old = origin if sweep == 0 else even if sweep % 2 else odd
            new = odd if sweep % 2 else even
            start, change, zero = index(starts[row]), np.float32(0), np.float32(0)
            if not occupied[row]:
                labels[sweep, row] = -1
                continue
            if planes == 1 and gains is None and len(steps) == 8:
                # The usual case needs no sum in memory, so loads overlap the arithmetic.
                near = group(starts[row], steps, weights, 0)
                for x in range(index(width)):
                    value = half_tanh(scores[0, row, x] + weighted_sum(old, 0, x, near))
                    new[0, start + x] = value if active[row, x] else zero
            else:
                gather(total, scores, old, row, starts[row], steps, weights, gains, support)
                for x in range(index(width if planes == 1 else 0)):
                    new[0, start + x] = half_tanh(total[0, x]) if active[row, x] else zero
            if planes == 1:
                for x in range(index(width)):
                    value = new[0, start + x]
                    change += abs(value - old[0, start + x])
                    labels[sweep, row, x] = np.int8(value > 0) if active[row, x] else np.int8(-1)
            else:
                exponentiate(total, work, labels[sweep, row], active[row])
                for k in range(planes):
                    for x in range(index(width)):
                        value = total[k, x] / work[1, x] if active[row, x] else zero
                        change += abs(value - old[k, start + x])
                        new[k, start + x] = value
            changes[sweep] += np.int64(change * _TICKS)
    return changes
