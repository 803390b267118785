"""What real images have beyond flat classes: frames, unequal objects, stains, missing classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from mrfkit import FitWarning, Segmenter
from mrfkit.core.image import Image
from mrfkit.estimators.classes.length import code_length
from mrfkit.estimators.classes.points import Points
from tests.helpers import blobs, error, noisy

pytestmark = pytest.mark.filterwarnings("error::mrfkit.FitWarning")
BLOBS = blobs(96)
ROWS, COLUMNS = np.indices(BLOBS.shape)
INK = (ROWS % 12 < 8) & (COLUMNS % 7 < 2) | (ROWS % 12 == 3) & (COLUMNS % 21 < 14)


def field(width, seed=1, shape=BLOBS.shape):
    values = ndimage.gaussian_filter(noisy(np.zeros(shape), 1, seed), width)
    return (values - values.mean()) / values.std()


TISSUES = np.digitize(field(5), [-0.8, 0.4])


@pytest.mark.parametrize(("frame", "label"), [(255, 1), (0, 0)])
def test_a_frame_gets_the_nearest_label_and_bends_nothing(frame, label):
    page = noisy(170 - 50 * INK, 5).round().astype(np.uint8)
    model = Segmenter()
    labels = model.fit_transform(np.pad(page, 9, constant_values=frame))
    assert error(labels[9:-9, 9:-9], ~INK) < 0.002 and (labels[:9] == label).all()
    assert_allclose(model.levels_, [120, 170], atol=1)


@pytest.mark.parametrize("spare", [0, 1])
def test_a_zeroed_background_is_a_class_only_if_one_is_spare(spare):
    inside = np.hypot(ROWS - 48, COLUMNS - 48) < 40
    labels = Segmenter(n_classes=3 + spare).fit_transform(noisy(200 + 40 * TISSUES, 12) * inside)
    assert error(labels[inside], TISSUES[inside] + spare) < 0.02 and not labels[~inside].any()


@pytest.mark.parametrize(
    "y",
    [
        np.clip(noisy(BLOBS, 0.6), 0, 1),
        np.clip(noisy(ndimage.gaussian_filter(1.0 * BLOBS, 1), 0.05) - 0.2, 0, None),
        BLOBS * noisy(np.ones(BLOBS.shape), 0.1),
    ],
    ids=["clipped noise", "clipped background", "one noisy class"],
)
def test_flat_regions_may_still_be_classes(y):
    assert error(Segmenter().fit_transform(y), BLOBS) < 0.03


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_bright_clump_gets_a_class_only_if_one_is_spare(n_classes):
    y = noisy(BLOBS, 0.2)
    y[70:75, 4:9] = noisy(np.full((5, 5), 30), 3)
    truth = np.where(y > 9, n_classes - 1, BLOBS)
    assert error(Segmenter(n_classes=n_classes).fit_transform(y), truth) < 0.001


def test_boundaries_lie_half_way_up_dim_and_bright_edges():
    rows, columns = np.indices((160, 160))
    discs = np.hypot(rows % 40 - 20, columns % 40 - 20) < 9
    number = rows // 40 * 4 + columns // 40
    clean = ndimage.gaussian_filter(discs * np.geomspace(1, 25, 16)[number * 7 % 16], 1.5)
    labels = Segmenter().fit_transform(noisy(clean, 0.05))
    assert_allclose(ndimage.sum_labels(labels, number, range(16)), discs.sum() / 16, rtol=0.12)


def test_a_stain_is_no_ink():
    stain = ndimage.gaussian_filter(1.0 * np.kron(BLOBS, np.ones((2, 2))), 6)
    ink = np.tile(INK, (2, 2))
    assert error(Segmenter().fit_transform(noisy(3 - 1.2 * stain - ink, 0.08)), ~ink) < 0.01


def test_a_large_object_is_no_shading():
    truth = (np.hypot(ROWS - 40, COLUMNS - 30) < 36) | INK & (COLUMNS > 70)
    y = noisy(ndimage.gaussian_filter(1.0 * truth, 0.6) + COLUMNS / 200, 0.08)
    assert error(Segmenter().fit_transform(y), truth) < 0.005


@pytest.mark.parametrize(
    ("level", "dtype", "label"), [(220, "u1", 2), (30, "u1", 0), (220, "u2", 0), (220, "f4", 0)]
)
def test_a_blank_image_gets_one_label(level, dtype, label):
    y = noisy(level + 2 * field(2, 1, (160, 160)) + np.arange(160) / 10, 4).astype(dtype)
    with pytest.warns(FitWarning, match=f"blank.*label {label}"):
        model = Segmenter(n_classes=3).fit(y)
    assert_array_equal(model.predict(y), label)
    assert model.predict_proba(y).shape == (*y.shape, 3)


@pytest.mark.parametrize("sigma", [0, 0.3])
def test_a_missing_class_leaves_its_label_unused(sigma):
    model = Segmenter(n_classes=4)
    with pytest.warns(FitWarning, match="only 2 of the 4"):
        assert error(model.fit_transform(noisy(BLOBS, sigma)), BLOBS) < 0.005
    assert_array_equal(model.classes_, range(4))


def test_shapes_under_strong_correlated_noise_are_not_blank():
    truth = blobs(192)
    assert error(Segmenter().fit_transform(truth + field(1, 3, truth.shape)), truth) < 0.1


def test_guesses_are_called_so():
    with pytest.warns(FitWarning, match="mostly guesses"):
        Segmenter(levels=(0, 1)).fit(noisy(field(0.7) > 0, 2))


@pytest.mark.parametrize("split", [1, 2])
def test_pinned_pixels_say_which_split_is_meant(split):
    truth = (split <= TISSUES).astype(int)
    pinned = np.where((ROWS % 16 == 8) & (COLUMNS % 8 == 4), truth, -1)
    y = noisy(np.array([0, 1, 2.2])[TISSUES], 0.15)
    assert error(Segmenter().fit_transform(y, pinned=pinned), truth) < 0.03


def test_the_code_is_longer_the_further_labels_are_from_the_truth():
    y = noisy(BLOBS + field(12), 0.15)
    points = Points.of(Image.of(y[..., None], (1, 1)), 1, (np.full(1, -9), np.full(1, 9)), 2)
    worse = [BLOBS * (ROWS < 50), BLOBS * 0, 1 * (y > np.median(y) + 0.5 * field(2))]
    lengths = [
        code_length(points, points.values, labels, np.float32(labels)[..., None])
        for labels in (BLOBS, *worse)
    ]
    assert lengths == sorted(lengths)


def discs(contrasts):
    number = ROWS // 32 * 3 + COLUMNS // 32
    return (np.hypot(ROWS % 32 - 16, COLUMNS % 32 - 16) < 9) * np.array(contrasts)[number]


@pytest.mark.parametrize(
    "contrasts", [[400] * 2 + [40] * 7, [1000] * 4 + [40] * 5, [120] * 8 + [40]], ids=str
)
def test_a_group_of_dim_objects_joins_the_bright_ones(contrasts):
    clean = discs(contrasts)
    assert_array_equal(Segmenter().fit_transform(noisy(clean, 4)), clean > 0)


def test_a_clipped_ground_around_unequal_objects_is_a_class():
    clean = discs(np.linspace(100, 250, 9))
    assert_array_equal(Segmenter().fit_transform(noisy(clean - 30, 5).clip(0)), clean > 0)


def test_shaded_images_are_brought_to_an_evenly_lit_one():
    images = [noisy(BLOBS.T + COLUMNS / 70, 0.2), noisy(BLOBS, 0.2, 1)]
    shaded, even = Segmenter().fit_transform(images)
    assert error(shaded, BLOBS.T) < 0.005 and error(even, BLOBS) < 0.005


def test_soft_edges_are_no_class():
    with pytest.warns(FitWarning, match="only 2 of the 3"):
        y = noisy(ndimage.gaussian_filter(1.0 * BLOBS, 1.5), 0.05)
        assert error(Segmenter(n_classes=3).fit_transform(y), BLOBS) < 0.01


def test_pins_in_another_order_than_the_labels_are_named():
    with pytest.warns(FitWarning, match="dark to bright"):
        Segmenter().fit(noisy(BLOBS, 0.2), pinned=np.where(ROWS % 16, -1, 1 - BLOBS))


def test_a_bright_clump_leaves_its_surroundings_alone():
    is_clump = np.hypot(ROWS - 50, COLUMNS - 50) < 4
    labels = Segmenter(n_classes=3).fit_transform(noisy(np.where(is_clump, 30, TISSUES), 0.15))
    assert error(labels[~is_clump], TISSUES[~is_clump]) < 0.005


@pytest.mark.parametrize("grain", [0, 1.5], ids=["grey as colour", "colour"])
def test_a_page_in_colour_is_read_as_in_grey(grain):
    ink = np.tile(INK, (2, 2)) & (np.arange(192) < 60)
    page = noisy(200 - 140 * ndimage.gaussian_filter(1.0 * ink, 0.5), 4).round()
    model = Segmenter(axes="yxc")
    assert (
        error(model.fit_transform(noisy(page[..., None] * [1, 0.9, 0.8], grain, 1)), ~ink) < 0.002
    )
    assert_allclose(model.levels_ / model.levels_[:, :1], [[1, 0.9, 0.8]] * 2, atol=0.01)
