"""What the benchmarks share: the data folder, noise, timing and the report's lines."""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image


def main(description, sections, needs_data=True):
    """Run the sections named on the command line, or all of them, on a data folder."""
    names = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.set_defaults(data=None)
    if needs_data:
        parser.add_argument("data", type=Path, help="the folder of benchmark data")
    parser.add_argument("--only", nargs="+", choices=names, default=list(names))
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n{names[name].__doc__}")
        names[name](arguments.data)


def grey(path):
    return np.asarray(Image.open(path).convert("L"), dtype=float)


def binary(path):
    return (grey(path) > 127).astype(int)


def noisy(clean, sigma, seed=0):
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape)


def seconds(*calls, repeats=5):
    """Time calls in turn, so that a busy machine slows them alike, and keep the best of each."""
    best = np.full(len(calls), np.inf)
    for _ in range(repeats):
        for i, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def report(what, figures, met=None):
    verdict = "" if met is None else "  met" if met else "  MISSED"
    print(f"  {what:<34} {figures}{verdict}", flush=True)
