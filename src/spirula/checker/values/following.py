"""Rewrites the finished graph, so that marks run beside the values that are suspect, and are tested where they matter.

A mark that has been tested is dropped from everything that follows in the same list of statements, since any lane that
gets there has been through that test. So the many addresses that come from one division cost one test.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import gcd

from spirula.checker.probes import Probes
from spirula.checker.values.ledger import Ledger
from spirula.checker.values.marks import Algebra, Marks, all_bits, marks_of, throughout
from spirula.checker.values.origins import Tainted
from spirula.checker.values.suspects import COPIED, Suspects
from spirula.checker.values.tiles import Tiles
from spirula.checker.values.twins import Twins, granule_of
from spirula.cpu.observing import (
    Atomic,
    Block,
    Exit,
    If,
    Loop,
    Memory,
    Node,
    Probe,
    Space,
    Statement,
    merged_values,
    nodes_in,
    used_by,
    walk,
)

_BUFFERS = (Space.DESCRIPTOR, Space.PHYSICAL)
_SETTING = ("swap", "and")  # the second is how a word that was never written is cleared, whole or field by field


@dataclass(frozen=True, slots=True)
class Renewed(Probe):
    """Where a function's array is unwritten again, at each call."""

    memory: Memory


@dataclass(frozen=True, slots=True)
class Indexing(Probe):
    """Its argument chooses a part of a value that is not in memory."""


class Follower:
    """`unwritten` is as for `Suspects`. The strides of the matrices in a memory are multiples of its `units`."""

    def __init__(self, probes: Probes, unwritten: Mapping[Memory, int], units: Mapping[Memory, int]) -> None:
        graph = self._graph = probes.graph
        self._suspects = Suspects(graph.body, unwritten, "uninitialized" in probes.kinds)
        self._ledger = Ledger(probes, self._count_origins(unwritten))
        self._zero = self._ledger.zero
        self._algebra = Algebra(graph, self._zero)
        self._tiles = Tiles(probes.unit, self._zero)
        self._twins = Twins(probes, self._ledger, self._algebra)
        granules: dict[Memory, int] = {}
        for node in nodes_in(graph.body):
            if node.has_access and (memory := node.access.memory) in self._suspects.all:
                granules[memory] = gcd(granules.get(memory, units.get(memory, 0)), granule_of(node))
        for memory, granule in granules.items():
            self._twins.add(memory, granule, unwritten.get(memory))
        self._scalars: dict[Node, Marks] = {}
        self._matrices: dict[Node, Node] = {}
        self._untainted: dict[Node, Node] = {}  # the values that `Tainted` stands for
        self._tested: set[Node] = set()

    def _count_origins(self, unwritten: Mapping[Memory, int]) -> int:
        """At least as many as there are."""
        origins: set[object] = set()
        for s in walk(self._graph.body):
            variables = [variable for node in used_by(s) for variable in self._suspects.locals.get(node, ())]
            origins.update(variables)
            if isinstance(s, Node | If):
                origins.update((s.site, variable) for variable in variables)
            if isinstance(s, Node) and isinstance(s.detail, Tainted):
                origins.add(s.detail.origin)
            elif isinstance(s, Node) and s.has_access and s.kind != "void" and s.access.memory.space is Space.SHARED:
                origins.add((s.site, s.access.memory))
        return len(origins) + len(unwritten)

    def _marks(self, value: Node) -> Marks:
        if value.op == "undef" and value in self._suspects.all:
            return throughout(value, [self._ledger.mark(value.detail_as(int))])
        return {mark: bits for mark, bits in self._scalars.get(value, {}).items() if mark not in self._tested}

    def _used(self, value: Node) -> Marks:
        """For anything but a copy, which is where a local that was never written gets its line."""
        marks = self._marks(value)
        for variable in self._suspects.locals.get(value, ()) if marks else ():
            old, new = self._ledger.mark(variable), self._ledger.first_use(variable)
            marks = marks_of((mark.eq(old).select(new, mark), bits) for mark, bits in marks.items())
        return marks

    def _matrix(self, matrix: Node) -> Node:
        if matrix.op == "undef" and matrix in self._suspects.all:
            return self._ledger.mark(matrix.detail_as(int))
        return self._matrices.get(matrix, self._zero)

    def _used_matrix(self, matrix: Node) -> Node:
        marks = self._matrix(matrix)
        for variable in self._suspects.locals.get(matrix, ()):
            marks = self._tiles.replaced(marks, self._ledger.mark(variable), self._ledger.first_use(variable))
        return marks

    def _require_defined(self, what: str, *values: Node) -> None:
        if any(value in self._suspects.all for value in values):
            marks = self._algebra.mixed(*map(self._used, values))
            self._ledger.require_defined(self._algebra.greatest(marks), what)
            self._tested.update(marks)

    def rewrite(self, body: list[Statement]) -> None:
        tested = set(self._tested)
        with self._graph.rewriting(body) as statements:
            for s in statements:
                match s:
                    case Node():
                        self._graph.site = s.site
                        self._node(s, body)
                        continue
                    case Exit():
                        s.values[:] = self._passed(s.target, s.values)
                    case If():
                        self._graph.site = s.site
                        self._require_defined("a branch", s.condition)
                        s.condition = self._untainted.get(s.condition, s.condition)
                        self.rewrite(s.body)
                    case Block() | Loop():
                        self._add_merged(s)
                        if isinstance(s, Loop):
                            s.initial[:] = self._passed(s, s.initial)
                        self.rewrite(s.body)
                body.append(s)
        self._tested = tested

    def _add_merged(self, construct: Block | Loop) -> None:
        nodes = merged_values(construct)
        for node in [node for node in nodes if node in self._suspects.all]:
            if node.tile:
                nodes.append(Node(self._graph, node.op, "matrix", tile=self._tiles.shape(node)))
                self._matrices[node] = nodes[-1]
                continue
            mark, bits = Node(self._graph, node.op, self._zero.kind), all_bits(node)
            nodes.append(mark)
            if node in self._suspects.partial:
                nodes.append(bits := Node(self._graph, node.op, bits.kind))
            self._scalars[node] = {mark: bits}

    def _passed(self, target: Block | Loop, values: list[Node]) -> list[Node]:
        """`values`, and then what `_add_merged` has made room for."""
        passed = [self._untainted.get(value, value) for value in values]
        for node, value in zip(merged_values(target), values, strict=False):
            if node not in self._suspects.all:
                continue
            if node.tile:
                passed.append(self._tiles.in_full(value, self._matrix(value)))
                continue
            passed.append(self._algebra.joined(self._marks(value)))
            if node in self._suspects.partial:
                passed.append(self._algebra.undefined_bits(value, self._marks(value)))
        return passed

    def _node(self, node: Node, body: list[Statement]) -> None:
        """`args` are kept as they were for the sake of their marks."""
        args, node.args = node.args, [self._untainted.get(arg, arg) for arg in node.args]
        match node.detail:
            case Tainted():
                self._taint(node, args[0], node.detail)
            case Indexing():
                self._require_defined("an index", *args)
            case Renewed(memory):
                if memory in self._twins.of:
                    self._graph.perform("clear", detail=self._twins.of[memory].memory)
            case _ if node.has_access:
                self._access(node, list(args), body)
            case _:
                body.append(node)
                if node in self._suspects.all:
                    self._operation(node, list(args))

    def _taint(self, node: Node, original: Node, detail: Tainted) -> None:
        value, wrong, *values = node.args
        if wrong.tile:
            self._matrices[value] = self._tiles.where(value, wrong, self._ledger.mark(detail.origin))
            return
        mark = self._ledger.fire(detail.origin, wrong, values)
        if value.tile:
            self._matrices[value] = self._tiles.filled(value, mark)
            return
        marks = marks_of([*self._marks(original).items(), (mark, all_bits(value))])
        self._scalars[value if node.kind == "void" else node] = marks
        self._untainted[node] = value

    def _operation(self, node: Node, args: list[Node]) -> None:
        if node.op == "matrix.fill":
            self._matrices[node] = self._tiles.filled(node, self._algebra.joined(self._marks(args[0])))
        elif node.op == "matrix.transpose":
            self._matrices[node] = self._tiles.transposed(node, self._matrix(args[0]))
        elif node.op == "matrix.multiply":
            self._matrices[node] = self._tiles.product(node, *map(self._used_matrix, args))
        else:
            copied = COPIED.get(node.op, ())
            operands = [self._marks(arg) if at in copied else self._used(arg) for at, arg in enumerate(args)]
            self._scalars[node] = self._algebra.result(node, operands) if any(operands) else {}

    def _access(self, node: Node, args: list[Node], body: list[Statement]) -> None:
        memory, count = node.access.memory, 1 + len(node.access.strides)
        count += node.op in ("matrix.load", "matrix.store")  # the stride
        self._require_defined("an index", *[arg for arg in args[:count] if not arg.tile])
        data = args[count:]
        body.append(node)
        if memory.space is Space.MATRIX:
            self._element(node, args[0], data)
        elif memory in self._twins.of:
            self._array(node, memory, data)
        elif memory.space in _BUFFERS and data:
            what = memory.name if memory.rank else f"the buffer {memory.name or 'at an address'}"
            if node.op == "matrix.store":
                self._ledger.require_defined(self._tiles.greatest(data[0], self._used_matrix(data[0])), what)
            else:
                self._require_defined(what, *data)

    def _element(self, node: Node, matrix: Node, data: list[Node]) -> None:
        if node in self._suspects.all and data:
            mark = self._algebra.joined(self._marks(data[0]))
            self._matrices[node] = self._tiles.with_element(node, self._matrix(matrix), mark)
        elif node in self._suspects.all:
            self._scalars[node] = throughout(node, [self._tiles.element(node, self._matrix(matrix))])

    def _array(self, node: Node, memory: Memory, data: list[Node]) -> None:
        twin = self._twins.of[memory]
        if node.op == "load":
            self._scalars[node] = self._twins.load(node)
        elif node.op == "store":
            self._twins.store(node, data[0], (self._used if memory.space is Space.SHARED else self._marks)(data[0]))
        elif node.op == "matrix.load":
            self._matrices[node] = self._tiles.load(node, twin, self._twins.unwritten(twin, "matrix load"))
        elif node.op == "matrix.store":
            self._tiles.store(node, twin, self._used_matrix(data[0]))
        else:
            self._atomic(node, [self._used(value) for value in data])

    def _atomic(self, node: Node, operands: list[Marks]) -> None:
        """Lanes may share a word, so an update by a defined operand leaves the twin as it is."""
        operation = node.detail_as(Atomic).operation
        old = self._scalars[node] = self._twins.load(node, "atomic read" if operation == "read" else "atomic update")
        if operation in _SETTING:
            self._twins.store(node, node, operands[0])
        elif operation != "read" and (marks := self._algebra.mixed(old, *operands)):
            mark = self._algebra.greatest(marks)
            self._graph.when(mark.ne(0), lambda: self._twins.store(node, node, throughout(node, [mark])))
