"""From pictures to OME-Zarr: a copy of their store, or a new one of version 0.5."""

import copy
import math
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from mrfkit.files import cf
from mrfkit.files.picture import Picture
from mrfkit.files.pyramid import shrunk
from mrfkit.files.stores import nodes, writing
from mrfkit.files.stores.ngff.multiscales import MOVES, Attributes, Multiscale, is_image, own
from mrfkit.files.stores.ngff.reading import Native, path_of
from mrfkit.files.tiff import omexml

_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_UNIT = "micrometer"
# A new pyramid goes on until a viewer can show its last level from one chunk.
_SIDE = 512


def check(picture: Picture) -> None:
    writing.check(picture)
    if not isinstance(picture.native, Native) and min(picture.size("n"), picture.size("t")) > 1:
        raise ValueError(f"OME-Zarr cannot hold axes {picture.axes}; use .zarr.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    first = pictures[0]
    if isinstance(first.native, Native) and first.source:
        old, arrays = first.native.dataset.groups, dict[str, cf.Variable]()
        groups = copy.deepcopy(old)
        for picture in pictures:
            arrays |= _levels(picture)
            _amend(groups, picture)
        writing.copy(first.source, path, arrays, {k: v for k, v in groups.items() if v != old[k]})
        _amend_xml(path / "OME/METADATA.ome.xml", old, pictures)
        return
    content = cf.Dataset({"": {"ome": {"version": "0.5", "bioformats2raw.layout": 3}}}, {})
    for i, picture in enumerate(pictures):
        _add(content, str(i) if len(pictures) > 1 else "", picture)
    writing.create(path, content)


def _levels(picture: Picture) -> dict[str, cf.Variable]:
    """Replace the finest level, and build the others from it."""
    # The axes are declared elsewhere, so labels keep one channel.
    picture, found = replace(picture, axes=picture.axes.replace("c", "k")), {}
    for name, old in picture.native.dataset.variables.items():
        shape = tuple(np.minimum(old.data.shape, picture.values.shape).tolist())
        values = picture.values if name == picture.native.name else shrunk(picture, shape)
        found[name] = cf.like(old, replace(picture, values=values, dims=old.dims))
    return found


def _amend(groups: nodes.Groups, picture: Picture) -> None:
    name, arrays = picture.native.group, picture.native.dataset.variables
    image = Multiscale.all_of(groups[name])[0]
    image.levels[:] = [level for level in image.levels if path_of(name, level) in arrays]
    if picture.geometry.is_respaced and not picture.geometry.is_spacing_fixed:
        # Its segmentations have to stay on top of it.
        within = (
            attrs for path, attrs in groups.items() if PurePosixPath(path).is_relative_to(name)
        )
        _respace(image, picture, [m for a in within if is_image(a) for m in Multiscale.all_of(a)])
    if picture.n_classes:
        version = {"version": image.attrs["version"]} if "version" in image.attrs else {}
        own(groups[name]).pop("omero", None)
        own(groups[name])["image-label"] = version | _colours(picture)


def _amend_xml(path: Path, groups: nodes.Groups, pictures: Sequence[Picture]) -> None:
    """bioformats2raw describes its series a second time, in the XML of an OME-TIFF."""
    changed = [picture for picture in pictures if picture.n_classes or picture.geometry.is_respaced]
    if changed and path.exists():
        series = own(groups.get("OME", {})).get("series") or [n for n in groups if n.isdigit()]
        found = {series.index(p.name): p for p in changed if p.name in series}
        path.write_bytes(omexml.amended(omexml.text_of(path), found))


def _respace(image: Multiscale, picture: Picture, pyramids: list[Multiscale]) -> None:
    ratios, units = {}, {}
    for axis, letter, size in zip(image.axes, picture.axes, image.geometry()[0], strict=True):
        if letter in picture.steps:
            length = picture.geometry.step(letter, unit := axis.get("unit") or _UNIT)
            ratios[axis["name"]] = (length or picture.steps[letter][0]) / size
            units[axis["name"]] = {"unit": unit} if length else {}
    for pyramid in pyramids:
        pyramid.stretch(ratios)
        for axis in pyramid.axes:
            axis |= units.get(axis["name"], {})


def _add(content: cf.Dataset, group: str, picture: Picture) -> None:
    """Describe a picture from another format."""
    if picture.size("n") > 1:
        picture = picture.arranged(picture.axes.replace("t", ""))
        picture = picture.renamed(picture.axes.replace("n", "t"))
    picture = picture.arranged("".join(a for a in "tczyx" if a in "yx" or picture.size(a) > 1))
    lengths = {axis: picture.geometry.step(axis, _UNIT) for axis in picture.axes}
    axes = [
        {"name": a, "type": _TYPES[a]} | ({"unit": _UNIT} if n else {}) for a, n in lengths.items()
    ]
    scale = np.array([n or picture.steps.get(a, (1.0,))[0] for a, n in lengths.items()])
    in_plane, shape = np.array([a in "yx" for a in picture.axes]), np.array(picture.values.shape)
    attrs, levels = {"_FillValue": -1} if picture.n_classes else {}, []
    for level in range(1 + max(math.ceil(math.log2(shape[in_plane].max() / _SIDE)), 0)):
        factors = np.where(in_plane, 2**level, 1)
        sides = tuple((-(-shape // factors)).tolist())
        values = shrunk(picture, sides) if level else picture.values
        chunks = tuple(np.where(in_plane, np.minimum(sides, _SIDE), 1).tolist())
        array = cf.Variable(tuple(picture.axes), values, attrs, chunks)
        content.variables[posixpath.join(group, str(level))] = array
        moves = {"scale": scale * factors, "translation": scale * (factors - 1) / 2}
        levels.append({"path": str(level), MOVES: [{"type": k, k: v} for k, v in moves.items()]})
    image = {"name": picture.name, "axes": axes, "datasets": levels}
    content.groups[group] = {"ome": {"version": "0.5", "multiscales": [image]} | _display(picture)}


def _display(picture: Picture) -> Attributes:
    if picture.n_classes:
        return {"image-label": _colours(picture)}
    if not any(picture.channels) or len(picture.channels) != picture.size("c"):
        return {}
    # A channel's name has no place but among the settings of its display.
    channels = []
    for i, name in enumerate(picture.channels):
        values = picture.bands([i]).data()
        low, high = (np.nan_to_num(float(end(values))) for end in (np.nanmin, np.nanmax))
        window = {"min": low, "start": low, "end": high, "max": high}
        channels.append({"label": name, "color": "FFFFFF", "window": window})
    return {"omero": {"channels": channels}}


def _colours(picture: Picture) -> Attributes:
    greys = enumerate(picture.greys.tolist())
    return {"colors": [{"label-value": k, "rgba": [grey, grey, grey, 255]} for k, grey in greys]}
