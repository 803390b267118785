"""NIfTI, through NiBabel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib import recfunctions

from mrfkit.containers.units import metres
from mrfkit.files.geometry import Geometry
from mrfkit.files.lazy import Request, held, load, whole
from mrfkit.files.picture import Picture

# The standard keeps the fourth axis for time, and the fifth for the values of one voxel.
_AXES = "xyztc"
# By the low three bits of xyzt_units. Most tools take any other code for millimetres.
_UNITS = {1: "meter", 2: "mm", 3: "micron"}


def read(path: Path, request: Request) -> list[Picture]:
    image: Any = nibabel.load(path, mmap=False)
    request.check_size(image.shape)
    if not isinstance(image, nibabel.Nifti1Image) or image.ndim > len(_AXES):
        raise ValueError(f"mrfkit reads volumes of up to {len(_AXES)} dimensions, and no CIFTI.")
    proxy, header, axes = image.dataobj, image.header, _AXES[: image.ndim]
    stored = nibabel.arrayproxy.ArrayProxy(
        path, (proxy.shape, proxy.dtype, proxy.offset), mmap=False
    )
    if proxy.dtype.names:
        values, axes = held(path, recfunctions.structured_to_unstructured(stored[...])), axes + "c"
    elif path.suffix.lower() == ".gz":
        values = held(path, stored.get_unscaled())
    else:
        values = load(path, stored.__getitem__, proxy.shape, proxy.dtype)
    unit, is_placed = _unit(header), bool(header["sform_code"] or header["qform_code"])
    to_mm = np.diag([*[1e3 * (metres(unit) or 1)] * 3, 1])
    steps = {a: (abs(float(n)), unit) for a, n in zip("xyz", header.get_zooms(), strict=False)}
    picture = Picture(
        values,
        axes,
        tuple(f"dim[{i + 1}]" for i in range(len(axes))),
        scale=float(proxy.slope),
        offset=float(proxy.inter),
        geometry=Geometry(steps, affine=to_mm @ image.affine if is_placed else None),
        native=image,
    )
    return [picture]


def check(picture: Picture) -> None:
    if not isinstance(picture.native, nibabel.Nifti1Image):
        if picture.size("n") > 1 and picture.size("t") > 1:
            raise ValueError(f"NIfTI cannot hold axes {picture.axes}; use .tif or .zarr.")
        if picture.values.dtype == np.float16 or np.ndim(picture.scale) or np.ndim(picture.offset):
            raise ValueError("NIfTI cannot hold half floats, or a scale for each band; use .tif.")


def write(path: Path, pictures: Sequence[Picture]) -> None:
    (picture,) = pictures
    is_own = isinstance(picture.native, nibabel.Nifti1Image)
    image = _like(picture.native, picture) if is_own else _new(picture)
    image.header.set_slope_inter(picture.scale, picture.offset)
    if picture.n_classes:
        image.header.set_intent("label")
        image.header["cal_min"], image.header["cal_max"] = 0, picture.n_classes - 1
    image.to_filename(path)


def _unit(header: Any) -> str:
    return _UNITS.get(int(header["xyzt_units"]) & 7, "mm")


def _like(original: Any, picture: Picture) -> Any:
    values = whole(picture.values)
    if picture.n_classes:
        # Many tools of the field have no signed bytes.
        values = values.astype(np.int16)
        values = values[..., 0] if picture.axes.endswith("c") else values
    elif original.get_data_dtype().names:
        values = recfunctions.unstructured_to_structured(values, original.get_data_dtype())
    image = type(original)(values, None, original.header, dtype=values.dtype)
    if picture.geometry.is_respaced:
        _respace(image.header, picture)
    return image


def _respace(header: Any, picture: Picture) -> None:
    """Change the voxel size. The directions, and the place of the first voxel, stay."""
    sform, code = header.get_sform(coded=True)
    for i, axis in enumerate(picture.axes[:3]):
        if axis in picture.steps:
            header["pixdim"][i + 1] = size = picture.geometry.step(axis, _unit(header)) or 1
            if code:
                sform[:3, i] *= size / np.linalg.norm(sform[:3, i])
    header.set_sform(sform, code)
    header["xyzt_units"] |= 0 if header["xyzt_units"] & 7 else 2


def _new(picture: Picture) -> Any:
    order = _AXES.replace("t", "n") if picture.size("n") > 1 else _AXES
    count = max([2, *(i + 1 for i, axis in enumerate(order) if picture.size(axis) > 1)])
    values = whole(picture.arranged(order[:count]).values)
    values = values.astype(np.int16) if picture.n_classes or values.dtype == bool else values
    # The numbers that the user gave are written as they are, if NIfTI has their unit.
    given = [unit for _, unit in picture.steps.values() if picture.geometry.is_respaced]
    unit = next((u for u in _UNITS.values() if given and metres(u) == metres(given[0])), "mm")
    sizes = {axis: size for axis in "xyz" if (size := picture.geometry.step(axis, unit))}
    finest = min(sizes.values() or [n for n, _ in picture.steps.values() if given], default=1)
    ratios = dict(zip((a for a in picture.axes if a in "zyx"), picture.spacing, strict=True))
    affine = np.diag([*(sizes.get(a, finest * ratios.get(a, 1)) for a in "xyz"), 1])
    kind: Any = nibabel.Nifti1Image if max(values.shape) < 2**15 else nibabel.Nifti2Image
    image = kind(values, affine, dtype=values.dtype)
    image.header.set_xyzt_units(unit if sizes else "unknown")
    image.header.set_intent("vector" if picture.size("c") > 1 else "none")
    return image
