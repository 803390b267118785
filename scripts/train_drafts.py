"""Train the weights for the drafts of `Experts`, through all the rounds that undo a blur.

python scripts/train_drafts.py KODAK mrfkit/priors/experts/photographs_drafts.npz

They start from the shipped weights for white noise, and so must be trained again when those are.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy import fft
from simulation import kernels, scenes
from simulation.restorations import KINDS
from simulation.scenes import between

from mrfkit.core.threads import single_blas, threads
from mrfkit.priors import Experts
from mrfkit.priors.experts import storage
from mrfkit.priors.experts.steps import DRAFT_STRIDE, descend, gradient
from mrfkit.priors.experts.training import optimised
from mrfkit.solvers.deblurring import MOMENTUM, schedule

CROP, CROPS, SCENES = 96, 3, 1000


def filtered(planes, gains):
    return fft.irfft2(fft.rfft2(planes) * gains)


def example(rng, pictures):
    """Give a crop in units of the noise, the spectrum of a blur that wraps, and its image."""
    picture = np.rot90(pictures[rng.integers(len(pictures))], rng.integers(4))
    top, left = rng.integers(scenes.SIDE - CROP + 1, size=2)
    crop = picture[top : top + CROP, left : left + CROP][:: rng.choice([-1, 1])]
    clean = np.float32((crop - crop.mean()) * 255 / between(rng, 1.5, 25))
    kernel = kernels.kernel(rng)
    padded = np.pad(np.float32(kernel), [(0, CROP - n) for n in kernel.shape])
    transfer = fft.rfft2(np.roll(padded, [-(n // 2) for n in kernel.shape], (0, 1)))
    return clean, transfer, filtered(clean, transfer) + rng.standard_normal(clean.shape, np.float32)


def slopes_for(weights, sensitivities, clean, transfer, y):
    """Give the log squared error after the last round, and its gradient."""
    power, tapes = abs(transfer) ** 2, []
    plan = schedule(power, max(float(y.std()) / 2, 1))
    x = guess = scenes.blur(y, 1.5)
    for ratio, deviation, shifts in plan:
        stepped = guess + filtered(y - filtered(guess, transfer), transfer.conj() / (power + ratio))
        noisy = np.roll(stepped, shifts[:2], (0, 1))[None] / deviation
        tapes.append((noisy, tape := []))
        denoised = descend(weights, noisy, sensitivities, tape, stride=DRAFT_STRIDE)[0] * deviation
        before, x = x, np.roll(denoised, np.negative(shifts[:2]), (0, 1))
        guess = x + MOMENTUM * (x - before)

    # Flat crops can be restored almost perfectly, and must not outweigh the rest.
    squared = np.square(x - clean).mean() + 0.1
    d_x, d_before, found = 2 * (x - clean) / squared / x.size, 0, []
    for (ratio, deviation, shifts), (noisy, tape) in zip(plan[::-1], tapes[::-1], strict=True):
        d_denoised = np.roll(d_x, shifts[:2], (0, 1))[None] * deviation
        *parts, d_noisy = gradient(weights, noisy, sensitivities, tape, d_denoised, DRAFT_STRIDE)
        d_stepped = np.roll(d_noisy[0], np.negative(shifts[:2]), (0, 1)) / deviation
        d_guess = filtered(d_stepped, ratio / (power + ratio))
        d_x, d_before = (1 + MOMENTUM) * d_guess + d_before, -MOMENTUM * d_guess
        found.append(parts)
    parts = [np.sum(part, axis=0) for part in zip(*found, strict=True)]
    # An error can grow from round to round, and one such crop must not decide a step.
    return np.log(squared), [part / max(np.linalg.norm(parts[0]), 1) for part in parts]


def slope(pictures, weights, key):
    rng, sensitivities = np.random.default_rng(key), weights.sensitivities(np.ones((1, 1)))
    found = [slopes_for(weights, sensitivities, *example(rng, pictures)) for _ in range(CROPS)]
    losses, slopes = zip(*found, strict=True)
    return np.mean(losses), [np.mean(part, axis=0) for part in zip(*slopes, strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a folder of PNG files")
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--rate", type=float, default=3e-3, help="it falls to 0 in those steps")
    parser.add_argument("--jobs", type=int)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    photographs = scenes.read_photographs(arguments.photographs)
    pictures = [scenes.scene(rng, photographs, KINDS).mean(axis=-1) for _ in range(SCENES)]
    steps = optimised(
        Experts().experts(), partial(slope, pictures), arguments.steps, arguments.rate
    )
    with threads(arguments.jobs), single_blas:
        losses = []
        for done, (loss, weights) in enumerate(steps, 1):
            losses.append(loss)
            if done % 100 == 0 or done == arguments.steps:
                print(f"{done:6} steps: {np.mean(losses[-100:]):.3f}", flush=True)
                storage.save(weights, arguments.output)
