"""Train the network by which `Sensor` measures noise.

python scripts/train_sensor.py KODAK mrfkit/likelihoods/sensor
"""

import jax
import learning
import numpy as np
import optax
from jax import numpy as jnp
from simulation import readings

from mrfkit.likelihoods.sensor import bands, features, network

#: The blocks compare notes in so many rounds, with so many ways to weigh each other.
WIDTH, ROUNDS, HEADS = 96, 2, 8
#: The width of the first layer, and of a plane's summary.
WIDE = 128
SHARES = bands.SIZES / bands.SIZES.sum()


def untrained(rng):
    count = features.Description.of(rng.random((2, bands.SIDE, bands.SIDE))).features.shape[1]
    shapes = {"input": (count, WIDE), "embed": (WIDE, WIDTH)}
    for name in (*range(ROUNDS), "last"):
        shapes[f"{name}.attention"] = WIDTH, HEADS
        shapes[f"{name}.summary"] = (HEADS + 1) * WIDTH, WIDE
    for r in range(ROUNDS):
        shapes |= {f"{r}.{name}": (WIDTH, WIDTH) for name in ("peers", "own", "update")}
        shapes[f"{r}.plane"] = WIDE, WIDTH
    shapes |= {"blocks": (WIDTH, 2 * len(SHARES)), "plane": (WIDE, len(network.TRAITS) + 3)}
    weights = {}
    for name, (rows, columns) in shapes.items():
        size = 0.05 if name in ("blocks", "plane") else 0.7
        weights[name] = rng.normal(0, size / rows**0.5, (rows, columns))
        weights[f"{name}.bias"] = np.zeros(columns)
    return weights


def restoration_error(told, signal, noise):
    """Give the squared error that a Wiener filter leaves, if it is told of this noise."""
    kept = (1 - told / (signal + noise)).clip(0, None)
    return (((1 - kept) ** 2 * signal + kept**2 * noise) * SHARES).sum(axis=-1).mean(axis=-1)


def loss(weights, examples, _):
    """Judge an estimate by the restoration that it leads to, and by its distance from the truth."""
    true = {name: array.astype(np.float32) for name, array in examples.items()}
    inputs = (true[name] for name in ("features", "log_powers", "brightness", "ranks"))
    found = network.read(weights, *inputs, xp=jnp)
    profile = network.profile(found.curve, found.least, true["brightness"], jnp)
    told = profile.astype(np.float32)[..., None] * found.spectrum.astype(np.float32)[:, None]
    level, step = jnp.exp(true["log_level"])[..., None], jnp.exp(true["log_step"])
    noise, signal = level * jnp.exp(true["log_spectrum"])[:, None], jnp.exp(true["log_signal"])
    errors = [restoration_error(n, signal, noise) + step for n in (told, noise)]

    is_noisy, *_, is_impulsive = true["traits"].T
    slack = 0.03 * level + 1e-3 * level.mean(axis=1, keepdims=True)
    slack += ((1 - is_noisy) * 4 * step)[:, None, None]
    gaps = jnp.log((told + slack) / (noise + slack))
    # Nearly the absolute gap, but what cannot be known must not outweigh what can.
    gaps = jnp.log1p(jnp.sqrt(gaps**2 + 0.03**2)) @ (SHARES**0.5 / np.sum(SHARES**0.5))
    # Finding what is not there does harm, and missing what is there only does no good. A plane
    # without noise has no spectrum or curve to be right about.
    costs = jnp.stack([2 - is_noisy, is_noisy, is_noisy, 4 - 3 * is_impulsive], axis=1)
    doubts = (optax.sigmoid_binary_cross_entropy(found.traits, true["traits"]) * costs).sum(axis=1)
    impulses = abs(jnp.log((found.impulses + 3e-4) / (true["impulses"] + 3e-4)))
    errors = jnp.log(errors[0] / errors[1]) * (2 - is_noisy)
    parts = jnp.stack([a.mean() for a in (errors, gaps, doubts, impulses)])
    return parts @ np.float32([1, 1, 0.1, 0.05]), parts


if __name__ == "__main__":
    arguments = learning.options(__doc__, batch=256, reuse=8, memory=140).parse_args()
    pool, chunks = learning.simulated(readings.examples, 512, arguments)
    jax.config.update("jax_enable_x64", True)
    if arguments.start:
        start = np.load(arguments.start / "network.npz")
    else:
        start = untrained(np.random.default_rng(arguments.seed))
    start = {name: np.float32(array) for name, array in start.items()}
    is_matrix = {name: a.ndim == 2 and min(a.shape) > 2 * len(SHARES) for name, a in start.items()}
    with pool:
        for weights in learning.learn(loss, start, is_matrix, chunks, arguments, decay=0.03):
            halves = {name: np.float16(array) for name, array in weights.items()}
            np.savez(arguments.output / "network.npz", **halves)
