"""What a shader's accesses and barriers mean in the terms of the Vulkan memory model.

A module under the GLSL450 model has no memory operands. There, shared and `coherent` variables are made available and
visible by each access. Any other buffer is not, in GLSL; the other languages have it coherent within a workgroup.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from spirula.checker.races.records import Accessor, Reach, Storage, Sync
from spirula.cpu.observing import Memory, Node, Pointer, Space, Unit, events
from spirula.spirv import layout, op, types
from spirula.spirv.enums import Decoration, MemoryModel, MemorySemantics, Scope, SourceLanguage
from spirula.spirv.shader import Variable

_REACHES = {Scope.Invocation: Reach.INVOCATION, Scope.Subgroup: Reach.SUBGROUP, Scope.Workgroup: Reach.WORKGROUP}
_CLASSES = {
    MemorySemantics.UniformMemory: Storage.BUFFER,
    MemorySemantics.WorkgroupMemory: Storage.SHARED,
    MemorySemantics.ImageMemory: Storage.IMAGE,
}
_BOTH = MemorySemantics.AcquireRelease | MemorySemantics.SequentiallyConsistent
_COHERENT = frozenset({Decoration.Coherent, Decoration.Volatile})


def reach(scope: int) -> int:
    return _REACHES.get(scope, Reach.DEVICE)


def _has_coherent_member(t: types.Type) -> bool:
    if isinstance(t, types.Array):
        return _has_coherent_member(t.element)
    return isinstance(t, types.Struct) and any(member.decorations & _COHERENT for member in t.members)


def _whole_vector(component: Pointer, index: Node, vector: types.Vector) -> Pointer:
    """Takes the last step back. An index that is not constant has become the last term, and part of the offset."""
    step = replace(component, offset=0, terms=()).moved(index, layout.stride_of(vector), vector)
    terms = component.terms[: len(component.terms) - len(step.terms)]
    return replace(
        component, type=vector, offset=component.offset - step.offset, terms=terms, steps=component.steps[:-1]
    )


class Model:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        code = unit.shader.module.instructions
        self.loose = next(i.operands[1] for i in code if i.opcode == op.MemoryModel) != MemoryModel.Vulkan
        self.language = next((i.operands[0] for i in code if i.opcode == op.Source), SourceLanguage.Unknown)

    @cached_property
    def _variables(self) -> dict[Memory, Variable]:
        memories = self._unit.memories
        return {memories[key]: variable for key, variable in self._unit.shader.variables.items() if key in memories}

    def touched(self, pointer: Pointer, use: events.Use) -> Pointer:
        """In WGSL, a write to a component of a vector may be one to all of it."""
        if self.language == SourceLanguage.WGSL and use.writes and pointer.steps:
            index, whole = pointer.steps[-1]
            if isinstance(whole, types.Vector):
                return _whole_vector(pointer, index, whole)
        return pointer

    def storage(self, pointer: Pointer) -> int:
        if pointer.memory.space is Space.SHARED:
            return Storage.SHARED
        variable = self._variables.get(pointer.memory)
        held = variable.type if variable else None
        is_image = isinstance(held.element if isinstance(held, types.Array) else held, types.Image)
        return Storage.IMAGE if is_image else Storage.BUFFER

    def _is_coherent(self, pointer: Pointer) -> bool:
        """A pointer that has forgotten its steps gets the benefit of the doubt."""
        variable = self._variables.get(pointer.memory)
        if variable and any(self._unit.shader.index.decorated(variable.id, each) for each in _COHERENT):
            return True
        members = [whole.members[index.low] for index, whole in pointer.steps if isinstance(whole, types.Struct)]
        if members:
            return any(member.decorations & _COHERENT for member in members)
        return _has_coherent_member(variable.type) if variable else pointer.memory.space is Space.PHYSICAL

    def accessor(self, pointer: Pointer, use: events.Use, operands: events.Operands) -> Accessor:
        """Without its numbers."""
        storage, scope, private = self.storage(pointer), reach(operands.scope), operands.non_private is False
        is_physical = pointer.memory.space is Space.PHYSICAL
        if use.is_atomic:
            pass
        elif operands.non_private is None or ((self.loose or not is_physical) and self._is_coherent(pointer)):
            scope, private = Reach.DEVICE, False
        elif self.loose:
            is_glsl = self.language in (SourceLanguage.GLSL, SourceLanguage.ESSL)
            scope = Reach.INVOCATION if is_glsl and storage != Storage.SHARED else Reach.WORKGROUP
            private = False
        matrix = Reach.INVOCATION if operands.matrix is None else reach(operands.matrix)
        return Accessor(
            storage=storage,
            reads=use.reads,
            writes=use.writes,
            atomic=use.is_atomic,
            scope=scope,
            private=private,
            matrix=min(matrix, Reach.SUBGROUP) if self._unit.subgroups == 1 else matrix,
        )

    def fence(self, scope: int, semantics: int) -> Sync:
        """Modules from before the Vulkan model may name storage classes and no order."""
        orders = semantics & (_BOTH | MemorySemantics.Acquire | MemorySemantics.Release)
        return _sync(scope, semantics if orders or not self.loose else semantics | _BOTH, True, True)

    def barrier(self, event: events.Barrier) -> Sync:
        sync = self.fence(event.scope, event.semantics)
        sync.releases &= event.arrives
        sync.acquires &= event.waits
        sync.sends, sync.receives, sync.execution = event.arrives, event.waits, reach(event.execution)
        return sync

    def atomic(self, accessor: Accessor, operands: events.Operands) -> Sync:
        sync = _sync(operands.scope, operands.semantics, bool(accessor.writes), bool(accessor.reads))
        sync.sends, sync.receives, sync.storage = accessor.writes, accessor.reads, accessor.storage
        return sync


def _sync(scope: int, semantics: int, may_release: bool, may_acquire: bool) -> Sync:
    classes = sum(storage for flag, storage in _CLASSES.items() if semantics & flag)
    releases = may_release and bool(classes and semantics & (MemorySemantics.Release | _BOTH))
    acquires = may_acquire and bool(classes and semantics & (MemorySemantics.Acquire | _BOTH))
    return Sync(
        scope=reach(scope),
        classes=classes,
        releases=releases,
        acquires=acquires,
        makes_available=releases and bool(semantics & MemorySemantics.MakeAvailable),
        makes_visible=acquires and bool(semantics & MemorySemantics.MakeVisible),
    )


def after_fence(barrier: Sync, classes: int) -> Sync:
    """By GLSL's rules, what a control barrier amounts to straight after memory barriers for those classes."""
    if not (classes and barrier.sends and barrier.receives):
        return barrier
    return Sync(scope=Reach.WORKGROUP, classes=classes, releases=1, acquires=1, execution=barrier.execution)


def orders_all(barrier: Sync, accessors: list[Accessor]) -> bool:
    """Whether a control barrier, by itself, orders these accesses throughout its execution scope."""

    def is_covered(access: Accessor) -> bool:
        by_barrier = barrier.makes_available if access.writes else barrier.makes_visible
        is_coherent = access.scope >= barrier.execution or (by_barrier and not access.atomic)
        return bool(is_coherent and not access.private and barrier.classes & access.storage)

    is_whole = barrier.releases and barrier.acquires and barrier.scope >= barrier.execution
    return bool(is_whole) and all(map(is_covered, accessors))
