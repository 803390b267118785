"""OME-Zarr, of any version: an image, a series from bioformats2raw, or a plate."""

import copy
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfkit.containers.axes import letter_of
from mrfkit.files import cf
from mrfkit.files.lazy import Request
from mrfkit.files.picture import Picture
from mrfkit.files.pyramid import shrunk
from mrfkit.files.stores import nodes

Attributes = dict[str, Any]

_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
# A new pyramid goes on until a viewer can show its last level from one chunk.
_SIDE = 512


@dataclass(frozen=True)
class _Native(cf.Native):
    """The dataset has every group of the store, and the levels of this image."""

    group: str


def is_image(attrs: Attributes) -> bool:
    found = _own(attrs).get("multiscales")
    return isinstance(found, list) and bool(found) and "datasets" in found[0]


def read(path: Path, groups: dict[str, Attributes], request: Request) -> list[Picture]:
    images = [name for name, attrs in groups.items() if is_image(attrs)]
    names = request.chosen(
        {name: not any(_is_under(name, other) for other in images) for name in images}
    )
    return [_picture(path, groups, name, request, len(names)) for name in names]


def _picture(
    path: Path, groups: dict[str, Attributes], name: str, request: Request, count: int
) -> Picture:
    own = _own(groups[name])
    image = own["multiscales"][0]
    finest = image["datasets"][0]
    # A group may list further pyramids over the same image.
    levels = [
        d["path"]
        for each in own["multiscales"]
        if each["datasets"][0]["path"] == finest["path"]
        for d in each["datasets"]
    ]
    paths = [posixpath.join(name, level) for level in levels]
    # A coarser level that was never written does no harm.
    paths = paths[:1] + [each for each in paths[1:] if nodes.is_store(path / each)]
    dataset = cf.Dataset(groups, {each: nodes.variable(path / each, is_ome=True) for each in paths})
    picture, axes = cf.picture_of(path, dataset, paths[0], request, count), _axes(image)
    picture = replace(picture, axes=_letters(axes))
    scale, shift = _geometry(
        [*finest.get("coordinateTransformations", []), *_outer(image)], len(axes)
    )
    space = [(i, a, axes[i].get("unit", "")) for i, a in enumerate(picture.axes) if a in "zyx"]
    return replace(
        picture,
        channels=tuple(str(c.get("label", "")) for c in own.get("omero", {}).get("channels", [])),
        steps={a: (float(scale[i]), unit) for i, a, unit in space},
        is_spacing_fixed="coordinateTransformations" not in finest,
        coordinates={
            a: shift[i] + scale[i] * np.arange(picture.size(a)) for i, a, unit in space if unit
        },
        name=name,
        format="OME-Zarr",
        native=_Native(dataset, paths[0], name),
    )


def _own(attrs: Attributes) -> Any:
    """From version 0.5, OME's attributes have a key of their own."""
    return attrs.get("ome", attrs)


def _is_under(name: str, group: str) -> bool:
    return name != group and name.startswith(f"{group}/" if group else "")


def _axes(image: Attributes) -> list[Attributes]:
    """Up to version 0.2 the axes are fixed, in 0.3 they are names, and in 0.6 part of a system."""
    systems = {system["name"]: system["axes"] for system in image.get("coordinateSystems", [])}
    outputs = (t.get("output") for t in image["datasets"][0].get("coordinateTransformations", []))
    named = (
        systems.get(output["name"] if isinstance(output, dict) else output) for output in outputs
    )
    axes = next(filter(None, named), None) or image.get("axes") or "tczyx"
    return [{"name": axis} if isinstance(axis, str) else axis for axis in axes]


def _letters(axes: list[Attributes]) -> str:
    space = iter("zyx"[-sum(axis.get("type") == "space" for axis in axes) :])
    kinds = [
        {"time": "t", "channel": "c"}.get(a.get("type", ""))
        or (next(space, "?") if a.get("type") == "space" else "n")
        for a in axes
    ]
    names = [letter_of(axis["name"], {}) for axis in axes]
    return "".join(kind if name == "?" else name for name, kind in zip(names, kinds, strict=True))


def _outer(image: Attributes) -> list[Attributes]:
    """List the transformations that follow those of every level. In 0.6 they lead to other systems."""
    return [] if "coordinateSystems" in image else list(image.get("coordinateTransformations", []))


def _steps_of(transformations: list[Attributes]) -> Iterator[Attributes]:
    for each in transformations:
        yield from _steps_of(each["transformations"]) if each["type"] == "sequence" else [each]


def _geometry(transformations: list[Attributes], ndim: int) -> tuple[Any, Any]:
    """Compose scales and translations into one of each."""
    scale, shift = np.ones(ndim), np.zeros(ndim)
    for each in _steps_of(transformations):
        scale, shift = (
            scale * each.get("scale", 1),
            shift * each.get("scale", 1) + each.get("translation", 0),
        )
    return scale, shift


def check(picture: Picture) -> None:
    nodes.check(picture)
    if picture.format != "OME-Zarr" and picture.size("n") > 1 and picture.size("t") > 1:
        raise ValueError(f"OME-Zarr cannot hold axes {picture.axes}; use .zarr.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    first = pictures[0]
    with nodes.writing():
        if isinstance(first.native, _Native) and first.source:
            changed = {
                name: attrs for picture in pictures for name, attrs in _amended(picture).items()
            }
            arrays = {
                name: level for picture in pictures for name, level in _levels(picture).items()
            }
            nodes.copy(first.source, path, arrays, changed)
            return
        series = {"ome": {"version": "0.5", "bioformats2raw.layout": 3}}
        content = cf.Dataset({"": series})
        for i, picture in enumerate(pictures):
            _add(content, str(i) if len(pictures) > 1 else "", picture)
        nodes.create(path, content)


def _levels(picture: Picture) -> dict[str, cf.Variable]:
    """Replace the finest level, and build the others from it."""
    olds, name = picture.native.dataset.variables, picture.native.name
    # The axes are declared elsewhere, so labels keep one channel.
    kept = replace(picture, axes=picture.axes.replace("c", "k"), is_respaced=False)
    finest = cf.replacements([kept])[name]
    picture, found = replace(picture, values=finest.data), {}
    for level, old in olds.items():
        shape = tuple(np.minimum(old.data.shape, finest.data.shape).tolist())
        given = cf.replacements(
            [replace(kept, dims=old.dims, native=replace(picture.native, name=level))]
        )[level]
        found[level] = given if level == name else replace(given, data=shrunk(picture, shape))
    return found


def _amended(picture: Picture) -> dict[str, Attributes]:
    """Give the attributes of the groups that have changed."""
    groups, name, found = picture.native.dataset.groups, picture.native.group, {}
    if picture.is_respaced and not picture.is_spacing_fixed:
        image = _own(groups[name])["multiscales"][0]
        old, _ = _geometry(
            [*image["datasets"][0]["coordinateTransformations"], *_outer(image)], len(picture.axes)
        )
        changes = {}
        for axis, letter, size in zip(_axes(image), picture.axes, old, strict=True):
            if letter in picture.steps:
                unit = axis.get("unit") or "micrometer"
                new = picture.step(letter, unit)
                changes[axis["name"]] = (
                    (new or picture.steps[letter][0]) / size,
                    unit if new else None,
                )
        # Its segmentations have to stay on top of it.
        for other in (
            n
            for n, attrs in groups.items()
            if is_image(attrs) and (n == name or _is_under(n, name))
        ):
            found[other] = _respaced(groups[other], changes)
    own = _own(found.setdefault(name, copy.deepcopy(groups[name])))
    levels = own["multiscales"][0]["datasets"]
    levels[:] = [
        d for d in levels if posixpath.join(name, d["path"]) in picture.native.dataset.variables
    ]
    if picture.n_classes:
        own.pop("omero", None)
        version = own["multiscales"][0].get("version")
        own["image-label"] = ({"version": version} if version else {}) | _colours(picture)
    return {name: attrs for name, attrs in found.items() if attrs != groups[name]}


def _respaced(attrs: Attributes, changes: dict[str, tuple[float, str | None]]) -> Attributes:
    attrs = copy.deepcopy(attrs)
    for image in _own(attrs)["multiscales"]:
        axes = _axes(image)
        ratios = np.array([changes.get(axis["name"], (1,))[0] for axis in axes])
        _, origin = _geometry(image["datasets"][0].get("coordinateTransformations", []), len(axes))
        for each in _steps_of(
            [t for level in image["datasets"] for t in level.get("coordinateTransformations", [])]
        ):
            each |= {"scale": (ratios * each["scale"]).tolist()} if "scale" in each else {}
            each |= (
                {"translation": (origin + ratios * (each["translation"] - origin)).tolist()}
                if "translation" in each
                else {}
            )
        for axis in axes:
            axis |= {"unit": unit} if (unit := changes.get(axis["name"], (1, None))[1]) else {}
    return attrs


def _colours(picture: Picture) -> Attributes:
    greys = np.linspace(0, 255, picture.n_classes).round().astype(int).tolist()
    return {
        "colors": [{"label-value": k, "rgba": [grey] * 3 + [255]} for k, grey in enumerate(greys)]
    }


def _add(content: cf.Dataset, group: str, picture: Picture) -> None:
    """Describe a picture from another format, in version 0.5."""
    if picture.size("n") > 1:
        picture = picture.arranged(picture.axes.replace("t", ""))
        picture = picture.renamed(picture.axes.replace("n", "t"))
    picture = picture.arranged("".join(a for a in "tczyx" if a in "yx" or picture.size(a) > 1))
    axes: list[Attributes] = [{"name": a, "type": _TYPES[a]} for a in picture.axes]
    for axis in (axis for axis in axes if picture.step(axis["name"], "µm")):
        axis["unit"] = "micrometer"
    scale = np.array(
        [picture.step(a, "µm") or picture.steps.get(a, (1.0,))[0] for a in picture.axes]
    )
    in_plane, shape = np.array([a in "yx" for a in picture.axes]), np.array(picture.values.shape)
    attrs = {"_FillValue": -1} if picture.n_classes else {}
    datasets = []
    for level in range(1 + max(int(np.ceil(np.log2(shape[in_plane].max() / _SIDE))), 0)):
        factors = np.where(in_plane, 2**level, 1)
        sides = tuple((-(-shape // factors)).tolist())
        values = shrunk(picture, sides) if level else picture.values
        chunks = tuple(np.where(in_plane, np.minimum(sides, _SIDE), 1).tolist())
        content.variables[posixpath.join(group, str(level))] = cf.Variable(
            tuple(picture.axes), values, attrs, chunks
        )
        moves = {"scale": scale * factors, "translation": scale * (factors - 1) / 2}
        datasets.append(
            {
                "path": str(level),
                "coordinateTransformations": [{"type": k, k: v.tolist()} for k, v in moves.items()],
            }
        )
    own: Attributes = {
        "version": "0.5",
        "multiscales": [{"name": picture.name, "axes": axes, "datasets": datasets}],
    }
    if picture.n_classes:
        own["image-label"] = _colours(picture)
    elif any(picture.channels) and len(picture.channels) == picture.size("c"):
        own["omero"] = {"channels": [_channel(picture, i) for i in range(picture.size("c"))]}
    content.groups[group] = {"ome": own}


def _channel(picture: Picture, index: int) -> Attributes:
    """A channel's name has no place but among the settings of its display."""
    values = picture.bands([index]).data()
    low, high = (float(np.nan_to_num(float(extreme(values)))) for extreme in (np.nanmin, np.nanmax))
    return {
        "label": picture.channels[index],
        "color": "FFFFFF",
        "window": {"min": low, "start": low, "end": high, "max": high},
    }
