"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Give a hidden folder on the same disk, which is gone after the block."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".mrfkit-") as folder:
        yield Path(folder)


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse a destination that is taken, or that lies in no folder."""
    if os.path.lexists(path) and not overwrite:
        raise ValueError(f"{path} exists. Pass --overwrite to replace it.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder {path.parent} does not exist.")


@contextmanager
def draft_of(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Give a path of the same name to write to, which replaces `path` if the block succeeds."""
    with scratch_beside(path) as folder:
        draft, old = folder / path.name, folder / f"{path.name}.old"
        yield draft
        check_free(path, overwrite)
        try:
            if draft.is_dir() and path.exists():
                path.rename(old)  # A folder cannot be replaced in one step.
            draft.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
