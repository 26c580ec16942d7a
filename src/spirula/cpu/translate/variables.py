"""Declares variables, and reads and writes those that are kept as SSA values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from spirula.cpu import faults
from spirula.cpu.events import Declared, Indexed
from spirula.cpu.faults import Stray
from spirula.cpu.ir.memory import Memory, Space
from spirula.cpu.ir.nodes import Node
from spirula.cpu.options import MAX_PUSH_BYTES, within
from spirula.cpu.textures import Word
from spirula.cpu.translate import builtins, copies, elements, storage
from spirula.cpu.translate.homes import crowds, fits_memory, held_by
from spirula.cpu.translate.state import Handlers, Translator
from spirula.cpu.translate.values import Local, Pointer, Tree, leaf, leaves, merged, parts, scalar_count
from spirula.spirv import layout, op, types
from spirula.spirv.enums import Decoration, StorageClass
from spirula.spirv.grammar import KINDS
from spirula.spirv.module import Instruction
from spirula.spirv.shader import Variable
from spirula.spirv.types import Type
from spirula.support.errors import Error

handles = Handlers()

_MAX_SELECTED_SCALARS = 8  # of an array that is indexed at run time by comparing the index with each place


def name_of(t: Translator, variable: int) -> str:
    """In a module without names, a resource is better known by its binding than by its id."""
    held, declared = held_by(t.shader, variable), t.shader.variables.get(variable)
    if name := t.shader.index.names.get(variable) or (held.name if isinstance(held, types.Struct) else ""):
        return name
    if declared is None or declared.slot is None:
        return f"%{variable}"
    group, binding = declared.slot
    return f"<set {group}, binding {binding}>" if group else f"<binding {binding}>"


def declare_globals(t: Translator) -> None:
    for variable in t.shader.variables.values():
        name, size = name_of(t, variable.id), layout.size_of(variable.type)
        if variable.storage == StorageClass.Private:
            _declare_local(t, variable.id, variable.initializer)
        elif variable.storage == StorageClass.Input:
            t.values[variable.id] = Local(variable.id, (), variable.type)
            t.variables[variable.id] = builtins.value_of(t, variable)
        elif variable.storage == StorageClass.Workgroup:
            memory = _shared_memory(t, variable)
            t.values[variable.id] = Pointer(memory, t.u32(0), variable.type)
            t.tell(Declared(memory, variable.initializer is not None))  # shared memory always starts as zeros
        elif variable.storage == StorageClass.PushConstant:
            size = within(size, MAX_PUSH_BYTES, "bytes of push constants")
            t.unit.memories[variable.id] = Memory(Space.PUSH, name, size, variable=variable.id)
            t.values[variable.id] = Pointer(t.unit.memories[variable.id], t.u32(0), variable.type)
        elif variable.slot is not None:
            memory = t.unit.memories[variable.id] = _descriptor(t, variable, variable.slot)
            t.values[variable.id] = Pointer(memory, None if memory.arrayed else t.u32(0), variable.type)
        else:
            raise Error(f"the storage class {KINDS['StorageClass'].name(variable.storage)} is not supported")


def _descriptor(t: Translator, variable: Variable, slot: tuple[int, int]) -> Memory:
    """Tensors and images define what lies outside them."""
    held, arrayed = variable.type, isinstance(variable.type, types.Array)
    if isinstance(held, types.Array):
        held = held.element
    memory = Memory(
        Space.DESCRIPTOR, name_of(t, variable.id), slot=slot, arrayed=arrayed, max_size=t.unit.options.max_range
    )
    memory.tag = variable.id
    if isinstance(held, types.Tensor):
        memory.rank = held.rank or 0
    elif isinstance(held, types.Image | types.Opaque):
        memory.rank = len(Word)
    elif not t.unit.options.robust:
        memory.variable = variable.id
    return memory


def _shared_memory(t: Translator, variable: Variable) -> Memory:
    """All shared blocks are views of one memory (SPV_KHR_workgroup_memory_explicit_layout)."""

    def is_block(other: Variable) -> bool:
        held = other.type
        block = isinstance(held, types.Struct) and t.shader.index.decorated(held.id, Decoration.Block)
        return other.storage == StorageClass.Workgroup and block

    views = list(filter(is_block, t.shader.variables.values())) if is_block(variable) else [variable]
    size = max(layout.size_of(view.type) for view in views)
    memory = t.unit.allocate(views[0].id, Space.SHARED, " or ".join(name_of(t, view.id) for view in views), size)
    memory.tag = views[0].id
    return memory


@handles(op.Variable)
def _variable(t: Translator, i: Instruction) -> None:
    _declare_local(t, i.result, i.operands[1] if len(i.operands) > 1 else None)


def _declare_local(t: Translator, variable: int, initializer: int | None) -> None:
    held = held_by(t.shader, variable)
    if variable in t.homes.in_memory:
        memory = t.unit.allocate(variable, Space.PRIVATE, name_of(t, variable), layout.size_of(held) * t.unit.lanes)
        pointer = t.values[variable] = Pointer(memory, t.u32(0), held)
        t.tell(Declared(memory, False))
        if initializer is not None:
            assign(t, pointer, initializer)
        elif len(t.graph.site) > 1 and variable not in t.homes.large and variable not in t.homes.tables:
            t.graph.perform("clear", detail=memory)
    else:
        t.values[variable] = Local(variable, (), held)
        t.variables[variable] = t.undefined(held, variable) if initializer is None else t.value(initializer)


def assign(t: Translator, target: Local | Pointer, value: int) -> None:
    """Store the value of an id. A large one is copied in a loop if it is null, a table, or still in memory."""
    if isinstance(target, Pointer) and t.shader.constants.get(value) == 0:
        copies.copy(t, target, None)
        return
    tree = t.value(value)
    source = tree if isinstance(tree, Pointer) and isinstance(target.type, types.Composite) else None
    if isinstance(target, Local):
        if source is None:
            write(t, target, tree)
        elif not _demote(t, target.variable):
            write(t, target, storage.load(t, source))
        return
    if source is None and copies.is_looped(t, target):
        source = _table(t, tree, t.type_of(value), 0)
    if source:
        copies.copy(t, target, source)
    else:
        storage.store(t, target, tree)


def read(t: Translator, local: Local) -> Tree:
    whole = held_by(t.shader, local.variable)
    return extract(t, t.variables[local.variable], whole, local.path, local.variable)


def write(t: Translator, local: Local, value: Tree) -> None:
    whole = held_by(t.shader, local.variable)
    if local.path and crowds(whole, t.unit.lanes) and _demote(t, local.variable):
        return
    t.variables[local.variable] = insert(t, t.variables[local.variable], whole, local.path, value, local.variable)


def _demote(t: Translator, variable: int) -> bool:
    """Ask for a variable to be in memory on the next walk, if it can be."""
    if not variable or not fits_memory(held_by(t.shader, variable)):
        return False
    if t.shader.index.definitions[variable].operands[0] == StorageClass.Input:
        return False
    t.demoted.add(variable)
    return True


def _require_below(t: Translator, index: Node, count: int, stray: Stray, variable: int) -> None:
    outside = index >= count
    if outside.constant != 0:
        t.graph.perform("stray", args=[outside], detail=faults.code(stray, variable))


def require_in_range(t: Translator, pointer: Local | Pointer, stray: Stray) -> None:
    """Test the inner indices of a variable that might as well be SSA values. Its bounds test the outermost."""
    if isinstance(pointer, Pointer) and pointer.memory.space is Space.PRIVATE:
        variable = pointer.memory.variable
        if variable is not None and variable not in t.homes.large:
            for index, whole in pointer.steps[1:]:
                assert isinstance(whole, types.Composite)
                _require_below(t, index, types.part_count(whole), stray, variable)


def _step(t: Translator, whole: Type, index: Node, stray: Stray, variable: int) -> tuple[Type, int]:
    """The type and number of the parts that `index` chooses among."""
    assert isinstance(whole, types.Composite)
    count = types.part_count(whole)
    _require_below(t, index, count, stray, variable)
    t.tell(Indexed(name_of(t, variable) if variable else "", index, count, whole))
    return types.part_type(whole, index.low), count


def _select(t: Translator, condition: Node, then: Tree, otherwise: Tree) -> Tree:
    return merged([then, otherwise], lambda pair: t.graph.pick(condition, *pair), otherwise)


def extract(t: Translator, tree: Tree, whole: Type, path: Sequence[Node], variable: int = 0) -> Tree:
    """The part at `path`, which is zero if an index is out of range."""
    if not path:
        return tree
    index, rest = path[0], path[1:]
    if isinstance(whole, types.CooperativeMatrix):
        _require_below(t, index, t.shader.declarations.matrix_length(whole), Stray.READ, variable)
        return elements.owned(t, leaf(tree), whole, index)
    if index.op != "const" and scalar_count(whole) > 4 and (table := _table(t, tree, whole, variable)):
        for step in path:
            table = storage.part_of(t, table, step)
        return storage.load(t, table)
    part, count = _step(t, whole, index, Stray.READ, variable)
    if index.constant is not None and index.low < count:
        return extract(t, parts(tree)[index.low], part, rest, variable)
    result = t.constant(0, part)
    if index.op != "const" and not (scalar_count(whole) > _MAX_SELECTED_SCALARS and _demote(t, variable)):
        for at in range(index.low, min(count, index.high + 1)):
            result = _select(t, index.eq(at), parts(tree)[at], result)
    return extract(t, result, part, rest, variable)


def insert(t: Translator, tree: Tree, whole: Type, path: Sequence[Node], value: Tree, variable: int = 0) -> Tree:
    """`tree` with the part at `path` replaced, or as it was if an index is out of range."""
    if not path:
        return value
    index, rest = path[0], path[1:]
    if isinstance(whole, types.CooperativeMatrix):
        _require_below(t, index, t.shader.declarations.matrix_length(whole), Stray.WRITE, variable)
        return elements.with_owned(t, leaf(tree), whole, index, leaf(value))
    part, count = _step(t, whole, index, Stray.WRITE, variable)
    if index.op != "const" and scalar_count(whole) > _MAX_SELECTED_SCALARS and _demote(t, variable):
        return tree
    result = list(parts(tree))
    for at in range(index.low, min(count, index.high + 1)):
        result[at] = _select(t, index.eq(at), insert(t, result[at], part, rest, value, variable), result[at])
    return tuple(result)


def _table(t: Translator, tree: Tree, whole: Type, variable: int) -> Pointer | None:
    """A composite of constants as read-only memory, which all lanes share."""
    if not fits_memory(whole):
        return None
    nodes = leaves(tree)
    if any(node.op != "const" for node in nodes):
        return None
    key = (whole, *nodes)
    if key not in t.unit.memories:
        data = bytearray(layout.size_of(whole))
        for (offset, scalar), node in zip(storage.scalars_in(whole), nodes, strict=False):
            if isinstance(scalar, types.Pointer):
                return None
            size = layout.size_of(scalar)
            data[offset : offset + size] = node.low.to_bytes(size, "little")
        name = name_of(t, variable) if variable else ""
        t.unit.memories[key] = Memory(Space.TABLE, name, len(data), data=bytes(data), variable=variable)
    return Pointer(t.unit.memories[key], t.u32(0), whole)


@handles(op.Select)
def _select_instruction(t: Translator, i: Instruction) -> Tree:
    condition, then, otherwise = t.operands(i)
    if isinstance(condition, tuple):
        return tuple(map(partial(_select, t), leaves(condition), parts(then), parts(otherwise)))
    return _select(t, leaf(condition), then, otherwise)


@handles(op.CompositeExtract, op.VectorExtractDynamic)
def _extract(t: Translator, i: Instruction) -> Tree:
    path = map(t.u32 if i.opcode == op.CompositeExtract else t.index, i.operands[1:])
    return extract(t, t.value(i.operands[0]), t.type_of(i.operands[0]), list(path))


@handles(op.CompositeInsert, op.VectorInsertDynamic)
def _insert(t: Translator, i: Instruction) -> Tree:
    first, second = t.operands(i, 0, 2)
    if i.opcode == op.VectorInsertDynamic:
        return insert(t, first, t.result_type(i), [t.index(i.operands[2])], second)
    return insert(t, second, t.result_type(i), [t.u32(word) for word in i.operands[2:]], first)
