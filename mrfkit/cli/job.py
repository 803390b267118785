"""One file: read, refuse early, fit and apply, write."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from mrfkit import files
from mrfkit.cli import blur, figure, inputs, report
from mrfkit.cli.plan import Task
from mrfkit.cli.workers import Workers, status
from mrfkit.core.atomic import Drafts, real, scratch_in
from mrfkit.files import Picture


@dataclass(frozen=True)
class Job:
    """An unfitted estimator, the command's options, and where to compute."""

    model: Any
    options: dict[str, Any]
    workers: Workers

    def run(self, task: Task) -> list[dict[str, Any]]:
        """Write the result, and return what was estimated for each group of images."""
        source, target, kind = task.source, task.target, self.options["plot_kind"]
        pictures = [files.suited(p, target) for p in inputs.read(source, self.options)]
        results = [self._blank(picture) for picture in pictures]
        files.check_writable(target, results)
        if task.plot:
            figure.check(task.plot, kind, self.model)
        _account_for_losses(task, results[0])

        insides = inputs.insides(pictures, self.options)
        bands = [inputs.live_bands(*pair) for pair in zip(pictures, insides, strict=True)]
        if not any(bands):
            raise ValueError("It has no data: every pixel is NaN or masked.")
        fits: list[dict[str, Any]] = []
        for group in _groups(pictures, bands):
            members, name = [pictures[i].bands(bands[i]) for i in group], pictures[group[0]].name
            data = [member.data(insides[i]) for member, i in zip(members, group, strict=True)]
            with status(f"{source.name}: estimating the model"), _named(name, len(pictures)):
                n_bands = pictures[group[0]].size("c")
                model, solved = self._solved(members, data, bands[group[0]], n_bands)
            for i, part in zip(group, solved, strict=True):
                results[i] = pictures[i].with_bands(bands[i], part)
            if task.plot and not fits:
                drawn = figure.draw(kind, model, data[0], report.printable(name or source.name))
            fits.append(({"variable": name} if name else {}) | report.estimates(model))

        with _writing(target), scratch_in(real(target).parent) as folder, Drafts() as drafts:
            done = [self._computed(p, folder / str(i), source.name) for i, p in enumerate(results)]
            with status(f"writing {target.name}"):
                files.write(target, done, drafts)
            if task.plot:
                figure.save(drawn, drafts.of(task.plot))
            for path in filter(None, (target, task.plot)):
                if path.exists() and not self.options["overwrite"]:
                    raise ValueError(f"{path} has appeared. Pass --overwrite to replace it.")
        return fits

    def _blank(self, picture: Picture) -> Picture:
        """Give the result for a picture without data, in the shape and type of any other's."""
        if not hasattr(self.model, "predict"):
            return picture
        shape = [picture.size(axis) for axis in picture.axes.replace("c", "")]
        # Only a great number of classes can matter to a format.
        count = self.model.n_classes or max(len(np.atleast_1d(self.model.levels)), 2)
        return picture.labelled(np.broadcast_to(np.min_scalar_type(-count).type(-1), shape), count)

    def _solved(
        self, pictures: list[Picture], data: list[Any], bands: list[int], n_bands: int
    ) -> tuple[Any, list[Picture]]:
        """Fit one model to some `bands` of pictures of one kind, and give it with their results."""
        first, model = pictures[0], clone(self.model)
        model.set_params(axes=first.axes, spacing=model.spacing or first.spacing)
        if kernel := self.options["kernel"]:
            psf = blur.kernel_for(first, kernel, bool(self.options["psf_bead"]))
            model.set_params(psf=psf[..., bands] if psf.shape[-1] == n_bands > 1 else psf)
        outputs = model.fit_transform(data)
        count, pairs = len(getattr(model, "classes_", ())), zip(pictures, outputs, strict=True)
        return model, [p.labelled(out, count) if count else p.restored(out) for p, out in pairs]

    def _computed(self, picture: Picture, stem: Path, title: str) -> Picture:
        # Alpha changes where holes are filled, so it is computed along with the values.
        joined = picture.with_alpha_joined()
        values = self.workers.spooled(joined.values, stem, title)
        if picture.alpha is None:
            return replace(picture, values=values)
        apart = replace(joined, values=values).with_alpha_apart().arranged(picture.axes)
        return replace(picture, values=apart.values, alpha=apart.alpha)


def _account_for_losses(task: Task, result: Picture) -> None:
    """Say what the output will lack. If it is to replace the input, refuse instead."""
    source, target = task.source, task.target
    lost = files.losses(result, target, task.is_in_place)
    if task.is_in_place and lost:
        raise ValueError(f"In place it would lose {' and '.join(lost)}. Write to another file.")
    if lost:
        report.tell(f"Note: {source}: {target} will lack {' and '.join(lost)}.", err=True)
    if result.geometry.is_respaced and not files.keeps_spacing(result, target):
        report.tell(f"Note: {source}: --spacing is used, but {target} cannot record it.", err=True)


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    """Name the file in an error of the disk, which each library raises in its own way."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ValueError):
            raise
        raise OSError(f"Cannot write {target}: {error}") from error


@contextmanager
def _named(name: str, n_images: int) -> Iterator[None]:
    """Put an estimator's refusal in the terms of the file."""
    try:
        yield
    except ValueError as error:
        cause = re.sub(r"^X\b", "It", str(error))
        hint = " Choose others with --variable." * (n_images > 1)
        raise ValueError(f"{name}: {cause}{hint}" if name else cause) from error


def _groups(pictures: list[Picture], bands: list[list[int]]) -> list[list[int]]:
    """Gather the pages that have data and can share a model. Each named variable has its own."""
    groups: dict[Any, list[int]] = {}
    for i, (p, live) in enumerate(zip(pictures, bands, strict=True)):
        if live:
            groups.setdefault((p.name, p.axes, *live, p.values.dtype, p.spacing), []).append(i)
    return list(groups.values())
