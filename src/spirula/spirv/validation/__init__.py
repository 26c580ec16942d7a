"""Checks a module against the rules of SPIR-V and Vulkan."""

from __future__ import annotations

from spirula.errors import ValidationError
from spirula.spirv import op
from spirula.spirv.grammar import INSTRUCTIONS
from spirula.spirv.index import Index
from spirula.spirv.module import Module
from spirula.spirv.operands import split
from spirula.spirv.shader import Shader


def validate(module: Module) -> None:
    """Raises `ValidationError` for the first broken rule."""
    defined = set()
    for instruction in module.instructions:
        if instruction.opcode != op.Switch:
            split(instruction)
        if instruction.result and (instruction.result in defined or instruction.result >= module.bound):
            raise ValidationError(f"%{instruction.result} is defined twice, or is not below the bound")
        defined.add(instruction.result)
    index = Index(module)
    for instruction in module.instructions:
        for used in index.ids_used(instruction):
            if used not in index.definitions:
                raise ValidationError(f"{INSTRUCTIONS.name(instruction.opcode)} uses %{used}, which is not defined")


def validate_specialized(shader: Shader) -> None:
    """Checks again what specialization can change."""
    for instruction in shader.index.globals:
        if instruction.opcode == op.TypeCooperativeMatrixKHR and shader.constants[instruction.operands[1]] not in (
            2,
            3,
        ):
            raise ValidationError("the scope of a cooperative matrix must be Subgroup or Workgroup")
