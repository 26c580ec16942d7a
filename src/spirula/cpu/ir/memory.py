"""Memories, and accesses to them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

from spirula.cpu.ir.nodes import Node

# An index is signed, and wraps at its own width. Taking a constant or a lane's distance out of it, to be added in 64
# bits, gives the same address for every index below 2^31 - 2^25 as long as what is taken out stays below this.
MAX_DISPLACEMENT = 1 << 24


class Space(Enum):
    DESCRIPTOR = "descriptor"  # a buffer, tensor or image of the caller's
    PHYSICAL = "physical"  # all arrays that are passed by address; the offset is the address
    PUSH = "push"
    SHARED = "shared"
    PRIVATE = "private"  # each scalar is stored for all lanes side by side
    TABLE = "table"  # constant data
    MATRIX = "matrix"  # the elements of a matrix value


@dataclass(eq=False, slots=True)
class Memory:
    """The range within which accesses are bounded. `start` and `size` are in bytes, if known at build time."""

    space: Space
    name: str = ""
    size: int | None = None
    start: int = 0
    slot: tuple[int, int] = (0, 0)
    arrayed: bool = False  # an array of descriptors
    rank: int = 0  # how many extents the descriptor has
    data: bytes = field(default=b"", repr=False)

    def may_alias(self, other: Memory) -> bool:
        callers = (Space.DESCRIPTOR, Space.PHYSICAL)
        return self is other or (self.space in callers and other.space in callers)


@dataclass(frozen=True, slots=True)
class Access:
    """The detail of a node that touches memory, at byte `offset` plus the sum of its indices times `strides`.

    The node's arguments are a selector (the index in an array of descriptors, or the matrix), the indices, and data.
    `how` is particular to the operation.
    """

    memory: Memory
    offset: int
    strides: tuple[int, ...]
    how: object = None

    def terms(self, node: Node) -> list[tuple[Node, int]]:
        return list(zip(node.args[1:], self.strides, strict=False))

    def data(self, node: Node) -> Sequence[Node]:
        return node.args[1 + len(self.strides) :]

    def __str__(self) -> str:
        return f"{self.memory.space.value} {self.memory.name}+{self.offset} {self.strides} {self.how or ''}".strip()
