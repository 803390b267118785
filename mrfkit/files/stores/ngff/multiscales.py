"""The attributes that make a group an image, as each version spells them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfkit.containers.axes import letter_of
from mrfkit.core.component import Array

Attributes = dict[str, Any]

MOVES = "coordinateTransformations"
_LETTERS = {"time": "t", "channel": "c"}


def own(attrs: Attributes) -> Attributes:
    """From version 0.5, OME's attributes have a key of their own."""
    found: Attributes = attrs.get("ome", attrs)
    return found


def is_image(attrs: Attributes) -> bool:
    found = own(attrs).get("multiscales")
    return isinstance(found, list) and bool(found) and "datasets" in found[0]


@dataclass(frozen=True)
class Multiscale:
    """One pyramid. Its `attrs` are those of the group, and not a copy."""

    attrs: Attributes

    @classmethod
    def all_of(cls, group: Attributes) -> list[Multiscale]:
        return [cls(each) for each in own(group)["multiscales"]]

    @property
    def levels(self) -> list[Attributes]:
        found: list[Attributes] = self.attrs["datasets"]
        return found

    @property
    def axes(self) -> list[Attributes]:
        """Up to version 0.2 they are fixed, in 0.3 they are names, and in 0.6 part of a system."""
        axes = self.attrs.get("axes") or "tczyx"
        if systems := self.attrs.get("coordinateSystems"):
            output = self.levels[0][MOVES][0].get("output")
            name = output["name"] if isinstance(output, dict) else output
            axes = next((each for each in systems if each["name"] == name), systems[0])["axes"]
        return [{"name": axis} if isinstance(axis, str) else axis for axis in axes]

    @property
    def letters(self) -> str:
        """Go by an axis's name, or else by its type."""
        kinds = [axis.get("type", "") for axis in self.axes]
        space = iter("zyx"[-kinds.count("space") :])
        usual = [next(space, "?") if kind == "space" else _LETTERS.get(kind, "n") for kind in kinds]
        named = (letter_of(axis["name"], {}) for axis in self.axes)
        return "".join(b if a == "?" else a for a, b in zip(named, usual, strict=True))

    def geometry(self) -> tuple[Array, Array]:
        """Give the scale and the translation of the finest level."""
        # Some moves follow those of every level. In 0.6 these lead to other systems.
        outer = [] if "coordinateSystems" in self.attrs else self.attrs.get(MOVES, [])
        return self._composed([*self.levels[0].get(MOVES, []), *outer])

    def stretch(self, ratios: Mapping[str, float]) -> None:
        """Multiply the pixel size along some named axes. The first pixel stays where it is."""
        factors = np.array([ratios.get(axis["name"], 1) for axis in self.axes])
        _, origin = self._composed(self.levels[0].get(MOVES, []))
        for move in _flat([move for level in self.levels for move in level.get(MOVES, [])]):
            if "scale" in move:
                move["scale"] = (factors * move["scale"]).tolist()
            if "translation" in move:
                move["translation"] = (origin + factors * (move["translation"] - origin)).tolist()

    def _composed(self, moves: list[Attributes]) -> tuple[Array, Array]:
        scale, shift = np.ones(len(self.axes)), np.zeros(len(self.axes))
        for move in _flat(moves):
            scale = scale * move.get("scale", 1)
            shift = shift * move.get("scale", 1) + move.get("translation", 0)
        return scale, shift


def _flat(moves: list[Attributes]) -> Iterator[Attributes]:
    for move in moves:
        yield from _flat(move["transformations"]) if move["type"] == "sequence" else [move]
