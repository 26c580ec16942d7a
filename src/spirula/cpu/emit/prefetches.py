"""Prefetches. They cannot fault, so they need no bounds."""

from __future__ import annotations

from spirula.cpu.analysis.neighbours import Group
from spirula.cpu.emit.addresses import Address
from spirula.cpu.emit.emitter import Emitter, lowers
from spirula.cpu.emit.llvm import Function, Value
from spirula.cpu.emit.matrices import lines_in_memory, once
from spirula.cpu.ir.nodes import Node, Tile

_LINE = 64
_MAX_LINES = 16


def _prefetch(pointer: Value) -> None:
    pointer.f.do(f"call void @llvm.prefetch({pointer}, i32 0, i32 2, i32 1)")  # to read, into the second level


@lowers("prefetch")
def _lower(e: Emitter, node: Node) -> None:
    access = node.detail
    what, how = access.how  # a matrix and how it is loaded, or the size of a scalar
    span = 1 if isinstance(what, Tile) else what
    address = Address(e, Group([node], span, access.offset, access.offset + span))
    if isinstance(what, Tile):
        count, _, size = lines_in_memory(what, *how)
        start, stride = address.bounds.at(address.of_lane(0)), e.lane(access.data(node)[0], 0)
        with once(e, what):
            e.f.outlined(_prefetch_lines, (count, size), start, stride)
    elif (plan := address.likely_plan()) and sum(-(-w.length // _LINE) for w in plan.windows) <= _MAX_LINES:
        for offset, window in zip(address.window_offsets(plan), plan.windows, strict=True):
            for at in (*range(0, window.length - 1, _LINE), window.length - 1):
                _prefetch(address.bounds.at(offset + at))


def _prefetch_lines(f: Function, count: int, size: int, start: Value, stride: Value) -> None:
    with f.count(count) as line, f.count(size, _LINE) as at:
        _prefetch(start.at(line * stride + at))
