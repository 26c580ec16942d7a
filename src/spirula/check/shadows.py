"""Allocates shadow memory for one run.

Only arrays that the kernel may write have one. It is found by address, so an array that is bound twice, or also passed
by address, has a single shadow.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import gcd

import numpy as np

from spirula.cpu.context import Array
from spirula.errors import Error

MAX_GRANULE = 16


@dataclass(frozen=True, slots=True)
class Range:
    """Every access starts and ends a multiple of `granule` bytes after `start`."""

    start: int
    size: int
    granule: int
    is_read: bool
    is_written: bool
    uninitialized: bool = False

    def overlaps(self, other: Range) -> bool:
        return self.start < other.start + other.size and other.start < self.start + self.size


def written_regions(ranges: Iterable[Range]) -> list[Range]:
    """The ranges that may be written, merged where they overlap, and told of the reads of those that overlap them."""
    ordered = sorted((each for each in ranges if each.size), key=lambda each: each.start)
    regions: list[Range] = []
    for each in ordered:
        if each.is_written and regions and regions[-1].overlaps(each):
            last = regions[-1]
            regions[-1] = replace(last, size=max(last.size, each.start + each.size - last.start))
        elif each.is_written:
            regions.append(each)
    for at, region in enumerate(regions):
        users = [each for each in ordered if each.overlaps(region)]
        granule = gcd(*(number for each in users for number in (each.granule, each.start - region.start)))
        regions[at] = replace(region, granule=granule, is_read=any(each.is_read for each in users))
    return regions


class Table:
    """The regions as machine code reads them; see `state.Region`."""

    def __init__(self, regions: Iterable[Range]) -> None:
        self._planes: list[Array] = []
        rows = [
            (r.start, r.size, r.granule.bit_length() - 1, self._plane(r), r.is_read and self._plane(r), r.uninitialized)
            for r in regions
        ]
        self.words = np.array([len(rows), *(word for row in rows for word in row)], np.uint64)

    def _plane(self, region: Range) -> int:
        try:
            self._planes.append(np.zeros(region.size // region.granule + 1, np.uint64))
        except MemoryError:
            raise Error(f"there is not enough memory to check a buffer of {region.size:,} bytes") from None
        return self._planes[-1].ctypes.data
