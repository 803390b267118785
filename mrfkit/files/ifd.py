"""The directories of tags in TIFF and EXIF, moved between files without being understood.

tifffile writes no directory within a directory, and Pillow changes the tags that it decodes.
"""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

ORIENTATION, DESCRIPTION, XMP = 274, 270, 700
#: EXIF, GPS and interoperability: tags that point to a directory.
NESTED = (34665, 34853, 40965)
#: The tags that say how the pixels are stored, or point elsewhere. Each file has its own.
LAYOUT = frozenset(
    [
        *(*range(254, 260), 262, 266, 273, *range(277, 285), 288, 289, 292, 293, 296, 317),
        *(*range(320, 326), 330, *range(332, 337), *range(338, 342), 347, *range(512, 522)),
        *(*range(529, 533), 32995, 32996, 32997, 32998, 34675, 42113, 50674, 50838, 50839),
    ]
)
#: Makers' tags that hold offsets into their file, or its layout: Olympus, MetaMorph and Zeiss.
IMMOVABLE = frozenset([33471, 33560, 33628, 33629, 33630, 33631, 34361, 34362, 34412])
# What each type is made of, by its number. A fraction is two of those.
_TYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "u4", 6: "i1", 7: "u1", 8: "i2", 9: "i4", 10: "i4"}
_TYPES |= {11: "f4", 12: "f8", 13: "u4", 16: "u8", 17: "i8", 18: "u8"}
_FRACTIONS = (5, 10)
_SHORT, _LONG, _LONG8, _POINTERS = 3, 4, 16, (13, 18)


class Tag(NamedTuple):
    code: int
    type: int
    #: Numbers, or the tags of a directory.
    value: Any

    @classmethod
    def of(cls, code: int, value: int | bytes) -> Tag:
        if isinstance(value, bytes):
            return cls(code, 1 if code == XMP else 2, np.frombuffer(value, np.uint8))
        return cls(code, _SHORT if value < 2**16 else _LONG, np.array([value]))


class Directories:
    """An open TIFF or block of EXIF."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        header = file.read(4)
        self.file, self.order = file, "<" if header[:1] == b"I" else ">"
        self.is_big = b"+" in header
        #: The bytes of an offset, its type, and the type of a directory's length.
        self.width, self.word, self.length = (8, "u8", "u8") if self.is_big else (4, "u4", "u2")
        fields = [self.order + name for name in ("u2", "u2", self.word)]
        self.entry = np.dtype(",".join([*fields, f"V{self.width}"]))
        self.size = file.seek(0, io.SEEK_END)

    def offsets(self) -> Iterator[int]:
        """Follow the chain of pages."""
        link = self.width
        while offset := int(self._numbers(link, self.word, 1)[0]):
            yield offset
            link = self.entries(offset)[1]

    def entries(self, offset: int) -> tuple[list[Any], int]:
        """Give a directory's entries, each with its place first, and the place of its link."""
        count, start = int(self._numbers(offset, self.length, 1)[0]), self.file.tell()
        rows = np.frombuffer(self._bytes(start, count * self.entry.itemsize), self.entry).tolist()
        places = range(start, self.file.tell(), self.entry.itemsize)
        return [(place, *row) for place, row in zip(places, rows, strict=True)], self.file.tell()

    def read(self, offset: int, skipped: Collection[int] = (), depth: int = 3) -> list[Tag]:
        """Read a directory. A tag that points out of the file is no longer part of it."""
        tags = []
        for place, code, kind, count, _ in self.entries(offset)[0] if depth else ():
            if code in skipped or kind not in _TYPES:
                continue
            name, count, start = (
                _TYPES[kind],
                count * (1 + (kind in _FRACTIONS)),
                place + 4 + self.width,
            )
            with suppress(EOFError):
                if count * int(name[1]) > self.width:
                    start = int(self._numbers(start, self.word, 1)[0])
                value = self._numbers(start, name, count)
                if count == 1 and code not in LAYOUT and (code in NESTED or kind in _POINTERS):
                    value = self.read(int(value[0]), (), depth - 1)
                tags.append(Tag(code, kind, value))
        return tags

    def append(self, tags: Sequence[Tag]) -> int:
        """Write a directory at the end, and give its offset."""
        rows = []
        for code, kind, value in sorted(tags, key=lambda tag: tag.code):
            if isinstance(value, list):
                kind, value = _LONG8, [self.append(value)]
            kind = kind if self.is_big or kind < _LONG8 else _LONG
            data = self.packed(value, _TYPES[kind])
            if len(data) > self.width:
                data = self.packed(self._appended(data), self.word)
            count = len(value) // (1 + (kind in _FRACTIONS))
            rows.append((code, kind, count, data.ljust(self.width, b"\0")))
        table = np.array(rows, self.entry).tobytes()
        return self._appended(self.packed(len(rows), self.length) + table + bytes(self.width))

    def link(self, offsets: Sequence[int]) -> None:
        """Make a chain of pages."""
        link = self.width
        for offset in offsets:
            self.file.seek(link)
            self.file.write(self.packed(offset, self.word))
            link = self.entries(offset)[1]

    def _bytes(self, start: int, count: int) -> bytes:
        if start + count > self.size:
            raise EOFError("it is truncated.")
        self.file.seek(start)
        return self.file.read(count)

    def _numbers(self, start: int, name: str, count: int) -> Any:
        return np.frombuffer(self._bytes(start, count * int(name[1])), self.order + name)

    def packed(self, value: Any, name: str) -> bytes:
        return np.asarray(value, self.order + name).tobytes()

    def _appended(self, data: bytes) -> int:
        self.file.seek(self.size)
        self.size += self.file.write(bytes(self.size % 2) + data)
        return self.size - len(data)


def graft(
    path: Path, extras: Sequence[Sequence[Tag]], changes: Sequence[Sequence[Tag]] = ()
) -> None:
    """Give the pages of a TIFF those `extras` that they lack, and the `changes` in any case."""
    if not (any(extras) or any(changes)):
        return
    with path.open("r+b") as file:
        tiff, offsets = Directories(file), []
        for i, offset in enumerate(list(tiff.offsets())):
            tags: list[Tag] = []
            for more in (*changes[i : i + 1], tiff.read(offset), *extras[i : i + 1]):
                taken = {tag.code for tag in tags}
                tags += [tag for tag in more if tag.code not in taken]
            is_changed = any(changes[i : i + 1]) or any(extras[i : i + 1])
            offsets.append(tiff.append(tags) if is_changed else offset)
        tiff.link(offsets)


def text(tags: Sequence[Tag], code: int) -> bytes:
    """Give the bytes of a tag, or none."""
    return next((tag.value.tobytes() for tag in tags if tag.code == code), b"")


def from_exif(block: bytes) -> list[Tag]:
    with suppress(EOFError, StopIteration):
        exif = Directories(io.BytesIO(block))
        return exif.read(next(exif.offsets()), LAYOUT)
    return []


def as_exif(tags: Sequence[Tag]) -> bytes:
    """Keep what a camera records, if the tags have any of it."""
    # Make, model, software, date, artist and copyright.
    kept = [tag for tag in tags if tag.code in (271, 272, 305, 306, 315, 33432, *NESTED)]
    if all(tag.code == 305 for tag in kept):
        return b""
    exif = Directories(content := io.BytesIO(b"II*\0\0\0\0\0"))
    exif.link([exif.append(kept)])
    return content.getvalue()


def upright(block: bytes) -> bytes:
    """Declare EXIF's picture upright, and drop its thumbnail. No byte moves: makers count on it."""
    exif = Directories(content := io.BytesIO(block))
    with suppress(EOFError, StopIteration):
        entries, link = exif.entries(next(exif.offsets()))
        entry = np.array((ORIENTATION, _SHORT, 1, exif.packed([1, 0], "u2")), exif.entry)
        for place in (place for place, code, *_ in entries if code == ORIENTATION):
            content.seek(place)
            content.write(entry.tobytes())
        content.seek(link)
        content.write(bytes(4))
    return content.getvalue()
