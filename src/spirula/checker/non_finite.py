"""Watches for the operations that make an infinity from finite operands, or a NaN from operands that are none.

A built-in also counts if its result is finite here, but not by a formula that Vulkan lets a driver use for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from math import inf

from spirula.checker import probes
from spirula.checker.facts import FLOAT_FORMS, message
from spirula.checker.probes import called
from spirula.cpu.observing import (
    FLOAT32,
    FORMATS,
    Atomic,
    Combination,
    Conversion,
    Elementary,
    Emitter,
    Function,
    Node,
    Probe,
    Product,
    Tile,
    Value,
    convert,
    math,
)
from spirula.spirv import types
from spirula.spirv.facts import of_class

_KIND = "non-finite"
_FLOAT64 = types.Float(FORMATS["double"])
_IMAGES = of_class("Image")
_ACROSS_LANES = ("reduce", "scan", "reduce.clustered")
_MAY_OVERFLOW = frozenset({"fadd", "fsub", "fmul", "fdiv", "sqrt", "math", "convert", *_ACROSS_LANES})
_NAMES = {
    "fadd": "addition",
    "fsub": "subtraction",
    "fmul": "multiplication",
    "fdiv": "division",
    "convert": "conversion",
    "fma": "multiply-add",
    **dict.fromkeys(_ACROSS_LANES, "subgroup operation"),
}


def _sinh(x: Node) -> Node:
    return (math("exp", x) - math("exp", -x)) * 0.5


def _cosh(x: Node) -> Node:
    return (math("exp", x) + math("exp", -x)) * 0.5


_FORMULAS: dict[str, tuple[str, Callable[..., Node]]] = {  # from Vulkan's "Precision of Individual Operations"
    "sinh": ("(exp(x) - exp(-x)) / 2", _sinh),
    "cosh": ("(exp(x) + exp(-x)) / 2", _cosh),
    "tanh": ("sinh(x) / cosh(x)", lambda x: _sinh(x) / _cosh(x)),
    "asinh": ("log(x + sqrt(x * x + 1))", lambda x: math("log", x + (x * x + 1).apply("sqrt"))),
    "acosh": ("log(x + sqrt(x * x - 1))", lambda x: math("log", x + (x * x - 1).apply("sqrt"))),
    "fmod": ("x - y * floor(x / y)", lambda x, y: x - y * (x / y).apply("floor")),
    "frem": ("x - y * trunc(x / y)", lambda x, y: x - y * (x / y).apply("ftrunc")),
    "fma": ("x * y + z", lambda x, y, z: x * y + z),
}


class Watcher(probes.Watcher):
    def finish(self) -> None:
        self.probes.after_each(self._check)

    def _check(self, node: Node) -> None:
        if node.site and node.site[-1].opcode in _IMAGES:  # filtering is the engine's arithmetic, not the shader's
            return
        if node.op in _MAY_OVERFLOW:
            self._check_scalar(node)
        elif node.op == "atomic" and node.detail_as(Atomic).operation == "fadd":
            self._check_scalar(node + node.args[-1], "atomic addition")
        elif node.op == "matrix.multiply":
            self._check_product(node)

    def _check_scalar(self, node: Node, called_as: str = "") -> None:
        how = node.detail_as(Conversion) if node.op == "convert" else None
        source, target = (how.source, how.target) if how else (None, None)
        inputs, result = [_as_float(arg, source) for arg in node.args], _as_float(node, target)
        if result is None or (isinstance(source, types.Int) and _holds_every_integer(target)):
            return
        numbers = [value for value in inputs if value]
        finite, ordered = (self._all(node, map(test, numbers)) for test in (_is_finite, _is_number))
        name = node.detail_as(Elementary).name if node.op == "math" else node.op
        what = f"this {called_as or _NAMES.get(name, name)} of {{operands}}"
        gives = f"gives {{result}} in {target or FORMATS[node.kind]}"
        if isinstance(source, types.Int):
            what, numbers = f"this conversion of the {source} {{operands}}", [convert(node.args[0], source, _FLOAT64)]
        self._report(finite & ~_is_finite(result) | ordered & ~_is_number(result), f"{what} {gives}", result, numbers)
        if node.op == "math" and name in _FORMULAS:
            text, formula = _FORMULAS[name]
            other = formula(*numbers)
            wrong = finite & _is_finite(result) & ~_is_finite(other)
            self._report(wrong, f"{what} {gives} where a driver computes it as {text}", other, numbers)

    def _all(self, node: Node, conditions: Iterable[Node]) -> Node:
        """For all that go into one lane's result."""
        holds = reduce(Node.__and__, conditions, self.probes.always)
        if isinstance(node.detail, Combination):
            return self.graph.perform(node.op, "i1", [holds], replace(node.detail, combiner="and"))
        return holds

    def _report(self, wrong: Node, template: str, result: Node, operands: list[Node]) -> None:
        recorded = [("operands", FLOAT_FORMS[operand.kind]) for operand in operands]
        told = message(template, ("result", FLOAT_FORMS[result.kind]), *recorded)
        self.probes.report_if(wrong, _KIND, told, result, *operands)

    def _check_product(self, node: Node) -> None:
        def all_finite(matrix: Node) -> Node:
            if not matrix.tile or matrix.tile.kind not in FORMATS:
                return self.probes.always
            return self.graph.perform("probe.read", "i1", [matrix], _AllFinite())

        unit = self.unit
        counts = unit.lane.eq(0)
        if node.tile and node.tile.shared:
            counts &= unit.subgroup.eq(unit.subgroups - 1 if unit.options.reverse else 0)
        wrong = reduce(Node.__and__, map(all_finite, node.args), counts & ~all_finite(node))
        told = message(f"this product of finite matrices gives an infinity or NaN in {node.detail_as(Product).element}")
        self.probes.report_if(wrong, _KIND, told)


def _as_float(node: Node, t: types.Type | None) -> Node | None:
    if isinstance(t, types.Float) and not node.is_float:
        return convert(node, t, FLOAT32)
    return node if node.is_float else None


def _holds_every_integer(t: types.Type | None) -> bool:
    return isinstance(t, types.Float) and t.bits >= 32


def _is_finite(x: Node) -> Node:
    return x.apply("fabs") < inf


def _is_number(x: Node) -> Node:
    return x.apply("ord", x)


@dataclass(frozen=True, slots=True)
class _AllFinite(Probe):
    def lower(self, e: Emitter, node: Node) -> Value:
        return called(e, _all_finite, (e.slot_of(node.args[0])[0],), e.matrix(node.args[0]))


def _all_finite(f: Function, tile: Tile, slot: Value) -> Value:
    lanes, finite = min(16, tile.elements & -tile.elements), f.cell(f.constant("i1", 1))
    with f.count(tile.bytes, lanes * tile.element_bytes) as at:
        finite.set(finite.get() & (slot.at(at).load(tile.kind, lanes).apply("fabs") < inf).all())
    return finite.get()
