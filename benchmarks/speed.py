"""Speed through each component and each interface, and how it scales. It needs no data."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from common import main, noisy, report, seconds
from scipy import ndimage, stats
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from mrfkit import Restorer, Segmenter, likelihoods, solvers
from mrfkit.criteria import SameImage
from mrfkit.priors import NSHP, Experts, FlexibleIsing, Pairwise, Potts, Shapes

SHAPES = [(64, 64), (256, 256), (1024, 1024), (4096, 4096), (96, 96, 96)]


class Logistic(likelihoods.Density):
    def standard_logpdf(self, r):
        return -2 * np.logaddexp(r / 2, -r / 2)


class Rician(likelihoods.Likelihood):
    def __init__(self, scale=None):
        self.scale = scale

    def logpdf(self, y, x):
        return stats.rice.logpdf(y, x / self.scale, scale=self.scale)


def picture(shape, n_classes=2, sigma=0.7):
    """Level sets of smooth noise, from 5 up, under Gaussian noise."""
    field = ndimage.gaussian_filter(noisy(np.zeros(shape, np.float32), 1, 1).astype(np.float32), 4)
    labels = np.digitize(field, np.quantile(field.flat[::7], np.arange(1, n_classes) / n_classes))
    return noisy(5 + labels, sigma).astype(np.float32)


def row(name, call, shapes=SHAPES, n_classes=2, patience=30):
    """Report milliseconds on each shape, leaving out sizes that would take long."""
    cells, rate = [], 0
    for shape in shapes:
        size = np.prod(shape)
        if size > 2**20 and rate * size > patience * 2:
            cells.append(f"{'-':>8}")
            continue
        y, axes = picture(shape, n_classes), "zyx"[-len(shape) :]
        (taken,) = seconds(partial(call, y, axes), repeats=1 if size > 2**18 else 3)
        cells.append(f"{1e3 * taken:8.0f}")
        rate = taken / size
    report(name, "".join(cells))


def fit_transform(model):
    return lambda y, axes: model.set_params(axes=axes).fit_transform(y)


def components(_):
    """fit_transform in ms on 64², 256², 1024², 4096² and 96³"""
    row("one Gaussian blur", lambda y, axes: ndimage.gaussian_filter(y, 2))
    for prior in (None, Shapes(), Potts(), FlexibleIsing()):
        row(f"Segmenter({prior or ''})", fit_transform(Segmenter(prior)))
    row("Segmenter(n_classes=4)", fit_transform(Segmenter(n_classes=4)), n_classes=4)
    for name in ("ICE", "ICM", "GraphCut", "Annealing", "Gibbs", "CoarseToFine"):
        row(
            f"Potts(0.5), {name}",
            fit_transform(Segmenter(Potts(0.5), solver=getattr(solvers, name)())),
        )
    for prior in (Experts(), NSHP(), Pairwise()):
        row(f"Restorer({prior})", fit_transform(Restorer(prior)))
    for kind in (Segmenter, Restorer):
        for name in ("Gaussian", "Laplacian", "Cauchy", "StudentT", "PearsonVII"):
            model = kind(likelihood=getattr(likelihoods, name)())
            row(f"{kind.__name__}, {name}", fit_transform(model), SHAPES[:3])


def interfaces(_):
    """Default estimators through each interface, in ms on the same shapes"""

    def labelled(kind, y, axes):
        return kind().fit_transform(xr.DataArray(y, dims=list(axes)))

    def lazy(kind, y, axes):
        return kind(axes=axes).fit_transform(da.from_array(y, 1024)).compute()

    def with_holes(kind, y, axes):
        y = y.copy()
        y[: len(y) // 8, : len(y) // 8] = np.nan
        return kind(axes=axes).fit_transform(y)

    def command(kind, y, axes):
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder) / "in.npy", y)
            name = "segment" if kind is Segmenter else "restore"
            call = [sys.executable, "-m", "mrfkit", name, "in.npy", "out.npy", "--axes", axes]
            subprocess.run(call, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    def search(y, axes):
        grid = {"prior__beta": [0.2, 0.4, 0.8]}
        return GridSearchCV(Segmenter(axes=axes), grid, cv=SameImage()).fit([y])

    for kind in (Segmenter, Restorer):
        row(f"{kind.__name__}, array", fit_transform(kind()))
        for way in (with_holes, labelled, lazy, command):
            row(f"{kind.__name__}, {way.__name__.replace('_', ' ')}", partial(way, kind))
    row(
        "pipeline", lambda y, a: make_pipeline(Restorer(axes=a), Segmenter(axes=a)).fit_transform(y)
    )
    row("grid search over three β", search)


def scaling(_):
    """Ten times the pixels, from 1296² to 4098², and two cores against one on the larger"""
    small, large = picture((1296, 1296)), picture((4098, 4098))

    def peak(call):
        tracemalloc.start()
        call()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    for kind in (Segmenter, Restorer):
        calls = [
            partial(kind(n_jobs=n).fit_transform, y)
            for y, n in ((small, 2), (large, 2), (large, 1))
        ]
        few, many, alone = seconds(*calls, repeats=5 if kind is Segmenter else 1)
        memory = peak(calls[1]) / peak(calls[0])
        figures = f"{many / few:.1f}× the time, {memory:.1f}× the memory"
        report(kind.__name__, figures, max(many / few, memory) <= 12)
        report(f"{kind.__name__}, two cores", f"{alone / many:.2f}×", alone / many >= 1.6)


def start(_):
    """A new process"""
    first = (
        "import time, numpy as np; from mrfkit import Segmenter;"
        "y = np.random.default_rng(0).normal(np.tri(256), 1); start = time.perf_counter();"
        "Segmenter().fit_transform(y); print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"NUMBA_CACHE_DIR": cache}
        cold, *warm = (
            float(subprocess.check_output([sys.executable, "-c", first], env=settings))
            for _ in range(4)
        )
    report("first fit_transform on 256²", f"{min(warm):.2f} s; cold {cold:.1f} s", min(warm) <= 1.5)
    (taken,) = seconds(lambda: subprocess.check_output([sys.executable, "-m", "mrfkit", "--help"]))
    report("mrfkit --help", f"{taken:.2f} s", taken <= 0.3)


def plug_ins(_):
    """A user's one-method likelihood against Gaussian(), with the scale estimated"""
    for side in (256, 1024):
        y = np.abs(picture((side, side)))
        for make in (
            Segmenter,
            partial(Segmenter, Potts(0.5)),
            Restorer,
            partial(Restorer, NSHP()),
        ):
            models = [make(likelihood=kind()) for kind in (likelihoods.Gaussian, Logistic, Rician)]
            own, *others = seconds(*(partial(m.fit_transform, y) for m in models), repeats=3)
            figures = "Logistic {:.2f}×, Rician {:.2f}×".format(*np.divide(others, own))
            report(f"{make()!r}, {side}²".replace("prior=", ""), figures, max(others) <= 1.5 * own)


if __name__ == "__main__":
    main(__doc__, [components, interfaces, scaling, start, plug_ins], needs_data=False)
