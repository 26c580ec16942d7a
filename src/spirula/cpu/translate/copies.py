"""Copies large arrays and structs in loops. Splitting them into scalars would make code in proportion to their size."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache

from spirula.cpu.ir.nodes import Node
from spirula.cpu.translate import storage
from spirula.cpu.translate.state import Translator
from spirula.cpu.translate.values import Pointer, scalar_count
from spirula.spirv import op, types
from spirula.spirv.enums import GLSLstd450
from spirula.spirv.grammar import INSTRUCTIONS
from spirula.spirv.module import Instruction
from spirula.spirv.shader import Shader

MAX_SPLIT_SCALARS = 64
_HARMLESS_GROUPS = ("Arithmetic", "Bit", "Composite", "Conversion", "Relational_and_Logical")
_HARMLESS = (op.Load, op.AccessChain, op.InBoundsAccessChain, op.ArrayLength)


def _is_harmless(i: Instruction) -> bool:
    if i.opcode == op.ExtInst:
        return i.operands[1] not in (GLSLstd450.Modf, GLSLstd450.Frexp)
    return i.opcode in _HARMLESS or INSTRUCTIONS.by_value[i.opcode].group in _HARMLESS_GROUPS


@lru_cache(maxsize=1)
def loads_only_stored(shader: Shader) -> set[int]:
    """The loads whose one use, perhaps through `OpCopyLogical`, is a store that nothing before it could disturb."""
    index = shader.index
    uses = Counter(value for i in shader.instructions() for value in index.ids_used(i))
    found: set[int] = set()
    for function in shader.functions:
        for block in index.functions[function].blocks.values():
            pending: dict[int, tuple[int, ...]] = {}
            for i in block:
                if i.opcode == op.Store:
                    found.update(pending.get(i.operands[1], ()))
                if i.opcode == op.Load and uses[i.result] == 1:
                    pending[i.result] = (i.result,)
                elif i.opcode == op.CopyLogical and i.operands[0] in pending and uses[i.result] == 1:
                    pending[i.result] = (*pending[i.operands[0]], i.result)
                elif not _is_harmless(i):
                    pending.clear()
    return found


def copy(t: Translator, target: Pointer, source: Pointer | None) -> None:
    """With no source, fill the target with zeros."""
    whole = target.type

    def copy_part(index: Node, _: object = None) -> list[Node]:
        copy(t, storage.part_of(t, target, index), source and storage.part_of(t, source, index))
        return []

    if scalar_count(whole) <= MAX_SPLIT_SCALARS or not isinstance(whole, types.Composite):
        storage.store(t, target, storage.load(t, source) if source else t.constant(0, whole))
    elif isinstance(whole, types.Struct):
        for at in range(len(whole.members)):
            copy_part(t.u32(at))
    else:
        t.graph.repeat(types.part_count(whole), copy_part)
