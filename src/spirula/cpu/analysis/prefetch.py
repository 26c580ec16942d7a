"""Asks the processor for memory before it is needed, where its own prefetcher would not see the pattern.

A loop with a barrier or a matrix product alternates between fetching a tile and working on it, so its accesses
prefetch for its next trip. Elsewhere, subgroups take turns at every nth piece of a row, so an access prefetches for
the next workgroup, which the same thread is likely to run.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from spirula.cpu.ir.graph import Graph
from spirula.cpu.ir.integers import EVALUABLE
from spirula.cpu.ir.memory import Space
from spirula.cpu.ir.nodes import Construct, Loop, Node, Statement, Tile, walk

_MAX_DEPTH = 32  # of the expression for an index
_LINE = 64

Steps = dict[Node, Node]  # what to add to a value to look ahead


@dataclass(frozen=True, slots=True)
class Prefetch:
    """The `how` of a prefetch: a scalar's size or a matrix's tile, and the `how` of the access that it is for."""

    what: int | Tile
    how: object
    of_tile: bool


def add_prefetches(graph: Graph, next_group: Steps) -> None:
    _visit(graph, graph.body, next_group, of_tile=False, in_loop=False)


def _is_tiled(loop: Loop) -> bool:
    return any(isinstance(s, Node) and s.op in ("suspend", "matrix.multiply") for s in walk(loop.body))


def _steps(loop: Loop) -> Steps:
    """What is added on each trip to the parameters that advance evenly."""
    steps = {}
    for parameter, following in zip(loop.parameters, loop.exits[0].values if loop.exits else (), strict=False):
        if following.op == "add" and parameter in following.args:
            step = following.args[following.args[0] is parameter]
            if step.op in ("const", "push", "groups") or step.serial < loop.parameters[0].serial:
                steps[parameter] = step
    return steps


def _visit(graph: Graph, body: list[Statement], steps: Steps, of_tile: bool, in_loop: bool) -> None:
    asked: set[object] = set()
    ahead: dict[Node, Node] = {}

    def advanced(node: Node, depth: int = 0) -> Node:
        if node in steps:
            return node + steps[node]
        if node.op not in EVALUABLE or depth > _MAX_DEPTH:
            return node
        if node not in ahead:
            args = [advanced(arg, depth + 1) for arg in node.args]
            ahead[node] = node if args == list(node.args) else graph.apply(node.op, *args, kind=node.kind)
        return ahead[node]

    def prefetch(node: Node) -> None:
        access, count = node.detail, 1 + len(node.detail.strides)
        indices = [advanced(index) for index in node.args[1:count]]
        key = (access.memory, *indices, access.offset // _LINE)
        if indices != list(node.args[1:count]) and key not in asked:
            asked.add(key)
            how = Prefetch(node.tile or (node.args[-1] if node.op == "store" else node).bits // 8, access.how, of_tile)
            stride = node.args[count:] if node.tile else ()
            graph.perform("prefetch", args=[node.args[0], *indices, *stride], detail=replace(access, how=how))

    wanted = ("load", "matrix.load") if of_tile else ("load", "store") if in_loop else ()
    with graph.rewriting(body) as statements:
        for s in statements:
            if isinstance(s, Loop) and _is_tiled(s):
                _visit(graph, s.body, _steps(s), of_tile=True, in_loop=True)
            elif isinstance(s, Loop):
                even = _steps(s)
                starts = {
                    p: advanced(first) - first for p, first in zip(s.parameters, s.initial, strict=True) if p in even
                }
                _visit(graph, s.body, steps | starts, of_tile, in_loop=True)
            elif isinstance(s, Construct):
                _visit(graph, s.body, steps, of_tile, in_loop)
            body.append(s)
            if isinstance(s, Node) and s.op in wanted and s.detail.memory.space is Space.DESCRIPTOR:
                prefetch(s)
