"""The side files that GDAL and its kin keep beside a TIFF, PNG or JPEG."""

import filecmp
import glob
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from mrfkit.core.atomic import Drafts, real

AUX = ".aux.xml"
# Overviews and a mask. They move into the new file, or are not needed.
_OF_PIXELS = (".ovr", ".msk", ".msk.ovr")
# A world file, a reference system, and the description and polynomials of a satellite's camera.
_OF_PLACE = (".wld", ".prj", ".imd", ".rpb", "_rpc.txt")


def home(path: Path) -> Path:
    """Give the name that a file's side files go by: that of a link, unless only its end has any."""
    return real(path) if path.is_symlink() and not beside(path) and beside(real(path)) else path


def beside(path: Path) -> list[Path]:
    return [side for side in _names(path) if side.is_file()]


def changes(source: Path | None, target: Path) -> dict[Path, Path | None]:
    """Say which side files a new `target` takes from `source`, and which old ones it ends.

    One that is named by the stem alone may serve another file too, and is then left as it is.
    """
    target = home(target)
    present = beside(target)
    found: dict[Path, Path | None] = dict.fromkeys(present)
    for old, new in zip(_names(home(source)), _names(target), strict=True) if source else ():
        # Where case does not count, two spellings are one file.
        is_due = old.is_file() and not old.name.endswith(_OF_PIXELS)
        if is_due and not any(old.samefile(each) for each in found.values() if each):
            found[new] = old
    siblings = target.parent.glob(f"{glob.escape(target.stem)}.*") if present else ()
    for other in set(siblings) - {target, *present}:
        for side in found.keys() & set(beside(other)):
            if (given := found.pop(side)) and not filecmp.cmp(given, side, shallow=False):
                raise ValueError(f"{target} would need {side}, which belongs to {other} too.")
    return found


def write(drafts: Drafts, target: Path, source: Path | None, is_same_bands: bool) -> None:
    """Add the side files to the draft of `target`."""
    aux, made = _aux(home(target)), _aux(drafts.of(target))  # GDAL's, of what a TIFF cannot hold.
    parts = [made.read_bytes()] if made.exists() else []
    for new, old in changes(source, target).items():
        if old and new.exists() and new != aux and old.samefile(new):
            continue
        # A side file that is a link may serve many files, so only the link is replaced.
        draft = drafts.of(new, follow=False)
        if old and new == aux:
            parts.append(old.read_bytes())
        elif old:
            draft.write_bytes(old.read_bytes())
    if content := _merged(parts, is_same_bands):
        drafts.of(aux, follow=False).write_bytes(content)


def _aux(path: Path) -> Path:
    return path.with_name(path.name + AUX)


def _names(path: Path) -> list[Path]:
    """List the names that a file's side files can have. Their order is the same for all files."""
    suffix = path.suffix.lower()
    endings = (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", *_OF_PLACE)  # World files come first.
    names = [path.name + ending for ending in (AUX, *_OF_PIXELS)]
    names += [path.stem + case(ending) for ending in endings for case in (str.lower, str.upper)]
    return [path.with_name(name) for name in names]


def _merged(contents: Sequence[bytes], is_same_bands: bool) -> bytes:
    """Join what the files say, short of the statistics of pixels that are gone."""
    merged = ElementTree.Element("PAMDataset")
    for content in filter(None, contents):
        try:
            root = ElementTree.fromstring(content)
        except ElementTree.ParseError:  # GDAL is less strict about encodings.
            return content
        for band in root.findall("PAMRasterBand"):
            for items in band.findall("Metadata"):
                items[:] = [i for i in items if not i.get("key", "").startswith("STATISTICS_")]
            band[:] = [e for e in band if e.tag != "Histograms" and (len(e) or e.tag != "Metadata")]
            if not (is_same_bands and len(band)):
                root.remove(band)
        known = {_key(element) for element in merged}
        merged.extend(element for element in root if _key(element) not in known)
    return bytes(ElementTree.tostring(merged, "utf-8")) if len(merged) else b""


def _key(element: ElementTree.Element) -> tuple[str, str | None, str | None]:
    return element.tag, element.get("domain"), element.get("band")
