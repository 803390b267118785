"""NIfTI, through NiBabel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib import recfunctions

from mrfkit.files.lazy import check_size, held, load, whole
from mrfkit.files.picture import Picture

# The standard keeps the fourth axis for time, and the fifth for the values of one voxel.
_AXES = "xyztc"


def read(path: Path, limit: int) -> list[Picture]:
    image: Any = nibabel.load(path, mmap=False)
    check_size(image.shape, limit)
    if not isinstance(image, nibabel.Nifti1Image) or image.ndim > len(_AXES):
        raise ValueError(f"it is not an image of up to {len(_AXES)} dimensions.")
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
    unit = header.get_xyzt_units()[0].replace("unknown", "mm")
    steps = {a: (abs(float(n)), unit) for a, n in zip("xyz", header.get_zooms(), strict=False)}
    scale, offset = float(proxy.slope), float(proxy.inter)
    return [
        Picture(
            values, axes, scale=scale, offset=offset, steps=steps, is_located=True, native=image
        )
    ]


def check(picture: Picture) -> None:
    if not isinstance(picture.native, nibabel.Nifti1Image):
        if picture.size("n") > 1 and picture.size("t") > 1:
            raise ValueError(f"NIfTI cannot hold axes {picture.axes}; use .tif or .zarr.")
        if picture.values.dtype == np.float16 or np.ndim(picture.scale):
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


def _like(original: Any, picture: Picture) -> Any:
    values = whole(picture.values)
    if picture.n_classes:
        # Many tools of the field have no signed bytes.
        values = values.astype(np.int16)
        values = values[..., 0] if picture.axes.endswith("c") else values
    elif original.get_data_dtype().names:
        values = recfunctions.unstructured_to_structured(values, original.get_data_dtype())
    return type(original)(values, None, original.header, dtype=values.dtype)


def _new(picture: Picture) -> Any:
    order = _AXES.replace("t", "n") if picture.size("n") > 1 else _AXES
    count = max([2, *(i + 1 for i, axis in enumerate(order) if picture.size(axis) > 1)])
    values = whole(picture.arranged(order[:count]).values)
    values = values.astype(np.int16) if picture.n_classes or values.dtype == bool else values
    sizes = [picture.metres(axis) for axis in "xyz"]
    ratios = dict(zip((a for a in picture.axes if a in "zyx"), picture.spacing, strict=True))
    finest = 1e3 * min((size for size in sizes if size), default=1e-3)
    affine = np.diag(
        [
            *(
                1e3 * s if s else finest * ratios.get(a, 1)
                for a, s in zip("xyz", sizes, strict=True)
            ),
            1,
        ]
    )
    kind: Any = nibabel.Nifti1Image if max(values.shape) < 2**15 else nibabel.Nifti2Image
    image = kind(values, affine, dtype=values.dtype)
    image.header.set_xyzt_units("mm" if any(sizes) else "unknown")
    return image
