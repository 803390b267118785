"""Which pages of a TIFF form an image, and their values."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from mrfkit.core.component import Array
from mrfkit.core.image import Window
from mrfkit.files import lazy
from mrfkit.files.tiff import colours, opening, segments

#: The kind of series that tifffile makes where a file says nothing of its pages.
BARE = "generic"


@dataclass(frozen=True)
class Image:
    """A series of an open file, or one page of it."""

    file: Any
    index: int
    is_series: bool

    @classmethod
    def all_of(cls, file: Any) -> list[Image]:
        first = file.series[0]
        is_rendered = first.kind != "ome" and colours.needs_pillow(first.keyframe)
        if not (is_rendered or (first.kind == BARE and not _is_stack(file))):
            return [cls(file, i, True) for i in range(len(file.series))]
        file.pages.useframes = False
        is_preview = [page.keyframe.is_reduced for page in file.pages]
        return [cls(file, i, False) for i, no in enumerate(is_preview) if all(is_preview) or not no]

    @cached_property
    def part(self) -> Any:
        return (self.file.series if self.is_series else self.file.pages)[self.index]

    @property
    def kind(self) -> str:
        return str(self.file.series[0].kind)

    @property
    def pages(self) -> Any:
        return self.part if self.is_series else [self.part]

    @cached_property
    def levels(self) -> list[tuple[int, int]]:
        """The heights and widths of its smaller copies."""
        if self.is_series:
            return [(s.keyframe.imagelength, s.keyframe.imagewidth) for s in self.part.levels[1:]]
        later = (self.file.pages[i] for i in range(self.index + 1, len(self.file.pages)))
        previews = (*(self.part.pages or ()), *takewhile(lambda page: page.is_reduced, later))
        sides = [(page.imagelength, page.imagewidth) for page in previews]
        # A slide's label is marked as a preview too, but has other proportions.
        width, slope = self.part.imagewidth, self.part.imagelength / self.part.imagewidth
        return [(y, x) for y, x in sides if x < width and abs(y - slope * x) <= 1 + slope]

    def values(self, path: Path, n_images: int) -> Any:
        part, page, shape = self.part, self.part.keyframe, self.part.shape
        ends = np.add(page.dataoffsets, page.databytecounts, dtype=float)
        if not len(ends) or ends.max() > page.parent.filehandle.size:
            raise ValueError("it is truncated.")
        start = page.dataoffsets[0] if page.is_final else None
        start = part.dataoffset if self.is_series else start
        if start is not None and page.parent is self.file:
            dtype = part.dtype.newbyteorder(self.file.byteorder)

            def mapped(window: Any) -> Any:
                return np.memmap(path, dtype, "r", start, shape)[window]

            return lazy.load(path, mapped, shape, dtype, None, n_images)
        if part.size <= lazy.CHUNK or not segments.is_windowed(part):
            return lazy.held(path, part.asarray().reshape(shape))
        fetch = partial(_decoded, path, self.index, self.is_series)
        return lazy.load(path, fetch, shape, part.dtype, segments.stored_shape(part))


def _is_stack(file: Any) -> bool:
    """Tell whether bare pages are alike in all that a series takes from its first."""
    first, names = file.series[0], ("XResolution", "YResolution", "Orientation", "NewSubfileType")
    if len(file.series) > 1 or first.is_pyramidal or first.keyframe.colormap is not None:
        return False
    return len({tuple(map(page.aspage().tags.valueof, names)) for page in first}) == 1


def _decoded(path: Path, index: int, is_series: bool, window: Window) -> Array:
    with opening.opened(path) as file:
        image = Image(file, index, is_series)
        return segments.window_of(image.part, image.pages, window)
