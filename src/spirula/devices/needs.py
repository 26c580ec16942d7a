"""What a specialized entry point asks of a device, in the terms of a profile."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from spirula.spirv import layout, op, reflection, types
from spirula.spirv.enums import CooperativeMatrixOperands, Scope, StorageClass
from spirula.spirv.grammar import KINDS
from spirula.spirv.shader import Shader
from spirula.spirv.validation.structure import declared_capabilities

SCOPES = {Scope.Subgroup: "subgroup", Scope.Workgroup: "workgroup"}
Shape = tuple[int, int, int]  # M, N, K


def shape_text(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes))


@dataclass(frozen=True, slots=True)
class Product:
    """One kind of matrix multiply-add. `types` are those of A, B, C and the result."""

    scope: str
    shape: Shape
    types: tuple[str, ...]
    saturating: bool

    def __str__(self) -> str:
        a, b, c, result = self.types
        kind = "saturating " * self.saturating + f"{self.scope}-scope"
        return f"the {kind} matrix product {shape_text(self.shape)}, {a} * {b} + {c} -> {result}"


def capabilities(shader: Shader) -> list[str]:
    """A device must have all that the module declares or implies, used or not."""
    return [KINDS["Capability"].name(value) for value in sorted(declared_capabilities(shader.index.capabilities))]


def amounts(shader: Shader) -> dict[str, int]:
    """By the name of the limit on each."""
    bindings = [binding for binding in reflection.bindings(shader) if binding.used]
    pushed = [v.type for v in shader.variables.values() if v.storage == StorageClass.PushConstant]
    return {
        "shared_bytes": reflection.shared_bytes(shader),
        "workgroup_invocations": prod(shader.workgroup_size),
        "push_constant_bytes": max(map(layout.size_of, pushed), default=0),
        "storage_buffers": sum(binding.count or 1 for binding in bindings if binding.kind == "storage buffer"),
        "uniform_buffers": sum(binding.count or 1 for binding in bindings if binding.kind == "uniform buffer"),
        "uniform_buffer_bytes": max((b.min_bytes for b in bindings if b.kind == "uniform buffer"), default=0),
        "descriptor_sets": max((binding.slot[0] + 1 for binding in bindings), default=0),
    }


def matrices(shader: Shader) -> list[types.CooperativeMatrix]:
    """Vulkan judges every matrix type that is declared, even in code that specialization has made dead."""
    declared = (shader.types[i.result] for i in shader.index.globals if i.opcode == op.TypeCooperativeMatrixKHR)
    return list(dict.fromkeys(t for t in declared if isinstance(t, types.CooperativeMatrix)))


def products(shader: Shader) -> list[Product]:
    found = []
    for instruction in shader.instructions():
        if instruction.opcode == op.CooperativeMatrixMulAddKHR:
            words = instruction.operands
            mask = words[3] if len(words) > 3 else 0
            operands = [*map(shader.declarations.type_of, words[:3]), shader.types[instruction.type]]
            a, b, *_ = four = [t for t in operands if isinstance(t, types.CooperativeMatrix)]
            # An integer's sign comes from the instruction's mask, not from its type.
            names = tuple(
                str(types.Int(t.element.bits, bool(mask >> at & 1)) if isinstance(t.element, types.Int) else t.element)
                for at, t in enumerate(four)
            )
            saturating = bool(mask & CooperativeMatrixOperands.SaturatingAccumulationKHR)
            found.append(Product(SCOPES[a.scope], (a.rows, b.columns, a.columns), names, saturating))
    return list(dict.fromkeys(found))
