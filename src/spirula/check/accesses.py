"""Instruments accesses to memory: their indices, their bounds, their alignment, and their shadows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import gcd

from spirula.check import shadowing
from spirula.check.probes import Facts, Probes
from spirula.check.recording import state_of
from spirula.check.shadows import MAX_GRANULE
from spirula.check.state import Header, Stamps, subgroup_word
from spirula.cpu.emit.emitter import Emitter
from spirula.cpu.emit.llvm import Value
from spirula.cpu.emit.matrices import once
from spirula.cpu.hooks import Use
from spirula.cpu.ir.memory import Memory, Space
from spirula.cpu.ir.nodes import Node, Tile
from spirula.cpu.translate.matrices import Lines
from spirula.cpu.translate.state import Translator
from spirula.cpu.translate.storage import scalars_in
from spirula.cpu.translate.values import Pointer, tile_of
from spirula.spirv import layout, op, types
from spirula.spirv.enums import MemoryAccess, Scope
from spirula.spirv.fold import signed
from spirula.spirv.types import Type

_MAX_ALIGNMENT = 16  # all that a host array is sure to have
_MATRIX_OPERANDS = {
    op.CooperativeMatrixLoadKHR: None,  # the result
    op.CooperativeMatrixStoreKHR: 1,
    op.CooperativeMatrixLoadNV: None,
    op.CooperativeMatrixStoreNV: 1,
    op.CooperativeMatrixLoadTensorNV: 1,
    op.CooperativeMatrixStoreTensorNV: 1,
}


@dataclass(slots=True)
class Traffic:
    """How a memory is used anywhere in the kernel."""

    granule: int = MAX_GRANULE
    is_read: bool = False
    is_written: bool = False


def _runs(t: Type) -> Iterator[tuple[int, int]]:
    """The offset and length of each stretch of a type that has no padding."""
    start = end = 0
    for offset, scalar in sorted(scalars_in(t), key=lambda pair: pair[0]):
        if offset != end:
            if end > start:
                yield start, end - start
            start = offset
        end = offset + layout.size_of(scalar)
    yield start, end - start


def spelt(name: str, pointer: Pointer, steps: int) -> str:
    """The name of what the first `steps` of a pointer lead to. A block is known by its members alone."""
    for index, whole in pointer.steps[:steps]:
        if isinstance(whole, types.Struct):
            member = whole.members[index.low].name or str(index.low)
            name = member if name in ("", whole.name) else f"{name}.{member}"
        else:
            name += "[...]"
    return name


def _tell_index(name: str, verb: str, whole: Type, bits: int, index: int, count: int) -> tuple[str, Facts]:
    index = signed(index, bits)
    parts = {types.Vector: "components", types.Matrix: "columns", types.Image: "texels along that axis"}
    unit = "elements in each invocation" if isinstance(whole, types.CooperativeMatrix) else parts.get(type(whole))
    message = f"{verb} at index {index} of {name or whole}, which has {count} {unit or 'elements'}"
    return message, {"variable": name, "index": index, "size": count}


def _tell_bytes(name: str, what: str, length: int, offset: int, size: int) -> tuple[str, Facts]:
    offset = signed(offset, 64)
    message = f"{what} covers bytes {offset} to {offset + length - 1} of {name}, which has {size} bytes"
    return message, {"variable": name, "offset": offset, "bytes": size}


def _tell_element(
    name: str, verb: str, array: types.Array, start: int, bits: int, index: int, size: int
) -> tuple[str, Facts]:
    return _tell_index(name, verb, array, bits, index, max(0, size - start) // layout.stride_of(array))


def _tell_lines(name: str, verb: str, lines: Lines, offset: int, size: int, stride: int) -> tuple[str, Facts]:
    what = f"{verb} of a {lines.matrix.rows}x{lines.matrix.columns} matrix with a stride of {stride} bytes"
    return _tell_bytes(name, what, stride * (lines.count - 1) + lines.bytes, offset, size)


def _tell_misaligned(name: str, what: str, alignment: int, value: int) -> tuple[str, Facts]:
    return f"{what.format(value, name=name)}, which is no multiple of {alignment}", {
        "variable": name,
        "alignment": alignment,
    }


class Accesses:
    def __init__(self, t: Translator, probes: Probes, robust: bool) -> None:
        self._t = t
        self._probes = probes
        self._robust = robust
        self.traffic: dict[Memory, Traffic] = {}  # in the order of the state's flags

    @property
    def stamps(self) -> Stamps:
        invocations = self._t.subgroups * self._t.lanes
        return Stamps((invocations - 1).bit_length(), len(self._probes.accessors).bit_length())

    def check_index(
        self, name: str, verb: str, index: Node, count: Node | int, whole: Type, where: Node | None = None
    ) -> None:
        bound = count.resize(index.bits) if isinstance(count, Node) else index.like(count)
        wrong, tell = index >= bound, partial(_tell_index, name, verb, whole, index.bits)
        self._probes.report_if(
            wrong & where if where else wrong, "out-of-bounds", name, tell, index, bound, variant=whole
        )

    def check_alignment(self, name: str, what: str, value: Node, alignment: int) -> None:
        """`what` is a template for the value and the name."""
        tell = partial(_tell_misaligned, name, what, alignment)
        self._probes.report_if((value % alignment).ne(0), "misaligned", name, tell, value, variant=what)

    def _is_exempt(self, memory: Memory) -> bool:
        return self._robust and memory.space is Space.DESCRIPTOR

    def _size(self, pointer: Pointer) -> Node:
        graph, memory = self._t.graph, pointer.memory
        if memory.size is not None:
            return graph.constant("i64", memory.size)
        return graph.apply("size", pointer.selected, kind="i64", detail=memory)

    def _check_steps(self, pointer: Pointer, verb: str, where: Node) -> Node:
        """Returns where all indices into sized composites are in range."""
        for at, (index, whole) in enumerate(pointer.steps):
            if isinstance(whole, types.Vector | types.Matrix | types.Array) and whole.count:
                self.check_index(spelt(pointer.memory.name, pointer, at), verb, index, whole.count, whole, where)
                where &= index < whole.count
        return where

    def _check_end(self, pointer: Pointer, verb: str, where: Node) -> None:
        """Against the size of the bound array, told in elements of the runtime array if the pointer is into one."""
        name, size, length = pointer.memory.name, self._size(pointer), layout.size_of(pointer.type)
        offset, start = pointer.byte_offset(), 0
        wrong = where & (offset >= size.apply("umax", length - 1) - (length - 1))
        for at, (index, whole) in enumerate(pointer.steps):
            if isinstance(whole, types.Array) and whole.count is None:
                array = spelt(name, pointer, at)
                tell = partial(_tell_element, array, verb, whole, start, index.bits)
                self._probes.report_if(wrong, "out-of-bounds", array, tell, index, size)
                return
            start += layout.offset_of(whole, index.low) if isinstance(whole, types.Struct) else 0
        self._probes.report_if(wrong, "out-of-bounds", name, partial(_tell_bytes, name, verb, length), offset, size)

    def accessed(self, pointer: Pointer, use: Use, where: Node | None) -> None:
        memory, wanted = pointer.memory, where or self._t.graph.constant("i1", 1)
        if not self._is_exempt(memory):
            wanted = self._check_steps(pointer, use.value, wanted)
            if memory.space in (Space.DESCRIPTOR, Space.SHARED, Space.PUSH):
                self._check_end(pointer, use.value, wanted)
        if memory.space is Space.PHYSICAL:
            self.check_alignment("", f"{use.value} at address {{:#x}}", pointer.byte_offset(), self._alignment(pointer))
        if memory.space in (Space.DESCRIPTOR, Space.SHARED, Space.PHYSICAL):
            for offset, length in _runs(pointer.type):
                place = pointer.at(offset, pointer.type)
                emit = partial(self._emit_lanes, *self._accessor(place, use, length), length)
                self._t.graph.perform("observe", args=[place.selected, place.byte_offset(), wanted], detail=emit)

    def _alignment(self, pointer: Pointer) -> int:
        """What the instruction promises, or else what the scalars need."""
        instruction = self._t.graph.site[-1]
        options = instruction.operands[{op.Load: 1, op.Store: 2}.get(instruction.opcode, len(instruction.operands)) :]
        promised = options[1] if options and options[0] & MemoryAccess.Aligned else layout.alignment_of(pointer.type)
        return gcd(promised, _MAX_ALIGNMENT)

    def accessed_lines(self, lines: Lines, use: Use) -> None:
        pointer, stride, graph = lines.pointer, lines.stride, self._t.graph
        memory, offset = pointer.memory, pointer.byte_offset()
        members = [at for at, (_, whole) in enumerate(pointer.steps) if isinstance(whole, types.Struct)]
        name, alignment = (
            spelt(memory.name, pointer, members[-1] + 1 if members else 0),
            min(_MAX_ALIGNMENT, lines.bytes),
        )
        self.check_alignment(name, "the matrix starts at byte {} of {name}", offset, alignment)
        self.check_alignment(name, "the matrix in {name} has a stride of {} bytes", stride, alignment)
        if memory.space is not Space.PHYSICAL and not self._is_exempt(memory):
            size = self._size(pointer)
            wrong = (offset > size) | (offset + stride * (lines.count - 1) + lines.bytes > size)
            once_each = wrong & self._t.lane.eq(0)
            self._probes.report_if(
                once_each, "out-of-bounds", name, partial(_tell_lines, name, use.value, lines), offset, size, stride
            )
        emit = partial(
            self._emit_lines, *self._accessor(pointer, use, gcd(lines.bytes, lines.unit)), lines, tile_of(lines.matrix)
        )
        graph.perform("custom", args=[pointer.selected, offset, stride], detail=emit)

    def _accessor(self, pointer: Pointer, use: Use, length: int) -> tuple[int, int | None]:
        """Note the traffic. Returns the accessor's number, and the scope of the matrix that it moves, if any."""
        traffic = self.traffic.setdefault(pointer.memory, Traffic())
        strides = [stride for _, stride in pointer.terms]
        if pointer.memory.space is Space.PHYSICAL:  # an address is taken to be aligned for its scalars
            strides = [layout.alignment_of(pointer.type)]
        traffic.granule = gcd(traffic.granule, length, pointer.offset, *strides)
        traffic.is_read |= use in (Use.READ, Use.ATOMIC_READ)
        traffic.is_written |= use not in (Use.READ, Use.ATOMIC_READ)
        instruction, scope = self._t.graph.site[-1], None
        if instruction.opcode in _MATRIX_OPERANDS:
            at = _MATRIX_OPERANDS[instruction.opcode]
            matrix = self._t.result_type(instruction) if at is None else self._t.type_of(instruction.operands[at])
            scope = getattr(matrix, "scope", None)
        whole = pointer.steps[0][1] if pointer.steps else pointer.type
        return self._probes.accessor(self._t.graph.site, pointer.memory, whole, use, scope is not None), scope

    def _call(
        self, e: Emitter, number: int, scope: int | None, node: Node, length: int
    ) -> tuple[Value, shadowing.Shadowing, list[Value]]:
        """Whether the memory has a shadow in this run, and the arguments that both helpers start with."""
        accessor, stamps, f = self._probes.accessors[number], self.stamps, e.f
        memory, bounds = accessor.memory, e.bounds(accessor.memory, node.args[0])
        traits = bytes(
            shadowing.ATOMIC * (each.use not in (Use.READ, Use.WRITE)) | shadowing.MATRIX * each.is_matrix
            for each in self._probes.accessors
        )
        is_shared = memory.space is Space.SHARED
        how = shadowing.Shadowing(stamps, e.width, traits, Header.SHARED if is_shared else Header.BUFFERS, accessor.use)
        flags = {None: 0, Scope.Subgroup: stamps.many_lanes}.get(scope, stamps.many_lanes | stamps.many_subgroups)
        who = e.subgroup.resize(64) * e.width + (number << stamps.access_shift | flags)
        origin = f.constant("i64", memory.start) if is_shared else bounds.base.cast("ptrtoint", "i64")
        flag = state_of(e.context).pointer.word(subgroup_word(self._t.subgroups) + list(self.traffic).index(memory))
        return flag.ne(0), how, [e.context, who.like(accessor.probe), who, origin, *bounds, who.like(length)]

    def _emit_lanes(self, number: int, scope: int | None, length: int, e: Emitter, node: Node) -> None:
        shadowed, how, arguments = self._call(e, number, scope, node, length)
        with e.f.when(shadowed):
            offsets, lanes = (
                e.f.scratch("offsets", 8 * e.width),
                (e.active() & e.value(node.args[2])).regrouped(f"i{e.width}"),
            )
            offsets.store(e.vector(node.args[1]))
            if how.use is Use.READ and e.lanes[node.args[1]].uniform:  # two readers stand for any more
                rest = lanes & (lanes - 1)
                lanes ^= rest & (rest - 1)
            e.f.outlined(shadowing.touch_lanes, (how,), *arguments, offsets, lanes)

    def _emit_lines(self, number: int, scope: int | None, lines: Lines, tile: Tile, e: Emitter, node: Node) -> None:
        shadowed, how, arguments = self._call(e, number, scope, node, lines.bytes)
        offset, stride = (e.lane(arg, 0) for arg in node.args[1:])
        with e.f.when(shadowed), once(e, tile):
            e.f.outlined(shadowing.touch_lines, (how,), *arguments, offset, stride, offset.like(lines.count))
