"""Nothing is lost: what a run may replace, and what is left when it fails."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
import zarr
from PIL import Image

from mrfkit.cli import figure
from mrfkit.core.atomic import Drafts
from mrfkit.priors import Experts
from tests.files.samples import (
    CLEAN,
    EQUAL_EARTH,
    HOLE,
    NOISY,
    STACK,
    TRUTH,
    add,
    array,
    contents,
    geotiff,
    netcdf,
    ome_zarr,
    store,
)
from tests.helpers import error, mrfkit, rmse

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, links and limits")


@posix
def test_an_output_never_touches_what_is_read(folder):
    for name in ("in.png", "other.png", "mask.png"):
        Image.fromarray(NOISY).save(name)
    array(store("s.zarr"), "raw", NOISY)
    Experts().save("s.zarr/prior.npz")
    array(store("linked.zarr"), "own", NOISY)
    zarr.create_array("far.zarr", data=NOISY)
    for link, target in {
        "to-mask.png": "mask.png",
        "door": "s.zarr",
        "linked.zarr/far": "../far.zarr",
        "s.zarr/in.png": "../in.png",
        "loop.png": "loop.png",
        "null.png": os.devnull,
        "photo.tif": "other.png",
    }.items():
        (folder / link).symlink_to(target)
    before = contents(folder)
    for arguments, cause in [
        ("s.zarr/raw s.zarr", "holds s.zarr/raw"),
        ("door/raw s.zarr", "holds door/raw"),
        ("s.zarr/in.png s.zarr", "holds s.zarr/in.png"),
        ("in.png s.zarr --prior s.zarr/prior.npz", "holds s.zarr/prior.npz"),
        ("s.zarr door/out.zarr", "lies inside s.zarr"),
        ("s.zarr s.zarr/results", "lies inside s.zarr"),
        ("s.zarr out.tif --plot s.zarr/plot.png", "lies inside s.zarr"),
        ("linked.zarr far.zarr", "is linked.zarr/far"),
        ("in.png mask.png --mask mask.png", "is mask.png"),
        ("in.png to-mask.png --mask mask.png", "is mask.png"),
        ("in.png out.png --mask to-mask.png --plot mask.png", "is to-mask.png"),
        ("mask.png mask.png --mask mask.png", "is mask.png"),
        ("in.png out.png --plot out.png", "which is written"),
        ("in.png loop.png", "symbolic links"),
        ("loop.png out.png", "symbolic links"),
        ("in.png null.png", "not an ordinary file"),
        ("in.png photo.tif", "is a link to"),
    ]:
        assert cause in mrfkit("restore", *arguments.split(), "--overwrite", status=1), arguments
    assert contents(folder) == before


def test_no_output_replaces_a_later_input(folder):
    for name in ("a.jpg", "a.png"):
        Image.fromarray(NOISY).save(name)
    before = (folder / "a.png").read_bytes()
    told = mrfkit(
        "restore",
        "a.jpg",
        "a.png",
        ".",
        "--suffix",
        "png",
        "--overwrite",
        "--mask",
        "a.png",
        status=1,
    )
    assert told.count("which is read") == 2 and (folder / "a.png").read_bytes() == before
    assert "is a.png, which is read" in mrfkit(
        "segment", "a.jpg", "a.png", ".", "--overwrite", status=1
    )


def with_label(name):
    with tifffile.TiffWriter(name) as file:
        file.write(NOISY, metadata=None)
        file.write(NOISY[:9], metadata=None, subfiletype=1)


def with_video(name):
    Image.fromarray(NOISY).save(name)
    Path(name).write_bytes(Path(name).read_bytes() + b"ftypmp42")


@pytest.mark.parametrize(
    ("name", "write", "lost"),
    [
        ("a.tif", with_label, "pages that are not part of an image"),
        (
            "a.tif",
            lambda name: tifffile.imwrite(name, NOISY, extratags=[(33471, "I", 1, 8)]),
            "maker's metadata",
        ),
        ("a.jpg", with_video, "data after the first"),
        ("a.jpg", lambda name: Image.fromarray(NOISY).convert("CMYK").save(name), "CMYK"),
        (
            "a.jpg",
            lambda name: Image.fromarray(NOISY).save(name, "PNG"),
            "its format, which is PNG",
        ),
        ("a.ome.zarr", lambda name: array(store(name), "raw", NOISY), "its format, which is Zarr"),
        (
            "a.tif",
            lambda name: Image.fromarray(NOISY).convert("RGB").convert("LAB").save(name),
            "Lab",
        ),
    ],
)
def test_in_place_is_refused_if_more_than_pixels_would_go(folder, name, write, lost):
    write(name)
    before = contents(folder)
    assert lost in mrfkit("restore", name, name, "--overwrite", status=1)
    assert contents(folder) == before
    mrfkit("restore", name, f"out-{Path(name).name}")


@posix
@pytest.mark.parametrize("suffix", [".png", ".zarr"])
def test_a_replaced_file_keeps_its_mode_and_its_link(folder, suffix):
    np.save("in.npy", NOISY)
    (folder / "far").mkdir()
    real, link = folder / f"far/real{suffix}", folder / f"link{suffix}"
    mrfkit("segment", "in.npy", str(real))
    real.chmod(0o710), link.symlink_to(real)
    mrfkit("restore", "in.npy", link.name, "--overwrite")
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o710
    assert (
        rmse(Image.open(real) if suffix == ".png" else zarr.open(real)["restored"][:], CLEAN / 1)
        < 8
    )
    assert [path.name for path in real.parent.iterdir()] == [real.name]


def test_old_side_files_go_with_their_file_unless_they_are_shared(folder):
    Image.fromarray(NOISY).save("in.png")
    geotiff("out.tif", NOISY[None], crs=EQUAL_EARTH, tfw="yes").close()
    for name in ("out.shp", "out.prj"):
        (folder / name).write_text("of the vectors")
    (folder / "out.tif").unlink()
    assert "side file out.tif.aux.xml exists" in mrfkit("restore", "in.png", "out.tif", status=1)
    mrfkit("restore", "in.png", "out.tif", "--overwrite")
    assert {path.name for path in folder.iterdir()} == {"in.png", "out.tif", "out.shp", "out.prj"}
    (folder / "in.prj").write_text("of the picture")
    assert "belongs to out.shp" in mrfkit("restore", "in.png", "out.tif", "--overwrite", status=1)


@posix
def test_names_that_are_not_plain(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    odd = os.fsdecode(b"caf\xe9")
    Image.fromarray(NOISY).save(f"{odd}.png")
    for suffix in (".png", ".tif", ".nii", ".npy", ".zarr"):
        assert "caf\ufffd" in mrfkit("restore", f"~/{odd}.png", f"~/{odd}-out{suffix}")
        mrfkit("segment", f"{odd}-out{suffix}", "labels.png", "--overwrite", f"--plot=~/{odd}.svg")
        assert error(np.asarray(Image.open("labels.png")), 255 * TRUTH) < 0.01
    assert "only paths in UTF-8" in mrfkit("restore", f"{odd}.png", f"{odd}.nc", status=1)


@pytest.mark.parametrize("step", range(6))
@pytest.mark.parametrize("is_done", [False, True])
def test_drafts_replace_their_targets_together(folder, monkeypatch, step, is_done):
    """Interrupt each rename in turn, just before it or just after."""
    old, new = (
        {"main": "old", "side": "old", "stale": "old"},
        {"main": "new", "side": "new", "more": "new"},
    )
    for name, text in old.items():
        (folder / name).write_text(text)
    calls, rename = [], os.replace

    def interrupted(source, target):
        calls.append(target)
        if len(calls) != step + 1 or is_done:
            rename(source, target)
        if len(calls) == step + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    monkeypatch.setattr(Path, "replace", interrupted)
    with suppress(KeyboardInterrupt), Drafts() as drafts:
        for name, text in new.items():
            drafts.of(folder / name).write_text(text)
        drafts.of(folder / "stale")
    assert {path.name: path.read_text() for path in folder.iterdir()} == (
        new if step + is_done > 4 else old
    )


def test_an_old_file_that_cannot_be_put_back_is_kept_and_named(folder, monkeypatch):
    (folder / "side").write_text("old")
    rename = Path.rename

    def only_once(source, target):
        monkeypatch.setattr(Path, "rename", Mock(side_effect=OSError("the disk is gone")))
        rename(source, target)

    monkeypatch.setattr(Path, "rename", only_once)
    with pytest.raises(OSError, match="could not be put back") as error, Drafts() as drafts:
        for name in ("main", "side"):
            drafts.of(folder / name).write_text("new")
    (kept,) = folder.iterdir()
    assert kept.read_text() == "old" and str(kept) in str(error.value)


@pytest.mark.parametrize("name", ["out.png", "figure.png"])
def test_a_file_that_appears_during_the_run_is_kept(folder, monkeypatch, name):
    Image.fromarray(NOISY.clip(0, 255).astype(np.uint8)).save("in.png")
    draw = figure.draw

    def meanwhile(*arguments):
        (folder / name).write_text("somebody's")
        return draw(*arguments)

    monkeypatch.setattr(figure, "draw", meanwhile)
    assert "has appeared" in mrfkit(
        "restore", "in.png", "out.png", "--plot", "figure.png", status=1
    )
    assert {path.name for path in folder.iterdir()} == {"in.png", name}
    assert (folder / name).read_text() == "somebody's"


def test_every_file_is_synced_before_it_is_renamed(folder, monkeypatch):
    synced, fsync = set(), os.fsync

    def record(file):
        if not (folder / "out.zarr").exists():
            synced.add(os.fstat(file if isinstance(file, int) else file.fileno()).st_ino)
        fsync(file)

    monkeypatch.setattr(os, "fsync", record)
    ome_zarr(store("in.zarr"), levels=2)
    mrfkit("restore", "in.zarr", "out.zarr")
    assert {
        path.stat().st_ino for path in (folder / "out.zarr").rglob("*") if path.is_file()
    } <= synced


FAILING = """
import json, resource, sys
from pathlib import Path
import numpy as np
from mrfkit.cli import main
from mrfkit.files import lazy

QUICK = {"restore": "NSHP", "segment": "Potts(1)"}

def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

def status(arguments, limit):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        main([*arguments, "--overwrite", "--prior", QUICK[arguments[0]]])
    except SystemExit as end:
        return end.code

rng, lazy.CHUNK, found = np.random.default_rng(0), int(sys.argv[2]), []
for job in json.loads(sys.argv[1]):
    status(job, resource.RLIM_INFINITY)
    before = contents()
    size = max(len(data) for path, data in before.items() if data and str(path).startswith(job[-1]))
    for limit in (int(rng.integers(size)), size - 1):
        found.append([job, limit, status(job, limit), contents() == before])
print(json.dumps(found))
"""


@posix
@pytest.mark.parametrize("chunk", [2**20, 2**9])
def test_a_write_that_fails_at_any_byte_leaves_the_old_file(chunk):
    """A limit on the size of a file stands in for a full disk."""
    Image.fromarray(NOISY).save("in.png"), Image.fromarray(NOISY).save("in.jpg", exif=Image.Exif())
    Path("in.pgw").write_text("30\n0\n0\n-30\n500015\n3999985\n")
    tifffile.imwrite("in.tif", NOISY, extratags=[(65000, "s", 0, "mine")])
    tifffile.imwrite("imagej.tif", NOISY, imagej=True)
    with geotiff("geo.tif", NOISY[None], crs=EQUAL_EARTH) as file:
        file.write_mask(~HOLE), file.build_overviews([2])
    rasterio.shutil.copy("geo.tif", "cog.tif", "COG")
    for version in ("NETCDF4", "NETCDF3_CLASSIC"):
        with netcdf(f"{version}.nc", version=version) as file:
            add(file, "t", np.int16(NOISY))
    ome_zarr(store("in.zarr"), STACK[:2], levels=2)
    own = [
        "in.png",
        "in.jpg",
        "in.tif",
        "imagej.tif",
        "geo.tif",
        "cog.tif",
        "NETCDF4.nc",
        "NETCDF3_CLASSIC.nc",
        "in.zarr",
    ]
    jobs = [["restore", name, f"out-{name}"] for name in own]
    jobs += [["segment", name, f"labels-{name}"] for name in own[-4:]]
    jobs += [
        ["restore", "in.tif", f"new.{s}"]
        for s in ("ome.tif", "nii", "nii.gz", "nc", "zarr", "ome.zarr", "npy")
    ]
    jobs += [["segment", "in.tif", "b.png", "--plot-kind", "history", "--plot", "figure.png"]]
    result = subprocess.run(
        [sys.executable, "-c", FAILING, json.dumps(jobs), str(chunk)],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout.splitlines()[-1])
    assert [each for each in found if each[2:] != [1, True]] == []
    assert result.stderr.count("Cannot write") == len(found) == 2 * len(jobs)


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_being_told_to_end_leaves_nothing(folder, name):
    np.save("in.npy", np.tile(NOISY, (40, 40)))
    command = [sys.executable, "-m", "mrfkit", "segment", "in.npy", "out", "--jobs", "1"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not list(folder.glob("out/.mrfkit*")):
            time.sleep(0.01)
        process.send_signal(getattr(signal, name))
    assert process.returncode == 1 and [path.name for path in folder.iterdir()] == ["in.npy"]


@posix
def test_a_kernel_cache_that_cannot_be_written_or_read_only_costs_time(folder):
    script = """
import resource, sys
import numpy as np
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]), resource.RLIM_INFINITY))
from mrfkit.core.kernels import fast_exp
print(round(fast_exp(np.float32(-1)), 4))
"""

    def run(limit):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
        return float(
            subprocess.check_output([sys.executable, "-c", script, str(limit)], env=environment)
        )

    assert run(3000) == 0.3679 and not list(folder.rglob("*.nb?"))
    assert run(2**30) == 0.3679
    (index,) = folder.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:40])
    assert run(2**30) == 0.3679


def test_a_member_of_a_store_in_place(folder):
    root = ome_zarr(store("s.zarr", 2).create_group("image"), levels=2)
    array(zarr.open_group("s.zarr"), "raw", NOISY)
    for member in ("s.zarr/raw", "s.zarr/image"):
        assert "rest of its store" in mrfkit("segment", member, member, "--overwrite", status=1)
        mrfkit("restore", member, member, "--overwrite")
    assert rmse(zarr.open("s.zarr/raw")[:], CLEAN) < 8 and rmse(root["0"][:], CLEAN) < 6
    level = "s.zarr/image/0"
    assert "rest of its store" in mrfkit("restore", level, level, "--overwrite", status=1)


@posix
def test_a_side_file_that_is_a_link_does_not_take_its_target_along(folder):
    for name in ("in.png", "out.png"):
        Image.fromarray(NOISY).save(name)
    (folder / "all.txt").write_text(grid := "30\n0\n0\n-30\n500015\n3999985\n")
    (folder / "out.pgw").symlink_to("all.txt")
    mrfkit("restore", "out.png", "out.png", "--overwrite")
    assert (folder / "out.pgw").is_symlink()
    mrfkit("restore", "in.png", "out.png", "--overwrite")
    assert (folder / "all.txt").read_text() == grid and not os.path.lexists("out.pgw")


def test_a_folder_is_not_replaced_by_a_file_nor_read_because_a_star_caught_it(folder):
    Image.fromarray(NOISY).save("in.png")
    (folder / "out").mkdir()
    mrfkit("restore", "in.png", "out", "out", status=1)
    with pytest.raises(IsADirectoryError):
        Experts().save("out")
    assert [path.name for path in (folder / "out").iterdir()] == ["in.png"]


UNCLOSED = """
import gc, os, resource, sys
from pathlib import Path
from mrfkit.files.netcdf.reading import opened

try:
    with opened(Path("full.nc"), "w", format=sys.argv[1]) as file:
        file.createDimension("x", 9999)
        resource.setrlimit(resource.RLIMIT_FSIZE, (999, resource.RLIM_INFINITY))
        file.createVariable("t", "f8", "x")[:] = 1
except (OSError, RuntimeError):
    print(file.isopen(), flush=True)
del file
gc.collect()
# The exit handler of HDF5 1.14.2 crashes on such a file, whoever wrote it.
os._exit(0)
"""


@posix
@pytest.mark.parametrize("version", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_netcdf_that_cannot_be_closed_is_not_left_to_the_garbage_collector(version):
    result = subprocess.run(
        [sys.executable, "-c", UNCLOSED, version], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "False\n")
