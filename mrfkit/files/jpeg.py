"""JPEG, through Pillow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from mrfkit.files import photo
from mrfkit.files.lazy import whole
from mrfkit.files.picture import Picture

read = photo.read


def check(picture: Picture) -> None:
    if picture.n_classes:
        raise ValueError("JPEG cannot hold these labels exactly; use .png or .tif.")
    photo.check_fits("JPEG", picture, [np.uint8], 65500)


def write(path: Path, pictures: Sequence[Picture]) -> None:
    picture = photo.plane(*pictures)
    Image.fromarray(whole(picture.values)).save(path, quality=95, **photo.options(picture))
