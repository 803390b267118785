"""How an observation arises from a true value."""

from mrfkit.likelihoods.base import Likelihood
from mrfkit.likelihoods.channel import BinaryChannel
from mrfkit.likelihoods.classifiers import Classifier, Discriminative, Probabilities
from mrfkit.likelihoods.clusters import Clusters
from mrfkit.likelihoods.densities import (
    BernoulliLaplacian,
    Cauchy,
    Gaussian,
    GeneralizedCauchy,
    Laplacian,
    PearsonVII,
    StudentT,
)
from mrfkit.likelihoods.density import Density
from mrfkit.likelihoods.positive import Poisson, Rician, Speckle
from mrfkit.likelihoods.sensor.model import Sensor

__all__ = [
    "BernoulliLaplacian",
    "BinaryChannel",
    "Cauchy",
    "Classifier",
    "Clusters",
    "Density",
    "Discriminative",
    "Gaussian",
    "GeneralizedCauchy",
    "Laplacian",
    "Likelihood",
    "PearsonVII",
    "Poisson",
    "Probabilities",
    "Rician",
    "Sensor",
    "Speckle",
    "StudentT",
]
