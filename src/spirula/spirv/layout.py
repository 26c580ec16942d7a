"""Where the parts of a type lie in memory.

Explicit offsets and strides are followed. A type without them is packed at the alignment of its scalars, with four
bytes to a `bool`.
"""

from __future__ import annotations

from functools import lru_cache

from spirula.spirv.types import (
    Array,
    Bool,
    Composite,
    Float,
    Int,
    Matrix,
    Pointer,
    Struct,
    Type,
    Vector,
    part_type,
)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def size_of(t: Type) -> int:
    """Bytes from the start to the end of the last scalar; a runtime array adds none, and nor do opaque types."""
    match t:
        case Int() | Float():
            return round_up(t.bits, 8) // 8
        case Bool():
            return 4
        case Pointer():
            return 8
        case Vector() | Matrix() | Array():
            return (t.count - 1) * stride_of(t) + size_of(part_type(t, 0)) if t.count else 0
        case Struct():
            return _struct_layout(t)[1]
        case _:
            return 0


def alignment_of(t: Type) -> int:
    """The size of the largest scalar within."""
    match t:
        case Vector() | Matrix() | Array():
            return alignment_of(part_type(t, 0))
        case Struct():
            return _struct_layout(t)[2]
        case _:
            return size_of(t) or 1


def stride_of(t: Vector | Matrix | Array) -> int:
    """Bytes from one component, column or element to the next."""
    if isinstance(t, Matrix) and t.row_major:
        return size_of(t.column.element)
    part = part_type(t, 0)
    return t.stride if t.stride is not None else round_up(size_of(part), alignment_of(part))


def offset_of(t: Composite, index: int) -> int:
    return _struct_layout(t)[0][index] if isinstance(t, Struct) else index * stride_of(t)


@lru_cache(maxsize=1024)
def _struct_layout(t: Struct) -> tuple[tuple[int, ...], int, int]:
    """Member offsets, size and alignment."""
    offsets, size, alignment = [], 0, 1
    for member in t.members:
        needed = alignment_of(member.type)
        offsets.append(round_up(size, needed) if member.offset is None else member.offset)
        size, alignment = max(size, offsets[-1] + size_of(member.type)), max(alignment, needed)
    return tuple(offsets), size, alignment
