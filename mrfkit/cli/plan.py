"""Every path that a run reads or writes, settled before any work."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mrfkit import files
from mrfkit.core.atomic import real
from mrfkit.files import formats


@dataclass(frozen=True)
class Task:
    """One input and its outputs."""

    source: Path
    target: Path
    plot: Path | None = None
    #: Whether the target is the source, which is allowed only if nothing else is lost.
    is_in_place: bool = False
    #: An earlier input that this one is a part of, and so is done with.
    done_with: Path | None = None
    #: Why it must not run.
    refusal: Exception | None = None


@dataclass(frozen=True)
class Plan:
    """The tasks, and the folder that their outputs go to, if OUT is one."""

    tasks: list[Task]
    folder: Path | None

    @classmethod
    def of(
        cls,
        sources: Sequence[Path],
        target: Path,
        others: Sequence[Path],
        *,
        suffix: str | None,
        plot: Path | None,
        is_labels: bool,
        overwrite: bool,
    ) -> Plan:
        """Name the outputs, and refuse those that would harm a file.

        `others` are read for every input, such as a mask.
        """
        folder = target if _is_folder(target, sources) else None
        if suffix and not folder:
            raise ValueError("--suffix applies only if OUT is a folder.")
        read, written, tasks = _Paths(), _Paths(), []
        for path in (part for other in others for part in _parts(other)):
            read.add(path, None)
        owners: dict[Path, Path] = {}
        for source in sources:
            path = target / _name(source, suffix, is_labels) if folder else target
            figure = plot
            if plot and len(sources) > 1:
                figure = plot.with_stem(f"{plot.stem}-{path.name}")
            tasks.append(
                task := Task(source, path, figure, done_with=owners.get(source.absolute()))
            )
            for part in () if task.done_with else _parts(source):
                read.add(part, source)
                owners.setdefault(part.absolute(), source)
        for i, task in enumerate(tasks):
            try:
                if not task.done_with:
                    tasks[i] = _checked(task, read, written, folder, overwrite)
            except (ValueError, OSError) as refusal:
                tasks[i] = replace(task, refusal=refusal)
        return cls(tasks, folder)


def check_new(target: Path) -> None:
    """Refuse an output that has no input, unless it is new and has a folder to go to."""
    for path in (target, *files.side_files(Path(), target)):
        _check_place(path, None)
        if os.path.lexists(path):
            raise ValueError(f"{path} exists.")


class _Paths:
    """Paths, each with the input that it serves, which can be asked what a new one would touch."""

    def __init__(self) -> None:
        self._at: dict[Hashable, list[tuple[Path, Path | None]]] = {}
        self._under: dict[Hashable, tuple[Path, Path | None]] = {}

    def add(self, path: Path, owner: Path | None) -> None:
        with suppress(OSError):  # An input that cannot be found is reported when it is read.
            own, *above = _lineage(path)
            self._at.setdefault(own, []).append((path, owner))
            # A link is as much lost with the folder that holds it as its target is.
            for folder in (*above, *_lineage(path.absolute().parent)):
                self._under.setdefault(folder, (path, owner))

    def touched(self, path: Path) -> Iterator[tuple[str, Path, Path | None]]:
        """Yield how a path stands to each of these that it is, holds or lies inside."""
        own, *above = _lineage(path)
        yield from (("is", *found) for found in self._at.get(own, []))
        if own in self._under:
            yield "holds", *self._under[own]
        yield from (("lies inside", *found) for each in above for found in self._at.get(each, []))


def _parts(path: Path) -> list[Path]:
    """List what is read for an input. Nothing is for a plain folder, which a * may have caught."""
    with suppress(OSError):
        if path.is_dir() and not formats.is_store(path):
            return []
    return [path, *files.parts(path)]


def _lineage(path: Path) -> list[Hashable]:
    """Identify a path and each folder above it, under whatever name, link or case."""
    path, found = real(path), list[Hashable]()
    for each in (path, *path.parents):
        status = each.stat() if each.exists() else None
        found.append((status.st_dev, status.st_ino) if status and status.st_ino else each)
    return found


def _checked(
    task: Task, read: _Paths, written: _Paths, folder: Path | None, overwrite: bool
) -> Task:
    source, target = task.source, task.target
    _check_place(target, folder)
    is_in_place = source.exists() and target.exists() and source.samefile(target)
    outputs = [("output", target), *(("side file", p) for p in files.side_files(source, target))]
    for role, path in outputs + ([("figure", task.plot)] if task.plot else []):
        _check_place(path, folder)
        may_replace = ("is", source) if is_in_place and role != "figure" else None
        clashes = [
            f"{relation} {other}, which is read"
            for relation, other, owner in read.touched(path)
            if (relation, owner) != may_replace
        ]
        if role != "side file":  # Files of one stem may share one.
            clashes += [
                f"{how} {other}, which is written for {owner}"
                for how, other, owner in written.touched(path)
            ]
        if clashes:
            raise ValueError(f"The {role} {path} {clashes[0]}. Give it a file of its own.")
        if os.path.lexists(path) and not overwrite:
            raise ValueError(f"The {role} {path} exists. Pass --overwrite to replace it.")
        written.add(path, source)
    return replace(task, is_in_place=is_in_place)


def _check_place(path: Path, folder: Path | None) -> None:
    place = real(path)
    if not (place.parent.is_dir() or (folder and place.parent == real(folder))):
        raise ValueError(f"The folder {place.parent} does not exist.")
    if place.exists() and not (place.is_file() or place.is_dir()):
        raise ValueError(f"{path} is not an ordinary file, and will not be replaced.")


def _is_folder(target: Path, sources: Sequence[Path]) -> bool:
    # A member of a Zarr store has no suffix.
    is_itself = len(sources) == 1 and formats.is_store(target) and real(target) == real(sources[0])
    is_file_name, count = is_itself or formats.named(target) is not None, len(sources)
    if count > 1 and (is_file_name or target.is_file()):
        raise ValueError(f"With several inputs OUT must be a folder, but it is {target}.")
    is_folder_name = count > 1 or not (target.suffix or target.is_file())
    return not is_file_name and (is_folder_name or target.is_dir())


def _name(source: Path, suffix: str | None, is_labels: bool) -> str:
    """Name an output after its input."""
    name, own = source.absolute().name, formats.suffix_of(source) or ""
    usual = dict.fromkeys(formats.JPEG.suffixes * is_labels, ".png")
    usual |= {formats.COMPANION: ".ome.tif", "": ".zarr" * source.is_dir()}
    if not (suffix := suffix or usual.get(own)):
        return name
    suffix = f".{suffix.lstrip('.')}"
    # Under another suffix that OME has, an OME file still says that it is one.
    if own.startswith(".ome.") and f".ome{suffix}" in formats.SUFFIXES:
        suffix = f".ome{suffix}"
    return name[: len(name) - len(own)] + suffix
