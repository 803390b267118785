"""A restoration and a segmentation of pictures that are drawn on the spot."""

import numpy as np

from mrfkit import Restorer, Segmenter
from mrfkit.core.component import Array
from mrfkit.criteria import misclassification_rate, psnr
from mrfkit.pictures import scene, sign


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
