"""One file: read, refuse early, fit and apply, write."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.base import clone

from mrfkit import files
from mrfkit.atomic import scratch_beside
from mrfkit.cli import figure, inputs, report
from mrfkit.cli.workers import Workers, status
from mrfkit.estimation.classes import Featureless
from mrfkit.files import Picture


@dataclass(frozen=True)
class Job:
    """An unfitted estimator, the command's options, and where to compute."""

    model: Any
    options: dict[str, Any]
    workers: Workers

    def run(self, source: Path, target: Path, plot: Path | None) -> list[dict[str, Any]]:
        """Write the result, and return what was estimated for each group of images."""
        overwrite, kind = self.options["overwrite"], self.options["plot_kind"]
        pictures = [files.suited(p, target) for p in inputs.read(source, self.options)]
        files.check_writable(target, [self._blank(picture) for picture in pictures], overwrite)
        if plot:
            figure.check(plot, kind, self.model, (source, target), overwrite)
        if files.loses_place(source, pictures[0], target):
            click.echo(f"Note: {target} will lack what places {source} in the world.", err=True)

        results: dict[int, Picture] = {}
        fits: list[dict[str, Any]] = []
        for group in _groups(pictures):
            first, data = (
                pictures[group[0]],
                [inputs.data(pictures[i], self.options) for i in group],
            )
            model = clone(self.model).set_params(axes=first.axes)
            model.set_params(spacing=first.spacing if model.spacing is None else model.spacing)
            try:
                with status(f"{source.name}: estimating the model"):
                    outputs = _fit_transform(model, data, first)
            except ValueError as error:
                cause = str(error).replace("X has", "It has").replace("X contains", "It contains")
                hint = " Choose others with --variable." * (len(pictures) > 1)
                raise ValueError(f"{first.name}: {cause}{hint}" if first.name else cause) from error
            for i, output in zip(group, outputs, strict=True):
                results[i] = self._stored(pictures[i], output, len(getattr(model, "classes_", ())))
            if plot and not fits:
                drawn = figure.draw(kind, model, data[0], first.name or source.name)
            fits.append(({"variable": first.name} if first.name else {}) | report.estimates(model))

        with scratch_beside(target) as folder:
            done = [
                self._computed(results[i], folder / str(i), source.name) for i in sorted(results)
            ]
            try:
                with status(f"writing {target.name}"):
                    files.write(target, done, overwrite)
            except (OSError, RuntimeError) as error:
                raise OSError(f"Cannot write {target}: {error}") from error
        if plot:
            figure.save(drawn, plot, overwrite)
        return fits

    def _blank(self, picture: Picture) -> Picture:
        """Make a picture of the result's shape and type, which takes no memory."""
        if not hasattr(self.model, "predict"):
            return picture
        shape = [picture.size(axis) for axis in picture.axes.replace("c", "")]
        count = self.model.n_classes or len(np.atleast_1d(self.model.levels))
        return picture.labelled(np.broadcast_to(np.min_scalar_type(-count).type(0), shape), count)

    def _stored(self, picture: Picture, output: Any, n_classes: int) -> Picture:
        return picture.labelled(output, n_classes) if n_classes else picture.restored(output)

    def _computed(self, picture: Picture, stem: Path, title: str) -> Picture:
        # Alpha changes where holes are filled, so it is computed along with the values.
        joined = picture.with_alpha_joined()
        done = replace(joined, values=self.workers.spooled(joined.values, stem, title))
        return done if picture.alpha is None else done.with_alpha_apart()


def _fit_transform(model: Any, data: list[Any], picture: Picture) -> Any:
    try:
        return model.fit_transform(data)
    except Featureless as blank:
        # A blank page is all of one class: the last if it is bright, and else the first.
        dtype = picture.values.dtype
        is_bright = dtype.kind == "u" and blank.level.mean() > np.iinfo(dtype).max / 2
        return model.set_params(**blank.settings(bool(is_bright))).fit_transform(data)


def _groups(pictures: list[Picture]) -> list[list[int]]:
    """Gather the pages that can share a model. Each named variable has its own."""
    groups: dict[Any, list[int]] = {}
    for i, p in enumerate(pictures):
        groups.setdefault((p.name, p.axes, p.size("c"), p.values.dtype, p.spacing), []).append(i)
    return list(groups.values())
