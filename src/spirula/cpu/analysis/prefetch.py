"""Asks the processor for the tiles that the next trip of a loop will read.

A kernel that alternates between fetching a tile and working on it leaves a processor idle at each fetch, since the
rows of a tile are too far apart for its own prefetcher. Such a loop is known by its barrier or its matrix product.
"""

from __future__ import annotations

from dataclasses import replace

from spirula.cpu.ir.graph import Graph
from spirula.cpu.ir.integers import EVALUABLE
from spirula.cpu.ir.memory import Space
from spirula.cpu.ir.nodes import Construct, Loop, Node, Statement, walk

_MAX_DEPTH = 32  # of the expression for an index


def add_prefetches(graph: Graph) -> None:
    if any(isinstance(s, Loop) and _is_tiled(s) for s in walk(graph.body)):
        _visit(graph, graph.body, {})


def _is_tiled(loop: Loop) -> bool:
    return any(isinstance(s, Node) and s.op in ("suspend", "matrix.multiply") for s in walk(loop.body))


def _steps(loop: Loop) -> dict[Node, Node]:
    """What is added on each trip to the parameters that advance evenly."""
    steps = {}
    for parameter, following in zip(loop.parameters, loop.exits[0].values if loop.exits else (), strict=False):
        if following.op == "add" and parameter in following.args:
            step = following.args[following.args[0] is parameter]
            if (not step.args and step.op in ("const", "push", "groups")) or step.serial < loop.parameters[0].serial:
                steps[parameter] = step
    return steps


def _visit(graph: Graph, body: list[Statement], steps: dict[Node, Node]) -> None:
    asked: set[object] = set()

    def advanced(node: Node, depth: int = 0) -> Node:
        if node in steps:
            return node + steps[node]
        if node.op not in EVALUABLE or depth > _MAX_DEPTH:
            return node
        if node not in ahead:
            args = [advanced(arg, depth + 1) for arg in node.args]
            ahead[node] = node if args == list(node.args) else graph.apply(node.op, *args, kind=node.kind)
        return ahead[node]

    ahead: dict[Node, Node] = {}
    with graph.rewriting(body) as statements:
        for s in statements:
            if isinstance(s, Construct):
                _visit(graph, s.body, _steps(s) if isinstance(s, Loop) and _is_tiled(s) else steps)
            body.append(s)
            if isinstance(s, Node) and s.op in ("load", "matrix.load") and s.detail.memory.space is Space.DESCRIPTOR:
                count = 1 + len(s.detail.strides)
                indices = [advanced(index) for index in s.args[1:count]]
                key = (s.detail.memory, *indices, s.detail.offset // 64)
                if indices != list(s.args[1:count]) and key not in asked:
                    asked.add(key)
                    what = s.tile or s.bits // 8
                    graph.perform(
                        "prefetch",
                        args=[s.args[0], *indices, *s.args[count:]],
                        detail=replace(s.detail, how=(what, s.detail.how)),
                    )
