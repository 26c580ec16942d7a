"""Sets of bytes, as sorted runs of addresses that do not overlap. Each run has a tag."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain

from spirula.checker.library import compiled
from spirula.checker.traces import native

Run = tuple[int, int, int]  # a start, an end and a tag


class Runs:
    __slots__ = ("words",)

    def __init__(self, words: array[int]) -> None:
        self.words = words

    @staticmethod
    def of(runs: Iterable[Run]) -> Runs:
        """Of runs that are in order already."""
        return Runs(array("q", chain.from_iterable(runs)))

    @staticmethod
    def united(spans: Iterable[tuple[int, int]]) -> Runs:
        """Of starts and ends that may overlap."""
        words = array("q")
        for start, end in sorted(spans):
            if words and start <= words[-2]:
                words[-2] = max(end, words[-2])
            elif start < end:
                words.extend((start, end, 0))
        return Runs(words)

    def __len__(self) -> int:
        return len(self.words) // 3

    def __iter__(self) -> Iterator[Run]:
        return zip(self.words[::3], self.words[1::3], self.words[2::3], strict=True)

    @property
    def start(self) -> int:
        return self.words[0]

    @property
    def end(self) -> int:
        return self.words[-2]

    @property
    def native(self) -> tuple[int, int]:
        """The address and the count."""
        address, words = self.words.buffer_info()
        return address, words // 3

    def near(self, start: int, end: int) -> slice:
        """The words of the runs that have any byte between two addresses."""
        words = self.words
        firsts = range(0, len(words), 3)
        low = bisect_right(firsts, start, key=lambda at: words[at + 1])
        return slice(3 * low, 3 * bisect_left(firsts, end, low, key=words.__getitem__))

    def overlaps(self, start: int, end: int) -> bool:
        return bool(compiled(native.overlaps)(*self.native, start, end))

    def within(self, start: int, end: int) -> Runs:
        words = self.words[self.near(start, end)] if start < end else array("q")
        if words:
            words[0], words[-2] = max(start, words[0]), min(end, words[-2])
        return Runs(words)

    def moved(self, distance: int) -> Runs:
        words = self.words[:]
        for field in (0, 1) if distance else ():
            words[field::3] = array("q", map(distance.__add__, words[field::3]))
        return Runs(words)

    def run_at(self, address: int) -> Run:
        start, end, tag = self.words[self.near(address, address + 1)]
        return start, end, tag

    def first_common(self, other: Runs, start: int = 0) -> int:
        """The least address from `start` on that both have, or 0."""
        return compiled(native.first_common)(*self.native, *other.native, start)

    def __sub__(self, other: Runs) -> Runs:
        words = self.words + other.words
        count = compiled(native.subtract)(*self.native, *other.native, words.buffer_info()[0])
        return Runs(words[: 3 * count])
