"""One array as the user gave it: its scenes, and the way back from their results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_array

from mrfkit.containers import labelled
from mrfkit.containers.axes import ORDER, checked_axes, ordered_spacing
from mrfkit.containers.lazy import is_lazy
from mrfkit.containers.operation import TILE, Operation, Output, at_once
from mrfkit.containers.scene import Scene
from mrfkit.containers.units import relative_spacing
from mrfkit.core.component import Array


class Source:
    """An array, masked array, Dask array or `DataArray`, as one or more scenes."""

    def __init__(self, item: Any, axes: Any, spacing: Sequence[float] | None, name: str) -> None:
        is_labelled = labelled.is_labelled(item)
        self.original, self.data = item, _numbers(item.data if is_labelled else item, name)
        attrs = item.attrs if is_labelled else {}
        no_data = labelled.no_data(attrs, self.data.dtype)
        self.data = self.data.astype(labelled.meant_type(self.data.dtype, attrs), copy=False)
        if is_labelled and axes is None:
            axes = labelled.understood_letters(item)
        self.axes = axes = checked_axes(axes, self.data.ndim, name)
        if is_labelled and spacing is None:
            spacing = relative_spacing(labelled.steps(item, axes), axes)
        stack = self.data.transpose([axes.index(a) for a in ORDER if a in axes])
        shared = ordered_spacing(spacing, axes), no_data
        stack = stack if "c" in axes else stack[..., None]
        self.scenes = [Scene(stack, i, *shared, name) for i in np.ndindex(self.sizes("nt"))]

    def sizes(self, letters: str) -> tuple[int, ...]:
        return tuple(self.data.shape[self.axes.index(a)] for a in letters if a in self.axes)

    def aligned(self, item: Any, name: str, channels: bool | None) -> Source:
        """Read an array that goes with this one pixel for pixel."""
        axes = self.axes if channels else self.axes.replace("c", "")
        if labelled.is_labelled(item) and labelled.is_labelled(self.original):
            dims = {a: self.original.dims[self.axes.index(a)] for a in axes}
            item = labelled.aligned(item, self.original, dims, name)
        shape, given = self.sizes(axes), np.shape(item)
        if channels is None and len(given) > len(axes):
            axes, shape = axes + "c", shape + given[-1:]
        if given != shape:
            raise ValueError(f"{name} must have shape {shape} to match X, got {given}.")
        if is_lazy(getattr(item, "data", None) if labelled.is_labelled(item) else item):
            item = item if is_lazy(self.data) else item.compute()
        return Source(item, axes, None, name)

    def apply(
        self, operation: Operation, special: Mapping[Scene, Operation], done: Mapping[Scene, Array]
    ) -> Any:
        """Do the work of `Batch.apply` for this array."""
        first, output, solve = self.scenes[0], operation.output, at_once
        if first.is_lazy:
            from mrfkit.containers import graphs

            is_many = len(self.scenes) > 1 or self.data.npartitions == 1
            if is_many and first.size * first.n_channels <= TILE:
                return self._wrap(graphs.in_blocks(first, operation), output)
            solve = graphs.in_tiles
        results = [
            done[scene] if scene in done else solve(scene, special.get(scene, operation))
            for scene in self.scenes
        ]
        return self.pack(results, output)

    def pack(self, results: Sequence[Any], output: Output) -> Any:
        stack = results[0][None] if len(results) == 1 else np.stack(results)
        return self._wrap(stack.reshape(self.sizes("nt") + stack.shape[1:]), output)

    def _wrap(self, stack: Any, output: Output) -> Any:
        axes = self.axes
        if output.kind != "values":
            axes = axes.replace("c", "") + "k" * (output.kind == "probabilities")
        order = [a for a in ORDER + "k" if a in axes]
        array = stack if order[-1] in "ck" else stack[..., 0]
        array = array.transpose([order.index(a) for a in axes])
        if is_lazy(array):
            chunks = dict(zip(self.axes, self.data.chunks, strict=True))
            array = array.rechunk([chunks.get(a, -1) for a in axes])
        if isinstance(getattr(self.data, "_meta", self.data), np.ma.MaskedArray):
            return _masked(array, output.missing)
        if not labelled.is_labelled(self.original):
            return array
        names = dict(zip(self.axes, self.original.dims, strict=True)) | {"k": "class"}
        original = self.original
        if "k" in axes and "class" in original.coords:
            original = original.drop_vars("class")
        dims, is_same_quantity = [names[a] for a in axes], output.kind == "values"
        result = labelled.with_data(original, array, dims, is_same_quantity, output.missing)
        return result.assign_coords({"class": output.classes}) if "k" in axes else result


def _masked(array: Any, missing: float) -> Any:
    if is_lazy(array):
        return array.map_blocks(_masked, missing, meta=np.ma.masked_array(array._meta))
    return np.ma.masked_array(array, (array != array) | (array == missing), fill_value=missing)


def _numbers(item: Any, name: str) -> Any:
    """Return an array of real numbers, without converting or computing one that is so already."""
    if hasattr(item, "data_vars"):
        raise ValueError(f"{name} is a Dataset. Pass one of its variables {list(item.data_vars)}.")
    if 0 in getattr(item, "shape", ()) or (isinstance(item, list | tuple) and not item):
        shape = np.shape(item)
        raise ValueError(
            f"{name} is empty: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    if getattr(getattr(item, "dtype", None), "kind", "") == "c":
        raise ValueError(f"Complex data not supported: take the magnitude of {name} first.")
    if not (is_lazy(item) or isinstance(item, np.ma.MaskedArray)):
        options = {"ensure_2d": False, "allow_nd": True, "ensure_all_finite": False}
        item = check_array(item, input_name=name, **options)
    if item.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, not {item.dtype}.")
    if np.isnan(item.shape).any():
        raise ValueError(f"{name} has chunks of unknown size: call its compute_chunk_sizes().")
    return item
