"""The side files that GDAL and its kin keep beside a TIFF, PNG or JPEG."""

import filecmp
import glob
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from mrfkit.atomic import Drafts, real

AUX = ".aux.xml"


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
    found: dict[Path, Path | None] = dict.fromkeys(beside(target))
    for old, new in zip(_names(home(source)), _names(target), strict=True) if source else ():
        # Overviews are built anew. Where case does not count, both spellings are one file.
        is_new = not any(
            given and old.is_file() and old.samefile(given) for given in found.values()
        )
        if old.is_file() and is_new and old.suffix.lower() != ".ovr":
            found[new] = old
    pattern = f"{glob.escape(target.stem)}.*"
    for other in target.parent.glob(pattern) if beside(target) else ():
        is_image = other != target and other not in _names(target)
        for side in set(beside(other) if is_image else ()) & set(found):
            if (given := found.pop(side)) and not filecmp.cmp(given, side, shallow=False):
                raise ValueError(f"{target} would need {side}, which belongs to {other} too.")
    return found


def write(
    drafts: Drafts, target: Path, source: Path | None, is_same_bands: bool, skipped: Sequence[str]
) -> None:
    """Add the side files to the draft of `target`."""
    aux = _aux(home(target))
    parts = [_aux(drafts.of(target))]  # GDAL keeps there what a TIFF cannot hold.
    for new, old in changes(source, target).items():
        draft = drafts.of(new)
        if old and new == aux:
            parts.append(old)
        elif old and old.suffix.lower() not in skipped:
            draft.write_bytes(old.read_bytes())
    if len(root := _merged([part for part in parts if part.exists()], is_same_bands)):
        ElementTree.ElementTree(root).write(drafts.of(aux), "utf-8")


def _aux(path: Path) -> Path:
    return path.with_name(path.name + AUX)


def _names(path: Path) -> list[Path]:
    """List the names that a file's side files can have. Their order is the same for all files."""
    suffix = path.suffix.lower()
    # World files, then a reference system and the rational polynomials of a satellite's camera.
    endings = [
        f"{suffix[:2]}{suffix[-1:]}w",
        f"{suffix}w",
        ".wld",
        ".prj",
        ".rpb",
        ".imd",
        "_rpc.txt",
    ]
    names = [path.stem + case(ending) for ending in endings for case in (str.lower, str.upper)]
    return [
        path.with_name(name) for name in (*(path.name + e for e in (AUX, ".ovr", ".msk")), *names)
    ]


def _merged(paths: Sequence[Path], is_same_bands: bool) -> ElementTree.Element:
    """Join what the files say, short of the statistics of pixels that are gone."""
    merged = ElementTree.Element("PAMDataset")
    for path in paths:
        root = ElementTree.parse(path).getroot()
        for band in root.findall("PAMRasterBand"):
            for items in band.findall("Metadata"):
                items[:] = [i for i in items if not i.get("key", "").startswith("STATISTICS_")]
            band[:] = [e for e in band if e.tag != "Histograms" and (len(e) or e.tag != "Metadata")]
            if not (is_same_bands and len(band)):
                root.remove(band)
        known = {_key(element) for element in merged}
        merged.extend(element for element in root if _key(element) not in known)
    return merged


def _key(element: ElementTree.Element) -> tuple[str, str | None, str | None]:
    return element.tag, element.get("domain"), element.get("band")
