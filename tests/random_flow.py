"""Random branches and loops around a test's own statements, each written as a pair: in GLSL and in Python."""

import itertools
from textwrap import indent


class Flow:
    """`statements` maps GLSL to Python. In both, X, Y and Z stand for some of `names`, K for a number, and C for a
    condition. The number `apart` may differ within a workgroup, so no barrier stands where it can decide anything.
    """

    def __init__(self, random, statements, names, apart=None):
        self.random, self.statements, self.names, self.apart = random, statements, names, apart
        self.loops = itertools.count()

    def block(self, depth, numbers, in_loop=False):
        """Its conditions and counts depend on the variables in `numbers`."""
        pairs = [self._statement(depth, numbers, in_loop) for _ in range(self.random.randint(1, 3))]
        return [indent("\n".join(texts), "    ") for texts in zip(*pairs, strict=True)]

    def _statement(self, depth, numbers, in_loop):
        random, kind = self.random, self.random.random()
        if self.apart and not in_loop and random.random() < 0.2:
            numbers = [*numbers, self.apart]
        number, other = (f"({random.choice(numbers)} + {random.randrange(4)})" for _ in range(2))
        condition = f"{other} % {random.choice([2, 3, 7])} < 1"
        if in_loop and kind < 0.15:
            jump = random.choice(["break", "continue"])
            return f"if ({condition}) {jump};", f"if {condition}: {jump}"
        if depth and kind < 0.35:
            then, otherwise = (self.block(depth - 1, numbers, in_loop) for _ in range(2))
            return (
                f"if ({condition}) {{\n{then[0]}\n}} else {{\n{otherwise[0]}\n}}",
                f"if {condition}:\n{then[1]}\nelse:\n{otherwise[1]}",
            )
        if depth and kind < 0.45:
            first, second = (self.block(depth - 1, numbers) for _ in range(2))
            return (
                f"switch ({number} % 3) {{\ncase 0:\n{first[0]}\ncase 1:\n{second[0]}\n}}",
                f"if {number} % 3 == 0:\n{first[1]}\nif {number} % 3 < 2:\n{second[1]}",
            )
        if depth and kind < 0.65:
            i, limit = f"i{next(self.loops)}", random.choice(["2", f"{number} % 4", f"{number} % 4"])
            glsl, python = self.block(depth - 1, [*numbers, i], True)
            return f"for (int {i} = 0; {i} < {limit}; {i}++) {{\n{glsl}\n}}", f"for {i} in range({limit}):\n{python}"
        choices = [pair for pair in self.statements.items() if self.apart not in numbers or "barrier" not in pair[0]]
        names = {letter: random.choice(self.names[: random.choice([2, 4, None])]) for letter in "XYZ"}
        return tuple(text.format(**names, K=number, C=condition) for text in random.choice(choices))
