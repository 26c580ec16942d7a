"""What a WGSL entry point asks of the pipeline that runs it, which SPIR-V has no instruction for.

Each demand is one `OpSourceExtension "wgsl KIND ENTRY NUMBER"`, which survives in the binary and which drivers ignore.
"""

from __future__ import annotations

from spirula.spirv import op
from spirula.spirv.module import Instruction, Module, decode_string, encode_string

NEEDS_VALUE = "needs_value"  # the SpecId of an override that the entry point uses and that has no default
COMPUTED_DEFAULT = "computed_default"  # the SpecId of an override whose default follows from other overrides
SUBGROUP_SIZE = "subgroup_size"  # the value of @subgroup_size


def demand(kind: str, entry: str, number: int) -> Instruction:
    return Instruction(op.SourceExtension, 0, 0, encode_string(f"wgsl {kind} {entry} {number}"))


def is_demand(instruction: Instruction) -> bool:
    return instruction.opcode == op.SourceExtension and decode_string(instruction.operands)[0].startswith("wgsl ")


def demands(module: Module, kind: str, entry: str) -> list[int]:
    """The numbers of the entry point's demands of one kind."""
    texts = (decode_string(i.operands)[0] for i in module.instructions if i.opcode == op.SourceExtension)
    split = (text.rpartition(" ") for text in texts)
    return [int(n) for head, _, n in split if head == f"wgsl {kind} {entry}" and n.isdecimal() and len(n) < 10]
