"""The hooks that put counting probes into a build: for coverage, and with a model for costs too.

An access is what the shader's instruction does, however the engine goes about it. A value wider than any GPU's load is
cut into pieces. A matrix is one access, also where the engine moves it an element at a time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce

from spirula.cpu.observing import (
    Construct,
    Hooks,
    Node,
    Place,
    Pointer,
    Space,
    Statement,
    Tree,
    Unit,
    bodies,
    events,
    scalars_in,
    stretches,
)
from spirula.inspection import tallies
from spirula.inspection.blocks import Blocks
from spirula.inspection.plan import Plan, Target
from spirula.inspection.results import Model
from spirula.inspection.tallies import Desk, Pieces
from spirula.spirv import layout, op, types
from spirula.spirv.enums import Scope
from spirula.spirv.facts import ATOMICS, EXTENDED, opcodes
from spirula.spirv.module import Instruction

_WIDEST_ACCESS = 16  # bytes
_MATRIX_ALIGNMENT = 16
_USUAL_ROOM = 4096  # spans on the tray of an instruction that moves no cooperative matrix
_COUNTED = (Space.SHARED, Space.DESCRIPTOR, Space.PHYSICAL)
_AT_ONCE = {
    *(*ATOMICS, *EXTENDED),
    *opcodes("Load Store Variable CopyMemory CopyMemorySized CooperativeVectorLoadNV CooperativeVectorStoreNV"),
    *opcodes("CooperativeVectorOuterProductAccumulateNV CooperativeVectorReduceSumAccumulateNV"),
}


class Tracer(Hooks):
    def __init__(self, model: Model | None) -> None:
        self._model = model
        self.watches_subgroups = model is not None

    def begin(self, unit: Unit) -> None:
        self._unit, self._graph = unit, unit.graph
        self._blocks = blocks = Blocks(unit.shader.index)
        self._plan = Plan(blocks.size, max(blocks.stretches.values()) + 1 if self._model else 0)
        self._positions = {instruction: at for at, instruction in enumerate(unit.shader.module.instructions)}
        self._desks: dict[Target, Desk] = {}
        self._trays: dict[Instruction, dict[Desk, None]] = defaultdict(dict)
        self._leaders = {*{number: label for label, number in reversed(blocks.stretches.items())}.values()}

    def on(self, event: events.Event) -> None:
        match event:
            case events.Entered(label):
                self._enter(label)
            case events.Executed(instruction, value_of) if instruction in self._blocks.branches:
                ways = tallies.Ways(1, self._blocks.branches[instruction].first)
                self._probe(ways, self._conditions(instruction, value_of(instruction.operands[0])))
            case events.Executed(instruction) if instruction in self._trays:
                self._settle(instruction)
            case events.Accessed(pointer) if self._is_counted(pointer):
                self._access(event)
            case events.Moved(lines) if self._is_counted(lines.pointer):
                desk = self._desk(lines.pointer, event.use, _MATRIX_ALIGNMENT)
                rows = tallies.Rows(1, desk, Place.of(lines.pointer), lines.count, lines.bytes)
                self._once(lines.matrix, rows, [*Place.args(lines.pointer), lines.stride])

    def finish(self) -> None:
        self._plan = replace(self._plan, targets=tuple(self._desks))
        self._unit.counters = self._plan.counters
        for body in bodies(self._graph.body):
            _merge_repeats(body)

    def facts(self) -> Plan:
        return self._plan

    def _probe(self, probe: tallies.Counting | tallies.Settle, args: Sequence[Node] = ()) -> None:
        self._graph.perform("probe", args=args, detail=probe)

    def _once(
        self, matrix: types.CooperativeMatrix | None, probe: tallies.Rows | tallies.Settle, args: Sequence[Node]
    ) -> None:
        """For all the subgroups that share the matrix."""
        is_first = self._unit.subgroup.eq(0) if _is_shared(matrix) else self._graph.constant("i1", 1)
        self._graph.when(is_first, partial(self._probe, probe, args))

    def _enter(self, label: int) -> None:
        if label in self._blocks.entries:
            self._probe(tallies.Ways(1, self._blocks.entries[label]))
        if self._model and label in self._leaders:
            self._probe(tallies.Runs(1, self._plan.edges + self._blocks.stretches[label]))

    def _conditions(self, branch: Instruction, selector: Tree) -> list[Node]:
        """For each of its targets but the last."""
        assert isinstance(selector, Node)
        if branch.opcode == op.BranchConditional:
            return [selector]
        cases, targets = self._unit.shader.index.cases(branch), self._blocks.branches[branch].targets
        return [reduce(Node.__or__, map(selector.eq, cases[target])) for target in targets[:-1]]

    def _is_counted(self, pointer: Pointer) -> bool:
        """No model holds for images, which each GPU lays out in its own way."""
        if not self._model or pointer.memory.space not in _COUNTED or not self._graph.site:
            return False
        variable = self._unit.shader.variables.get(pointer.memory.tag)
        held = variable and variable.type
        return not isinstance(held.element if isinstance(held, types.Array) else held, types.Image | types.Opaque)

    def _access(self, event: events.Accessed) -> None:
        pointer, instruction = event.pointer, self._graph.site[-1]
        place, args = Place.of(pointer), [*Place.args(pointer), event.where]
        if instruction.opcode in _AT_ONCE:
            desk = self._desk(pointer, event.use)
            self._probe(tallies.Lanes(1, desk, place, _pieces(pointer.type), event.use.is_atomic), args)
            return
        matrix = self._matrix_of(instruction)
        room = matrix.rows * matrix.columns if matrix else _USUAL_ROOM
        desk = self._desk(pointer, event.use, _MATRIX_ALIGNMENT, room)
        self._trays[instruction][desk] = None
        self._probe(tallies.Gather(1, desk, place, layout.size_of(pointer.type), room), args)

    def _settle(self, instruction: Instruction) -> None:
        matrix = self._matrix_of(instruction)
        self._unit.gather_owners(_is_shared(matrix))
        for desk in self._trays[instruction]:
            self._once(matrix, tallies.Settle(desk), ())
        self._unit.gather_owners(_is_shared(matrix))

    def _matrix_of(self, instruction: Instruction) -> types.CooperativeMatrix | None:
        """What it loads or stores."""
        moved = self._unit.shader.declarations.type_of(instruction.result or instruction.operands[1])
        return moved if isinstance(moved, types.CooperativeMatrix) else None

    def _desk(self, pointer: Pointer, use: events.Use, alignment: int = 1, room: int = 0) -> Desk:
        assert self._model
        strides = [layout.stride_of(whole) for _, whole in pointer.steps if isinstance(whole, types.Array)]
        is_shared = pointer.memory.space is Space.SHARED
        target = Target(
            position=self._positions[self._graph.site[-1]],
            variable=_name(pointer),
            space="shared" if is_shared else "buffer",
            use="atomic" if use.is_atomic else "write" if use.writes else "read",
            element=strides[-1] if strides else 0,
            row=strides[-2] if len(strides) > 1 else 0,
            alignment=alignment,
        )
        if target not in self._desks:
            number, unit = len(self._desks), self._model.bank_bytes if is_shared else self._model.sector_bytes
            self._desks[target] = Desk(number, self._plan.tally_of(number), self._unit.notes, unit)
            self._unit.notes += layout.round_up(tallies.notes_size(unit, room), 64)
        return self._desks[target]


def _is_shared(matrix: types.CooperativeMatrix | None) -> bool:
    return matrix is not None and matrix.scope == Scope.Workgroup


def _name(pointer: Pointer) -> str:
    """That of the variable, or of its member if it is a block."""
    name = pointer.memory.name
    for index, whole in pointer.steps[:1]:
        if isinstance(whole, types.Struct):
            name = types.member_name(name, whole, index.low)
    return name or "a buffer reference"


@lru_cache(maxsize=256)
def _pieces(t: types.Type) -> Pieces:
    return stretches(((offset, layout.size_of(scalar)) for offset, scalar in scalars_in(t)), _WIDEST_ACCESS)


def _merge_repeats(body: list[Statement]) -> None:
    """Where the same lanes are active, one probe does for all that must count alike."""
    firsts: dict[Hashable, Node] = {}
    kept: list[Statement] = []
    for s in body:
        if isinstance(s, Construct) and s.escapes:
            firsts.clear()
        elif isinstance(s, Node) and isinstance(s.detail, tallies.Ways | tallies.Runs | tallies.Lanes):
            probe = s.detail
            if isinstance(probe, tallies.Lanes):
                probe = replace(probe, place=replace(probe.place, offset=probe.place.offset % probe.desk.unit))
            first = firsts.setdefault((probe, *s.args), s)
            if first is not s:
                earlier = first.detail_as(tallies.Counting)
                first.detail = replace(earlier, times=earlier.times + 1)
                continue
        kept.append(s)
    body[:] = kept
