"""Writing a file whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Give a path of the same name to write to, which replaces `path` if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".mrfkit-") as folder:
        draft = Path(folder) / path.name
        yield draft
        draft.replace(path)
