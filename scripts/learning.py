"""Learning from examples that other processes keep simulating. A GPU helps much."""

import argparse
import itertools
import multiprocessing
import time
from collections import deque
from pathlib import Path

import jax
import numpy as np
import optax
from jax import numpy as jnp
from simulation import scenes
from threadpoolctl import threadpool_limits

from mrfkit.priors.experts.training import orthogonalised


def options(description, **defaults):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("photographs", type=Path, help="a folder of PNG files")
    parser.add_argument("output", type=Path, help="a folder for the weights")
    parser.add_argument("--start", type=Path, help="a folder of weights to go on from")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=4e-3, help="it falls to 0 in that time")
    parser.add_argument("--workers", type=int, default=8, help="processes that simulate")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--reuse", type=int, help="how often an example is seen, on average")
    parser.add_argument("--memory", type=int, help="how many chunks of examples are kept")
    parser.add_argument("--seed", type=int, default=0)
    parser.set_defaults(**defaults)
    return parser


def _prepare(*job):
    global _job
    _job = job
    threadpool_limits(1)


def _simulate(seed):
    examples, photographs, count = _job
    rows = list(itertools.islice(examples(np.random.default_rng(seed), photographs), count))
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def simulated(examples, count, arguments):
    """Keep stacking `count` of the `examples`. Call this before JAX starts its threads."""
    job = examples, scenes.read_photographs(arguments.photographs), count
    pool = multiprocessing.get_context("fork").Pool(arguments.workers, _prepare, job)

    def chunks():
        waiting = deque()
        for n in itertools.count():
            waiting.append(pool.apply_async(_simulate, [(arguments.seed, n)]))
            if len(waiting) > 3 * arguments.workers:
                yield waiting.popleft().get()

    return pool, chunks()


def _optimiser(is_matrix, decay):
    """Matrices follow their orthogonalised momentum (Muon), and the rest Adam's step."""
    muon = optax.chain(
        optax.trace(0.95, nesterov=True),
        optax.stateless_with_tree_map(lambda slope, _: orthogonalised(slope.mT).mT),
        optax.add_decayed_weights(decay),
    )
    adam = optax.chain(optax.scale_by_adam(b2=0.99), optax.scale(0.25))
    both = optax.multi_transform({True: muon, False: adam}, is_matrix)
    return optax.chain(optax.zero_nans(), optax.clip_by_global_norm(1), both)


def learn(loss, weights, is_matrix, chunks, arguments, decay):
    """Yield the weights now and then, and at the end.

    `loss(weights, examples, key)` gives a number and figures to print.
    """
    batch, reuse, memory = arguments.batch, arguments.reuse, arguments.memory
    optimiser, begun = _optimiser(is_matrix, decay), time.monotonic()

    def advance(weights, state, kept, chunk, n, rate):
        size = len(jax.tree.leaves(chunk)[0])
        kept = jax.tree.map(
            lambda a, new: jax.lax.dynamic_update_slice_in_dim(a, new, n % memory * size, 0),
            kept,
            chunk,
        )

        def step(carried, inputs):
            (weights, state), (rows, key) = carried, inputs
            examples = jax.tree.map(lambda a: a[rows], kept)
            slopes, figures = jax.grad(loss, has_aux=True)(weights, examples, key)
            moves, state = optimiser.update(slopes, state, weights)
            return (jax.tree.map(lambda w, move: w - rate * move, weights, moves), state), figures

        keys = jax.random.split(jax.random.key(n), max(reuse * size // batch, 2))
        rows = jax.random.randint(keys[0], (len(keys), batch), 0, jnp.minimum(n + 1, memory) * size)
        # The first batch has never been seen, so its figures show any overfitting.
        rows = rows.at[0].set(n % memory * size + jnp.arange(batch))
        carried, figures = jax.lax.scan(step, (weights, state), (rows, keys))
        return *carried, kept, jnp.stack([figures[0], figures[1:].mean(axis=0)])

    advance, state, kept = jax.jit(advance, donate_argnums=2), optimiser.init(weights), None
    recent, shown = [], 0
    for n, chunk in enumerate(chunks):
        done = (time.monotonic() - begun) / (60 * arguments.minutes)
        if done >= 1:
            break
        kept = kept or {
            name: jnp.zeros((memory * len(a), *a.shape[1:]), a.dtype) for name, a in chunk.items()
        }
        rate = np.float32(arguments.rate * min(20 * done, 1 - done))
        weights, state, kept, figures = advance(weights, state, kept, chunk, n, rate)
        recent.append(np.asarray(figures))
        if done > shown:
            new, seen = np.mean(recent, axis=0, dtype=float).round(4)
            print(f"{done:4.0%} {n + 1:5} chunks; new {new}, seen {seen}", flush=True)
            recent, shown = [], done + 0.08
            yield jax.device_get(weights)
    yield jax.device_get(weights)
