"""Watches the rules that matrix and subgroup operations have of their own. Breaking one is undefined behaviour, and so
is reported at once, whatever becomes of the result.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import permutations

from spirula.checker import probes
from spirula.checker.facts import message
from spirula.checker.probes import lanes_where, report
from spirula.cpu.observing import COMBINERS, Combination, Emitter, Node, Probe, Tree, events, leaves
from spirula.spirv import op
from spirula.spirv.enums import GroupOperation
from spirula.spirv.module import Instruction

_UNIFORM = {  # the operand that all active lanes must agree on, and what it is
    op.GroupNonUniformBroadcast: (2, "lane to broadcast"),
    op.SubgroupReadInvocationKHR: (1, "lane to read"),
    op.GroupNonUniformQuadBroadcast: (2, "lane to broadcast"),
    op.GroupNonUniformRotateKHR: (2, "distance to rotate by"),
    op.GroupNonUniformInverseBallot: (1, "ballot"),
}
_CLUSTER = 3  # the operand that has the size of a cluster
_QUAD = 4
_OVERLAPS = "this store to {variable} overlaps itself: "


class Watcher(probes.Watcher):
    def on(self, event: events.Event) -> None:
        match event:
            case events.Executed(instruction, value_of):
                if instruction.opcode in _UNIFORM:
                    self._check_uniform(instruction, value_of)
                if _is_clustered(instruction):
                    self._check_cluster(leaves(value_of(instruction.operands[_CLUSTER]))[0].low)
            case events.Moved(lines, events.Use.WRITE):
                self._check_overlap(lines)
            case events.Located():
                is_store = self.graph.site[-1].opcode == op.CooperativeMatrixStoreTensorNV
                if not event.is_clamped and "out-of-bounds" in self.probes.kinds:
                    self._check_coordinates(event, "store" if is_store else "load")
                if is_store and not event.is_reshaped:
                    self._check_tensor_overlap(event)
            case _:
                pass

    def _check_uniform(self, i: Instruction, value_of: Callable[[int], Tree]) -> None:
        at, what = _UNIFORM[i.opcode]
        in_quads = i.opcode == op.GroupNonUniformQuadBroadcast
        template = "the {_what} must be the same throughout a {_scope}, but is both {_first} and {_own}"
        scope = "quad" if in_quads else "subgroup"
        told = message(template, ("_first", "unsigned"), ("_own", "unsigned"), _what=what, _scope=scope)
        for own in leaves(value_of(i.operands[at])):
            if own.op == "const":
                continue
            if in_quads:
                first = self.graph.perform("reduce.clustered", own.kind, [own], Combination("umin", _QUAD))
            else:
                first = self.graph.perform("first", own.kind, [own])
            self.probes.report_if(own.ne(first), "divergence", told, first, own)

    def _check_cluster(self, size: int) -> None:
        if size > self.unit.shader.subgroup_size:
            template = "a cluster of {cluster} lanes is wider than the subgroup, which has {subgroup_size}"
            told = message(template, cluster=size, subgroup_size=self.unit.shader.subgroup_size)
            self.probes.report_if(self.probes.always, "undefined", told)

    def _check_overlap(self, lines: events.Lines) -> None:
        """The lines would overwrite each other, in no defined order."""
        if lines.count > 1:
            template = _OVERLAPS + "{_lines} of {bytes} bytes are {stride} bytes apart"
            name, which = lines.pointer.memory.name or "an address", "columns" if lines.by_columns else "rows"
            told = message(template, ("stride", "unsigned"), _lines=which, variable=name, bytes=lines.bytes)
            wrong = self.unit.lane.eq(0) & (lines.stride < lines.bytes)
            self.probes.report_if(wrong, "undefined", told, lines.stride, subject=name)

    def _check_coordinates(self, place: events.Located, verb: str) -> None:
        """The slice says for all elements at once whether any may be outside."""
        name = place.memory.name
        template = "{_verb} at {index} along axis {axis} of a tensor layout that has {size} there, and no clamp mode"
        for axis, (coordinate, size, _, offset, span) in enumerate(place.axes):
            overhangs = (offset >= size) | (span > size - offset)
            if overhangs.constant != 0:
                told = message(template, ("index", "i32"), ("size", "unsigned"), _verb=verb, axis=axis, variable=name)
                detail = _Outside(self.probes.spot("out-of-bounds", told, name))
                self.graph.perform("probe", args=[overhangs, coordinate, size], detail=detail)

    def _check_tensor_overlap(self, place: events.Located) -> None:
        """With an element, all that lie nearer to the corner of the slice are stored too."""
        name = place.memory.name or "an address"

        def report_if(wrong: Node, why: str, value: Node, **given: int) -> None:
            told = message(_OVERLAPS + why, ("_value", "unsigned"), variable=name, **given)
            self.probes.report_if(wrong, "undefined", told, value, subject=name)

        def check_stride(at: int, axis: events.Axis, inner: events.Axis) -> None:
            """A step along `axis` must not equal some steps along `inner`."""
            (steps, inner_steps), stride = map(_steps_taken, (axis, inner)), inner.stride.apply("umax", 1)
            meets = (axis.stride % stride).eq(0) & (axis.stride // stride <= inner_steps)
            report_if(steps.ne(0) & meets, "axis {axis} has a stride of only {_value}", axis.stride, axis=at)

        if place.number:
            room = reduce(_saturated_product, [axis.span for axis in place.axes])
            report_if(place.number >= room, "the slice has only {_value} elements", room)
        for (at, axis), (_, inner) in permutations(enumerate(place.axes), 2):
            is_close = (axis.stride >= inner.stride) & (axis.stride < inner.stride * inner.span) | axis.stride.eq(0)
            self.graph.when(is_close & (axis.span > 1), partial(check_stride, at, axis, inner))


def _saturated_product(a: Node, b: Node) -> Node:
    return a.apply("umul.high", b).eq(0).select(a * b, -1)


def _steps_taken(axis: events.Axis) -> Node:
    """From the corner of the slice, or from that of the layout if the slice starts before it."""
    return (axis.coordinate - axis.offset).apply("umin", axis.coordinate)


def _is_clustered(i: Instruction) -> bool:
    if i.opcode == op.GroupNonUniformRotateKHR:
        return len(i.operands) > _CLUSTER
    return i.opcode in COMBINERS and i.operands[1] == GroupOperation.ClusteredReduce


@dataclass(frozen=True, slots=True)
class _Outside(Probe):
    spot: int

    def lower(self, e: Emitter, node: Node) -> None:
        overhangs, coordinate, size = node.args
        with e.f.when(e.value(overhangs).any(), likely=False):
            values = e.value(coordinate), e.value(size)
            report(e, self.spot, lanes_where(e, values[0] >= values[1]), lambda: values)
