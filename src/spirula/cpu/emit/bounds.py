"""The test that keeps every access inside its memory, and the slow ways for accesses that fail it."""

from __future__ import annotations

from typing import NamedTuple

from spirula.cpu.emit.llvm import Function, Value


class Bounds(NamedTuple):
    """`limit` is the size in bytes or, for physical addresses, a pointer to the list of arrays that they may reach."""

    base: Value
    limit: Value

    def inside(self, offset: Value, length: Value | int) -> Value:
        """Whether `length` bytes, at least one, lie within. The offset may be a vector unless it is an address."""
        if self.limit.kind == "ptr":
            found: Value = offset.f.outlined(_inside_an_array, (), self.limit, offset, offset.like(length))
            return found
        return offset < self.limit.apply("usub.sat", length - 1)

    def at(self, offset: Value) -> Value:
        return offset.cast("inttoptr", "ptr") if self.limit.kind == "ptr" else self.base.at(offset)

    def read_partly(self, target: Value, offset: Value, length: int) -> None:
        """Copy to `target`, with zeros for the bytes outside."""
        offset.f.outlined(_read_partly, (), target, *self, offset, offset.like(length), cold=True)

    def write_partly(self, source: Value, offset: Value, unit: int, chosen: Value) -> None:
        """Copy from `source` each piece of `unit` bytes whose bit is set in `chosen`, and which lies within."""
        offset.f.outlined(_write_partly, (unit,), source, *self, offset, chosen.resize(64), cold=True)


def _inside_an_array(f: Function, arrays: Value, address: Value, length: Value) -> Value:
    with f.count(arrays.word(0)) as index:
        array = arrays.at(index * 16)
        with f.when(address - array.word(1) < array.word(2).apply("usub.sat", length - 1)):
            f.leave(f.constant("i1", 1))
    return f.constant("i1", 0)


def _read_partly(f: Function, target: Value, base: Value, limit: Value, offset: Value, length: Value) -> None:
    """Finds the run of bytes inside, where there can be but one."""
    bounds = Bounds(base, limit)
    f.call("@llvm.memset", target, f.constant("i8", 0), length, f.constant("i1", 0))
    if limit.kind == "ptr":
        with f.count(length) as at, f.when(bounds.inside(offset + at, 1)):
            f.copy(target.at(at), bounds.at(offset + at), 1)
        return
    skipped = offset.apply("slt", 0).select((-offset).apply("umin", length), 0)
    count = (length - skipped).apply("umin", limit.apply("usub.sat", offset + skipped))
    f.call("@llvm.memcpy", target.at(skipped), bounds.at(offset + skipped), count, f.constant("i1", 0))


def _write_partly(
    f: Function, unit: int, source: Value, base: Value, limit: Value, offset: Value, chosen: Value
) -> None:
    bounds = Bounds(base, limit)
    with f.set_bits(chosen) as index, f.when(bounds.inside(offset + index * unit, unit)):
        f.copy(bounds.at(offset + index * unit), source.at(index * unit), unit)
