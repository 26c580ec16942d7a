"""The least, greatest and middle of three (SPV_AMD_shader_trinary_minmax)."""

from __future__ import annotations

from functools import partial

from spirula.cpu.ir.nodes import Node
from spirula.cpu.translate.arithmetic import apply
from spirula.cpu.translate.state import EXTENDED_HANDLERS


def _extreme(combiner: str, a: Node, b: Node, c: Node) -> Node:
    return a.apply(combiner, b).apply(combiner, c)


def _middle(least: str, greatest: str, a: Node, b: Node, c: Node) -> Node:
    return a.apply(least, b).apply(greatest, a.apply(greatest, b).apply(least, c))


for _kind in "fus":
    _least, _greatest = f"{_kind}min", f"{_kind}max"
    for _name, _formula in {
        "Min": partial(_extreme, _least),
        "Max": partial(_extreme, _greatest),
        "Mid": partial(_middle, _least, _greatest),
    }.items():
        _key = ("SPV_AMD_shader_trinary_minmax", f"{_kind.upper()}{_name}3AMD")
        EXTENDED_HANDLERS[_key] = partial(apply, formula=_formula, start=2)
