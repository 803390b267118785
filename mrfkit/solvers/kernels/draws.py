"""Gibbs sweeps in which many pixels are drawn at once.

Pixels that are not neighbours are independent given the rest. So a row is drawn in interleaved
passes, and blocks of rows in two: first the even blocks, then the odd. Random numbers are hashes of
the pixel's place, so that threads cannot change them.
"""

from functools import partial

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import half_tanh, index, kernel
from mrfkit.core.lattice import Couplings
from mrfkit.core.state import State
from mrfkit.core.threads import in_bands
from mrfkit.solvers.kernels.sweep import Field, exponentiate, gather


def drawn(field: Field, couplings: Couplings, temperature: float, key: int) -> State:
    """Draw each label of a field of hard beliefs anew. Each sweep needs its own `key`."""
    scores, labels = field.rows(field.scores), field.rows(field.labels[None])[0]
    block, n_rows = max(field.reach(couplings), 16), len(labels)
    n_passes = int(np.abs(couplings.offsets[:, -1]).max(initial=0)) + 1
    options = n_passes, np.float32(1 / temperature), np.uint32(key)
    draw = partial(_draw, field.belief, scores, labels, *field.neighbourhood(couplings), *options)
    changed = sum(
        sum(in_bands(partial(draw, block, parity), -(-n_rows // (2 * block)), scores.size))
        for parity in (0, 1)
    )
    return field.state(changed / max(field.evidence.n_active, 1))


@kernel
def _uniform(place: np.uint32, key: np.uint32) -> np.float32:
    """Hash to a number between 0 and 1, by rounds of shifting and multiplying."""
    u = np.uint32
    h = u(place + key)
    h = u(u(h ^ (h >> u(16))) * u(0x85EBCA6B))
    h = u(u(h ^ (h >> u(13)) ^ key) * u(0xC2B2AE35))
    h = u(u(h ^ (h >> u(16))) * u(0x9E3779B1))
    return np.float32((np.float32(np.int32(h >> u(9))) + np.float32(0.5)) * np.float32(2.0**-23))


@kernel
def _draw(
    belief: Array,
    scores: Array,
    labels: Array,
    starts: Array,
    steps: Array,
    weights: Array,
    gains: Array | None,
    support: Array | None,
    n_passes: int,
    coldness: np.float32,
    key: np.uint32,
    block: int,
    parity: int,
    first: int,
    last: int,
) -> int:
    planes, n_rows, width = scores.shape
    total, work = np.empty((planes, width), np.float32), np.empty((2, width), np.float32)
    chances, choice = np.empty(width, np.float32), np.empty(width, labels.dtype)
    turn, active = (np.arange(width) % n_passes).astype(np.int32), np.empty(width, np.bool_)
    along, one, changed = range(index(width)), np.float32(1), 0
    for top in range((2 * first + parity) * block, 2 * last * block, 2 * block):
        for row in range(top, min(top + block, n_rows)):
            start = index(starts[row])
            for x in along:
                chances[x], active[x] = _uniform(np.uint32(start + x), key), labels[row, x] >= 0
            for now in range(n_passes):
                gather(total, scores, belief, row, starts[row], steps, weights, gains, support)
                if planes == 1:
                    for x in along:
                        choice[x] = (
                            half_tanh(coldness * total[0, x]) > chances[x] + chances[x] - one
                        )
                else:
                    total *= coldness
                    exponentiate(total, work, choice, active)
                    for x in along:
                        work[1, x], choice[x] = work[1, x] * chances[x], 0
                    for k in range(planes - 1):
                        for x in along:
                            work[1, x] -= total[k, x]
                            choice[x] += work[1, x] > 0
                count = np.int32(0)
                for x in along:
                    old = labels[row, x]
                    labels[row, x] = new = choice[x] if active[x] & (turn[x] == now) else old
                    count = np.int32(count + np.int32(new != old))
                changed += int(count)
                for k in range(planes):
                    own, other = (1, -one) if planes == 1 else (k, one - one)
                    for x in along:
                        value = one if labels[row, x] == own else other
                        belief[k, start + x] = value if active[x] else one - one
    return changed
