"""Instruments the finished graph to follow values: those never written, and those that stop being finite.

Beside each value that may be unwritten runs a mark: zero, or the id of the variable that it came from. Copying such a
value is no fault, so marks flow through merges, selections and local arrays. Computing with it is, and so is storing
it to a buffer.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import partial, reduce
from math import inf

from spirula.check.probes import Facts, Probes
from spirula.cpu.analysis.prune import prune
from spirula.cpu.emit.emitter import Emitter
from spirula.cpu.emit.llvm import Function, Value
from spirula.cpu.ir.graph import FORMATS
from spirula.cpu.ir.memory import Memory, Space
from spirula.cpu.ir.nodes import Block, Exit, If, Loop, Node, Statement, Tile, incoming, merged_values, walk
from spirula.cpu.translate import scalars
from spirula.cpu.translate.state import Translator
from spirula.cpu.translate.variables import allocate, name_of
from spirula.spirv import types

_COPIES = {"select": (1, 2), "bitcast": (0,), "narrow": (0,), "shuffle": (0,)}  # the arguments that are passed on
_MAY_OVERFLOW = frozenset(
    {"fadd", "fsub", "fmul", "fdiv", "sqrt", "math", "convert", "reduce", "scan", "reduce.clustered"}
)
_NAMES = {
    "fadd": "addition",
    "fsub": "subtraction",
    "fmul": "multiplication",
    "fdiv": "division",
    "convert": "conversion",
}


def _space(node: Node) -> Space | None:
    """None also for a private memory without a name, in which the engine stages the operands of one instruction."""
    memory = node.detail.memory if node.op in ("load", "store") else None
    return memory.space if memory and (memory.name or memory.space is not Space.PRIVATE) else None


def _passed_on(node: Node) -> tuple[int, ...]:
    """The arguments that a node only copies."""
    if node.op == "matrix.put":
        return 0, len(node.args) - 1
    if node.op == "store" and _space(node) in (Space.PRIVATE, Space.SHARED):
        return (len(node.args) - 1,)
    return (0,) if _space(node) is Space.MATRIX else _COPIES.get(node.op, ())


class Values:
    def __init__(self, t: Translator, probes: Probes, non_finite: bool) -> None:
        self._t, self._graph, self._probes, self._non_finite = t, t.graph, probes, non_finite
        self._variables = {memory: key for key, memory in t.memories.items() if memory.space is Space.PRIVATE}
        self._marks: dict[Node, Node] = {}
        prune(t.graph.body)
        self._suspect = self._suspects()
        self._instrument(t.graph.body)

    def _suspects(self) -> set[Node]:
        """The nodes that an unwritten value may reach."""
        flows: dict[Node, list[Node]] = defaultdict(list)
        pending = []
        for s in walk(self._graph.body):
            if isinstance(s, Block | Loop):
                for node, values in incoming(s):
                    for value in values:
                        flows[value].append(node)
            elif isinstance(s, Node):
                pending += [s] * (s.op == "load" and _space(s) is Space.PRIVATE)
                for at in _passed_on(s) if s.op not in ("store", "matrix.put") else ():
                    flows[s.args[at]].append(s)
        pending += [node for node in flows if node.op == "undef" and node.detail]
        found = set(pending)
        while pending:
            more = set(flows[pending.pop()]) - found
            found |= more
            pending += more
        return found

    def _mark(self, node: Node) -> Node:
        return self._marks.get(node) or self._t.u32(node.detail if node.op == "undef" else 0)

    def _instrument(self, body: list[Statement]) -> None:
        with self._graph.rewriting(body) as statements:
            for s in statements:
                if isinstance(s, Node):
                    self._graph.site = s.site
                    self._check_arguments(s)
                    body.append(s)
                    self._follow(s)
                    continue
                if isinstance(s, Exit):
                    targets = merged_values(s.target)
                    s.values += [self._mark(v) for n, v in zip(targets, s.values, strict=False) if n in self._suspect]
                else:
                    self._enter(s)
                    self._instrument(s.body)
                body.append(s)

    def _enter(self, construct: If | Block | Loop) -> None:
        if isinstance(construct, If):
            self._graph.site = construct.site
            self._use(construct.condition)
            return
        nodes = merged_values(construct)
        for at, node in enumerate(list(nodes)):
            if node in self._suspect:
                self._marks[node] = Node(self._graph, node.op, "i32", (), None)
                nodes.append(self._marks[node])
                if isinstance(construct, Loop):
                    construct.initial.append(self._mark(construct.initial[at]))

    def _use(self, node: Node) -> None:
        mark = self._mark(node)
        self._probes.report_if(mark.ne(0), "uninitialized", "", self._tell_unwritten, mark)

    def _tell_unwritten(self, variable: int) -> tuple[str, Facts]:
        name = name_of(self._t, variable)
        return f"a value from {name} is used, but was never written", {"variable": name}

    def _check_arguments(self, node: Node) -> None:
        for at, arg in enumerate(node.args if node.op not in ("observe", "custom") else ()):
            if at not in _passed_on(node):
                self._use(arg)

    def _follow(self, node: Node) -> None:
        graph = self._graph
        if _space(node) is Space.PRIVATE:
            self._follow_private(node)
        elif node in self._suspect:
            marks = [self._mark(node.args[at]) for at in _passed_on(node)]
            if node.op == "shuffle":
                marks = [graph.perform("shuffle", "i32", [marks[0], node.args[1]])]
            self._marks[node] = node.args[0].select(*marks) if node.op == "select" else marks[0]
        if self._non_finite and node.op in _MAY_OVERFLOW:
            self._check_finite(node)
        elif self._non_finite and node.op == "matrix.multiply":
            self._check_product(node)

    def _follow_private(self, node: Node) -> None:
        """A second array of the same shape says which scalars have been written."""
        memory: Memory = node.detail.memory
        twin = allocate(self._t, (memory, "written"), Space.PRIVATE, memory.name, memory.size or 0)
        access, variable = replace(node.detail, memory=twin), self._variables[memory]
        assert isinstance(variable, int)
        if node.op == "load":
            written = self._graph.perform("load", f"i{node.bits}", node.args, access)
            self._marks[node] = written.eq(0).select(self._t.u32(variable), 0)
        else:
            written = self._mark(node.args[-1]).eq(0).resize(node.args[-1].bits)
            self._graph.perform("store", "void", [*node.args[:-1], written], access)

    def _check_finite(self, node: Node) -> None:
        source, target = node.detail[:2] if node.op == "convert" else (None, None)
        inputs, result = [_as_float(arg, source) for arg in node.args], _as_float(node, target)
        if result is None:
            return
        numbers = [value for value in inputs if value]
        finite = reduce(Node.__and__, map(_is_finite, numbers), self._graph.constant("i1", 1))
        name = node.detail[0] if node.op == "math" else _NAMES.get(node.op, node.op)
        if node.op.startswith(("reduce", "scan")):
            name, finite = "subgroup operation", self._graph.perform("reduce", "i1", [finite], ("and", self._t.lanes))
        tell = partial(
            _tell_non_finite, name, target or FORMATS[node.kind], [value.kind for value in (result, *numbers)]
        )
        self._probes.report_if(finite & ~_is_finite(result), "non-finite", "", tell, result, *numbers, variant=name)

    def _check_product(self, node: Node) -> None:
        def all_finite(matrix: Node) -> Node:
            if not matrix.tile or matrix.tile.kind not in FORMATS:
                return self._graph.constant("i1", 1)
            return self._graph.perform("custom.read", "i1", [matrix], _emit_all_finite)

        def tell() -> tuple[str, Facts]:
            return f"this product of finite matrices gives an infinity or NaN in {node.detail[0]}", {}

        t = self._t
        leader = t.subgroups - 1 if t.options.reverse else 0
        counts = t.lane.eq(0) & (t.subgroup.eq(leader) | int(not (node.tile and node.tile.shared)))
        wrong = reduce(Node.__and__, map(all_finite, node.args), counts & ~all_finite(node))
        self._probes.report_if(wrong, "non-finite", "", tell)


def _as_float(node: Node, t: types.Type | None) -> Node | None:
    if isinstance(t, types.Float) and not node.is_float:
        return scalars.convert(node, t, scalars.FLOAT32)
    return node if node.is_float else None


def _is_finite(x: Node) -> Node:
    return x.apply("fabs") < inf


def _tell_non_finite(name: str, format: object, kinds: list[str], *values: int) -> tuple[str, Facts]:
    result, *operands = (f"{FORMATS[kind].decode(bits):g}" for kind, bits in zip(kinds, values, strict=True))
    of = f" of {' and '.join(operands)}" if operands else ""
    return f"this {name}{of} gives {result} in {format}", {"operands": operands, "result": result}


def _emit_all_finite(e: Emitter, node: Node) -> Value:
    result: Value = e.f.outlined(_all_finite, (e.slot_of(node.args[0])[0],), e.matrix(node.args[0]))
    return result


def _all_finite(f: Function, tile: Tile, slot: Value) -> Value:
    lanes, finite = min(16, tile.elements & -tile.elements), f.cell(f.constant("i1", 1))
    with f.count(tile.bytes, lanes * tile.element_bytes) as at:
        finite.set(finite.get() & (slot.at(at).load(tile.kind, lanes).apply("fabs") < inf).all())
    return finite.get()
