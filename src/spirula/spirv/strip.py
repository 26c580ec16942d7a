"""What `-O` does: drops debug information and whatever is dead. It changes no instruction that stays.

Liveness spreads from the entry points. A live function makes its control flow and its side effects live, and a live
instruction makes its operands live. A store into a local or private variable is live only if the variable is, so what
is written and never read goes too.

The grammar takes longer to load than this pass to run. So every operand counts as an id, except in the instructions
that `_ID_OPERANDS` lists: a literal that is mistaken for an id can only keep something alive.
"""

from __future__ import annotations

from spirula.spirv import op
from spirula.spirv.enums import BuiltIn, Decoration, GLSLstd450, MemoryAccess, StorageClass
from spirula.spirv.module import Instruction, Module, decode_string
from spirula.spirv.pipeline import is_demand

_NONE, _FIRST, _FIRST_TWO, _AFTER_FIRST = slice(0), slice(1), slice(2), slice(1, None)
_ID_OPERANDS = {
    **dict.fromkeys((op.TypeInt, op.TypeFloat, op.Constant, op.SpecConstant, op.String, op.ExtInstImport), _NONE),
    **dict.fromkeys((op.Capability, op.Extension, op.MemoryModel, op.SourceExtension, op.SourceContinued), _NONE),
    **dict.fromkeys((op.TypeVector, op.TypeMatrix, op.TypeImage, op.CompositeExtract, op.ArrayLength), _FIRST),
    **dict.fromkeys((op.SelectionMerge, op.ExecutionMode, op.Line), _FIRST),
    **dict.fromkeys((op.CompositeInsert, op.VectorShuffle, op.LoopMerge), _FIRST_TWO),
    **dict.fromkeys((op.TypePointer, op.Variable, op.Function, op.SpecConstantOp), _AFTER_FIRST),
    op.EntryPoint: slice(1, 2),
    op.Source: slice(2, 3),
}
_PURE = frozenset(
    (
        *(op.Undef, op.Variable, op.AccessChain, op.InBoundsAccessChain, op.ArrayLength, op.Phi, op.CopyLogical),
        *range(op.VectorExtractDynamic, op.Transpose + 1),
        *range(op.ConvertFToU, op.BitCount + 1),  # conversions, arithmetic, comparisons and bit operations
    )
)
_WRITES_THROUGH_POINTER = (GLSLstd450.Modf, GLSLstd450.Frexp)
_UNSHARED = (StorageClass.Function, StorageClass.Private)
_DEBUG = frozenset(
    (
        *(op.Name, op.MemberName, op.Line, op.NoLine, op.String),
        *(op.Source, op.SourceContinued, op.SourceExtension, op.ModuleProcessed),
    )
)
_ABOUT_FIRST_OPERAND = frozenset(
    (
        *(op.Name, op.MemberName, op.TypeForwardPointer),
        *(op.Decorate, op.DecorateId, op.DecorateString, op.MemberDecorate, op.MemberDecorateString),
    )
)


def strip_debug(module: Module) -> Module:
    """Without names, lines and source text. The strings of a `printf` stay, and so do the demands of WGSL."""
    used = {word for i in module.instructions if i.opcode == op.ExtInst for word in i.operands[2:]} - {0}
    kept = [i for i in module.instructions if i.opcode not in _DEBUG or i.result in used or is_demand(i)]
    return Module(module.version, module.bound, kept, module.generator)


def strip_dead(module: Module) -> Module:
    """Without the functions, variables, values, constants and types that the entry points do not need."""
    live = _Liveness(module).spread()
    kept = []
    in_dead_function = False
    for instruction in module.instructions:
        opcode = instruction.opcode
        if opcode == op.Function:
            in_dead_function = instruction not in live
        if not in_dead_function and (instruction in live or opcode in _ABOUT_FIRST_OPERAND):
            kept.append(instruction)
    defined = {instruction.result for instruction in kept}
    kept = [
        _with_interface(i, defined) if i.opcode == op.EntryPoint else i
        for i in kept
        if i.opcode not in _ABOUT_FIRST_OPERAND or i.operands[0] in defined
    ]
    return Module(module.version, module.bound, kept, module.generator)


def _with_interface(entry: Instruction, defined: set[int]) -> Instruction:
    words = entry.operands
    end = decode_string(words, 2)[1]
    return Instruction(entry.opcode, 0, 0, (*words[:end], *(word for word in words[end:] if word in defined)))


class _Liveness:
    def __init__(self, module: Module) -> None:
        self._roots: list[Instruction] = []
        self._needs: dict[int, list[Instruction]] = {}  # what becomes live with each id
        self._variable_of: dict[int, int] = {}  # for each pointer into an unshared variable
        self._glsl_set = 0
        self._has_volatile = False
        instructions = module.instructions
        first_function = next((n for n, i in enumerate(instructions) if i.opcode == op.Function), len(instructions))
        self._note_globals(instructions[:first_function])
        self._note_functions(instructions[first_function:])

    def _note_globals(self, instructions: list[Instruction]) -> None:
        size_constants = set()
        for instruction in instructions:
            opcode, words = instruction.opcode, instruction.operands
            if opcode == op.Decorate:
                self._has_volatile |= words[1] == Decoration.Volatile
                if words[1] == Decoration.BuiltIn and words[2] == BuiltIn.WorkgroupSize:
                    size_constants.add(words[0])
            elif opcode == op.MemberDecorate:
                self._has_volatile |= words[2] == Decoration.Volatile
            elif opcode == op.DecorateId or opcode not in _ABOUT_FIRST_OPERAND:
                result = instruction.result
                if result and result not in size_constants and opcode not in (op.ExtInst, op.ExtInstImport):
                    self._needs[result] = [instruction]
                else:
                    self._roots.append(instruction)
                if opcode == op.Variable and words[0] in _UNSHARED:
                    self._variable_of[result] = result
                elif opcode == op.ExtInstImport and decode_string(words)[0] == "GLSL.std.450":
                    self._glsl_set = result

    def _note_functions(self, instructions: list[Instruction]) -> None:
        needs, variable_of = self._needs, self._variable_of
        effects = self._roots
        for instruction in instructions:
            opcode, words = instruction.opcode, instruction.operands
            if opcode == op.Load:
                is_pure = not self._has_volatile and not (len(words) > 1 and words[1] & MemoryAccess.Volatile)
            elif opcode == op.ExtInst:
                is_pure = words[0] == self._glsl_set and words[1] not in _WRITES_THROUGH_POINTER
            else:
                is_pure = opcode in _PURE
            if is_pure:
                needs[instruction.result] = [instruction]
                if opcode == op.Variable:
                    variable_of[instruction.result] = instruction.result
                elif opcode == op.AccessChain and words[0] in variable_of:
                    variable_of[instruction.result] = variable_of[words[0]]
            elif opcode == op.Store and words[0] in variable_of:
                needs[variable_of[words[0]]].append(instruction)
            elif opcode == op.Function:
                effects = needs[instruction.result] = [instruction]
            else:
                effects.append(instruction)

    def spread(self) -> set[Instruction]:
        needs, wave = self._needs, self._roots
        live: set[Instruction] = set()
        while wave:
            live.update(wave)
            used = [instruction.type for instruction in wave]
            for instruction in wave:
                part = _ID_OPERANDS.get(instruction.opcode)
                used += instruction.operands if part is None else instruction.operands[part]
            wave = [instruction for number in needs.keys() & used for instruction in needs.pop(number)]
        return live
