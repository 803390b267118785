"""Whatever a format accepts, it gives back: the same values and gaps along the same axes."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mrfkit import files
from mrfkit.files import Picture
from mrfkit.files.geometry import Place
from mrfkit.files.pyramid import shrunk
from tests.helpers import seeds

SUFFIXES = (".png", ".tif", ".ome.tif", ".nii", ".nc", ".zarr", ".ome.zarr")
UTM = Place("EPSG:32618", (5e5, 30, 0, 4e6, 0, -30))


@st.composite
def pictures(draw):
    axes = draw(st.sampled_from(["yx", "xy", "yxc", "cyx", "zyx", "tyx", "tzcyx", "xyz"]))
    shape = [draw(st.integers(5, 9) if axis in "yx" else st.integers(2, 4)) for axis in axes]
    dtype = draw(st.sampled_from(["u1", "u2", "i2", "i4", "f4", "f8"]))
    values = np.random.default_rng(draw(seeds)).integers(1, 100, shape).astype(dtype)
    nodata = draw(st.sampled_from([(), (0,), (101, 0)]))
    values[tuple(slice(2 if axis in "yx" else None) for axis in axes)] = 0
    scale, offset = draw(st.sampled_from([(1, 0), (0.5, -7)]))
    place = draw(st.sampled_from([None, UTM]))
    return Picture(values, axes, nodata=nodata, scale=scale, offset=offset).placed(place=place)


def by_plane(picture):
    """Give the values with y and x last. GeoTIFF makes bands of any other axis."""
    others = [axis for axis in "ntzc" if axis in picture.axes]
    values = picture.arranged("".join(others) + "yx").data()
    return values.reshape(-1, *values.shape[-2:])


@settings(max_examples=150)
@given(pictures(), st.lists(st.sampled_from(SUFFIXES), min_size=3, max_size=3))
def test_values_and_gaps_survive_any_chain_of_formats(tmp_path_factory, picture, suffixes):
    folder, expected = tmp_path_factory.mktemp("chain"), by_plane(picture)
    for i, suffix in enumerate(suffixes):
        path = folder / f"{i}{suffix}"
        suited = files.suited(picture, path)
        try:
            files.check_writable(path, [suited])
        except ValueError as refusal:
            assert "cannot hold" in str(refusal)
            continue
        files.write(path, [suited])
        (picture,) = files.read(path)
        assert_allclose(by_plane(picture), expected)


@given(st.integers(1, 40), st.integers(1, 8), st.integers(1, 12), seeds)
def test_a_level_is_the_means_of_blocks_however_it_is_chunked(count, factor, chunk, seed):
    import dask.array as da

    values = np.random.default_rng(seed).normal(size=(count, factor))
    values[:, 1::3] = np.nan
    level = shrunk(Picture(da.from_array(values.ravel(), chunk), "x"), (count,))
    assert_allclose(level.compute(), np.nanmean(values, axis=1))
