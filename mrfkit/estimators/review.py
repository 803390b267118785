"""Telling the user where a segmentation is not what was asked for."""

import warnings

import numpy as np

from mrfkit.core.image import thin
from mrfkit.core.problem import Evidence
from mrfkit.core.state import State
from mrfkit.exceptions import FitWarning

#: Labels are mostly guesses if they err so often, as a share of how often pure guesses do.
_GUESSES = 0.5


def warn_of_guesses(state: State, evidence: Evidence) -> None:
    """Warn if a solver's own probabilities say that many of its labels are wrong."""
    if state.belief is None or not evidence.n_active:
        return
    count, where = evidence.n_classes, thin(np.flatnonzero(evidence.active), 2**14)
    beliefs = state.beliefs(count)
    some = State(where, belief=beliefs.reshape(len(beliefs), -1)[:, where])
    doubt = 1 - float(some.probabilities(count).max(axis=0).mean())
    if doubt > _GUESSES * (1 - 1 / count):
        warnings.warn(
            f"The classes overlap so much that the labels are mostly guesses: about "
            f"{doubt:.0%} of them are likely to be wrong.",
            FitWarning,
            2,
        )


def warn_of_unused(used: slice, count: int) -> None:
    """Warn if only some of so many labels are used."""
    found = used.stop - used.start
    if found == count:
        return
    if found == 1:
        message = f"The image looks blank: it shows one class, which gets the label {used.start}."
    else:
        message = (
            f"The image shows only {found} of the {count} classes that were asked for, so labels "
            f"from {found} up are not used."
        )
    warnings.warn(f"{message} To insist on {count}, give their levels.", FitWarning, 2)
