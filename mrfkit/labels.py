"""Reading the labels that users pass in, where −1, NaN and masked all mean unknown."""

from typing import Any

import numpy as np

from mrfkit.component import Array
from mrfkit.containers import Batch
from mrfkit.image import Image


def label_array(image: Image, name: str) -> Array:
    """Turn an image of labels into integers."""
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
    """List the pixels that have both data and a label, and their labels."""
    pixels, labels = [], []
    for image, given in zip(batch.images, batch.align(y, "y"), strict=True):
        known = np.where(image.valid, label_array(given, "y"), -1)
        pixels.append(image.values[known >= 0])
        labels.append(known[known >= 0])
    return np.concatenate(pixels), np.concatenate(labels)
