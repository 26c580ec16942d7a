"""How many lanes a vector has."""

from __future__ import annotations

from math import prod

from spirula.cpu.options import SUBGROUP_SIZES
from spirula.spirv import types
from spirula.spirv.enums import BuiltIn, Decoration, StorageClass
from spirula.spirv.grammar import INSTRUCTIONS
from spirula.spirv.shader import Shader

_FREE_WIDTH = 16  # fills a register or a few on every host, and spills least
_WORKGROUP_BUILTINS = (
    None,
    BuiltIn.LocalInvocationIndex,
    BuiltIn.LocalInvocationId,
    BuiltIn.GlobalInvocationId,
    BuiltIn.WorkgroupId,
    BuiltIn.NumWorkgroups,
    BuiltIn.WorkgroupSize,
)


def has_matrices(shader: Shader) -> bool:
    return any(isinstance(t, types.CooperativeMatrix) for t in shader.types.values())


def _sees_subgroups(shader: Shader) -> bool:
    """Whether the subgroup size could show: by asking, by sharing memory, or in the order of atomics and prints."""
    for variable in shader.variables.values():
        builtin = shader.index.decoration(variable.id, Decoration.BuiltIn)
        if variable.storage == StorageClass.Workgroup or builtin not in _WORKGROUP_BUILTINS:
            return True
    names = {INSTRUCTIONS.name(i.opcode) for i in shader.instructions()}
    prints = any("Printf" in name for name in shader.index.imports.values())
    return prints or any(name.startswith(("OpGroup", "OpSubgroup", "OpAtomic", "OpControlBarrier")) for name in names)


def vector_width(shader: Shader) -> int:
    """The subgroup size, unless the kernel cannot tell, and no more than a small workgroup needs."""
    if has_matrices(shader):
        return shader.subgroup_size
    wanted = shader.subgroup_size if _sees_subgroups(shader) else _FREE_WIDTH
    return next(size for size in SUBGROUP_SIZES if size >= min(prod(shader.workgroup_size), wanted))
