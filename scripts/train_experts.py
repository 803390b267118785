"""Train the weights that `Experts` ships with, on a folder of clean colour photographs."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from mrfkit.compute import threads
from mrfkit.experts import storage
from mrfkit.experts.training import train, untrained

DILATIONS = (1, 1, 3, 1, 3, 1, 1, 1)


def planes_of(path):
    """Give a photograph's brightness at four sizes, and one of its colour differences."""
    photo = Image.open(path).convert("RGB")
    for shrink in (1, 1.2, 1.5, 2):
        size = round(photo.width / shrink), round(photo.height / shrink)
        small = photo.resize(size, Image.Resampling.BICUBIC)
        yield np.asarray(small.convert("L"), np.float32)
    yield np.asarray(small, np.float32) @ np.float32([1.5, 0, -1.5])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a folder of PNG files")
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=20000)
    arguments = parser.parse_args()
    planes = [
        plane for path in sorted(arguments.photographs.glob("*.png")) for plane in planes_of(path)
    ]
    with threadpool_limits(1), threads(None):
        steps = train(untrained(DILATIONS), planes, (4, 80), arguments.steps, rate=0.008)
        for done, (_, weights) in enumerate(tqdm(steps, total=arguments.steps, mininterval=10), 1):
            if done % 500 == 0 or done == arguments.steps:
                storage.save(weights, arguments.output)
