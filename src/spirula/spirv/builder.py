"""Collects a module's sections in any order, and numbers ids in order of creation."""

from __future__ import annotations

from spirula.spirv import op
from spirula.spirv.module import Instruction, Module, encode_string

_SOURCE_PIECE = 65_000  # characters of up to four bytes that fit in one instruction


class Builder:
    """The lists are the sections of the logical layout; a front end may append to them directly."""

    def __init__(self, version: tuple[int, int]) -> None:
        self.version = version
        self.bound = 1
        self.capabilities: list[int] = []
        self.extensions: list[str] = []
        self.imports: dict[str, int] = {}
        self.memory_model = (0, 1)  # Logical, GLSL450
        self.entry_points: list[Instruction] = []
        self.execution_modes: list[Instruction] = []
        self.sources: list[Instruction] = []
        self.names: list[Instruction] = []
        self.decorations: list[Instruction] = []
        self.globals: list[Instruction] = []
        self.functions: list[Instruction] = []
        self._interned: dict[tuple[int, int, tuple[int, ...]], int] = {}

    def new_id(self) -> int:
        self.bound += 1
        return self.bound - 1

    def require(self, capability: int) -> None:
        if capability not in self.capabilities:
            self.capabilities.append(capability)

    def extend(self, extension: str) -> None:
        if extension not in self.extensions:
            self.extensions.append(extension)

    def imported(self, name: str) -> int:
        """The id of an extended instruction set."""
        if name not in self.imports:
            self.imports[name] = self.new_id()
        return self.imports[name]

    def declare(self, opcode: int, type_id: int, *operands: int) -> int:
        """A new type, constant or global variable."""
        result = self.new_id()
        self.globals.append(Instruction(opcode, type_id, result, operands))
        return result

    def intern(self, opcode: int, type_id: int, *operands: int) -> int:
        """A type or constant, declared on first use."""
        key = (opcode, type_id, operands)
        result = self._interned.get(key)
        if result is None:
            result = self._interned[key] = self.declare(opcode, type_id, *operands)
        return result

    def name(self, target: int, text: str) -> None:
        self.names.append(Instruction(op.Name, 0, 0, (target, *encode_string(text))))

    def name_member(self, struct: int, member: int, text: str) -> None:
        self.names.append(Instruction(op.MemberName, 0, 0, (struct, member, *encode_string(text))))

    def embed_source(self, language: int, version: int, name: str, text: str) -> int:
        """Puts a file's text into the debug section, in as many pieces as it needs. Returns the id for `OpLine`."""
        file, text = self.new_id(), text.replace("\0", " ")
        first, *rest = (text[at : at + _SOURCE_PIECE] for at in range(0, len(text) or 1, _SOURCE_PIECE))
        self.sources.append(Instruction(op.String, 0, file, encode_string(name)))
        self.sources.append(Instruction(op.Source, 0, 0, (language, version, file, *encode_string(first))))
        self.sources += [Instruction(op.SourceContinued, 0, 0, encode_string(piece)) for piece in rest]
        return file

    def decorate(self, target: int, decoration: int, *values: int) -> None:
        self.decorations.append(Instruction(op.Decorate, 0, 0, (target, decoration, *values)))

    def decorate_member(self, struct: int, member: int, decoration: int, *values: int) -> None:
        self.decorations.append(Instruction(op.MemberDecorate, 0, 0, (struct, member, decoration, *values)))

    def finish(self) -> Module:
        instructions = [
            *(Instruction(op.Capability, 0, 0, (capability,)) for capability in self.capabilities),
            *(Instruction(op.Extension, 0, 0, encode_string(name)) for name in self.extensions),
            *(Instruction(op.ExtInstImport, 0, result, encode_string(name)) for name, result in self.imports.items()),
            Instruction(op.MemoryModel, 0, 0, self.memory_model),
            *self.entry_points,
            *self.execution_modes,
            *self.sources,
            *self.names,
            *self.decorations,
            *self.globals,
            *self.functions,
        ]
        return Module(self.version, self.bound, instructions)
