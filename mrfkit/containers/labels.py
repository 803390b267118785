"""Reading the labels that users pass in, where −1, NaN and masked all mean unknown."""

from typing import Any

import numpy as np

from mrfkit.containers.batch import Batch
from mrfkit.containers.scene import WHOLE
from mrfkit.core.component import Array
from mrfkit.core.image import Image, thin
from mrfkit.core.tiling import Tiling


def label_array(labels: Image | Array, name: str) -> Array:
    """Turn an image of labels, or one of an image's `extras`, into integers."""
    image = labels if isinstance(labels, Image) else Image.of(labels, ())
    values = np.where(image.valid, image.values[..., 0], -1)
    stray = values[(values != values.round()) | (values < -1)]
    if len(stray):
        raise ValueError(f"{name} holds the stray label {stray[0]:g}: labels are integers from -1.")
    return values.astype(np.int64)


def class_indices(labels: Array, classes: Array, name: str) -> Array:
    """Find each label's place among the sorted `classes`, keeping −1."""
    indices = np.searchsorted(classes[:-1], labels)
    stray = labels[(classes[indices] != labels) & (labels != -1)]
    if len(stray):
        raise ValueError(
            f"{name} holds the stray label {stray[0]}: the classes are {classes.tolist()}."
        )
    return np.where(labels == -1, -1, indices)


def labelled_pixels(batch: Batch, y: Any) -> tuple[Array, Array]:
    """List the pixels that have both data and a label, and their labels.

    Only windows that hold labels are read. Each gives a class its share of a bounded number.
    """
    places = [
        (scene, given, window)
        for scene, given in zip(batch.scenes, batch.align(y, "y"), strict=True)
        for window in Tiling.of(scene.shape, WHOLE // scene.n_channels)
    ]
    share = max(WHOLE // batch.layout[1] // len(places), 256)
    pixels, labels = [np.empty((0, batch.layout[1]), np.float32)], [np.empty(0, np.int64)]
    for scene, given, window in places:
        known = label_array(given.read(window), "y")
        if (known >= 0).any():
            image = scene.read(window)
            where = np.argwhere((known >= 0) & image.valid)
            classes = known[tuple(where.T)]
            kept = [thin(np.flatnonzero(classes == k), share) for k in np.unique(classes)]
            chosen = np.sort(np.concatenate([np.empty(0, int), *kept]))
            pixels.append(image.values[tuple(where[chosen].T)])
            labels.append(classes[chosen])
    return np.concatenate(pixels), np.concatenate(labels)
