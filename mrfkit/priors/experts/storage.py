"""The file format of a field of experts: a NumPy archive of plain arrays, with a version."""

from pathlib import Path

import numpy as np

from mrfkit.core.atomic import Checked, Drafts
from mrfkit.priors.experts.steps import WIDTH, Weights

VERSION = 1
#: The names in the file of the fields of `Weights`.
_KEYS = ("matrices", "vectors", "pulls", "dilations")
_MAX_STEPS, _MAX_BYTES = 64, 2**23


def save(weights: Weights, path: Path) -> None:
    """Write the file whole or not at all."""
    # Given a name and not a file, NumPy would add a suffix to it.
    with Drafts() as drafts, Checked(drafts.of(path)) as file:
        arrays = dict(zip(_KEYS, vars(weights).values(), strict=True))
        np.savez(file, mrfkit_experts_version=VERSION, **arrays)


def load(path: Path, guided: bool = False) -> Weights:
    with path.open("rb") as file:
        try:
            archive = np.load(file, allow_pickle=False)
            version = int(archive["mrfkit_experts_version"])
            if version <= VERSION:
                if sum(entry.file_size for entry in archive.zip.infolist()) > _MAX_BYTES:
                    raise ValueError("it is too large")
                matrices, vectors, step_sizes = (
                    archive[name].astype(np.float32) for name in _KEYS[:3]
                )
                return _checked(
                    Weights(matrices, vectors, step_sizes, archive["dilations"].astype(int)), guided
                )
        except Exception as error:  # Archives fail in all manner of ways when they are damaged.
            raise ValueError(
                f"{path} is damaged, or is not a saved Experts prior: {error}"
            ) from error
    raise ValueError(
        f"{path} has format version {version}, and this reads up to {VERSION}. Upgrade mrfkit."
    )


def _checked(weights: Weights, guided: bool) -> Weights:
    count = len(weights.step_sizes)
    shapes = [(count, 5 + guided, WIDTH, WIDTH), (count, 2, WIDTH), (count,), (count,)]
    if not 0 < count <= _MAX_STEPS or [part.shape for part in vars(weights).values()] != shapes:
        raise ValueError("its arrays have the wrong shapes")
    if (
        not all(np.isfinite(part).all() for part in weights.learned)
        or not np.isin(weights.dilations, [1, 3, 5]).all()
    ):
        raise ValueError("its values are out of range")
    return weights
