"""What a plug-in is given and gives back, and how to pose a problem to try one on."""

from mrfkit.core.image import Image
from mrfkit.core.problem import Evidence, Observation
from mrfkit.core.state import State
from mrfkit.likelihoods import Likelihood
from mrfkit.likelihoods.approximations.kinds import approximate, observe
from mrfkit.likelihoods.evidence import evidence_of

__all__ = ["Evidence", "Image", "Observation", "State", "evidence_of", "observation_of"]


def observation_of(image: Image, likelihood: Likelihood) -> Observation:
    """Pose the problem of restoring an image.

    Parameters
    ----------
    image : Image
    likelihood : Likelihood
        With no parameter unset.

    Returns
    -------
    Observation

    Examples
    --------
    >>> import numpy as np
    >>> from mrfkit.likelihoods import Gaussian
    >>> image = Image.of(np.eye(4)[..., None], spacing=(1, 1))
    >>> observation_of(image, Gaussian(0.5)).deviation
    0.5
    """
    return observe(image, approximate(likelihood, image))
