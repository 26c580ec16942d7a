"""Modules from files and text, and back to text."""

from __future__ import annotations

import os

from spirula.files import read_bytes
from spirula.spirv import binary
from spirula.spirv.grammar import INSTRUCTIONS
from spirula.spirv.module import Instruction, Module


def load(path_or_bytes: str | os.PathLike[str] | bytes) -> Module:
    """Read a module from a file or from bytes."""
    if isinstance(path_or_bytes, bytes):
        return binary.read(path_or_bytes)
    return binary.read(read_bytes(path_or_bytes, binary.MAX_MODULE_BYTES))


def describe(module: Module, instruction: Instruction) -> str:
    """One line of assembly, for error messages."""
    result = f"%{instruction.result} = " if instruction.result else ""
    return result + INSTRUCTIONS.name(instruction.opcode)
