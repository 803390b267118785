"""
A stained page
==============

One threshold cannot follow uneven light. `Segmenter` takes the shading out by itself.
"""

import numpy as np
from matplotlib import pyplot as plt
from PIL import Image, ImageDraw, ImageFont

from mrfkit import Segmenter

lines = [
    "A page that lay too long",
    "in the sun and the damp",
    "can still be read by eye,",
    "and so by a field.",
]
canvas = Image.new("1", (560, 260))
ImageDraw.Draw(canvas).text((20, 20), "\n".join(lines), 1, ImageFont.load_default(44), spacing=12)
ink = np.asarray(canvas)

y, x = np.indices(ink.shape)
light = 1 - 0.4 * x / 560 - 0.35 * np.exp(-((x - 170) ** 2 + (y - 170) ** 2) / 80**2)
page = np.random.default_rng(0).normal(light * np.where(ink, 90, 220), 18)

labels = Segmenter().fit_transform(page)
threshold = max(range(40, 200), key=lambda t: np.mean((page < t) == ink))

figure, axes = plt.subplots(3, figsize=(6, 9), layout="constrained")
axes[0].imshow(page, "gray")
axes[0].set_title("The page")
for ax, name, paper in (
    (axes[1], "The best threshold", page >= threshold),
    (axes[2], "mrfkit", labels),
):
    ax.imshow(paper, "gray")
    ax.set_title(f"{name}: {np.mean(paper == ink):.2%} wrong")
for ax in axes:
    ax.set(xticks=[], yticks=[])
plt.show()
