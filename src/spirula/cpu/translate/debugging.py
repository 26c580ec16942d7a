"""`debugPrintfEXT` and the shader clock. `printing` describes the log."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spirula.cpu import context, printing
from spirula.cpu.ir.nodes import Node
from spirula.cpu.options import MAX_PRINT_WORDS
from spirula.cpu.translate import scalars, storage
from spirula.cpu.translate.state import EXTENDED_HANDLERS, Translator, handles
from spirula.cpu.translate.values import Tree, leaves
from spirula.spirv import op, types
from spirula.spirv.module import Instruction

if TYPE_CHECKING:
    from spirula.cpu.emit.emitter import Emitter
    from spirula.cpu.emit.llvm import Value


def _print(t: Translator, i: Instruction) -> None:
    record = [t.graph.constant("i64", i.result)]
    for word in i.operands[3:]:
        if word not in t.shader.index.strings:
            value = t.value(word)
            nodes = [storage.address_of(value)] if isinstance(t.type_of(word), types.Pointer) else leaves(value)
            record += [node.as_integer().resize(64) for node in nodes]
    t.graph.perform("custom", args=record, detail=_append_records)


EXTENDED_HANDLERS[printing.SET, "DebugPrintf"] = _print


def _append_records(e: Emitter, node: Node) -> None:
    """One for each active lane. A kernel that prints runs on one thread, so nothing here is atomic."""
    f, log = e.f, e.context.word(context.PRINTS, "ptr")
    used, messages = log.at(8 * printing.USED_WORDS), log.at(8 * printing.MESSAGES)
    fields = [e.value(arg) for arg in node.args]
    with f.set_bits(e.active_bits()) as lane:
        start = used.load("i64")
        used.store(start + len(fields))
        messages.store(messages.load("i64") + 1)
        with f.when(start + len(fields) <= MAX_PRINT_WORDS):
            for at, field in enumerate(fields, printing.FIRST_RECORD):
                log.at((start + at) * 8).store(field.lane(lane))


@handles(op.ReadClockKHR)
def _clock(t: Translator, i: Instruction) -> Tree:
    ticks = t.graph.perform("custom", "i64", detail=_read_counter)
    return tuple(scalars.regroup_bits([ticks], 64, 32)) if isinstance(t.result_type(i), types.Vector) else ticks


def _read_counter(e: Emitter, node: Node) -> Value:
    return e.f.call_for("@llvm.readcyclecounter", "i64", 1)
