"""The blur that `--psf` or `--psf-bead` gives."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfkit import files, psf_from_bead
from mrfkit.core.blur import checked_psf
from mrfkit.files import Picture


def deviations(text: str | None) -> tuple[float, ...] | float | None:
    """Read numbers such as 1.5 or 3,1,1. None if the text is something else."""
    try:
        numbers = tuple(float(part) for part in (text or "").strip("()").split(","))
    except ValueError:
        return None
    return numbers if len(numbers) > 1 else numbers[0]


def file_of(options: dict[str, Any]) -> Path | None:
    """Give the file of a kernel or of a bead, if one is named."""
    text = options["psf"]
    if text is not None and options["psf_bead"]:
        raise ValueError("Give either --psf or --psf-bead.")
    if text is None or deviations(text) is not None:
        return options["psf_bead"] and Path(options["psf_bead"])
    if not (path := Path(os.path.expanduser(text))).exists() or not text:  # noqa: PTH111
        raise ValueError(
            f"--psf takes a file, or numbers such as 3,1,1. There is no file {text!r}."
        )
    return path


def read(options: dict[str, Any]) -> Picture | None:
    """Read that file's one image, in the values that it means."""
    if (path := file_of(options)) is None:
        return None
    picture, *others = files.stacked(files.read(path, options["max_size"]))
    if others:
        raise ValueError(f"{path} holds {len(others) + 1} images. Save the blur on its own.")
    # A kernel's zeros are values, whatever the file declares.
    values = np.asarray(replace(picture, nodata=(), alpha=None).data())
    return Picture(checked_psf(values), picture.axes)


def kernel_for(image: Picture, blur: Picture, is_bead: bool) -> Any:
    """Give a kernel on an image's axes of space, with channels last if it has several."""
    space = image.axes.translate(dict.fromkeys(map(ord, "ntc")))
    if set(blur.axes) - set("zyxc"):
        # Axes that the file does not name are the image's own, and only channels come last.
        values = blur.values if blur.values.ndim == len(space) else blur.values.squeeze()
        is_coloured = values.ndim == len(space) + 1 and values.shape[-1] == image.size("c") > 1
        letters = space + "c" * is_coloured
        blur = Picture(values, letters if len(letters) == values.ndim else "?" * values.ndim)
    try:
        values = blur.arranged(space + "c").values
    except ValueError:
        raise ValueError(
            f"The blur has shape {blur.values.shape}, which does not fit the axes {space}. If "
            "the pages of a file form a volume, pass --axes zyx."
        ) from None
    # A grey picture may be stored as three equal channels.
    planes = np.moveaxis(values[..., :1] if (values == values[..., :1]).all() else values, -1, 0)
    if not is_bead:
        return np.stack(planes, axis=-1)
    try:
        kernels = [psf_from_bead(plane) for plane in planes]
    except ValueError as error:
        raise ValueError(f"--psf-bead: {error}") from error
    shape = np.max([kernel.shape for kernel in kernels], axis=0)
    return np.stack([np.pad(k, (shape - k.shape)[:, None] // 2) for k in kernels], axis=-1)
