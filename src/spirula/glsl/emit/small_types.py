"""Decides whether 8-bit and 16-bit types need their arithmetic capabilities, or only those for storage.

A module that only loads, stores and converts them runs on devices that cannot compute with them, so the capabilities
are declared only where an instruction does more.
"""

from __future__ import annotations

from spirula.glsl import types
from spirula.glsl.emit.definitions import ARITHMETIC_CAPABILITIES
from spirula.glsl.emit.variables import STORAGE_CAPABILITIES
from spirula.glsl.types import Reference
from spirula.spirv import op

TYPE_CHECKING = False
if TYPE_CHECKING:
    from spirula.glsl.emit.emitter import Emitter

_CONVERSIONS = (op.FConvert, op.SConvert, op.UConvert)
_ONLY_MOVE = (op.Load, op.Store, op.AccessChain, op.CopyObject, op.CopyLogical, op.ArrayLength)
# Which operands are ids of values, where some are literals.
_VALUE_OPERANDS = {
    **dict.fromkeys((op.CompositeExtract, op.Switch, op.BranchConditional), slice(1)),
    **dict.fromkeys((op.LoopMerge, op.SelectionMerge, op.Function, op.Variable), slice(0)),
    op.VectorShuffle: slice(2),
    op.ExtInst: slice(2, None),
}


def require_capabilities(e: Emitter) -> None:
    for type in [*e.type_ids]:
        if isinstance(type, Reference) and type.target:
            e.require_storage("buffer", type.target)
    for flag, capability in ARITHMETIC_CAPABILITIES.items():
        scalars = {type_id for type, type_id in e.type_ids.items() if type.contains & flag and type.kind == types.SCALAR}
        if scalars and capability not in e.capabilities and _computes(e, scalars, flag):
            e.require(capability)


def _computes(e: Emitter, scalars: set[int], flag: int) -> bool:
    if all(pair[flag == types.HAS_INT8] not in e.capabilities for pair in STORAGE_CAPABILITIES.values()):
        return True
    small = set(scalars)
    for type_id, parts in e.parts.items():  # a type comes after its parts
        if not small.isdisjoint(parts):
            small.add(type_id)
    simple = {type_id for type, type_id in e.type_ids.items() if type.kind <= types.MATRIX}
    if any(each.type in small and each.opcode != op.SpecConstantOp for each in e.globals):
        return True
    values = set()
    for instruction in e.functions:
        opcode = instruction.opcode
        if instruction.type in small:
            if (opcode not in _ONLY_MOVE and opcode not in _CONVERSIONS) or instruction.type not in simple:
                return True
            values.add(instruction.result)
        elif not values.isdisjoint(instruction.operands) and opcode not in _ONLY_MOVE and opcode not in _CONVERSIONS:
            if not values.isdisjoint(instruction.operands[_VALUE_OPERANDS.get(opcode, slice(None))]):
                return True
    return False
