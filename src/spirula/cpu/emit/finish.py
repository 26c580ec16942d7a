"""Turns a function's lines into its final text, without unused values, and able to resume after each suspension.

A function that suspends is a state machine: it returns the number of the point at which it stopped, and a switch at
its entry goes on from there. Its text is cut into epochs, at each such point and at the top of each loop that holds
one. A value or cell that appears in a single epoch stays in registers. Any other lives in the subgroup's frame: it is
stored where it is made, and loaded where a later epoch uses it.
"""

from __future__ import annotations

import re
from collections import defaultdict

from spirula.cpu.emit.llvm import Function, Value, type_name
from spirula.cpu.operators import BITS
from spirula.spirv.layout import round_up

EPOCH = "; epoch"
_NAMES = re.compile(r"%[vec]\d+")
FRAME_ALIGNMENT = 1024  # of the widest vector, which LLVM takes to be aligned to its size
_CELL_LOAD = re.compile(r"load [^,]*, ptr %c\d+")

Line = tuple[Value | None, str, list[str]]


def _used_lines(f: Function) -> list[Line]:
    used: set[str] = set()
    kept = []
    for value, text in reversed(f.lines):
        if value is None or value.name in used or value.name[1] == "e":
            names = _NAMES.findall(text)
            used.update(names)
            kept.append((value, text, names))
    return kept[::-1]


def plain_text(f: Function) -> list[str]:
    cells = [f"{cell.name} = alloca {type_name(cell.kind, cell.lanes)}" for cell in f.cells]
    return [*f.prologue, *cells, *(f"{value.name} = {text}" if value else text for value, text, _ in _used_lines(f))]


def resumable_text(f: Function, frame: Value, resume: Value, points: int) -> tuple[list[str], int]:
    """The text, and the size of the frame. Point n, counted from 1, is the label `resume.n`.

    A value that was read from a cell is read from there again: the emitter sets a cell only when such values are dead.
    """
    lines = _used_lines(f)
    epochs: dict[str, set[int]] = defaultdict(set)
    epoch = 0
    for value, text, names in lines:
        epoch += text == EPOCH
        for name in [*names, value.name] if value else names:
            epochs[name].add(epoch)

    entry, size = list(f.prologue), 0

    def place(name: str, kind: str, lanes: int) -> None:
        nonlocal size
        needed = 1 << ((BITS.get(kind, 128) * lanes + 7) // 8 - 1).bit_length()
        size = round_up(size, needed)
        entry.append(f"{name} = getelementptr i8, {frame}, i64 {size}")
        size += needed

    body: list[str] = []
    reloads: dict[str, str] = {}
    born: dict[str, int] = {}
    epoch = 0
    for value, text, names in lines:
        epoch += text == EPOCH
        if stale := {name: f"%r{len(body)}.{name[1:]}" for name in names if born.get(name, epoch) != epoch}:
            body += [f"{fresh} = {reloads[name]}" for name, fresh in stale.items()]
            text = _NAMES.sub(lambda match: stale.get(match[0], match[0]), text)
        body.append(f"{value.name} = {text}" if value else text)
        if value and len(epochs[value.name]) > 1:
            born[value.name] = epoch
            if _CELL_LOAD.fullmatch(text):
                reloads[value.name] = text
                epochs[names[0]] |= epochs[value.name]
            else:
                place(f"{value.name}.kept", value.kind, value.lanes)
                body.append(f"store {value}, ptr {value.name}.kept")
                reloads[value.name] = f"load {value.type}, ptr {value.name}.kept"
    for cell in f.cells:
        if len(epochs[cell.name]) > 1:
            place(cell.name, cell.kind, cell.lanes)
        else:
            entry.append(f"{cell.name} = alloca {type_name(cell.kind, cell.lanes)}")
    cases = " ".join(f"i32 {point}, label %resume.{point}" for point in range(1, points + 1))
    return [*entry, f"switch {resume}, label %start [{cases}]", "start:", *body], size
