"""
A classifier's map
==================

A forest that sees one pixel at a time leaves speckle. As a likelihood, it has neighbours to ask.
"""

import numpy as np
from matplotlib import pyplot as plt
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestClassifier

from mrfkit import Segmenter
from mrfkit.likelihoods import Classifier

rng = np.random.default_rng(0)
_, field = KDTree(rng.uniform(0, 160, (45, 2))).query(
    np.moveaxis(np.indices((160, 160)), 0, -1), p=1
)
crops = field % 5
cube = rng.normal(rng.normal(size=(5, 6))[crops], 1.3)
known = np.where(rng.random(crops.shape) < 0.02, crops, -1)

forest = RandomForestClassifier(60, random_state=0)
model = Segmenter(likelihood=Classifier(forest), axes="yxc").fit(cube, known)
maps = {
    "Truth": crops,
    "The forest alone": model.likelihood_.estimator_.predict(cube.reshape(-1, 6)).reshape(160, 160),
    "With mrfkit": model.predict(cube),
}

figure, axes = plt.subplots(1, 3, figsize=(11, 4), layout="constrained")
for ax, (name, labels) in zip(axes, maps.items(), strict=True):
    ax.imshow(labels, "Set2", vmax=7, interpolation="nearest")
    ax.set(title=name if labels is crops else f"{name}: {np.mean(labels == crops):.1%} right")
    ax.set(xticks=[], yticks=[])
plt.show()
