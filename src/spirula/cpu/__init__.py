"""The CPU engine: SPIR-V to machine code through LLVM, and its dispatch on threads."""

from spirula.cpu.options import ELEMENT_LAYOUTS, SUBGROUP_SIZES, Options
from spirula.cpu.program import Program

__all__ = ["ELEMENT_LAYOUTS", "SUBGROUP_SIZES", "Options", "Program"]
