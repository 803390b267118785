"""Dask arrays: a bounded fit, and tiles that agree with the whole."""

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster, as_completed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from mrfkit import Restorer, Segmenter
from mrfkit.likelihoods import Classifier
from mrfkit.priors import Potts
from tests.helpers import blobs, error, noisy, rmse

TRUTH = np.tile(blobs(96), (3, 3))[:, :270]
UNEVEN = (101, 7, 180), (13, 150, 107)
both = pytest.mark.parametrize("kind", [Segmenter, Restorer])


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr("mrfkit.containers.graphs.TILE", 2**13)


def forbidden(*arguments, **options):
    raise AssertionError("something was computed")


def shaded_with_hole():
    y = noisy(TRUTH + np.linspace(0, 2, 270), 0.4)
    y[:200, :150] = np.nan
    return y


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize(
    ("y", "params"),
    [
        (noisy(TRUTH, 1), {}),
        (noisy(TRUTH + TRUTH[::-1], 0.7), {"n_classes": 3}),
        (TRUTH + 2 * ndimage.gaussian_filter(noisy(0 * TRUTH, 1), 1), {}),
        (shaded_with_hole(), {}),
    ],
    ids=["white", "three classes", "correlated", "shaded"],
)
def test_tiled_labels_match_the_whole(y, params):
    lazy, whole = da.from_array(y, UNEVEN), Segmenter(**params).fit(y)
    model = Segmenter(**params).fit(lazy)
    with dask.config.set(scheduler=forbidden):
        labels, chances = model.predict(lazy), model.predict_proba(lazy)
    assert labels.chunks == UNEVEN and labels.dtype == labels.compute().dtype
    assert error(labels.compute(), whole.predict(y)) <= 1e-4
    assert_allclose(chances, whole.predict_proba(y), atol=0.005)


@pytest.mark.usefixtures("small_tiles")
def test_tiled_grey_levels_match_the_whole():
    y = noisy(TRUTH, 0.3)
    y[:150, :150] = np.nan
    tiled = Restorer().fit_transform(da.from_array(y, UNEVEN)).compute()
    whole = Restorer().fit_transform(y)
    assert_allclose(tiled, whole, atol=0.05)
    ratio = np.nanmean((tiled - TRUTH) ** 2) / np.nanmean((whole - TRUTH) ** 2)
    assert abs(10 * np.log10(ratio)) < 0.02


@both
@pytest.mark.usefixtures("small_tiles")
def test_a_hole_wider_than_a_tile_is_filled(kind):
    truth = (np.indices((400, 160))[0] >= 30).astype(int)
    y = noisy(truth, 0.3)
    y[100:390] = np.nan
    assert rmse(kind(fill_missing=True).fit_transform(da.from_array(y, 80)).compute(), truth) < 0.12


@both
def test_stacks_and_containers_stay_what_they_were(kind):
    y = noisy(np.stack([TRUTH[:64, :64]] * 5, axis=1), 0.4)
    y[3, 1, 4] = np.nan
    expected = kind(axes="ytx").fit_transform(y)
    result = kind().fit_transform(xr.DataArray(y, dims=("y", "time", "x")).chunk(30))
    assert result.chunks == ((30, 30, 4), (5,), (30, 30, 4))
    assert_allclose(result, expected, atol=1e-5)
    masked = kind(axes="ytx").fit_transform(da.ma.masked_invalid(da.from_array(y, 30))).compute()
    assert_array_equal(masked.mask, np.isnan(y))
    assert_allclose(masked.data, expected, atol=1e-5)


@pytest.mark.usefixtures("small_tiles")
def test_labels_pins_and_pipelines():
    y, sparse = noisy(TRUTH, 1), np.where(noisy(0 * TRUTH, 1, 1) > 2, 7 * TRUTH, -1)
    lazy, model = da.from_array(y, UNEVEN), Segmenter(Potts(0.5), Classifier(GaussianNB()))
    expected = model.fit_transform(y, sparse, pinned=sparse)
    assert (
        error(model.fit_transform(lazy, da.from_array(sparse, 50), pinned=sparse), expected) < 1e-4
    )
    assert error(make_pipeline(Restorer(), Segmenter()).fit_transform(lazy).compute(), TRUTH) < 0.03


def test_a_lazy_result_outlives_a_refit():
    y = noisy(TRUTH, 0.3)
    model = Segmenter()
    labels = model.fit_transform(da.from_array(y, UNEVEN))
    model.set_params(n_classes=3).fit(10 * y)
    assert error(labels.compute(), TRUTH) < 0.005


@both
def test_a_vast_scene_is_sampled(kind):
    tile, read = noisy(np.tile(blobs(), (8, 8)), 0.4).astype(np.float32), []

    def chunk(block_id):
        read.append(block_id)
        return tile

    vast = da.map_blocks(chunk, chunks=((512,) * 80,) * 2, meta=tile[:0, :0], dtype=tile.dtype)
    corner = kind().fit_transform(vast)[:64, :64].compute()
    assert len(read) < vast.npartitions / 8 and rmse(corner, blobs()) < 0.13


def test_scarce_data_are_found():
    y = np.full((4200, 4200), np.nan, np.float32)
    y[4000:4064, 100:164] = noisy(blobs(), 0.3)
    assert_allclose(Segmenter(Potts(1), shading=False).fit(y).levels_, [0, 1], atol=0.05)


def test_shading_of_a_large_scene_comes_from_its_overview(monkeypatch):
    for name, value in {"WHOLE": 2**14, "_OVERVIEW": 2**16, "_CELLS": 2**10}.items():
        monkeypatch.setattr(f"mrfkit.containers.scene.{name}", value)
    truth = np.tile(blobs(48), (10, 14))
    y = noisy(truth + np.linspace(0, 3, truth.shape[1]), 0.2)
    assert error(Segmenter().fit_transform(da.from_array(y, 200)).compute(), truth) < 0.002


@pytest.mark.usefixtures("small_tiles")
def test_a_cluster_that_loses_a_worker():
    y = noisy(np.tile(TRUTH, (2, 2)), 1)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        lazy = da.from_array(y, 100).persist()
        labels = Segmenter().fit_transform(lazy).persist()
        next(as_completed(client.futures_of(labels)))
        cluster.workers[0].process.process._process.kill()
        assert_array_equal(labels.compute(), Segmenter().fit_transform(y))
