"""Containers, missing data, and input that must be refused."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from mrfkit import FitWarning, Restorer, Segmenter
from mrfkit.criteria import BetaLadder, FixedIterations
from mrfkit.likelihoods import BinaryChannel, Cauchy, Gaussian
from mrfkit.priors import NSHP, FlexibleIsing, Ising, Potts
from mrfkit.solvers import ICE, ICM, RecursiveFilter
from tests.helpers import blobs, error, known, noisy, rmse

TRUTH = blobs()[:, :56]
NOISY = noisy(TRUTH, 0.4)
both = pytest.mark.parametrize("kind", [Segmenter, Restorer])


@both
def test_a_collection_is_solved_image_by_image(kind):
    images = [NOISY, NOISY[:40, :30].T]
    model = kind()
    for result, image in zip(model.fit_transform(images), images, strict=True):
        assert_array_equal(result, model.transform(image))
    stack = np.stack([NOISY, NOISY[::-1]], axis=1)
    assert_array_equal(
        model.set_params(axes="YnX").transform(stack)[:, 0],
        model.set_params(axes=None).transform(NOISY),
    )


def test_channels_may_stand_anywhere():
    colour = noisy(TRUTH[..., None] * [1, 2, -1], 1)
    labels = Segmenter(axes="yxc").fit_transform(colour)
    assert error(labels, TRUTH) < 0.01
    model = Segmenter(axes="cxy").fit(colour.T)
    assert_array_equal(model.predict(colour.T), labels.T)
    assert model.predict_proba(colour.T).shape == (56, 64, 2)
    assert_array_equal(
        Restorer(axes="cxy").fit_transform(colour.T).T, Restorer(axes="yxc").fit_transform(colour)
    )
    with pytest.raises(ValueError, match="SameImage"):
        model.score(colour.T[:2])


@both
def test_a_data_array_keeps_its_names_and_coordinates(kind):
    array = xr.DataArray(NOISY.T, {"lon": np.arange(56), "lat": np.arange(64)})
    result = kind().fit_transform(array)
    assert result.dims == ("lon", "lat") and result.lon.equals(array.lon)
    assert_array_equal(result.T, kind().fit_transform(NOISY))


@both
def test_masked_values_have_no_influence(kind):
    hole = np.zeros(TRUTH.shape, bool)
    hole[16:28, 14:26] = True
    with_nan = kind().fit_transform(np.where(hole, np.nan, NOISY))
    masked = kind().fit_transform(np.ma.masked_array(np.where(hole, 1e9, NOISY), hole))
    assert_array_equal(masked.mask, hole)
    assert_array_equal(masked.data, with_nan)
    assert_array_equal(with_nan[hole], -1 if kind is Segmenter else np.nan)
    filled = kind(fill_missing=True).fit_transform(np.where(hole, np.nan, NOISY))
    assert rmse(filled[hole], 1) < 0.5 and rmse(filled, TRUTH) < 0.2


def test_a_gap_cuts_the_image_in_two():
    y = noisy(TRUTH, 1)
    y[30] = np.nan
    model = known(Ising(0.6), 20).fit(y)
    assert_allclose(model.predict_proba(y)[:30], model.predict_proba(y[:30]), atol=1e-6)


@both
def test_a_large_image_is_fitted_from_a_sample(kind, monkeypatch):
    monkeypatch.setattr(kind, "_budget", 2**13)
    truth = np.tile(TRUTH, (3, 3))
    assert rmse(kind().fit_transform(noisy(truth, 0.4)), truth) < 0.18


@both
@pytest.mark.parametrize(
    ("X", "params", "cause"),
    [
        (np.empty((0, 4)), {}, "empty"),
        ([], {}, "empty"),
        (NOISY + 1j, {}, "Complex"),
        (np.where(TRUTH, np.inf, NOISY), {}, "infinity"),
        (NOISY * np.nan, {}, "no data"),
        (np.zeros((4, 4, 3)), {}, "zyx.*yxc.*nyx"),
        (NOISY, {"axes": "yq"}, "axes='yq'"),
        (NOISY, {"axes": "zyx"}, "names 3 axes"),
        (NOISY, {"spacing": (1, 0)}, "spacing"),
        (xr.DataArray(NOISY, dims=("y", "mystery")), {}, "mystery"),
        (NOISY, {"likelihood": Gaussian(-1)}, "scale must be"),
        (NOISY, {"likelihood": Cauchy(np.nan)}, "scale must be"),
        (NOISY, {"stopping": FixedIterations(-1)}, "n_iter"),
    ],
)
def test_bad_input_is_refused_with_its_cause(kind, X, params, cause):
    with pytest.raises(ValueError, match=cause):
        kind(**params).fit(X)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Segmenter(Ising(-0.1)), "beta must be"),
        (Segmenter(Ising(order=4)), "order"),
        (Segmenter(Ising(stencil=[[1, 0, 0]])), "symmetric"),
        (Segmenter(Ising(), solver=RecursiveFilter()), "RecursiveFilter cannot serve.*GraphCut"),
        (Segmenter(FlexibleIsing(), solver=ICM()), "can: ICE"),
        (Restorer(NSHP(), solver=ICE()), "can: RecursiveFilter"),
        (Segmenter(NSHP()), "prior on labels"),
        (Restorer(NSHP(innovation=Cauchy(-1))), "scale must be"),
        (Restorer(solver=RecursiveFilter(scans=3)), "scans"),
        (Segmenter(levels=(1, 1)), "distinct"),
        (Segmenter(levels=(0, 1), n_classes=3), "levels needs"),
        (Segmenter(n_classes=1), "n_classes"),
        (Segmenter(tuning=BetaLadder(step=0)), "step"),
        (Segmenter(likelihood=BinaryChannel(0.1), levels=(0, 1)), "one of the levels"),
    ],
    ids=repr,
)
def test_bad_models_are_refused_with_their_cause(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(NOISY)


def test_a_constant_image():
    flat = np.full((20, 20), 7.0)
    assert_allclose(Restorer().fit_transform(flat), flat)
    with pytest.warns(FitWarning, match="blank"):
        assert not Segmenter().fit_transform(flat).any()


@both
@pytest.mark.parametrize("dtype", [*"bBhHiIlLefdg", ">i2", ">u4", ">f4", ">f8"])
def test_every_type_gives_the_same_result(kind, dtype):
    values = np.rint(60 + 20 * NOISY)
    array = np.repeat(values.astype(dtype), 2, axis=1)[:, ::2]
    array.flags.writeable = False
    assert_allclose(kind().fit_transform(array), kind().fit_transform(values), atol=0.01)


@both
@pytest.mark.parametrize(("unit", "zero"), [(1e-9, 0), (1, 1e7), (1e-9, 1e-3), (1e12, 0)])
def test_units_do_not_matter(kind, unit, zero):
    result, expected = (kind().fit_transform(y) for y in (zero + unit * NOISY, NOISY))
    assert rmse(result if kind is Segmenter else (result - zero) / unit, expected) < 0.005


@both
def test_hot_pixels_spoil_nothing_else(kind):
    y = NOISY.copy()
    y[[5, 30, 50], [7, 40, 20]] = 1e4, 65535, -3e3
    others = y == NOISY
    assert rmse(kind().fit_transform(y)[others], TRUTH[others]) < 0.13


@both
def test_booleans_and_one_row(kind):
    assert_array_equal(kind().fit_transform(TRUTH.astype(bool)), TRUTH)
    row = np.repeat([[0, 1, 0, 1]], 100, axis=1)
    assert rmse(kind().fit_transform(noisy(row, 0.3)), row) < 0.15


def test_what_has_no_noise_to_measure_comes_back_whole():
    for clean in ([[3.5]], 255 * np.eye(24), np.tile([0, 9, 200], (6, 2))):
        assert_array_equal(Restorer().fit_transform(clean), clean)
    # So few pixels leave a little doubt.
    assert_allclose(Restorer().fit_transform(np.eye(5)), np.eye(5), atol=0.02)


def test_noise_is_found_beside_a_large_blank_background():
    y = np.pad(noisy(np.stack([500 + 100 * TRUTH] * 8), 20), [(12, 12), (70, 70), (70, 70)])
    assert Restorer(axes="zyx", stopping=FixedIterations(0)).fit(
        y
    ).likelihood_.scale == pytest.approx(20, rel=0.15)


def test_attributes_stay_true():
    attrs = {"units": "K", "site": "A", "_FillValue": -99, "valid_range": (0, 9), "scale_factor": 2}
    values = np.rint(100 * NOISY).astype(np.int16)
    values[values == -99], values[:4] = 0, -99
    coords = {"band": [1], "height": 2.0, "zone": ("lat", np.arange(64))}
    array = xr.DataArray(values[None], coords, ("band", "lat", "lon"), "sst", attrs)
    array.encoding = {"grid_mapping": "crs", "dtype": "int16"}
    restored, model = Restorer().fit_transform(array), Segmenter().fit(array)
    assert restored.coords.identical(array.coords) and restored.name == "sst"
    assert restored.encoding == {"grid_mapping": "crs"}
    assert np.isnan(restored.attrs.pop("_FillValue"))
    assert restored.attrs == {"units": "K", "site": "A", "scale_factor": 2}
    assert_array_equal(restored[0].isnull(), values == -99)
    labels, chances = model.predict(array), model.predict_proba(array)
    assert labels.attrs == {"site": "A", "_FillValue": -1} and set(labels.coords) == {
        "height",
        "zone",
    }
    assert_array_equal(labels == -1, values == -99)
    assert chances.dims == ("lat", "lon", "class") and chances["class"].values.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("units", "spacing"),
    [
        (("mm", "µm"), (3, 1)),
        (("mm", "s"), (1, 1)),
        (("degrees_north", "degree_east"), (1, 1000 / 3)),
    ],
)
def test_spacing_comes_from_comparable_coordinates(units, spacing):
    y, x = (
        ("y", -0.003 * np.arange(64), {"units": units[0]}),
        ("x", np.arange(56), {"units": units[1]}),
    )
    array, model = xr.DataArray(NOISY, {"y": y, "x": x}), known(Ising(0.5))
    found = model.fit(array).predict_proba(array)
    assert_allclose(found, model.set_params(spacing=spacing).predict_proba(NOISY), atol=1e-4)


def test_labels_declare_their_gaps(tmp_path):
    array = xr.DataArray(np.where(TRUTH[::-1], np.nan, NOISY), dims=("y", "x"))
    Segmenter().fit_transform(array).to_netcdf(tmp_path / "labels.nc")
    assert_array_equal(xr.load_dataarray(tmp_path / "labels.nc").isnull(), array.isnull())


def test_unsigned_bytes_that_are_stored_as_signed():
    values = np.rint(100 + 20 * NOISY + 40 * TRUTH).clip(0, 254).astype(np.uint8)
    values[:4] = 255
    raw = xr.DataArray(
        values.view("i1"), dims=("y", "x"), attrs={"_Unsigned": "true", "_FillValue": -1}
    )
    assert_array_equal(
        Restorer().fit_transform(raw),
        Restorer().fit_transform(xr.decode_cf(raw.to_dataset(name="a")).a),
    )


@pytest.mark.parametrize("name", ["pinned", "guide"])
def test_labelled_extras_are_aligned_or_refused(name):
    import pyproj

    coords = {"lat": np.arange(64.0), "lon": np.arange(56.0)}
    array, model = xr.DataArray(NOISY, coords), known(Potts(1))
    extra = xr.DataArray(np.where(np.tri(64, 56, -40), 1, -1), coords)
    expected = model.fit(NOISY, **{name: extra.values}).predict_proba(NOISY, **{name: extra.values})
    for turned in (extra[::-1], extra[:, ::-1].T, extra[::-1].T.rename(lat="y", lon="x")):
        assert_array_equal(model.predict_proba(array, **{name: turned}), expected)
    with pytest.raises(ValueError, match="another grid: its coordinate 'lon'"):
        model.predict(array, **{name: extra.assign_coords(lon=extra.lon + 0.5)})
    array, extra = (
        each.assign_coords(crs=((), 0, pyproj.CRS(code).to_cf()))
        for each, code in ((array, 32633), (extra, 32634))
    )
    with pytest.raises(ValueError, match="another reference system"):
        model.predict(array, **{name: extra})


@pytest.mark.parametrize(
    "params", [{"fill_missing": "no"}, {"shading": "False"}, {"prior": Ising(True)}]
)
def test_a_word_is_no_switch_and_a_switch_no_number(params):
    with pytest.raises(ValueError, match=r"True or False|not a switch"):
        Segmenter(**params).fit(NOISY)
