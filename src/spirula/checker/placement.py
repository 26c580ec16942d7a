"""Watches where an access falls: its indices, its bounds and its alignment.

Most indices are a few scalars plus a pattern that is known, so a probe first tests those scalars. Only if some lane,
active or not, may be outside does it look at each.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from math import gcd

from spirula.checker import probes
from spirula.checker.facts import Form, Message, message
from spirula.checker.naming import member_steps, spelt
from spirula.checker.probes import called, lanes_where, report
from spirula.cpu.observing import Bounds, Emitter, Function, Memory, Node, Place, Pointer, Probe, Space, Value, events
from spirula.spirv import layout, op, types
from spirula.spirv.types import Type

_OUT = "out-of-bounds"
_MAX_ALIGNMENT = 16  # all that a host array is sure to have
_MAX_SCALAR_TESTS = 4
_NEVER_ROBUST = (
    op.CooperativeVectorLoadNV,
    op.CooperativeVectorStoreNV,
    op.CooperativeVectorMatrixMulNV,
    op.CooperativeVectorMatrixMulAddNV,
    op.CooperativeVectorOuterProductAccumulateNV,
    op.CooperativeVectorReduceSumAccumulateNV,
)
_UNITS: dict[type, str] = {
    types.Vector: "components",
    types.Matrix: "columns",
    types.Image: "texels along that axis",
    types.CooperativeMatrix: "elements in each invocation",
}
_SPAN: tuple[tuple[str, Form], ...] = (("offset", "i64"), ("_last", "i64"), ("bytes", "unsigned"))
_COVERS = " covers bytes {offset} to {_last} of {variable}, which has {bytes} bytes"
_NOWHERE = "{_what} covers {_length} bytes at address {address:#x}, which no array that was passed by address holds"


def _bad_index(verb: str, name: str, unit: str, index: Node) -> Message:
    template = "{_verb} at index {index} of {variable}, which has {size} {_unit}"
    form: Form = "i64" if index.bits == 64 else "i32"
    return message(template, ("index", form), ("size", "unsigned"), _verb=verb, variable=name, _unit=unit)


class Watcher(probes.Watcher):
    def on(self, event: events.Event) -> None:
        match event:
            case events.Indexed(name, index, count, whole):
                options = self.unit.options
                is_robust = options.robust if options.robust_images is None else options.robust_images
                if not (is_robust and isinstance(whole, types.Image)):
                    site = self.graph.site
                    verb = "write" if site and site[-1].opcode in (op.Store, op.ImageWrite) else "read"
                    self._check_index(verb, name or str(whole), whole, index, count, self.probes.always)
            case events.Aligned(memory, role, value, alignment, is_stride):
                self._check_start(memory.name, role, value, alignment, is_stride, self.probes.always)
            case events.Accessed():
                self._check_access(event)
            case events.Moved(lines, use, operands):
                self._check_lines(lines, use, operands)
            case _:
                pass

    def _check_index(self, verb: str, name: str, whole: Type, index: Node, count: Node | int, where: Node) -> Node:
        """Returns where the index is in range."""
        unit = _UNITS.get(type(whole), "elements")
        return self._check_below(_bad_index(verb, name, unit, index), name, index, count, where)

    def _check_below(self, told: Message, name: str, index: Node, count: Node | int, where: Node) -> Node:
        bound = count.resize(index.bits) if isinstance(count, Node) else index.like(count)
        if index.high >= bound.low and _OUT in self.probes.kinds:
            self.graph.perform("probe", args=[index, bound, where], detail=_Below(self.probes.spot(_OUT, told, name)))
        return where & (index < bound)

    def _check_start(self, name: str, role: str, value: Node, alignment: int, is_stride: bool, where: Node) -> None:
        start = "the {_role} starts at byte {value} of {_name}" if name else "the {_role} starts at address {value:#x}"
        what = "the {_role} in {_name} has a stride of {value} bytes" if is_stride else start
        self._check_alignment(what, value, alignment, where, name, _role=role, _name=name or "its array")

    def _check_alignment(self, what: str, value: Node, alignment: int, where: Node, name: str, **given: str) -> None:
        template = what + ", which is no multiple of {alignment}"
        told = message(template, ("value", "unsigned"), variable=name, alignment=alignment, **given)
        self.probes.report_if(where & (value % alignment).ne(0), "misaligned", told, value, subject=name)

    def _check_access(self, access: events.Accessed) -> None:
        pointer, verb = access.pointer, access.use.value
        memory, where = pointer.memory, self._check_descriptor(pointer, verb, access.where)
        for at, (index, whole) in enumerate(pointer.steps):
            if isinstance(whole, types.Vector | types.Matrix | types.Array) and whole.count:
                where = self._check_index(verb, spelt(pointer, at), whole, index, whole.count, where)
        if memory.space is Space.PHYSICAL:
            address = pointer.byte_offset()
            alignment = gcd(access.operands.alignment or layout.alignment_of(pointer.type), _MAX_ALIGNMENT)
            self._check_alignment("{_verb} at address {value:#x}", address, alignment, where, "", _verb=verb)
            self._check_address(pointer, verb, address.like(layout.size_of(pointer.type)), where)
        elif _is_loose(pointer) and not self._is_exempt(memory, access.operands):
            self._check_end(pointer, verb, where)

    def _check_lines(self, lines: events.Lines, use: events.Use, operands: events.Operands) -> None:
        """One lane speaks for the subgroup."""
        pointer, stride, matrix = lines.pointer, lines.stride, lines.matrix
        what = f"{'store' if use.writes else 'load'} of a {matrix.rows}x{matrix.columns} matrix"
        name, offset = spelt(pointer, max(member_steps(pointer), default=0)), pointer.byte_offset()
        speaks, alignment = self.unit.lane.eq(0), min(_MAX_ALIGNMENT, lines.bytes)
        is_physical, length = pointer.memory.space is Space.PHYSICAL, stride * (lines.count - 1) + lines.bytes
        self._check_start("" if is_physical else name, "matrix", offset, alignment, False, speaks)
        self._check_start(name, "matrix", stride, alignment, True, speaks)
        speaks = self._check_descriptor(pointer, what, speaks)
        if is_physical:
            self._check_address(pointer, what, length, speaks)
        elif not self._is_exempt(pointer.memory, operands):
            template, size = "{_what} with a stride of {_stride} bytes" + _COVERS, self._size(pointer)
            told = message(template, *_SPAN, ("_stride", "unsigned"), _what=what, variable=name)
            wrong = speaks & ((offset > size) | (offset + length > size))
            self.probes.report_if(wrong, _OUT, told, offset, offset + length - 1, size, stride, subject=name)

    def _is_exempt(self, memory: Memory, operands: events.Operands) -> bool:
        """From the end of its buffer, which is all that robust access guards (Vulkan, "Robust Buffer Access")."""
        options = self.unit.options
        if not options.robust or memory.space is not Space.DESCRIPTOR or self.graph.site[-1].opcode in _NEVER_ROBUST:
            return False
        return operands.matrix is None or options.robust_matrices

    def _size(self, pointer: Pointer) -> Node:
        memory = pointer.memory
        if memory.size is not None:
            return self.graph.constant("i64", memory.size)
        return self.graph.apply("size", pointer.selected, kind="i64", detail=memory)

    def _check_descriptor(self, pointer: Pointer, verb: str, where: Node) -> Node:
        """Robust access does not cover the index into an array of descriptors."""
        memory, index = pointer.memory, pointer.selected
        if not memory.arrayed:
            return where
        name, count = memory.name, self.graph.perform("probe.read", "i64", detail=_DescriptorCount(memory))
        return self._check_below(_bad_index(verb, name, "descriptors", index), name, index, count, where)

    def _check_end(self, pointer: Pointer, verb: str, where: Node) -> None:
        """Against the size of the bound array, told in elements of the runtime array if the pointer is into one."""
        size, length, start = self._size(pointer), layout.size_of(pointer.type), 0
        for at, (index, whole) in enumerate(pointer.steps):
            if isinstance(whole, types.Array) and whole.count is None and _OUT in self.probes.kinds:
                name, stride = spelt(pointer, at), max(1, layout.stride_of(whole))
                spot = self.probes.spot(_OUT, _bad_index(verb, name, "elements", index), name)
                count = (size.apply("umax", start) - start) // stride
                args = [*Place.args(pointer), index, count, size, where]
                self.graph.perform("probe", args=args, detail=_InElements(spot, Place.of(pointer), length))
                return
            start += layout.offset_of(whole, index.low) if isinstance(whole, types.Struct) else 0
        name, offset = pointer.memory.name, pointer.byte_offset()
        told = message("{_what}" + _COVERS, *_SPAN, _what=verb, variable=name)
        outside = offset >= size.apply("umax", length - 1) - (length - 1)
        self.probes.report_if(where & outside, _OUT, told, offset, offset + (length - 1), size, subject=name)

    def _check_address(self, pointer: Pointer, what: str, length: Node, where: Node) -> None:
        address = pointer.byte_offset()
        args = [pointer.selected, address, length, where]
        outside = self.graph.perform("probe.read", "i1", args, _Unaddressed(pointer.memory))
        told = message(_NOWHERE, ("address", "unsigned"), ("_length", "unsigned"), _what=what)
        self.probes.report_if(outside, _OUT, told, address, length)


def _is_loose(pointer: Pointer) -> bool:
    """Whether it may lie outside its variable although each of its `steps` is in range."""
    if pointer.memory.space is Space.DESCRIPTOR:
        return not pointer.memory.rank  # the coordinates of an image or a tensor have been tested
    if pointer.memory.space not in (Space.SHARED, Space.PUSH):
        return False
    if not pointer.steps or layout.size_of(pointer.steps[0][1]) != pointer.memory.size:
        return True
    index, whole = pointer.steps[-1]
    counts = [getattr(whole, "count", 1) for _, whole in pointer.steps]
    return None in counts or not isinstance(whole, types.Composite) or types.part_type(whole, index.low) != pointer.type


def _may_reach(e: Emitter, index: Node, bound: Value) -> Value:
    """Whether the index of some lane may be at `bound` or above it."""
    shape = e.lanes[index]
    classes: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for lane, first in enumerate(shape.classes):
        classes[first].append((shape.distance(lane, index.bits), lane))
    if len(classes) > _MAX_SCALAR_TESTS or bound.lanes > 1:
        return (e.value(index) >= bound).any()
    may = e.f.constant("i1", 0)
    for members in classes.values():
        (least, lowest), (most, _) = min(members), max(members)
        may |= e.lane(index, lowest) >= (bound.apply("usub.sat", most - least) if most > least else bound)
    return may


@dataclass(frozen=True, slots=True)
class _Below(Probe):
    spot: int

    def lower(self, e: Emitter, node: Node) -> None:
        index, bound, where = node.args
        if index.high < bound.low:  # the range of a loop's counter has settled it
            return
        with e.f.when(_may_reach(e, index, e.value(bound)), likely=False):
            values = e.value(index), e.value(bound)
            report(e, self.spot, lanes_where(e, e.value(where), values[0] >= values[1]), lambda: values)


@dataclass(frozen=True, slots=True)
class _InElements(Probe):
    """An access of `length` bytes into a runtime array, whose last element may be bound only in part."""

    spot: int
    place: Place
    length: int

    def lower(self, e: Emitter, node: Node) -> None:
        index, count, size, where = self.place.rest(node)
        bound = e.value(count).apply("umin", 1 << (index.bits - 1)).resize(index.bits)
        with e.f.when(_may_reach(e, index, bound), likely=False):
            outside = self.place.offsets(e, node) >= e.value(size).apply("usub.sat", self.length - 1)
            lanes = lanes_where(e, e.value(where), outside | e.value(index).is_negative())
            report(e, self.spot, lanes, lambda: [e.value(index), e.value(count)])


@dataclass(frozen=True, slots=True)
class _DescriptorCount(Probe):
    memory: Memory

    def lower(self, e: Emitter, node: Node) -> Value:
        return e.descriptor_count(self.memory)


@dataclass(frozen=True, slots=True)
class _Unaddressed(Probe):
    memory: Memory

    def lower(self, e: Emitter, node: Node) -> Value:
        selector, address, length, where = node.args
        lanes = e.active() & e.value(where)
        return unaddressed(e, e.bounds(self.memory, selector), e.vector(address), e.lane(length, 0), lanes)


def unaddressed(e: Emitter, bounds: Bounds, addresses: Value, length: Value, lanes: Value) -> Value:
    """Those of `lanes` whose bytes lie in no array."""
    return called(e, _unaddressed, (), addresses, length, lanes, *bounds)


def _unaddressed(f: Function, addresses: Value, length: Value, active: Value, *fields: Value) -> Value:
    """Usually one array holds them all."""
    bounds, bits = Bounds(*fields), active.regrouped(f"i{active.lanes}")
    lowest = f.pure_call("@llvm.vector.reduce.umin", "i64", 1, active.select(addresses, -1))
    highest = f.pure_call("@llvm.vector.reduce.umax", "i64", 1, active.select(addresses, 0))
    outside = f.cell(bits.like(0))
    with f.when(~bounds.inside(lowest, (highest - lowest).apply("uadd.sat", length))), f.set_bits(bits) as lane:
        missed = ~bounds.inside(addresses.lane(lane), length)
        outside.set(outside.get() | missed.resize(bits.bits) << lane.resize(bits.bits))
    return outside.get().regrouped("i1")
