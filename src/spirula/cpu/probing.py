"""What the code of any observer's probes needs: the offsets of an access, and the fields of a native record."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from ctypes import Structure
from dataclasses import dataclass
from functools import reduce
from math import inf
from typing import Self

from spirula.cpu.emit.emitter import Emitter
from spirula.cpu.emit.llvm import Value
from spirula.cpu.ir.memory import Memory
from spirula.cpu.ir.nodes import Node
from spirula.cpu.ir.operators import scaled
from spirula.cpu.translate.values import Pointer
from spirula.support.native import offset_of


@dataclass(frozen=True, slots=True)
class Place:
    """Where a probe looks, so that offsets are worked out only when needed. Its arguments start with `args`."""

    memory: Memory
    offset: int
    strides: tuple[int, ...]

    @classmethod
    def of(cls, pointer: Pointer) -> Self:
        return cls(pointer.memory, pointer.offset, tuple([stride for _, stride in pointer.terms]))

    @staticmethod
    def args(pointer: Pointer) -> list[Node]:
        return [pointer.selected, *[index for index, _ in pointer.terms]]

    def rest(self, node: Node) -> Sequence[Node]:
        return node.args[1 + len(self.strides) :]

    def offsets(self, e: Emitter, node: Node) -> Value:
        """In bytes, for every lane."""
        distances = [scaled(e.value(index), stride) for index, stride in zip(node.args[1:], self.strides, strict=False)]
        scalars_first = sorted(distances, key=lambda distance: distance.lanes)
        return reduce(Value.__add__, scalars_first, e.f.constant("i64", self.offset)).spread(e.width)


def stretches(parts: Iterable[tuple[int, int]], longest: float = inf) -> tuple[tuple[int, int], ...]:
    """Joins the parts that have no gap between them. Each is an offset and a length, as is each result."""
    joined: list[tuple[int, int]] = []
    for offset, length in sorted(parts):
        if joined and sum(joined[-1]) == offset and joined[-1][1] + length <= longest:
            joined[-1] = joined[-1][0], joined[-1][1] + length
        else:
            joined.append((offset, length))
    return tuple(joined)


class Fields:
    """A view, for generated code, of one of the structures that `support.native` also knows."""

    def __init__(self, kind: type[Structure], pointer: Value) -> None:
        self._kind, self.pointer = kind, pointer

    def _at(self, name: str) -> Value:
        return self.pointer.at(offset_of(self._kind, name))

    def __getitem__(self, name: str) -> Value:
        return self._at(name).load("i64")

    def __setitem__(self, name: str, value: Value | int) -> None:
        self._at(name).store(self.pointer.f.constant("i64", value) if isinstance(value, int) else as_word(value))

    def follow(self, name: str, kind: type[Structure]) -> Fields:
        return Fields(kind, self._at(name).load("ptr"))

    def call(self, name: str, *arguments: Value | int) -> Value:
        """Of the native function whose address is in a field."""
        f = self.pointer.f
        words = [f.constant("i64", each) if isinstance(each, int) else as_word(each) for each in arguments]
        template = "call i64 {.name}(" + ", ".join(["{.typed}"] * len(words)) + ")"
        return f.value("i64", 1, template, self._at(name).load("ptr"), *words, effect=True)


def as_word(value: Value) -> Value:
    return value.cast("ptrtoint", "i64") if value.kind == "ptr" else value.as_integer().resize(64)
