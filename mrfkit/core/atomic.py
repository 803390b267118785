"""Writing files whole or not at all."""

import io
import os
import secrets
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def real(path: Path) -> Path:
    """Give the absolute path with every link followed. The file need not exist."""
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # A loop of links raises here, which `realpath` would pass over.
    return Path(os.path.realpath(path))


class Checked(io.BufferedRandom):
    """A new file that hides its descriptor, so that every byte goes through Python.

    Given a descriptor, NumPy and Pillow write from C, and overlook a write that falls short.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(os.fspath(path), "w+"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Give a hidden folder on the same disk, which is gone after the block."""
    prefix = f".mrfkit-{secrets.token_hex(4)}"
    try:
        scratch = tempfile.TemporaryDirectory(dir=folder, prefix=prefix)
    except KeyboardInterrupt:  # It may have been made already, and is still empty.
        for made in folder.glob(f"{prefix}*"):
            made.rmdir()
        raise
    try:
        with scratch as name:
            yield Path(name)
    finally:
        scratch.cleanup()  # An interrupt may have come during the first attempt.


class Drafts(ExitStack):
    """Files that replace their targets together if the `with` block succeeds, and else not at all.

    A target keeps its mode and owner. If it is a link that is followed, it stays one.
    """

    def __init__(self) -> None:
        super().__init__()
        self._drafts: dict[Path, Path] = {}
        self._is_done = False

    def of(self, target: Path, follow: bool = True) -> Path:
        """Give a path of the same name to write to. If nothing is written, the target goes."""
        place = real(target) if follow else real(target.parent) / target.name
        if place not in self._drafts:
            self._drafts[place] = self.enter_context(scratch_in(place.parent)) / target.name
        return self._drafts[place]

    def __exit__(self, kind: object, *rest: object) -> None:
        try:
            if kind is None and self._drafts:
                self._commit()
        finally:
            self.close()

    def close(self) -> None:
        super().__exit__(None, None, None)

    def _commit(self) -> None:
        for target, draft in self._drafts.items():
            if target.is_dir() and not draft.is_dir():
                raise IsADirectoryError(f"{target} is a folder, and will not be replaced.")
            for path in [draft, *draft.rglob("*")] if draft.exists() else []:
                _settle(path, like=target / path.relative_to(draft))
        # The first is the main file. It goes last, so that one rename completes the change.
        moves = list(self._drafts.items())[::-1]
        with ExitStack() as undo:
            for target, draft in moves:
                is_last_step = target == moves[-1][0] and draft.is_file()
                if target.exists() and not is_last_step:
                    # It waits outside the scratch, so that it survives if it cannot be put back.
                    aside = draft.parent.with_name(f"{draft.parent.name}.old")
                    self.callback(self._discard, aside, draft.parent)
                    _move(target, aside, undo)
                if is_last_step:
                    undo.callback(self._finish_if_gone, draft, undo)
                    draft.replace(target)
                elif draft.exists():
                    _move(draft, target, undo)
            self._finish_if_gone(moves[-1][1], undo)
        _sync_folders({target.parent for target in self._drafts})

    def _finish_if_gone(self, last: Path, undo: ExitStack) -> None:
        """After the last rename nothing is taken back, even if an interrupt follows."""
        if not last.exists():
            undo.pop_all()
            self._is_done = True

    def _discard(self, aside: Path, scratch: Path) -> None:
        if self._is_done:
            try:
                aside.rename(scratch / aside.name)
            finally:
                if aside.exists():  # An interrupt came first.
                    aside.rename(scratch / aside.name)


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    undo.callback(_move_back, source, target)
    source.rename(target)


def _move_back(source: Path, target: Path) -> None:
    try:
        if not source.exists():  # An interrupt can come on either side of the rename.
            target.rename(source)
    except OSError as error:
        raise OSError(f"{source} could not be put back, and is now {target}: {error}") from error


def _settle(path: Path, like: Path) -> None:
    """Get a draft onto the disk, with the permissions of what it replaces."""
    if path.is_dir():
        _sync_folders([path])
    else:
        with path.open("r+b") as file:
            os.fsync(file)
    if like.exists() and like.is_dir() == path.is_dir():
        old = like.stat()
        for owner in ((-1, old.st_gid), (old.st_uid, -1)) if os.name == "posix" else ():
            with suppress(OSError):  # Only root may give a file away.
                os.chown(path, *owner)
        if stat.S_IMODE(old.st_mode) != stat.S_IMODE(path.stat().st_mode):
            path.chmod(stat.S_IMODE(old.st_mode))


def _sync_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):  # Windows and some network disks cannot sync a folder.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
