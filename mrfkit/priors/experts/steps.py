"""Half-quadratic steps under a field of experts, and their gradients.

Everything is in units of the noise. With P cutting out every other 8×8 clique, a step is

    z = x + μ (y − x)                     a step of size μ towards the data
    r = P(z) A                            the filters' responses
    s = max(f(r) W + s U + c, 0)          each clique's latent state, carried from step to step
    x = z − Pᵀ((g(s V + b) ψ(r)) B) / 16  each expert pushes, as hard as its gate g allows

ψ is the influence function of a Cauchy expert, so no step can move a pixel far. f is a bounded
measure of |r| against the noise that its filter lets through. Guided weights have one more matrix,
through which the state also sees the cosine transform of the same clique in a restored channel.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from mrfkit.core.component import Array
from mrfkit.core.kernels import half_tanh, kernel

SIDE, STRIDE = 8, 2
#: Twice the stride takes a quarter of the time.
DRAFT_STRIDE = 2 * STRIDE
WIDTH = SIDE * SIDE
SHARE = np.float32(STRIDE**2 / WIDTH)
KNEE, TAIL, SHARPNESS = np.float32(3), np.float32(1 / 12), np.float32(4)
#: The sensitivity to a guide, whose noise is gone.
HINTED = np.float32(1.5)


@dataclass(frozen=True)
class Weights:
    """For each step: matrices A, W, U, V, B and perhaps G; vectors c, b; μ; a clique's spacing."""

    matrices: Array
    vectors: Array
    step_sizes: Array
    dilations: Array

    @property
    def learned(self) -> tuple[Array, Array, Array]:
        return self.matrices, self.vectors, self.step_sizes

    def sensitivities(self, correlation: Array) -> Array:
        """Give 1 / each filter's gain on noise of this autocorrelation, relative to white noise."""
        filters = self.matrices[:, 0]
        covariances = np.array([covariance(correlation, d) for d in self.dilations])
        gains = (filters * (covariances @ filters)).sum(axis=1) / (filters**2).sum(axis=1)
        return np.asarray(np.maximum(gains, 0.01) ** -0.5, np.float32)


def covariance(correlation: Array, dilation: int) -> Array:
    """Give the covariance of a clique's pixels, under noise of this autocorrelation."""
    centre, place = np.array(correlation.shape) // 2, np.indices((SIDE, SIDE)).reshape(2, -1)
    lags = dilation * (place[:, :, None] - place[:, None]) + centre[:, None, None] + 1
    padded = np.pad(correlation, 1)
    return np.asarray(padded.flat[np.ravel_multi_index(tuple(lags), padded.shape, "clip")])


def places(shape: tuple[int, ...], dilation: int, stride: int = STRIDE) -> list[Array]:
    """Index the rows, and the columns, of each clique. The image is mirrored at its borders."""
    tables = []
    for n in shape[-2:]:
        spots = (
            np.arange(0, n + stride - 1, stride)[:, None]
            + dilation * np.arange(SIDE)
            - (7 * dilation + 1) // 2
        )
        folded = spots % (2 * n)
        tables.append(np.minimum(folded, 2 * n - 1 - folded).astype(np.uint32))
    return tables


def cosines() -> Array:
    """Return the filters of a clique's cosine transform as columns, with zero for the mean's."""
    line = fft.dct(np.eye(SIDE), norm="ortho")
    return np.asarray(np.kron(line, line) * (np.arange(WIDTH) > 0), np.float32)


def hints_from(guide: Array, stride: int = STRIDE) -> Array:
    """Describe each clique of restored planes (n, height, width), for guided weights."""
    return _strengths(
        _cut(guide, *places(guide.shape, 1, stride)) @ cosines(), np.full(WIDTH, HINTED)
    )


def descend(
    weights: Weights,
    y: Array,
    sensitivities: Array,
    tape: list[tuple[Array, ...]] | None = None,
    hints: Array | None = None,
    stride: int = STRIDE,
) -> Array:
    """Restore planes (n, height, width). A `tape` collects what `gradient` needs."""
    x, state = y, None
    for (A, W, U, V, B, *G), (c, b), mu, dilation, sensitivity in zip(
        *weights.learned, weights.dilations, sensitivities, strict=True
    ):
        rows, columns = places(y.shape, dilation, stride)
        z = x + mu * (y - x)
        cliques = _cut(z, rows, columns)
        responses = cliques @ A
        strengths = _strengths(responses, sensitivity)
        before, state = state, strengths @ W
        if before is not None:
            state += before @ U
        if G:
            state += hints @ G[0]
        _rectify(state, c)
        gates = state @ V
        pushes = _push(gates, b, responses, sensitivity)
        if tape is not None:
            tape.append((x, cliques, responses, strengths, state, gates, pushes))
        x = _spread(z, pushes @ (-(stride**2 / WIDTH) * B), rows, columns)
    return x


def gradient(
    weights: Weights,
    y: Array,
    sensitivities: Array,
    tape: list[tuple[Array, ...]],
    slope: Array,
    stride: int = STRIDE,
) -> list[Array]:
    """Carry the `slope` of a loss in the result of `descend` back to the learned weights, and y."""
    matrices, vectors, step_sizes = (np.zeros_like(part) for part in weights.learned)
    d_state, d_y = np.zeros_like(tape[0][4]), np.zeros_like(y)
    for t in reversed(range(len(tape))):
        (A, W, U, V, B), (x, cliques, responses, strengths, state, gates, pushes) = (
            weights.matrices[t],
            tape[t],
        )
        rows, columns = places(y.shape, weights.dilations[t], stride)
        d_cliques = _cut(-(stride**2 / WIDTH) * slope, rows, columns)
        d_responses = d_cliques @ B.T
        d_gates = _unpush(d_responses, gates, responses, sensitivities[t], vectors[t, 1])
        d_state += d_gates @ V.T
        _unrectify(d_state, state, vectors[t, 0])
        _add_strengths(d_responses, d_state @ W.T, responses, sensitivities[t])
        matrices[t, 0], matrices[t, 1] = cliques.T @ d_responses, strengths.T @ d_state
        matrices[t, 3], matrices[t, 4] = state.T @ d_gates, pushes.T @ d_cliques
        slope = _spread(slope.copy(), d_responses @ A.T, rows, columns)
        if t:
            matrices[t, 2], d_state = tape[t - 1][4].T @ d_state, d_state @ U.T
            d_y += weights.step_sizes[t] * slope
            step_sizes[t], slope = np.sum(slope * (y - x)), (1 - weights.step_sizes[t]) * slope
    return [matrices, vectors, step_sizes, d_y + slope]


@kernel
def _cut(planes: Array, rows: Array, columns: Array) -> Array:
    out, m = np.empty((len(planes) * len(rows) * len(columns), WIDTH), np.float32), 0
    for n in range(len(planes)):
        for i in range(len(rows)):
            for j in range(len(columns)):
                for a in range(SIDE):
                    for b in range(SIDE):
                        out[m, a * SIDE + b] = planes[n, rows[i, a], columns[j, b]]
                m += 1
    return out


@kernel
def _spread(planes: Array, cliques: Array, rows: Array, columns: Array) -> Array:
    m = 0
    for n in range(len(planes)):
        for i in range(len(rows)):
            for j in range(len(columns)):
                for a in range(SIDE):
                    for b in range(SIDE):
                        planes[n, rows[i, a], columns[j, b]] += cliques[m, a * SIDE + b]
                m += 1
    return planes


@kernel
def _strengths(responses: Array, sensitivity: Array) -> Array:
    out = np.empty_like(responses)
    for m in range(len(out)):
        for k in range(WIDTH):
            size = abs(responses[m, k]) * sensitivity[k]
            out[m, k] = (size + size) / (size + KNEE)
    return out


@kernel
def _add_strengths(
    d_responses: Array, d_strengths: Array, responses: Array, sensitivity: Array
) -> None:
    for m in range(len(responses)):
        for k in range(WIDTH):
            below = abs(responses[m, k]) * sensitivity[k] + KNEE
            signed = np.copysign(sensitivity[k], responses[m, k])
            d_responses[m, k] += d_strengths[m, k] * signed * (KNEE + KNEE) / (below * below)


@kernel
def _rectify(state: Array, bias: Array) -> None:
    for m in range(len(state)):
        for k in range(WIDTH):
            state[m, k] = max(state[m, k] + bias[k], np.float32(0))


@kernel
def _unrectify(d_state: Array, state: Array, d_bias: Array) -> None:
    for m in range(len(state)):
        for k in range(WIDTH):
            d_state[m, k] = d_state[m, k] if state[m, k] > 0 else np.float32(0)
            d_bias[k] += d_state[m, k]


@kernel
def _push(gates: Array, bias: Array, responses: Array, sensitivity: Array) -> Array:
    """Turn `gates` into their openings, and return each expert's push."""
    out, one = np.empty_like(responses), np.float32(1)
    for m in range(len(out)):
        for k in range(WIDTH):
            gates[m, k] = np.float32(0.5) * (one + half_tanh(SHARPNESS * (gates[m, k] + bias[k])))
            far = responses[m, k] * sensitivity[k] * TAIL
            out[m, k] = gates[m, k] * responses[m, k] / (one + far * far)
    return out


@kernel
def _unpush(
    slopes: Array, gates: Array, responses: Array, sensitivity: Array, d_bias: Array
) -> Array:
    """Turn `slopes` in the pushes into slopes in the responses, and return those in the gates."""
    out, one = np.empty_like(responses), np.float32(1)
    for m in range(len(out)):
        for k in range(WIDTH):
            far, gate = responses[m, k] * sensitivity[k] * TAIL, gates[m, k]
            damping = one / (one + far * far)
            out[m, k] = slopes[m, k] * responses[m, k] * damping * SHARPNESS * gate * (one - gate)
            slopes[m, k] *= gate * (one - far * far) * damping * damping
            d_bias[k] += out[m, k]
    return out
