"""All the images in X, which is one array or a list of them."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from mrfkit.containers.operation import Operation, Output
from mrfkit.containers.scene import Scene
from mrfkit.containers.source import Source
from mrfkit.core.component import Array


def steps_of(estimator: Any) -> list[Any]:
    """List the steps of a pipeline or of a search's best one, or else the estimator itself."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    return [step for _, step in getattr(estimator, "steps", [("", estimator)])]


class Batch:
    """The scenes in X, and the way back to X's container."""

    def __init__(
        self, X: Any, axes: str | None, spacing: Sequence[float] | None = None, name: str = "X"
    ) -> None:
        self.original = X
        self._is_collection = isinstance(X, list | tuple) and any(
            getattr(item, "ndim", 0) > 0 for item in X
        )
        items = X if self._is_collection else [X]
        self._sources = [Source(item, axes, spacing, name) for item in items]
        self.scenes = [scene for source in self._sources for scene in source.scenes]
        layouts = {(len(scene.shape), scene.n_channels) for scene in self.scenes}
        if len(layouts) > 1:
            raise ValueError("The images of a collection must agree in dimensions and channels.")
        #: The number of axes of space, and of channels.
        self.layout = layouts.pop()

    @classmethod
    def as_read_by(cls, estimator: Any, X: Any) -> Batch:
        """Read X as an estimator would, or the first one in a pipeline or a search."""
        first = next((step for step in steps_of(estimator) if hasattr(step, "axes")), None)
        return cls(X, None) if first is None else cls(X, first.axes, first.spacing)

    @property
    def axes(self) -> str:
        return self._sources[0].axes

    @property
    def table_width(self) -> int | None:
        """The number of columns, if X is a table of signals."""
        return self.scenes[0].size if self.axes == "nx" else None

    def apply(
        self,
        operation: Operation,
        special: Mapping[Scene, Operation] | None = None,
        done: Mapping[Scene, Array] | None = None,
    ) -> Any:
        """Put each scene's result into the container that X came in.

        Where something is known of a scene, it has a `special` operation, or is even `done`.
        """
        known = special or {}, done or {}
        return self._like_input([source.apply(operation, *known) for source in self._sources])

    def pack(self, results: Sequence[Array], output: Output) -> Any:
        """Put results that are at hand, one for each scene, into the container that X came in."""
        rest = iter(results)
        return self._like_input(
            [s.pack(list(islice(rest, len(s.scenes))), output) for s in self._sources]
        )

    def like(self, values: Sequence[Array]) -> Any:
        """Give another X with these values, and with its names if it is a data frame."""
        packed, columns = self.pack(values, Output()), getattr(self.original, "columns", None)
        if columns is None:
            return packed
        return type(self.original)(dict(zip(columns, packed.T, strict=True)))

    def align(self, other: Any, name: str, channels: bool | None = False) -> list[Scene]:
        """Split an array that goes with X pixel for pixel, such as labels.

        It has X's channels if `channels` is True, and any number of them, last, if it is None.
        """
        items = other if self._is_collection and isinstance(other, list | tuple) else [other]
        if len(items) != len(self._sources):
            raise ValueError(f"{name} holds {len(items)} arrays but X holds {len(self._sources)}.")
        pairs = zip(self._sources, items, strict=True)
        return [s for source, item in pairs for s in source.aligned(item, name, channels).scenes]

    def attach(self, other: Any, name: str, channels: bool | None = False) -> None:
        """Make such an array one of the `extras` of each image."""
        for scene, extra in zip(self.scenes, self.align(other, name, channels), strict=True):
            scene.extras[name] = extra

    def _like_input(self, results: list[Any]) -> Any:
        return results if self._is_collection else results[0]
