"""The warnings that mrfkit gives of its own."""


class FitWarning(UserWarning):
    """The data do not show the classes that were asked for, or hardly tell them apart.

    Examples
    --------
    >>> import warnings
    >>> import numpy as np
    >>> from mrfkit import Segmenter
    >>> paper = np.random.default_rng(0).normal(220, 4, (64, 64)).astype(np.uint8)
    >>> with warnings.catch_warnings(action="ignore", category=FitWarning):
    ...     np.unique(Segmenter().fit_transform(paper)).tolist()
    [1]
    """
