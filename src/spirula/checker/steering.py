"""Finds the nodes that data can steer: whose arguments, or whether they run, may depend on what is in memory.

Any other node does the same in all dispatches that have the same sizes and push constants. Constant tables and push
constants are no data; all other memory is, even a local array.
"""

from __future__ import annotations

from collections.abc import Sequence

from spirula.cpu.observing import Block, Exit, If, Loop, Node, Space, Statement, merged_values

_FIXED = (Space.PUSH, Space.TABLE)


def _is_data(node: Node) -> bool:
    return node.op == "clock" or (node.has_access and node.access.memory.space not in _FIXED)


def steered_nodes(body: Sequence[Statement]) -> set[Node]:
    steered: set[Node] = set()
    loops: set[Block | Loop] = set()  # whose number of rounds the data decide

    def merge(target: Block | Loop, values: Sequence[Node], by_data: bool) -> None:
        pairs = zip(merged_values(target), values, strict=True)
        steered.update(merged for merged, value in pairs if by_data or value in steered)

    def visit(statements: Sequence[Statement], by_data: bool) -> set[Block | Loop]:
        """Returns the targets of the exits that the data decide on. All that follows such an exit is theirs too."""
        targets: set[Block | Loop] = set()
        for s in statements:
            match s:
                case Node():
                    if by_data or _is_data(s) or not steered.isdisjoint(s.args):
                        steered.add(s)
                case Exit():
                    merge(s.target, s.values, by_data)
                    targets |= {s.target} if by_data else set()
                case If():
                    targets |= visit(s.body, by_data or s.condition in steered)
                case Block():
                    targets |= visit(s.body, by_data) - {s}
                case Loop():
                    merge(s, s.initial, by_data)
                    if decided := visit(s.body, by_data or s in loops):
                        loops.add(s)
                    targets |= decided - {s}
            by_data |= bool(targets)
        return targets

    known = -1
    while known < len(steered) + len(loops):
        known = len(steered) + len(loops)
        visit(body, False)
    return steered
