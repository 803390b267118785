"""A window of a compressed or tiled TIFF, from just the strips or tiles that it touches.

tifffile's own way to do this is a Zarr store, which works only with certain versions of Zarr.
"""

import math
from itertools import product
from typing import Any

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Window


def is_windowed(part: Any) -> bool:
    """Tell whether a series or a page is a plain stack of flat pages."""
    page = part.keyframe
    return bool(part.shape[-page.ndim :] == page.shape and page.axes in ("YX", "YXS", "SYX"))


def stored_shape(part: Any) -> tuple[int, ...]:
    """Give the shape of one strip or tile, along the axes of the series."""
    page = part.keyframe
    rows, columns = _sides(page)
    own = {"YX": (rows, columns), "YXS": (rows, columns, page.shape[-1]), "SYX": (1, rows, columns)}
    return (*[1] * (len(part.shape) - page.ndim), *own[page.axes])


def window_of(part: Any, pages: Any, window: Window) -> Array:
    lead = len(part.shape) - part.keyframe.ndim
    numbers = np.arange(len(pages)).reshape(part.shape[:lead])[window[:lead]]
    planes = [_of_page(pages[int(number)], window[lead:]) for number in np.ravel(numbers)]
    return np.reshape(planes, [span.stop - span.start for span in window])


def _sides(page: Any) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip, page.imagelength), page.imagewidth


def _of_page(page: Any, window: Window) -> Array:
    key, handle = page.keyframe, page.parent.filehandle
    spans, (rows, columns) = dict(zip(key.axes, window, strict=True)), _sides(key)
    y, x, one = spans["Y"], spans["X"], slice(0, 1)
    planes, samples = (spans["S"], one) if key.axes == "SYX" else (one, spans.get("S", one))
    grid = key.shaped[0], math.ceil(key.imagelength / rows), math.ceil(key.imagewidth / columns)
    out = np.zeros([span.stop - span.start for span in (planes, y, x, samples)], key.dtype)
    touched = (
        range(s.start // n, math.ceil(s.stop / n))
        for s, n in ((planes, 1), (y, rows), (x, columns))
    )
    handle.open()  # An OME series may go on in other files.
    for plane, i, j in product(*touched):
        number = int(np.ravel_multi_index((plane, i, j), grid))
        if page.databytecounts[number]:
            handle.seek(page.dataoffsets[number])
            data = handle.read(page.databytecounts[number])
            segment = key.decode(
                data, number, jpegtables=page.jpegtables, jpegheader=key.jpegheader
            )[0][0]
            top, left = i * rows - y.start, j * columns - x.start
            target = out[
                plane - planes.start, max(top, 0) : top + rows, max(left, 0) : left + columns
            ]
            target[:] = segment[max(-top, 0) :, max(-left, 0) :, samples][
                : len(target), : target.shape[1]
            ]
    return out
