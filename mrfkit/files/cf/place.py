"""Where a variable lies in the world. pyproj reads and writes the reference system."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mrfkit.containers.grids import direction
from mrfkit.containers.units import metres
from mrfkit.core import extras
from mrfkit.files.cf.dataset import Dataset, Variable
from mrfkit.files.geometry import Place


def place_of(dataset: Dataset, name: str, coordinates: Mapping[str, Variable]) -> Place | None:
    """Give the reference system and an even grid, if the variable has them."""
    attrs = dataset.variables[name].attrs
    paths = (*dataset.linked(name, ("grid_mapping",)), *dataset.near("spatial_ref", name))
    mapping = dataset.variables[paths[0]].attrs if paths else {}
    plane = [coordinates[a] for a in "xy" if a in coordinates and coordinates[a].data.shape[0] > 1]
    # GDAL's Zarr driver and some others state the system in the variable itself.
    stated = attrs["_CRS"].get("wkt") if isinstance(attrs.get("_CRS"), dict) else attrs.get("crs")
    crs = _system(mapping, stated)
    if crs is None and "grid_mapping_name" in mapping:
        return None
    wkt = crs and crs.to_wkt()
    if len(plane) < 2:
        text = mapping.get("GeoTransform")
        return Place(wkt, tuple(map(float, text.split()))) if text else None
    role = str(plane[0].attrs.get("standard_name", ""))
    is_longitude = role == "longitude" or (not role and _is_longitude(plane[0]))
    if not (
        crs
        or is_longitude
        or role.startswith(("projection_x", "grid_l"))
        or "GeoTransform" in mapping
    ):
        return None
    terms = []
    for coordinate in plane:
        centres = coordinate.unpacked()
        even = np.linspace(float(centres[0]), float(centres[-1]), len(centres))
        if even[0] == even[-1] or direction(even, centres) != 1:
            return None
        even *= _factor(str(coordinate.attrs.get("units", "")), crs, mapping)
        step = float(even[-1] - even[0]) / (len(even) - 1)
        terms.append((float(even[0]) - step / 2, step))
    (left, dx), (top, dy) = terms
    if is_longitude and plane[0].unpacked().min() > 180:  # As GDAL does.
        left -= 360
    return Place(wkt or ("EPSG:4326" if is_longitude else None), (left, dx, 0, top, 0, dy))


def described(place: Place) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Give the attributes of a grid mapping, and those of the coordinates x and y."""
    mapping: dict[str, Any] = {"GeoTransform": " ".join(map(str, place.transform))}
    axes = {a: {"axis": a.upper(), "standard_name": f"projection_{a}_coordinate"} for a in "xy"}
    if crs := _system({}, place.crs):
        mapping |= crs.to_cf() | {"spatial_ref": crs.to_wkt()}
        axes |= {
            each["axis"].lower(): each for each in crs.cs_to_cf() if each.get("axis") in ("X", "Y")
        }
    return mapping, axes


def _system(mapping: Mapping[str, Any], stated: Any) -> Any:
    is_mapped = bool(mapping.keys() & {"grid_mapping_name", "crs_wkt", "spatial_ref"})
    if not (is_mapped or stated):
        return None
    extras.require("projections", "A reference system")
    import pyproj

    try:
        return pyproj.CRS.from_cf(dict(mapping)) if is_mapped else pyproj.CRS(stated)
    except pyproj.exceptions.CRSError, KeyError:
        return None


def _is_longitude(coordinate: Variable) -> bool:
    unit = str(coordinate.attrs.get("units", "")).lower()
    is_named = coordinate.dims[0].lower().startswith("lon") and unit in ("", "degree", "degrees")
    return is_named or (unit.startswith("degree") and unit.endswith(("east", "_e", "se", "ee")))


def _factor(unit: str, crs: Any, mapping: Mapping[str, Any]) -> float:
    """Give the size of a coordinate's unit in that of the system."""
    if crs is None or not crs.is_projected:
        return 1.0
    # A geostationary satellite gives the angles at which it looks.
    size = mapping.get("perspective_point_height") if unit.startswith("rad") else metres(unit)
    factor = float(size or np.nan) / crs.axis_info[0].unit_conversion_factor
    # "Feet" are the system's own, of whichever kind.
    return factor if abs(factor - 1) > 1e-5 else 1.0
