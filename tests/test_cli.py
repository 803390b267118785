"""Options, refusals, many files, and what is left when a run fails."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from mrfkit import Restorer, Segmenter
from mrfkit.cli.parameters import parsed
from mrfkit.criteria import FixedIterations
from mrfkit.likelihoods import StudentT
from mrfkit.priors import Experts, Ising
from mrfkit.solvers import ICM
from tests.helpers import blobs, error, mrfkit, noisy, rmse

pytestmark = pytest.mark.usefixtures("folder")

TRUTH = blobs()[:, :56]
CLEAN = 80 + 100 * TRUTH
NOISY = noisy(CLEAN, 20).clip(0, 255).astype(np.uint8)


def test_options_reach_the_components():
    np.save("in.npy", noisy(TRUTH, 1))
    options = "--prior ising --solver ICM --likelihood StudentT(df=3) --stopping FixedIterations(2)"
    more = "--beta 0.7 --set prior.order=1 --set levels=0,1 --spacing 2,1 --json"
    found = json.loads(mrfkit("segment", "in.npy", "out.npy", *options.split(), *more.split()))
    model = Segmenter(
        Ising(0.7, 1), StudentT(df=3), ICM(), FixedIterations(2), levels=(0, 1), spacing=(2, 1)
    )
    assert_array_equal(np.load("out.npy"), model.fit_transform(noisy(TRUTH, 1)))
    assert found["fits"][0]["likelihood"] == {"name": "StudentT", **model.likelihood_.get_params()}


def test_a_saved_prior_is_used():
    prior = Restorer(Experts(n_adapt=3)).fit(NOISY, clean=CLEAN).prior_
    prior.save("mine.npz")
    np.save("in.npy", NOISY / 1.0)
    mrfkit("restore", "in.npy", "out.npy", "--prior", "mine.npz")
    assert_array_equal(np.load("out.npy"), Restorer(prior).fit_transform(NOISY / 1.0))


def test_text_is_never_run():
    assert parsed("CoarseToFine(ICE('in-place'))").solver.update == parsed("in-place")
    for text in ("__import__('os').getcwd()", "Potts(open('x', 'w'))", "Potts().beta"):
        with pytest.raises(ValueError, match="Cannot understand"):
            parsed(text)


def test_a_mask_is_left_alone_or_filled():
    inside = np.ones(TRUTH.shape, bool)
    inside[18:26, 16:24] = False
    Image.fromarray(inside).save("mask.png")
    tifffile.imwrite("in.tif", np.stack([NOISY * inside] * 2), metadata={"axes": "TYX"})
    mrfkit("segment", "in.tif", "labels.tif", "--mask", "mask.png")
    assert error(tifffile.imread("labels.tif"), np.where(inside, TRUTH, -1)) < 0.005
    mrfkit("restore", "in.tif", "kept.tif", "--mask", "mask.png")
    assert not tifffile.imread("kept.tif")[:, ~inside].any()
    mrfkit("restore", "in.tif", "filled.tif", "--nodata", "0", "--fill-missing")
    assert rmse(tifffile.imread("filled.tif")[:, ~inside], 180) < 10


@pytest.mark.parametrize("grey", [0, 255])
def test_a_blank_page_is_one_class(grey):
    Image.new("L", (30, 20), grey).save("in.png")
    mrfkit("segment", "in.png", "labels.png")
    assert_array_equal(Image.open("labels.png"), np.full((20, 30), grey))


def test_one_bad_file_does_not_stop_the_rest(folder):
    (folder / "sub").mkdir()
    for name in ("a.jpg", "c.png", "sub/c.png"):
        Image.fromarray(NOISY).save(name)
    (folder / "b.tif").write_text("not an image")
    names = ["a.jpg", "b.tif", "gone.png", "c.png", "sub/c.png"]
    output = mrfkit("segment", *names, "out", "--json", "--overwrite", status=1)
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert ["error" in line for line in lines] == [False, True, True, False, True]
    assert sorted(path.name for path in (folder / "out").iterdir()) == ["a.png", "c.png"]


def test_refusals_name_the_cause_and_write_nothing(folder, monkeypatch):
    Image.fromarray(NOISY).save("in.png")
    Image.fromarray(NOISY).save("png.tif", "PNG")
    Image.new("LA", (9, 9)).save("clear.png")
    tifffile.imwrite("float.tif", NOISY / 255)
    (folder / "mine.zarr").mkdir()
    monkeypatch.setitem(sys.modules, "nibabel", None)
    before = sorted(folder.rglob("*")), (folder / "in.png").read_bytes()
    for arguments, cause in [
        ("restore png.tif out.png", "Cannot read png.tif as TIFF"),
        ("restore in.png in.png", "--overwrite"),
        ("restore in.png mine.zarr --overwrite", "is a folder"),
        ("restore in.png out.bmp", "must end in"),
        ("restore in.png nowhere/out.png", "does not exist"),
        ("restore in.png float.tif out.png", "must be a folder"),
        ("restore float.tif out.png", "float64"),
        ("restore clear.png out.png", "has no data"),
        ("restore clear.png out.jpg", "transparency"),
        ("restore in.png out.nii", 'pip install ".[nifti]"'),
        ("restore in.png out.png --sigma -1", "scale must be"),
        ("restore in.png out.png --prior Ising", "prior on grey levels"),
        ("restore in.png out.png --solver Magic", "one of ICE"),
        ("restore in.png out.png --set prior.gamma=1", "gamma"),
        ("restore in.png out.png --mask clear.png", "mask's shape"),
        ("restore in.png out.png --plot clear.png", "--overwrite"),
        ("restore in.png out.png --plot in.png --overwrite", "a file of its own"),
        ("restore in.png out.png --set fill_missing=never", "must be True or False"),
        ("restore in.png out.png --set n_jobs=1.5", "must be an integer"),
        ("restore in.png out.png --set axes=zyx", "does not fit its shape"),
        ("restore in.png out.png --spacing 2,1kg", "may end in a length"),
        ("restore in.png out.png --prior NSHP(mean=dark)", "cannot be text"),
        ("segment in.png out.png --set prior.beta=yes", "not a switch"),
        ("segment in.png out.jpg", "cannot hold these labels"),
    ]:
        assert cause in mrfkit(*arguments.split(), status=1)
    assert (sorted(folder.rglob("*")), (folder / "in.png").read_bytes()) == before


@pytest.mark.parametrize("kind", ["comparison", "uncertainty", "history", "beta", "residuals"])
def test_plots_are_saved_under_any_name(kind):
    Image.fromarray(NOISY).save("$a_{$.png")
    mrfkit("segment", "$a_{$.png", "out.png", "--plot", "plot.png", "--plot-kind", kind)
    assert np.asarray(Image.open("plot.png").convert("L")).std() > 10


def test_a_local_cluster_gives_the_same_file(monkeypatch):
    monkeypatch.setattr("mrfkit.files.lazy.CHUNK", 2**11)
    np.save("in.npy", NOISY)
    mrfkit("segment", "in.npy", "a.npy", "--cluster", "1")
    assert_array_equal(np.load("a.npy"), Segmenter().fit_transform(NOISY))


def test_workers_read_the_file_that_was_named(folder, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr("mrfkit.files.lazy.CHUNK", 2**11)
    (folder / "elsewhere").mkdir()
    for place, values in ((folder, NOISY), (folder / "elsewhere", NOISY[::-1])):
        np.save(place / "in.npy", values)
        tifffile.imwrite(place / "mask.tif", np.uint8(values > 60))
    monkeypatch.chdir("elsewhere")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        monkeypatch.chdir(folder)
        mrfkit(
            "segment",
            "in.npy",
            "a.npy",
            "--mask",
            "mask.tif",
            "--cluster",
            cluster.scheduler_address,
        )
    assert error(np.load("a.npy"), np.where(NOISY > 60, TRUTH, -1)) < 0.005


@pytest.mark.parametrize(
    ("word", "is_filled"), [("no", False), ("Off", False), ("0", False), ("yes", True)]
)
def test_words_for_a_switch(word, is_filled):
    np.save("in.npy", np.where(NOISY > 60, NOISY, np.nan))
    mrfkit("segment", "in.npy", "out.npy", "--set", f"fill_missing={word}")
    assert (np.load("out.npy").min() == 0) == is_filled


def test_help_imports_nothing_heavy():
    script = "import sys, mrfkit.cli; print({'numpy', 'sklearn', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_demo_reports_and_never_overwrites():
    assert "PSNR" in mrfkit("demo")
    assert "mrfkit-demo-2.png" in mrfkit("demo")
    assert Image.open("mrfkit-demo.png").size == (640, 640)
