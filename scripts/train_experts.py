"""Train the weights that `Experts` ships with: plain and guided, for white and coloured noise.

python scripts/train_experts.py KODAK WHITE
python scripts/train_experts.py KODAK mrfkit/priors/experts --start WHITE --coloured
"""

from functools import partial

import jax
import learning
import numpy as np
from jax import numpy as jnp
from simulation import restorations, scenes
from simulation.restorations import DILATIONS

from mrfkit.priors.experts import steps, storage
from mrfkit.priors.experts.steps import WIDTH, Weights

NAMES, CROP = ("photographs", "colours"), 96
#: Where each pixel of each clique lies in a crop, at each dilation.
CLIQUES = {
    dilation: (CROP * rows[:, None, :, None] + columns[:, None]).reshape(-1, WIDTH).astype(np.int32)
    for dilation in DILATIONS
    for rows, columns in [steps.places((CROP, CROP), dilation)]
}


def untrained(rng, is_guided):
    """Start from shrinking the cosine transform of each clique."""
    count, same, cosines = len(DILATIONS), np.eye(WIDTH), steps.cosines()
    matrices = [cosines, same, 0 * same, -2 * same, cosines.T] + [0 * same] * is_guided
    matrices = rng.normal(np.tile(matrices, (count, 1, 1, 1)), 0.005)
    vectors = np.zeros((count, 2, WIDTH))
    vectors[:, 1], vectors[0, 1] = -0.2, 1.6
    return matrices, vectors, np.full(count, 0.1)


def centred(matrices):
    """Keep the filters blind to a constant, so that an image's zero cannot matter."""
    matrices = jnp.asarray(matrices)
    matrices = matrices.at[:, 0].add(-matrices[:, 0].mean(axis=1, keepdims=True))
    return matrices.at[:, 4].add(-matrices[:, 4].mean(axis=2, keepdims=True))


def narrow(array):
    """Halve the precision on a GPU, whose speed is that of its memory."""
    return array.astype(jnp.bfloat16 if jax.default_backend() == "gpu" else np.float32)


def cut(planes, dilation):
    cliques = planes[:, CLIQUES[dilation]]
    return narrow(cliques - cliques.mean(axis=-1, keepdims=True))


def strengths(responses):
    return narrow(2 * abs(responses) / (abs(responses) + steps.KNEE))


def descend(white, change, y, shares, covariances, hints=None):
    """Do what `steps.descend` does to flattened crops, with a blend of weights for each."""
    white, change = ((centred(matrices), *rest) for matrices, *rest in (white, change))
    x, state = y, None
    for t, dilation in enumerate(DILATIONS):
        matrices, vectors, mu = (
            a[t] + shares.reshape(-1, *[1] * a[t].ndim) * b[t]
            for a, b in zip(white, change, strict=True)
        )
        filters, covariance = matrices[:, 0], covariances[:, sorted(CLIQUES).index(dilation)]
        gains = (filters * (covariance @ filters)).sum(axis=1) / (filters**2).sum(axis=1)
        A, W, U, V, B, *G = narrow(matrices).swapaxes(0, 1)
        z = x + mu[:, None] * (y - x)
        responses = cut(z, dilation) @ A
        felt = responses * jnp.maximum(gains, 0.01)[:, None] ** -0.5
        state = strengths(felt) @ W + (state @ U if t else 0) + (hints @ G[0] if G else 0)
        state = narrow(jax.nn.relu(state + vectors[:, :1]))
        gates = jax.nn.sigmoid(steps.SHARPNESS * (state @ V + vectors[:, 1:]))
        pushes = narrow(gates * responses / (1 + (felt * steps.TAIL) ** 2))
        x = z.at[:, CLIQUES[dilation]].add(-steps.SHARE * (pushes @ B).astype(np.float32))
    return x


def cropped(planes, key):
    """Cut, mirror and negate the planes of an example at random."""
    corner, turns = jax.random.split(key)
    top, left = jax.random.randint(corner, (2,), 0, scenes.SIDE - CROP + 1)
    crop = jax.lax.dynamic_slice(planes, (0, 0, top, left), (2, 2, CROP, CROP)).astype(np.float32)
    is_turned, is_negated = jax.random.bernoulli(turns, np.array([0.5, 0.2]))
    crop = crop.reshape(2, 2, -1)
    return jnp.where(is_turned, crop[..., ::-1], crop) * (1 - 2 * is_negated)


def loss(whites, changes, examples, key):
    planes, peaks, covariances = (examples[name] for name in ("planes", "peaks", "covariances"))
    crops = jax.vmap(cropped)(planes, jax.random.split(key, len(planes)))
    hints, parts = None, []
    # The guided weights matter less, and see only half of the batch.
    for c, count in enumerate((len(crops), len(crops) // 2)):
        (x, y), peak = crops[:count, c].swapaxes(0, 1), peaks[:count, c]
        restored = descend(whites[c], changes[c], y, 1 - 1 / peak, covariances[:count, c], hints)
        # Flat crops can be restored almost perfectly, and must not outweigh the rest.
        parts.append(jnp.log(peak * jnp.square(restored - x).mean(axis=1) + 0.1).mean())
        guides = jax.lax.stop_gradient(restored[: count // 2])
        hints = strengths(steps.HINTED * (cut(guides, 1) @ steps.cosines()))
    return sum(parts), jnp.stack(parts)


def start_from(folder, rng):
    """Give each network's weights for white noise, and their change with coloured noise."""
    networks = []
    for is_guided, name in enumerate(NAMES):
        white = coloured = untrained(rng, is_guided)
        if folder:
            load = partial(storage.load, guided=is_guided)
            white, coloured = (
                load(folder / f"{name}{end}.npz").learned for end in ("", "_coloured")
            )
        networks.append((white, jax.tree.map(np.subtract, coloured, white)))
    return zip(*jax.tree.map(np.float32, networks), strict=True)


def save(whites, changes, folder):
    for name, white, change in zip(NAMES, whites, changes, strict=True):
        for end, (matrices, *rest) in (
            ("", white),
            ("_coloured", jax.tree.map(np.add, white, change)),
        ):
            weights = Weights(np.asarray(centred(matrices)), *rest, np.array(DILATIONS))
            storage.save(weights, folder / f"{name}{end}.npz")


if __name__ == "__main__":
    parser = learning.options(__doc__, batch=48, reuse=32, memory=140)
    parser.add_argument("--coloured", action="store_true", help="keep the weights for white noise")
    arguments = parser.parse_args()
    examples = restorations.coloured if arguments.coloured else restorations.white
    pool, chunks = learning.simulated(examples, 96, arguments)
    whites, changes = start_from(arguments.start, np.random.default_rng(arguments.seed))

    if not arguments.coloured:
        # What coloured noise changed in other weights would not suit the new ones.
        changes = jax.tree.map(np.zeros_like, changes)

    def networks(learned):
        return (whites, learned) if arguments.coloured else (learned, changes)

    def judged(learned, *rest):
        return loss(*networks(learned), *rest)

    start = changes if arguments.coloured else whites
    is_matrix = jax.tree.map(lambda array: array.ndim == 4, start)
    with pool:
        for learned in learning.learn(judged, start, is_matrix, chunks, arguments, decay=0.005):
            save(*networks(learned), arguments.output)
