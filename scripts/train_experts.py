"""Train the weights that `Experts` ships with, on a folder of clean colour photographs.

python scripts/train_experts.py KODAK mrfkit/priors/experts/photographs.npz
python scripts/train_experts.py KODAK mrfkit/priors/experts/colours.npz --steps 7000 \\
    --guided-by mrfkit/priors/experts/photographs.npz
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import fft
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from mrfkit.core.threads import threads
from mrfkit.priors.experts import storage
from mrfkit.priors.experts.training import train, untrained, with_guide

DILATIONS = (1, 1, 3, 1, 3, 1, 1, 1)


def sizes_of(path):
    photo = Image.open(path).convert("RGB")
    for shrink in (1, 1.2, 1.5, 2):
        size = round(photo.width / shrink), round(photo.height / shrink)
        yield photo.resize(size, Image.Resampling.BICUBIC)


def greys(path):
    """Give a photograph's brightness at four sizes, and one of its colour differences."""
    for small in sizes_of(path):
        yield np.asarray(small.convert("L"), np.float32)[..., None]
    yield np.asarray(small, np.float32) @ np.float32([[1.5], [0], [-1.5]])


def colours(path):
    """Pair a photograph's brightness with each colour difference, at times more saturated."""
    for small, saturation in zip(sizes_of(path), (1.5, 1, 3, 1), strict=True):
        opponents = fft.dct(np.asarray(small, np.float32), norm="ortho")
        for k in (1, 2):
            yield opponents[..., [0, k]] * np.float32([1, saturation])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a folder of PNG files")
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=20000)
    parser.add_argument("--guided-by", type=Path, help="train for colour, from these weights")
    arguments = parser.parse_args()
    leader = arguments.guided_by and storage.load(arguments.guided_by)
    start, planes_of = (with_guide(leader), colours) if leader else (untrained(DILATIONS), greys)
    planes = [
        plane for path in sorted(arguments.photographs.glob("*.png")) for plane in planes_of(path)
    ]
    with threadpool_limits(1), threads(None):
        steps = train(start, planes, (4, 80), arguments.steps, rate=0.008, leader=leader)
        for done, (_, weights) in enumerate(tqdm(steps, total=arguments.steps, mininterval=10), 1):
            if done % 500 == 0 or done == arguments.steps:
                storage.save(weights, arguments.output)
