"""OME-TIFF and OME-Zarr."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from mrfkit import files
from tests.files.samples import (
    CLEAN,
    NOISY,
    STACK,
    TRUTH,
    array,
    both,
    contents,
    geotiff,
    halved,
    ome_zarr,
    store,
)
from tests.helpers import error, mrfkit, noisy, rmse

pytestmark = pytest.mark.usefixtures("chunking")

CHANNELS = noisy(np.broadcast_to(CLEAN, (2, *STACK.shape)), 20).clip(1, 254).astype(np.uint8)


def test_ome_metadata(folder):
    sizes = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.1, "PhysicalSizeZ": 300.0}
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "µ<é"]}, "PhysicalSizeZUnit": "nm"}
    values = noisy(np.broadcast_to(CLEAN, (2, *STACK.shape)), 20).astype(np.float32)
    tifffile.imwrite("in.ome.tif", values, photometric="minisblack", metadata=metadata | sizes)
    assert files.read(folder / "in.ome.tif")[0].spacing == (3, 1, 1)
    both("in.ome.tif", ".ome.tif")
    for name, axes, truth in (("out", "CZYX", CLEAN), ("labels", "ZYX", TRUTH)):
        with tifffile.TiffFile(f"{name}.ome.tif") as file:
            pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
            assert file.series[0].axes == axes and sizes.items() <= pixels.items()
            assert rmse(file.asarray(), truth) < 0.06 * np.ptp(truth)
            assert name == "labels" or [c["Name"] for c in pixels["Channel"]] == ["DAPI", "µ<é"]


def test_bare_and_ome_zarr():
    zarr.create_array("bare.zarr", data=NOISY, chunks=(20, 20), attributes={"site": "A"})
    both("bare.zarr", ".zarr")
    assert zarr.open("out.zarr").attrs["site"] == "A" and rmse(zarr.open("out.zarr")[:], CLEAN) < 8
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    scale = [{"type": "scale", "scale": [2, 1, 1]}]
    levels = [{"path": name, "coordinateTransformations": scale} for name in "01"]
    multiscales = [{"version": "0.4", "axes": axes, "datasets": levels}]
    group = zarr.create_group("ome.zarr", zarr_format=2, attributes={"multiscales": multiscales})
    array(group, "0", STACK)
    mrfkit("segment", "ome.zarr", "labels.zarr", "--overwrite")
    labels = zarr.open_group("labels.zarr")
    assert labels.attrs["multiscales"] == [multiscales[0] | {"datasets": levels[:1]}]
    assert error(labels["0"][:], TRUTH) < 0.005


def xml_of(name):
    return ElementTree.fromstring(tifffile.tiffcomment(name))


@pytest.mark.parametrize("command", ["restore", "segment"])
def test_one_image_of_an_ome_tiff_in_place(command):
    with tifffile.TiffWriter("in.ome.tif") as file:
        for name, values in (("a", STACK[:2]), ("b", STACK)):
            metadata = {"Name": name, "axes": "ZYX", "Description": f"about {name}"}
            file.write(values, photometric="minisblack", subifds=1, metadata=metadata)
            file.write(values[:, ::2, ::2], photometric="minisblack", subfiletype=1)
    mrfkit(command, "in.ome.tif", "in.ome.tif", "--variable", "b", "--overwrite")
    assert [e.text for e in xml_of("in.ome.tif").iterfind(".//{*}Description")] == [
        "about a",
        "about b",
    ]
    with tifffile.TiffFile("in.ome.tif") as file:
        (other, _), (full, half) = ([level.asarray() for level in s.levels] for s in file.series)
    assert_array_equal(other, STACK[:2])
    if command == "restore":
        assert rmse(full, CLEAN) < 6 and np.abs(half - halved(full)).max() <= 0.5
    else:
        assert error(full, TRUTH) < 0.005 and np.array_equal(half, full[:, ::2, ::2])


def write_set(has_companion):
    """Write one time point a file, as the OME-TIFF specification shows."""
    ids = [f"urn:uuid:00000000-0000-0000-0000-00000000000{i}" for i in range(4)]
    planes = "".join(
        f'<TiffData FirstT="{i}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="t{i}.ome.tif">{ids[i]}</UUID></TiffData>'
        for i in range(3)
    )
    sizes = 'SizeX="56" SizeY="64" SizeZ="1" SizeC="1" SizeT="3" PhysicalSizeX="0.5"'
    image = (
        f'<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" {sizes}>'
        f'<Channel ID="Channel:0:0" SamplesPerPixel="1"/>{planes}</Pixels></Image>'
    )
    whole = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{}">{}</OME>'
    if has_companion:
        Path("s.companion.ome").write_text(whole.format(ids[3], image))
        image = f'<BinaryOnly MetadataFile="s.companion.ome" UUID="{ids[3]}"/>'
    for i in range(3):
        tifffile.imwrite(
            f"t{i}.ome.tif",
            STACK[i] // (i + 1),
            description=whole.format(ids[i], image),
            metadata=None,
        )


@pytest.mark.parametrize("first", ["t1.ome.tif", "s.companion.ome", None])
def test_a_set_of_files_is_one_image(folder, first):
    write_set(has_companion=first is not None)
    mrfkit("restore", first or "t2.ome.tif", "t0.ome.tif", "t1.ome.tif", "out", "--sigma", "0.01")
    (result,) = (folder / "out").iterdir()
    assert_array_equal(tifffile.imread(result), STACK[:3] // [[[1]], [[2]], [[3]]])
    assert xml_of(result).find(".//{*}Pixels").get("PhysicalSizeX") == "0.5"
    assert "which is read" in mrfkit("restore", "t0.ome.tif", "t1.ome.tif", "--overwrite", status=1)
    assert "In place" in mrfkit("restore", "t0.ome.tif", "t0.ome.tif", "--overwrite", status=1)
    (folder / "t2.ome.tif").unlink()
    told = mrfkit("restore", "t0.ome.tif", "a.tif", status=1)
    assert "t2.ome.tif is missing" in told and "damaged" not in told


@pytest.mark.parametrize("stated", [12, 10])
def test_the_depth_of_a_sensor_is_kept_unless_it_is_untrue(stated):
    values = noisy(600 + 3490 * TRUTH, 300).clip(0, 4095).astype(np.uint16)
    tifffile.imwrite("in.ome.tif", values, metadata={"SignificantBits": stated})
    mrfkit("restore", "in.ome.tif", "out.ome.tif", "--sigma", "100")
    assert 4000 < tifffile.imread("out.ome.tif").max() <= (4095 if stated == 12 else 5000)


def test_a_name_that_says_ome_tiff_gives_one():
    with tifffile.TiffWriter("in.tif") as file:
        for page in STACK:
            file.write(page, metadata=None, description='<"a" & b>')
    with geotiff("geo.tif", STACK[:2]) as file:
        file.descriptions = 'say "red"', "µ<"
    np.save("wide.npy", NOISY.astype(np.int64))
    mrfkit("restore", "in.tif", "out.ome.tif")
    assert "what places" in mrfkit("restore", "geo.tif", "geo.ome.tif")
    assert "OME-TIFF cannot hold" in mrfkit("restore", "wide.npy", "a.ome.tif", status=1)
    with tifffile.TiffFile("out.ome.tif") as file:
        assert file.series[0].kind == "ome" and rmse(file.asarray(), CLEAN) < 8
    assert xml_of("out.ome.tif").findtext(".//{*}Description") == '<"a" & b>'
    assert [c.get("Name") for c in xml_of("geo.ome.tif").iterfind(".//{*}Channel")] == [
        'say "red"',
        "µ<",
    ]


def test_a_name_that_says_ome_zarr_gives_one(monkeypatch):
    monkeypatch.setattr("mrfkit.files.stores.ngff.writing._SIDE", 32)
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    metadata = {"axes": "ZCYX", "Channel": {"Name": ["a", "b"]}} | sizes
    tifffile.imwrite("in.ome.tif", CHANNELS.swapaxes(0, 1), metadata=metadata)
    both("in.ome.tif", ".ome.zarr")
    out, labels = zarr.open_group("out.ome.zarr"), zarr.open_group("labels.ome.zarr")
    (image,) = out.attrs["ome"]["multiscales"]
    assert [(a["name"], a.get("unit")) for a in image["axes"]] == [
        ("c", None),
        *((a, "micrometer") for a in "zyx"),
    ]
    scales = [level["coordinateTransformations"][0]["scale"] for level in image["datasets"]]
    assert scales == [[1, 2, 0.5, 0.5], [1, 2, 1, 1]]
    assert [channel["label"] for channel in out.attrs["ome"]["omero"]["channels"]] == ["a", "b"]
    assert rmse(out["0"][:], CLEAN) < 6 and np.abs(out["1"][:] - halved(out["0"][:])).max() <= 0.5
    assert "image-label" in labels.attrs["ome"] and error(labels["0"][:], TRUTH) < 0.005


@pytest.mark.parametrize("version", [2, 3])
def test_an_ome_zarr_keeps_all_but_its_pixels(folder, version):
    root = ome_zarr(store("in.zarr", version), CHANNELS, levels=3)
    array(root.create_group("tables"), "cells", np.arange(3))
    ome_zarr(root.create_group("labels").create_group("cells"), STACK // 128)
    (folder / "in.zarr/notes.txt").write_text("mine")
    before = contents(folder / "in.zarr")
    mrfkit("segment", "in.zarr", "labels.zarr")
    mrfkit("restore", "in.zarr", "in.zarr", "--overwrite")
    after = contents(folder / "in.zarr")
    assert after.keys() == before.keys()
    changed = {path.relative_to(folder).parts[1] for path in after if after[path] != before[path]}
    assert changed == {"0", "1", "2"}
    out, labels = zarr.open_group("in.zarr"), zarr.open_group("labels.zarr")
    assert rmse(out["0"][:], CLEAN) < 6 and error(labels["0"][:], TRUTH) < 0.005
    assert_allclose(out["2"][:], halved(halved(out["0"][:])), atol=0.5)
    assert_array_equal(labels["1"][:], labels["0"][:][..., ::2, ::2])
    assert "image-label" in labels.attrs.get("ome", labels.attrs)
    for result in (out, labels):
        assert (result["1"].chunks, result["1"].shards) == (
            (1, 1, 16, 16),
            (1, 2, 32, 32) if version == 3 else None,
        )


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("names", [("0", "1"), ("A/1/0", "B/2/0")])
def test_series_and_plates(version, names):
    root = store("in.zarr", version)
    root.attrs["plate" if "/" in names[0] else "bioformats2raw.layout"] = 3
    for name in names:
        ome_zarr(root.create_group(name), levels=2)
    mrfkit("restore", "in.zarr", "all.zarr")
    mrfkit("restore", "in.zarr", "one.zarr", "--variable", names[1])
    assert all(rmse(zarr.open(f"all.zarr/{name}/0")[:], CLEAN) < 6 for name in names)
    assert_array_equal(zarr.open(f"one.zarr/{names[0]}/0")[:], STACK)
    assert zarr.open("one.zarr").attrs == root.attrs
    mrfkit("segment", "in.zarr", "labels.ome.tif")
    assert [s.name for s in tifffile.TiffFile("labels.ome.tif").series] == list(names)


@pytest.mark.parametrize("version", ["0.1", "0.3", "0.4", "0.6"])
def test_versions_of_ome_zarr(folder, version):
    outer = [{"type": "scale", "scale": [1, 1, 3, 0.25, 0.25]}]
    root = ome_zarr(store("in.zarr", 2 + (version == "0.6")), STACK[None, None], scale=(1, 2, 2))
    (image,) = root.attrs.get("ome", root.attrs)["multiscales"]
    if version == "0.6":
        scale = image["datasets"][0].pop("coordinateTransformations")
        steps = {"type": "sequence", "transformations": scale + outer, "output": {"name": "here"}}
        image["datasets"][0]["coordinateTransformations"] = [steps]
        image["coordinateSystems"] = [{"name": "here", "axes": image.pop("axes")}]
        root.attrs["ome"] = {"version": version, "multiscales": [image]}
    else:
        image = {
            "0.1": {"datasets": [{"path": "0"}]},
            "0.3": {"datasets": [{"path": "0"}], "axes": list("tczyx")},
            "0.4": image | {"coordinateTransformations": outer},
        }[version]
        root.attrs["multiscales"] = [image | {"version": version}]
    (picture,) = files.read(folder / "in.zarr")
    assert picture.axes == "tczyx"
    assert [picture.steps[a][0] for a in "zyx"] == (
        [3, 0.5, 0.5] if version >= "0.4" else [1, 1, 1]
    )
    mrfkit("restore", "in.zarr", "out.zarr")
    assert rmse(zarr.open("out.zarr/0")[:], CLEAN) < 6 and zarr.open("out.zarr").attrs == root.attrs


def test_the_xml_of_a_series_follows_its_arrays(folder):
    ome_zarr(store("in.zarr", 2).create_group("0"), CHANNELS)
    (folder / "in.zarr/OME").mkdir()
    xml = tifffile.OmeXml()
    xml.addimage("u1", CHANNELS.shape, (8, 1, 1, 64, 56, 1), axes="CZYX", PhysicalSizeX=0.5)
    (folder / "in.zarr/OME/METADATA.ome.xml").write_text(xml.tostring(declaration=True))
    mrfkit("segment", "in.zarr", "out.zarr", "--spacing", "3,2,2")
    pixels = ElementTree.parse("out.zarr/OME/METADATA.ome.xml").find(".//{*}Pixels")
    assert [pixels.get(key) for key in ("Type", "SizeC", "PhysicalSizeX")] == ["int8", "1", "2.0"]
