"""Restore and segment noisy images with Markov random fields."""

# scikit-learn takes a second to import, which `mrfkit --help` should not wait for.
lazy from mrfkit.estimators.restorer import Restorer
lazy from mrfkit.estimators.segmenter import Segmenter
lazy from mrfkit.exceptions import FitWarning
lazy from mrfkit.likelihoods.blur.bead import psf_from_bead

__all__ = ["FitWarning", "Restorer", "Segmenter", "psf_from_bead"]
