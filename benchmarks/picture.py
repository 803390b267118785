"""Draw the README's picture, docs/comparison.png, from the demo's own drawing."""

from pathlib import Path

import numpy as np
from common import noisy, seconds
from PIL import Image, ImageDraw, ImageFont
from segmentation import peer_cut
from shapes import told, tuned_cut

from mrfkit import Segmenter
from mrfkit.criteria import BetaLadder
from mrfkit.pictures import sign
from mrfkit.priors import Ising

SIGMA = 1.0


def panel(pixels, title, figures):
    canvas = Image.new("L", (pixels.shape[1] + 8, pixels.shape[0] + 56), 255)
    canvas.paste(Image.fromarray(np.uint8(255 * pixels.clip(0, 1))), (4, 4))
    for text, drop, size in ((title, 20, 18), (figures, 42, 15)):
        place = canvas.width / 2, pixels.shape[0] + drop
        ImageDraw.Draw(canvas).text(place, text, 0, ImageFont.load_default(size), anchor="mm")
    return np.asarray(canvas)


if __name__ == "__main__":
    truth = sign()
    y = noisy(truth, SIGMA)
    setting = tuned_cut(y, SIGMA, truth)[1]
    methods = {
        "Zhang's ICE (1993)": lambda: told(SIGMA, prior=Ising(), tuning=BetaLadder()).fit_transform(
            y
        ),
        "Graph cut, tuned with the truth": lambda: peer_cut(y, SIGMA, *setting),
        "mrfkit, nothing given": lambda: Segmenter().fit_transform(y),
    }
    panels = [
        panel((y + 1) / 3, "Noisy input", f"{np.mean((y > 0.5) != truth):.1%} wrong by threshold")
    ]
    for (title, method), time in zip(methods.items(), seconds(*methods.values()), strict=True):
        labels = method()
        panels.append(panel(labels, title, f"{np.mean(labels != truth):.1%} wrong, {time:.2f} s"))
    Image.fromarray(np.hstack(panels)).save(
        Path(__file__).parents[1] / "docs/comparison.png", optimize=True
    )
