import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from mrfkit import Restorer, Segmenter, plots
from mrfkit.criteria import SameImage, Slowdown
from mrfkit.priors import NSHP, Ising
from tests.helpers import Logistic, blobs, known, noisy

NOISY = noisy(blobs(), 1)


def test_comparison_shows_the_middle_plane_in_the_given_place():
    volume = noisy(np.stack([blobs()] * 5), 0.5)
    volume[2, :3] = np.nan
    steps = [kind(axes="zyx", spacing=(1, 2, 1)) for kind in (Restorer, Segmenter)]
    model, (figure, (left, right)) = make_pipeline(*steps).fit(volume), pyplot.subplots(1, 2)
    display = plots.ComparisonDisplay.from_estimator(model, volume, ax=right)
    before, after = (image.get_array() for image in display.images_)
    assert_array_equal(before.filled(np.nan), volume[2])
    assert_array_equal(after.filled(-1), model.predict(volume)[2])
    assert figure.axes == [left, *display.ax_] and display.ax_[0].get_aspect() == 2


def test_uncertainty_is_the_chance_of_another_label():
    model = Segmenter().fit(NOISY)
    shown = plots.UncertaintyDisplay.from_estimator(model, NOISY).image_.get_array()
    assert_allclose(shown, model.predict_proba(NOISY).min(axis=-1), atol=1e-6)
    with pytest.raises(ValueError, match="predict_proba"):
        plots.UncertaintyDisplay.from_estimator(Restorer().fit(NOISY), NOISY)


def test_history_marks_where_the_rule_stops():
    display = plots.HistoryDisplay.from_estimator(known(Ising(0.5), 60).fit(NOISY))
    assert display.stops["d_bw"] == known(Ising(0.5), stopping=Slowdown()).fit(NOISY).n_iter_
    assert len(display.lines_["q"].get_ydata()) == 61


def test_scores_are_those_of_a_grid_search():
    betas = [0.1, 0.3, 0.9]
    search = GridSearchCV(Segmenter(), {"prior__beta": betas}, cv=SameImage()).fit([NOISY])
    direct = plots.BetaDisplay.from_estimator(Segmenter(), NOISY, betas=betas)
    assert_allclose(
        direct.line_.get_xydata(), plots.BetaDisplay.from_search(search).line_.get_xydata()
    )


def test_residuals_are_the_innovations_and_densities_are_normalised():
    innovation = np.random.default_rng(0).logistic(0, 2, (128, 128))
    image = signal.lfilter([1], [1, -0.9], innovation)
    model = Restorer(NSHP(theta=[0, 0, 0, 0.9], mean=0)).fit(image)
    display = plots.ResidualDisplay.from_estimator(model, image, densities=[Logistic()])
    assert_allclose(display.residuals[:, 1:, 0], innovation[:, 1:], atol=1e-9)
    r, density = display.lines_[0].get_data()
    assert_allclose(density, stats.logistic(0, 2).pdf(r), atol=0.003)
