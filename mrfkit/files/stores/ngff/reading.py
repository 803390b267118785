"""From the images of a store to pictures."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from mrfkit.files import cf
from mrfkit.files.formats import OME_ZARR, is_store
from mrfkit.files.lazy import Request
from mrfkit.files.picture import Picture
from mrfkit.files.stores import nodes
from mrfkit.files.stores.ngff.multiscales import MOVES, Multiscale, is_image, own


@dataclass(frozen=True)
class Native(cf.Native):
    """The dataset has every group of the store, and the levels of the image in this one."""

    group: str


def read(path: Path, groups: nodes.Groups, request: Request) -> list[Picture]:
    images = {PurePosixPath(name): name for name, attrs in groups.items() if is_image(attrs)}
    # An image within another is one of its segmentations.
    names = request.chosen(
        {name: images.keys().isdisjoint(p.parents) for p, name in images.items()}
    )
    return [_picture(path, groups, name, request, len(names)) for name in names]


def path_of(group: str, level: dict[str, str]) -> str:
    path = PurePosixPath(level["path"])
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"its level {path} lies outside its image.")
    return str(group / path)


def _picture(path: Path, groups: nodes.Groups, name: str, request: Request, count: int) -> Picture:
    pyramids = Multiscale.all_of(groups[name])
    image, finest = pyramids[0], path_of(name, pyramids[0].levels[0])
    # A group may list further pyramids over the same image, and levels that were never written.
    levels = [
        path_of(name, level)
        for pyramid in pyramids
        for level in pyramid.levels
        if path_of(name, pyramid.levels[0]) == finest and is_store(path / path_of(name, level))
    ]
    arrays = {level: nodes.variable(path / level, is_ome=True) for level in (finest, *levels)}
    dataset = cf.Dataset(groups, arrays)
    picture = replace(cf.picture_of(path, dataset, finest, request, count), axes=image.letters)
    each = zip(picture.axes, image.axes, *image.geometry(), strict=True)
    space = [(a, axis.get("unit", ""), size, start) for a, axis, size, start in each if a in "zyx"]
    channels = own(groups[name]).get("omero", {}).get("channels", [])
    picture = picture.placed(
        steps={a: (float(size), unit) for a, unit, size, _ in space},
        coordinates={a: x0 + dx * np.arange(picture.size(a)) for a, unit, dx, x0 in space if unit},
        is_spacing_fixed=MOVES not in image.levels[0],
    )
    return replace(
        picture,
        channels=tuple(str(channel.get("label", "")) for channel in channels),
        name=name,
        format=OME_ZARR.name,
        native=Native(dataset, finest, name),
    )
