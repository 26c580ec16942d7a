"""Debug information for `-g`: the text of each source file, and `OpLine` wherever the line changes."""

from __future__ import annotations

from spirula.spirv import op
from spirula.spirv.module import MAX_INSTRUCTION_WORDS, Instruction, encode_string

TYPE_CHECKING = False
if TYPE_CHECKING:
    from spirula.errors import Source
    from spirula.glsl.emit.emitter import Emitter

_CHARACTERS_PER_INSTRUCTION = MAX_INSTRUCTION_WORDS - 8  # a character takes at most one word
# OpLine may not stand before these: they must come first in their block, or directly follow another instruction.
_NO_LINE_BEFORE = (op.Label, op.Phi, op.FunctionParameter, op.FunctionEnd)
_MERGES = (op.SelectionMerge, op.LoopMerge)


def add_lines(e: Emitter, main: Source) -> None:
    language = next(instruction for instruction in e.sources if instruction.opcode == op.Source)
    texts = {main.name: main.text}
    code: list[Instruction] = []
    current = None
    for instruction in e.functions:
        if instruction.opcode in (op.Label, op.Function):
            current = None
        follows_merge = code and code[-1].opcode in _MERGES
        if instruction.place and instruction.opcode not in _NO_LINE_BEFORE and not follows_merge:
            file, line, _ = instruction.place.locate()
            texts.setdefault(instruction.place.source.name, instruction.place.source.text)
            if (file, line) != current:
                code.append(Instruction(op.Line, 0, 0, (e.string(file), line, 0), instruction.place))
                current = file, line
        code.append(instruction)
    e.functions = code
    sources = []
    for name, text in texts.items():
        text = text.replace("\0", " ").encode("utf-8", "replace").decode()
        for start in range(0, len(text), _CHARACTERS_PER_INSTRUCTION):
            words = encode_string(text[start : start + _CHARACTERS_PER_INSTRUCTION])
            head = () if start else (*language.operands, e.string(name))
            sources.append(Instruction(op.SourceContinued if start else op.Source, 0, 0, (*head, *words)))
    strings = [instruction for instruction in e.sources if instruction.opcode == op.String]
    e.sources = [*strings, *sources, *(each for each in e.sources if each.opcode == op.SourceExtension)]
