"""Segmenting volumes, classifier maps and pages with default settings, beside tuned peers."""

import subprocess
import sys
from pathlib import Path

import maxflow
import numpy as np
import tifffile
from common import binary, grey, main, noisy, report, seconds
from PIL import Image
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

from mrfkit import Segmenter
from mrfkit.criteria import misclassification_rate
from mrfkit.likelihoods import Classifier, Gaussian, Probabilities
from mrfkit.priors import Potts
from mrfkit.solvers import GraphCut

FIGURES = ["character", "chess", "markov", "scotland"]


def pictures(data):
    paths = [data / f"figures/{name}.png" for name in FIGURES] + sorted(data.glob("shapes/*.png"))
    return {path.stem: binary(path) for path in paths}


def peer_cut(y, sigma, beta, order):
    """Solve the Ising model with PyMaxflow."""
    graph = maxflow.Graph[float](y.size, 2 * order * y.size)
    nodes = graph.add_grid_nodes(y.shape)
    structure = np.array([[0, 0, 0], [0, 0, 1], [order - 1, 1, order - 1]])
    graph.add_grid_edges(nodes, beta, structure, symmetric=True)
    graph.add_grid_tedges(nodes, (y - 1) ** 2 / (2 * sigma**2), y**2 / (2 * sigma**2))
    graph.maxflow()
    return graph.get_grid_segments(nodes).astype(int)


def megabytes(setup, work):
    """Measure a new process's peak memory, in all and above its level before the work."""
    script = f"""
import re, numpy as np
from segmentation import *
{setup}
def status(name):
    return int(re.search(name + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024
before = status("VmRSS")
Path("/proc/self/clear_refs").write_text("5")
{work}
print(status("VmHWM"), status("VmHWM") - before)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    return tuple(map(float, output.split()[-2:]))


def brain(data):
    """A T1 volume in three tissues: error and time"""
    import ants
    import nibabel
    from dipy.segment.tissue import TissueClassifierHMRF

    truth = nibabel.load(data / "brain/labels.nii.gz").get_fdata().astype(int) - 1
    zeroed = nibabel.load(data / "brain/t1.nii.gz").get_fdata() * (truth >= 0)
    volume, results = np.where(truth >= 0, zeroed, np.nan), {}

    def ours():
        results["mrfkit"] = Segmenter(n_classes=3, axes="zyx").fit_transform(volume)

    def atropos():
        image, mask = ants.from_numpy(zeroed), ants.from_numpy(1.0 * (truth >= 0))
        found = ants.atropos(image, mask, i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
        results["Atropos"] = found["segmentation"].numpy() - 1

    def dipy():
        found = TissueClassifierHMRF(verbose=False).classify(zeroed, 3, 0.1)
        results["dipy"] = np.maximum(found[1] - 1, 0)

    times = seconds(ours, atropos, dipy, repeats=3)
    for (name, labels), time, factor in zip(results.items(), times, (None, 4, 10), strict=True):
        error = 100 * misclassification_rate(truth, labels)
        met = time >= factor * times[0] if factor else error <= 8.5
        report(name, f"{error:.2f}% in {time:.2f} s: {time / times[0]:.1f}× ours", met)


def indian_pines(data):
    """Indian Pines: accuracy on the labelled pixels outside the training set"""
    cube, truth, train = map(
        np.load(data / "indian_pines/indian_pines.npz").get, ["cube", "labels", "train"]
    )
    test = (truth >= 0) & (train < 0)
    model = Segmenter(
        likelihood=Classifier(RandomForestClassifier(200, random_state=0)), axes="yxc"
    )
    supervised = model.fit(cube, train).predict(cube)
    chances = model.likelihood_.estimator_.predict_proba(cube.reshape(truth.size, -1)).reshape(
        *truth.shape, -1
    )
    for name, labels, target in [
        ("forest alone", chances.argmax(axis=-1), None),
        ("Classifier", supervised, 93),
        (
            "Probabilities",
            Segmenter(likelihood=Probabilities(), axes="yxc").fit_transform(chances),
            90,
        ),
    ]:
        accuracy = 100 * np.mean((labels == truth)[test])
        report(name, f"{accuracy:.1f}%", target and accuracy >= target)


def documents(data):
    """Degraded pages: F1 of the ink"""
    scores = []
    for path in sorted(data.glob("documents/*_source.png")):
        truth = grey(path.with_name(path.name.replace("source", "target"))) < 128
        ink = Segmenter().fit_transform(grey(path)) == 0
        scores.append(200 * np.sum(ink & truth) / (ink.sum() + truth.sum()))
    report("each", " ".join(f"{score:.1f}" for score in scores))
    report("mean", f"{np.mean(scores):.2f}", np.mean(scores) >= 91)


def real_images(data):
    """Real images: the mean F1 of one class, or for rock the accuracy, in %"""
    for name, n_classes, label, target in [
        ("nuclei", 2, 1, 92),
        ("pages", 2, 0, 88),
        ("radar", 2, 1, 89.5),
        ("flood", 2, 0, 75.5),
        ("rock", 4, None, 87),
    ]:
        scores = []
        for path in sorted(data.glob(f"real/{name}/*.input.*")):
            read = tifffile.imread if path.suffix == ".tif" else lambda p: np.asarray(Image.open(p))
            truth = grey(path.with_name(path.name.split(".input")[0] + ".truth.png"))
            labels = Segmenter(n_classes=n_classes).fit_transform(read(path))
            labels, truth = labels[truth != 255], truth[truth != 255]
            is_whole = label is None
            scores.append(
                np.mean(labels == truth) if is_whole else f1_score(truth, labels, pos_label=label)
            )
        report(name, f"{100 * np.mean(scores):.2f}", 100 * np.mean(scores) >= target)


def tuning(data):
    """Potts(): error in % / that of the best β in hindsight; noise blurred by 0, 1 or 2 pixels"""
    betas = [0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1, 1.5, 2, 3, 5, 8]
    for blur, sigma in [
        (0, 0.5),
        (0, 1),
        (0, 2),
        (0, 4),
        (1, 0.5),
        (1, 1),
        (2, 0.3),
        (2, 0.5),
        (2, 1),
    ]:
        for told, known in (
            ("given", {"likelihood": Gaussian(sigma), "levels": (0, 1)}),
            ("blind", {}),
        ):
            rows = []
            for clean in pictures(data).values():
                noise = ndimage.gaussian_filter(noisy(0.0 * clean, 1), blur, mode="wrap")
                y = clean + sigma * noise / noise.std()
                model = Segmenter(Potts(), **known)
                ours = np.mean(model.fit_transform(y) != clean)
                fixed = model.set_params(likelihood=model.likelihood_, levels=model.levels_)
                best = min(
                    np.mean(fixed.set_params(prior__beta=b).fit_transform(y) != clean)
                    for b in betas
                )
                rows.append((100 * ours, 100 * best))
            figures = " ".join(f"{ours:.2f}/{best:.2f}" for ours, best in rows)
            met = all(ours <= 1.1 * best + 0.1 for ours, best in rows)
            report(f"blur {blur}, σ = {sigma}, {told}", figures, met)


def megapixel(data, sigma):
    return noisy(np.tile(binary(data / "figures/character.png"), (4, 4)), sigma)


def cutter(sigma, beta, order):
    return Segmenter(Potts(beta, order), Gaussian(sigma), GraphCut(), levels=(0, 1))


def graph_cut(data):
    """GraphCut on a megapixel, against PyMaxflow: excess energy, speed and added memory"""
    for case in [(0.5, 1.0, 2), (1, 1.0, 1), (1, 0.5, 2), (2, 0.3, 2), (4, 0.2, 2)]:
        y, model = megapixel(data, case[0]), cutter(*case)
        excess = (
            model.fit(y).energy(y, model.transform(y)) / model.energy(y, peer_cut(y, *case)) - 1
        )
        ours, peer = seconds(
            lambda m=model, y=y: m.fit_transform(y), lambda y=y, c=case: peer_cut(y, *c), repeats=3
        )
        setup = (
            f"y = megapixel(Path({str(data.resolve())!r}), {case[0]}); cutter(*{case}).fit(y[:64])"
        )
        light, heavy = (
            megabytes(setup, work)[1]
            for work in (f"cutter(*{case}).fit_transform(y)", f"peer_cut(y, *{case})")
        )
        figures = (
            f"{excess:+.0e}; {ours:.2f} s: {peer / ours:.1f}×; {light:.0f} MB against {heavy:.0f}"
        )
        report(
            "σ = {}, β = {}, order {}".format(*case),
            figures,
            abs(excess) < 1e-6 and peer >= 1.5 * ours and light <= heavy / 2,
        )


def sandstone(data):
    """Sandstone, 400³ in float64 at σ = 1: the process's peak memory"""
    setup = f"""import tifffile, time
truth = tifffile.imread({str(data.resolve() / "sandstone/berea.tif")!r}) > 0
y = np.random.default_rng(0).standard_normal(truth.shape)
y += truth
start = time.perf_counter()"""
    work = """labels = Segmenter(axes="zyx").fit_transform(y)
import sys
took = time.perf_counter() - start
print(f"  error {np.mean(labels != truth):.2%} in {took:.1f} s", file=sys.stderr)"""
    peak, _ = megabytes(setup, work)
    report("peak, input included", f"{peak:.0f} MB", peak < 2000)


def calibration(data):
    """Expected calibration error on samples of the prior: default / Potts() / true β"""
    for n_classes, beta, sigma in [
        (2, 0.3, 1),
        (2, 0.4, 1),
        (2, 0.5, 0.5),
        (2, 0.8, 1),
        (2, 0.4, 2),
        (3, 0.5, 0.7),
        (4, 0.8, 1),
    ]:
        truth = Potts(beta).sample((256, 256), n_classes=n_classes, n_sweeps=300, random_state=0)
        y, errors = noisy(truth, sigma, 1), []
        for prior in (None, Potts(), Potts(beta)):
            model = Segmenter(prior, Gaussian(sigma), levels=range(n_classes))
            chances = model.fit(y).predict_proba(y).reshape(-1, n_classes)
            sure, right = chances.max(axis=1), chances.argmax(axis=1) == truth.ravel()
            errors.append(
                np.abs(np.bincount((sure * 14.999).astype(int), sure - right)).sum() / y.size
            )
        report(
            f"{n_classes} classes, β = {beta}, σ = {sigma}",
            " / ".join(f"{e:.3f}" for e in errors),
            max(errors) < 0.03,
        )


if __name__ == "__main__":
    main(
        __doc__,
        [brain, indian_pines, documents, real_images, tuning, graph_cut, sandstone, calibration],
    )
