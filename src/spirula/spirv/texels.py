"""How each image format stores a texel."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from spirula.spirv.enums import ImageFormat
from spirula.spirv.grammar import KINDS


class Encoding(Enum):
    FLOAT = auto()
    UNSIGNED_FLOAT = auto()  # a half without its sign and its lowest bits
    UNORM = auto()
    SNORM = auto()
    INT = auto()
    UINT = auto()


@dataclass(frozen=True, slots=True)
class Texel:
    """`widths` are the bits of each channel, red first. Unequal channels share a word, from its low end."""

    encoding: Encoding
    widths: tuple[int, ...]

    @property
    def is_packed(self) -> bool:
        return len(set(self.widths)) > 1


_SUFFIXES = {"f": Encoding.FLOAT, "": Encoding.UNORM, "Snorm": Encoding.SNORM, "i": Encoding.INT, "ui": Encoding.UINT}
_BY_NAME = {
    **{
        f"{channels}{bits}{suffix}": Texel(encoding, (bits,) * len(channels))
        for channels in ("R", "Rg", "Rgba")
        for bits in (8, 16, 32, 64)
        for suffix, encoding in _SUFFIXES.items()
    },
    "R11fG11fB10f": Texel(Encoding.UNSIGNED_FLOAT, (11, 11, 10)),
    "Rgb10A2": Texel(Encoding.UNORM, (10, 10, 10, 2)),
    "Rgb10a2ui": Texel(Encoding.UINT, (10, 10, 10, 2)),
}
TEXELS = {
    value: _BY_NAME[entry.name]
    for value, entry in KINDS["ImageFormat"].by_value.items()
    if value != ImageFormat.Unknown
}
