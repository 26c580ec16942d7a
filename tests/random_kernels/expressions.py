"""Random expressions. They lean toward what an engine treats specially: uniform values and patterns of lanes."""

import re
from dataclasses import dataclass

import numpy as np

from random_kernels import operations
from random_kernels.tree import BOOL, UINT, Cell, Expression, Variable, literal, type_name

PUSH_LIMITS = (3, 7, 64, 2**32 - 1)


@dataclass(frozen=True)
class Scope:
    """What the code at some point may do."""

    variables: tuple = ()
    counters: tuple = ()
    readable: tuple = ()  # buffers and shared arrays that nobody writes here
    owned: tuple = ()  # for each array that is being written, a function from a scope to a cell of one's own
    counted: tuple = ()  # arrays that take atomics here, each with its operation
    jumps: tuple = ()
    result: Variable | None = None
    converged: bool = False  # the whole workgroup is here, and stays together
    tangled: bool = True  # which lanes are active is defined, as it is not inside a divergent switch


def spell(template, type):
    return re.sub(r"\bT\b", type_name(type), template).replace("BITS", str(8 * type.itemsize))


def operation(type, template, function, operands):
    return Expression(type, spell(template, type), lambda _, *values: function(*values), operands)


def converted(value, type):
    return value if value.type == type else operation(type, "T({0})", lambda x: x, [value])


def with_constant(template, function, value, constant):
    """The constant is part of the operation, so that reduction cannot turn a divisor into zero."""
    return operation(UINT, template.replace("{1}", f"{constant}u"), lambda x: function(x, constant), [value])


class Expressions:
    def __init__(self, random, size, groups):
        self.random = random
        self.built_ins = operations.built_ins(size, groups)
        self.integers = [UINT, UINT, np.dtype(np.int32), *random.sample(operations.INTEGERS, random.choice([0, 1, 3]))]

    def entry(self, table):
        return self.random.choice(list(table.items()))

    def integer_type(self):
        return self.random.choice(self.integers)

    def built_in(self, name):
        return Expression(UINT, name, self.built_ins[name][2])

    def constant(self, type):
        width = 8 * type.itemsize
        edges = [-1, -2, 2 ** (width - 1), 2 ** (width - 1) - 1, self.random.getrandbits(width)]
        return literal(type, self.random.choice([0, 1, self.random.randrange(40), self.random.choice(edges)]))

    def index(self, scope, depth, uniform=False):
        """Arithmetic on invocation numbers, and an upper bound of it."""
        random = self.random
        if depth > 0 and random.random() < 0.8:
            left, most = self.index(scope, depth - 1, uniform)
            if random.random() < 0.6:
                template, (function, bound) = self.entry(operations.INDEX_BY_CONSTANT)
                constant = random.choice([1, 2, 2, 3, 4, 4, 5, 8, 8, 12, 16, 17, 32, 48, 64, 256])
                return with_constant(template, function, left, constant), bound(
                    most, constant
                ) if most < 2**32 else most
            template, (function, bound) = self.entry(operations.INDEX_BY_INDEX)
            right, other = self.index(scope, depth - 1, uniform or random.random() < 0.6)
            return operation(UINT, template, function, [left, right]), bound(most, other)
        if not uniform and random.random() < 0.65:
            name = random.choice(["gl_LocalInvocationIndex", "gl_LocalInvocationID.x", "gl_GlobalInvocationID.x"])
            return self.built_in(name), int(self.built_ins[name][1])
        words = [v for v in scope.variables + 2 * scope.counters if v.type == UINT and not v.length]
        words = [v for v in words if v.uniform or not uniform]
        if words and random.random() < 0.4:
            return Cell(random.choice(words)), 2**32
        if random.random() < 0.4:
            i = random.randrange(len(PUSH_LIMITS))
            return Expression(UINT, f"push[{i}]", lambda state: state.program.push[i]), PUSH_LIMITS[i]
        name = random.choice([name for name, row in self.built_ins.items() if row[0] or not uniform])
        return self.built_in(name), int(self.built_ins[name][1])

    def below(self, scope, limit, depth=2, uniform=False):
        if self.random.random() < 0.15:
            return literal(UINT, self.random.randrange(limit))
        if self.random.random() < 0.2:
            index, most = self.value(scope, UINT, depth - 1, uniform), 2**32
        else:
            index, most = self.index(scope, depth, uniform)
        return index if most < limit else with_constant("({0} % {1})", np.mod, index, limit)

    def cell(self, scope, variable, depth=2, uniform=False):
        return Cell(variable, [self.below(scope, variable.length, depth, uniform)] if variable.length else [])

    def leaf(self, scope, type, depth, uniform):
        random, kind = self.random, self.random.random()
        variables = [v for v in scope.variables + scope.counters if v.uniform or not uniform]
        variables = [v for v in variables if depth >= 0 or not v.length]
        if kind < 0.45 and variables:
            variable = random.choice([v for v in variables if v.type == type] * 3 + variables)
            return converted(self.cell(scope, variable, depth, uniform), type)
        if kind < 0.65 and scope.readable and depth >= 0:
            array = random.choice(scope.readable)
            if random.random() < 0.2:
                # The push constant keeps the index from being folded, and so from being refused as out of range.
                operands = [self.index(scope, 2, uniform)[0]]
                offset = Expression(UINT, "({0} - push[1])", lambda state, x: x - state.program.push[1], operands)
                return converted(Cell(array, [offset], guarded=True), type)
            return converted(self.cell(scope, array, random.choice([1, 2, 3]) if depth else 0, uniform), type)
        if kind < 0.7 and scope.owned and not uniform and depth > 0:
            return converted(random.choice(scope.owned)(scope), type)
        return converted(self.index(scope, 2, uniform)[0], type) if kind < 0.9 else self.constant(type)

    def value(self, scope, type, depth=2, uniform=False):
        random, kind = self.random, self.random.random()
        uniform = uniform or random.random() < 0.12
        if type == BOOL:
            return self.condition(scope, depth, uniform)
        if depth <= 0 or kind < 0.2:
            return self.leaf(scope, type, depth, uniform)
        if kind < 0.3:
            return converted(self.value(scope, self.integer_type(), depth, uniform), type)
        operands = [self.value(scope, type, depth - 1, uniform) for _ in range(2)]
        if kind < 0.38:
            return operation(
                type, "({0} ? {1} : {2})", np.where, [self.condition(scope, depth - 1, uniform), *operands]
            )
        template, function = self.entry(operations.WRAPPING if kind < 0.7 else operations.integer_operations(type))
        return operation(type, template, function, operands[: 1 + ("{1}" in template)])

    def condition(self, scope, depth=1, uniform=False):
        """Biased toward conditions that hold about half of the time."""
        random, kind = self.random, self.random.random()
        uniform = uniform or random.random() < 0.15
        if depth > 0 and kind < 0.2:
            template, function = self.entry(operations.LOGICAL)
            operands = [self.condition(scope, depth - 1, uniform) for _ in range(1 + ("{1}" in template))]
            return operation(BOOL, template, function, operands)
        flags = [v for v in scope.variables if v.type == BOOL and not v.length and (v.uniform or not uniform)]
        if flags and kind < 0.35:
            return Cell(random.choice(flags))
        template, function = self.entry(operations.COMPARISONS)
        if kind < 0.6:
            index, most = self.index(scope, 1, uniform)
            operands = [index, self.below(scope, min(most, 70) + 1, 0, uniform=True)]
        elif kind < 0.8:
            operands = [
                with_constant("({0} % {1})", np.mod, self.value(scope, UINT, depth, uniform), 3),
                literal(UINT, 1),
            ]
        else:
            type = self.integer_type()
            operands = [self.value(scope, type, depth, uniform) for _ in range(2)]
        return operation(BOOL, template, function, operands)
