"""A restoration and a segmentation of pictures that are drawn on the spot."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mrfkit import Restorer, Segmenter
from mrfkit.component import Array
from mrfkit.criteria import misclassification_rate, psnr

_SIZE = 320


def sign() -> Array:
    """Draw a black-and-white picture with curves, corners and strokes of several widths."""
    canvas = Image.new("1", (_SIZE, _SIZE))
    draw = ImageDraw.Draw(canvas)
    draw.text((160, 62), "mrfkit", 1, ImageFont.load_default(96), anchor="mm", stroke_width=2)
    draw.ellipse((20, 130, 130, 240), outline=1, width=18)
    draw.regular_polygon((235, 190, 62), 4, rotation=20, fill=1)
    draw.regular_polygon((235, 190, 32), 3, rotation=50, fill=0)
    for i in range(4):
        draw.line((20, 256 + 14 * i, 300, 266 + 14 * i), fill=1, width=2 + i)
    return np.asarray(canvas).astype(int)


def scene() -> Array:
    """Draw grey levels: the sign, lit unevenly, over a soft wave."""
    y, x = np.indices((_SIZE, _SIZE)) / _SIZE
    return np.asarray(np.where(sign(), 235 - 70 * y, 70 + 40 * np.sin(5 * x + 9 * x * y)))


def demonstrate() -> tuple[Array, list[str]]:
    """Return a before-and-after picture, and lines that report the errors."""
    rng = np.random.default_rng(0)
    grey, labels = scene(), sign()
    noisy_grey, noisy_labels = rng.normal(grey, 30), rng.normal(labels, 0.8)
    restored, segmented = (
        Restorer().fit_transform(noisy_grey),
        Segmenter().fit_transform(noisy_labels),
    )
    before, after = (misclassification_rate(labels, x) for x in (noisy_labels > 0.5, segmented))
    report = [
        f"restore: PSNR from {psnr(grey, noisy_grey):.1f} dB to {psnr(grey, restored):.1f} dB",
        f"segment: {before:.1%} of pixels wrong by threshold, {after:.1%} after",
    ]
    panels = np.block([[noisy_grey, restored], [64 + 128 * noisy_labels, 255 * segmented]])
    return panels.clip(0, 255).round().astype(np.uint8), report
