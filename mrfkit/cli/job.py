"""One file: read, refuse early, fit and apply, write."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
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
            members = [pictures[i] for i in group]
            data, name = [inputs.data(member, self.options) for member in members], members[0].name
            with status(f"{source.name}: estimating the model"), _named(name, len(pictures)):
                model, solved = self._solved(members, data)
            results |= dict(zip(group, solved, strict=True))
            if plot and not fits:
                drawn = figure.draw(kind, model, data[0], name or source.name)
            fits.append(({"variable": name} if name else {}) | report.estimates(model))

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
        # Only a great number of classes can matter to a format.
        count = self.model.n_classes or len(np.atleast_1d(self.model.levels))
        return picture.labelled(np.broadcast_to(np.min_scalar_type(-count).type(0), shape), count)

    def _solved(self, pictures: list[Picture], data: list[Any]) -> tuple[Any, list[Picture]]:
        """Fit one model to pictures of one kind, and give it with their results."""
        first, model = pictures[0], clone(self.model)
        model.set_params(axes=first.axes, spacing=model.spacing or first.spacing)
        try:
            outputs = model.fit_transform(data)
        except Featureless as blank:
            # A blank page is all of one class: the last if it is bright, and else the first.
            dtype = first.values.dtype
            is_bright = dtype.kind == "u" and blank.level.mean() > np.iinfo(dtype).max / 2
            outputs = model.set_params(**blank.settings(bool(is_bright))).fit_transform(data)
        count, pairs = len(getattr(model, "classes_", ())), zip(pictures, outputs, strict=True)
        return model, [p.labelled(out, count) if count else p.restored(out) for p, out in pairs]

    def _computed(self, picture: Picture, stem: Path, title: str) -> Picture:
        # Alpha changes where holes are filled, so it is computed along with the values.
        joined = picture.with_alpha_joined()
        done = replace(joined, values=self.workers.spooled(joined.values, stem, title))
        return done if picture.alpha is None else done.with_alpha_apart()


@contextmanager
def _named(name: str, n_images: int) -> Iterator[None]:
    """Put an estimator's refusal in the terms of the file."""
    try:
        yield
    except ValueError as error:
        cause = re.sub(r"^X\b", "It", str(error))
        hint = " Choose others with --variable." * (n_images > 1)
        raise ValueError(f"{name}: {cause}{hint}" if name else cause) from error


def _groups(pictures: list[Picture]) -> list[list[int]]:
    """Gather the pages that can share a model. Each named variable has its own."""
    groups: dict[Any, list[int]] = {}
    for i, p in enumerate(pictures):
        groups.setdefault((p.name, p.axes, p.size("c"), p.values.dtype, p.spacing), []).append(i)
    return list(groups.values())
