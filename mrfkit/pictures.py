"""Pictures that are drawn on the spot, for the demo, the gallery and your own trials."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from mrfkit.core.component import Array
from mrfkit.priors import Ising

__all__ = ["character", "chess", "coast", "markov", "scene", "sign"]


def sign() -> Array:
    """Draw a 320² black-and-white picture with curves, corners and strokes of several widths."""
    canvas = Image.new("1", (320, 320))
    draw = ImageDraw.Draw(canvas)
    draw.text((160, 62), "mrfkit", 1, ImageFont.load_default(96), anchor="mm", stroke_width=2)
    draw.ellipse((20, 130, 130, 240), outline=1, width=18)
    draw.regular_polygon((235, 190, 62), 4, rotation=20, fill=1)
    draw.regular_polygon((235, 190, 32), 3, rotation=50, fill=0)
    for i in range(4):
        draw.line((20, 256 + 14 * i, 300, 266 + 14 * i), fill=1, width=2 + i)
    return np.asarray(canvas).astype(int)


def scene() -> Array:
    """Draw grey levels from 0 to 255: the sign, lit unevenly, over a soft wave."""
    y, x = np.indices((320, 320)) / 320
    return np.asarray(np.where(sign(), 235 - 70 * y, 70 + 40 * np.sin(5 * x + 9 * x * y)))


def chess() -> Array:
    """Draw the 256² chessboard of Zhang (1993)."""
    return np.asarray((np.indices((256, 256)) // 32).sum(axis=0) % 2)


def character() -> Array:
    """Draw the Chinese character for "picture" in plain strokes, as a stand-in for Zhang's."""
    canvas = Image.new("1", (256, 256))
    draw = ImageDraw.Draw(canvas)
    strokes = [
        [(24, 34), (232, 34)],
        [(78, 76), (178, 76), (178, 178), (78, 178), (78, 76), (90, 76)],
        [(128, 76), (128, 178)],
        [(78, 127), (178, 127)],
        [(36, 82), (36, 220), (220, 220)],
        [(220, 82), (220, 236)],
    ]
    for stroke in strokes:
        draw.line(stroke, fill=1, width=14, joint="curve")
    return np.asarray(canvas).astype(int)


def coast() -> Array:
    """Draw a 256² island with a ragged coast, as a stand-in for Zhang's map of Scotland."""
    rng, (y, x) = np.random.default_rng(3), np.indices((256, 256)) - 128
    relief = sum(w**1.7 * ndimage.gaussian_filter(rng.normal(size=y.shape), w) for w in (2, 5, 12))
    height = relief / np.std(relief) - (x / 55) ** 2 - (y / 75) ** 2
    return np.asarray(height > np.quantile(height, 0.58), int)


def markov() -> Array:
    """Draw a 256² third-order Ising field, as in Zhang's Example 2."""
    prior = Ising(beta=(1.5, 1.0, 0.5), order=3)
    return prior.sample((256, 256), shares=(0.5, 0.5), n_sweeps=40, random_state=0).astype(int)
