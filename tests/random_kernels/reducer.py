"""Shrinks a kernel that shows a fault, by steps that keep it well defined."""

from random_kernels.tree import If, Undefined, literal

_SUBGROUP_SIZE = 8  # at which each step is checked to be well defined


def reduce(program, fails):
    """Change `program` in place for as long as `fails(program)` stays true."""
    source = program.source()

    def attempt(items, i, replacement):
        nonlocal source
        before = items[:]
        items[i : i + 1] = replacement
        try:
            program.expected(_SUBGROUP_SIZE)
            if len(smaller := program.source()) < len(source) and fails(program):
                source = smaller
                return True
        except Undefined:
            pass
        items[:] = before
        return False

    def shrink_blocks(node):
        for block in node.blocks:
            for i in reversed(range(len(block))):
                choices = [[], *(block[i].blocks if isinstance(block[i], If) else [])]
                any(attempt(block, i, choice) for choice in choices)
            for statement in block:
                shrink_blocks(statement)

    def shrink_operands(node):
        for i in range(len(node.operands)):
            operand = node.operands[i]
            choices = [literal(operand.type, 1), literal(operand.type, 0)]
            any(attempt(node.operands, i, [c]) for c in choices + operand.operands if c.type == operand.type)
        blocks = [statement for block in getattr(node, "blocks", ()) for statement in block]
        for child in [*node.operands, *getattr(node, "places", ()), *blocks]:
            shrink_operands(child)

    previous = None
    while source != previous:
        previous = source
        for function in reversed(program.functions):
            shrink_blocks(function)
        for function in reversed(program.functions):
            for node in [function, *function.ending, *function.setup.values()]:
                shrink_operands(node)
