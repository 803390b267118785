"""Minimum cuts on a lattice, by the two search trees of Boykov and Kolmogorov (2004).

Arcs are implicit: arc j of node p leads to p + steps[j], and its reverse is the last but j. Bands
that fit the cache are solved on their own, and then joined with their trees and flow kept.
"""

from itertools import pairwise

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.kernels import index, kernel
from mrfkit.core.threads import each

_BAND = 2**17
_ROOT, _ORPHAN = 254, 255
#: Parents are stored in a byte.
MAX_NEIGHBOURS = 252


def source_side(excess: Array, capacity: Array, steps: Array) -> Array:
    """Mark the smallest source side of a minimum cut. The arguments are used up.

    `excess` (nodes,) is the capacity from the source, or minus that to the sink. `capacity`
    (nodes, arcs) must be zero on arcs that leave the lattice.
    """
    size, reach = len(excess), int(np.abs(steps).max(initial=0))
    tree, parent = np.sign(excess).astype(np.int8), np.full(size, _ROOT, np.uint8)
    stamp, depth = np.zeros(size, np.int64), np.ones(size, np.int32)
    graph = excess, capacity, steps, tree, parent, stamp, depth
    edges = np.linspace(0, size, max(size // max(_BAND, 8 * reach), 1) + 1).astype(int).tolist()

    def solve(band: tuple[int, int]) -> int:
        return _augment(*graph, *band, tree[slice(*band)] != 0, 1)

    clock = max(each(solve, pairwise(edges)))
    seams = np.zeros(size, bool)
    for edge in edges[1:-1]:
        seams[edge - reach : edge + reach] = True
    _augment(*graph, 0, size, seams & (tree != 0), clock + 1)
    return np.asarray(tree > 0)


@kernel
def _augment(
    excess: Array,
    capacity: Array,
    steps: Array,
    tree: Array,
    parent: Array,
    stamp: Array,
    depth: Array,
    low: int,
    high: int,
    queued: Array,
    clock: int,
) -> int:
    """Push flow among the nodes from `low` to `high`, growing the trees from those `queued`.

    `tree` is 1 for the source's, −1 for the sink's and 0 for neither. `depth` is the distance to
    the root as of the time `stamp`.
    """
    last, room = len(steps) - 1, high - low + 1
    active, orphans = np.empty(room, np.int32), np.empty(room, np.int32)
    head = tail = 0
    for i in range(high - low):
        active[tail] = low + i
        tail += queued[i]

    while head != tail:
        p = active[head]
        side, bridge = tree[index(p)], -1
        for j in range(len(steps) if side else 0):
            q = p + steps[j]
            if not low <= q < high:
                continue
            if (capacity[index(p), j] if side > 0 else capacity[index(q), last - j]) <= 0:
                continue
            if tree[index(q)] == -side:
                bridge = j
                break
            is_free = tree[index(q)] == 0
            if is_free or (
                stamp[index(q)] <= stamp[index(p)] and depth[index(q)] > depth[index(p)]
            ):
                tree[index(q)], parent[index(q)] = side, last - j
                stamp[index(q)], depth[index(q)] = stamp[index(p)], depth[index(p)] + 1
            if is_free and not queued[index(q - low)]:
                queued[index(q - low)], active[tail] = True, q
                tail = tail + 1 if tail + 1 < room else 0
        if bridge < 0:
            queued[index(p - low)] = False
            head = head + 1 if head + 1 < room else 0
            continue

        clock += 1
        if side < 0:
            p, bridge = p + steps[bridge], last - bridge
        first, count = 0, _push(excess, capacity, steps, parent, orphans, p, bridge)
        while first != count:
            p = orphans[first]
            first = first + 1 if first + 1 < room else 0
            if _adopt(capacity, steps, tree, parent, stamp, depth, low, high, p, clock):
                continue
            side, tree[index(p)] = tree[index(p)], 0
            for j in range(len(steps)):
                q = p + steps[j]
                if not low <= q < high or tree[index(q)] != side:
                    continue
                spare = capacity[index(q), last - j] if side > 0 else capacity[index(p), j]
                if spare > 0 and not queued[index(q - low)]:
                    queued[index(q - low)], active[tail] = True, q
                    tail = tail + 1 if tail + 1 < room else 0
                if parent[index(q)] == last - j:
                    parent[index(q)], orphans[count] = _ORPHAN, q
                    count = count + 1 if count + 1 < room else 0
    return clock


@kernel
def _push(
    excess: Array, capacity: Array, steps: Array, parent: Array, orphans: Array, p: int, bridge: int
) -> int:
    """Saturate the path through the arc `bridge` of `p`, and count the orphans that this makes."""
    last, q, count = len(steps) - 1, p + steps[bridge], 0
    flow = capacity[index(p), bridge]
    for side in (1, -1):
        node = p if side > 0 else q
        while parent[index(node)] != _ROOT:
            j = np.int64(parent[index(node)])
            above = node + steps[j]
            flow = min(
                flow, capacity[index(above), last - j] if side > 0 else capacity[index(node), j]
            )
            node = above
        flow = min(flow, abs(excess[index(node)]))
    capacity[index(p), bridge] -= flow
    capacity[index(q), last - bridge] += flow
    for side in (1, -1):
        node, upward = (p, flow) if side > 0 else (q, -flow)
        while True:
            j = np.int64(parent[index(node)])
            if j == _ROOT:
                excess[index(node)] -= upward
                above, left = -1, abs(excess[index(node)])
            else:
                above = node + steps[j]
                capacity[index(node), j] += upward
                capacity[index(above), last - j] -= upward
                left = capacity[index(above), last - j] if side > 0 else capacity[index(node), j]
            if left <= 0:
                parent[index(node)], orphans[count] = _ORPHAN, node
                count += 1
            if above < 0:
                break
            node = above
    return count


@kernel
def _adopt(
    capacity: Array,
    steps: Array,
    tree: Array,
    parent: Array,
    stamp: Array,
    depth: Array,
    low: int,
    high: int,
    p: int,
    clock: int,
) -> bool:
    """Give an orphan the neighbour nearest to its tree's root as a parent, if there is one."""
    last, side, best, nearest = len(steps) - 1, tree[index(p)], -1, 2**30
    for j in range(len(steps)):
        q = p + steps[j]
        if not low <= q < high or tree[index(q)] != side:
            continue
        if (capacity[index(q), last - j] if side > 0 else capacity[index(p), j]) <= 0:
            continue
        node, distance = q, 0
        while stamp[index(node)] != clock and parent[index(node)] < _ROOT:
            node, distance = node + steps[parent[index(node)]], distance + 1
        if parent[index(node)] == _ORPHAN:
            continue
        if stamp[index(node)] != clock:
            stamp[index(node)], depth[index(node)] = clock, 1
        distance += depth[index(node)]
        if distance < nearest:
            best, nearest = j, distance
        while stamp[index(q)] != clock:
            stamp[index(q)], depth[index(q)] = clock, distance
            q, distance = q + steps[parent[index(q)]], distance - 1
    if best >= 0:
        parent[index(p)], stamp[index(p)], depth[index(p)] = best, clock, nearest + 1
    return best >= 0
