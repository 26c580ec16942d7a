"""Random statements, functions and whole kernels.

Barriers stand only in converged code, whose branches and jumps depend on uniform values alone. A shared array is
written only inside a `Phase`, each invocation in its own cells, and is read freely outside. Atomics on a cell all
commute, and a value that one returns is only summed.
"""

import itertools
import re
from dataclasses import replace
from math import gcd, prod
from random import Random

import numpy as np

from random_kernels import operations
from random_kernels.expressions import PUSH_LIMITS, Expressions, Scope, converted, operation, spell
from random_kernels.tree import (
    BOOL,
    UINT,
    Action,
    Cell,
    Expression,
    Function,
    If,
    Jump,
    Loop,
    Phase,
    Program,
    Switch,
    Variable,
    assign,
    call,
    initialization,
    literal,
)

SIZES = [(1, 1, 1), (5, 1, 1), (8, 1, 1), (32, 1, 1), (37, 1, 1), (64, 1, 1), (96, 1, 1), (128, 1, 1), (256, 1, 1)]
SIZES += [(8, 8, 1), (16, 4, 1), (32, 2, 1), (5, 7, 1), (12, 4, 1), (1, 24, 1), (4, 4, 4), (3, 5, 2), (2, 2, 9)]
GROUPS = [(1, 1, 1), (2, 1, 1), (3, 1, 1), (2, 2, 1), (1, 2, 2)]


def generate(seed):
    return _Generator(seed).program()


def by_subgroup(state, values):
    matrix = np.zeros((state.subgroup[-1] + 1, state.subgroup_size), values.dtype)
    matrix[state.subgroup, state.lane] = values
    return matrix


class _Generator(Expressions):
    def __init__(self, seed):
        random = Random(seed)
        self.seed, self.size, self.groups = seed, random.choice(SIZES), random.choice(GROUPS)
        super().__init__(random, self.size, self.groups)
        self.numbers = itertools.count()
        self.functions, self.shared = [], []
        self.budget = 0
        self.trace = Variable("trace", UINT)
        self.tickets = Variable("tickets", UINT, 2, "buffer")

    def variable(self, prefix, type, *arguments, **options):
        return Variable(f"{prefix}{next(self.numbers)}", type, *arguments, **options)

    def program(self):
        random, count = self.random, prod(self.size) * prod(self.groups)
        inputs = [
            self.variable("input", type, random.choice([1000, 4096]), "buffer") for type in (UINT, self.integer_type())
        ]
        outputs = [
            self.variable("output", self.integer_type(), count * random.choice([1, 2, 3, 4]), "buffer") for _ in "ab"
        ]
        totals = self.variable("totals", random.choice([t for t in self.integers if t.itemsize >= 4]), 5, "buffer")
        hashes = Variable("hashes", UINT, count, "buffer")
        self.shared = [
            self.variable("tile", type, prod(self.size) * random.choice([1, 2, 3, 4]), "shared")
            for type in [UINT, self.integer_type()][: random.randrange(3)]
        ]
        scope = Scope(
            variables=(self.trace,),
            readable=tuple(inputs),
            owned=tuple(self.ownership(array, count) for array in outputs),
            counted=((totals, random.choice(operations.ATOMICS)),),
        )
        for _ in range(random.randrange(4)):
            self.functions.append(self.function(scope))
        self.functions.append(self.main(scope, self.ownership(hashes, count)(scope)))
        push = np.array([random.randint(0, limit) for limit in PUSH_LIMITS], UINT)
        buffers = [hashes, *outputs, totals, self.tickets, *inputs]
        return Program(self.seed, self.size, self.groups, push, buffers, [self.trace, *self.shared], self.functions)

    def ownership(self, array, owners):
        """Deals out the cells of an array, and returns a function that picks one of the invocation's own."""
        factor = self.random.choice([1, 1, 1, next(n for n in (3, 5, 7, 11) if gcd(n, owners) == 1), owners - 1])
        offset, share = self.random.choice([0, 0, 1, 9]), array.length // owners
        text = "gl_LocalInvocationIndex"
        if array.space == "buffer":
            x, y, _ = self.groups
            group = f"gl_WorkGroupID.x + {x}u * gl_WorkGroupID.y + {x * y}u * gl_WorkGroupID.z"
            text = f"(({group}) * {prod(self.size)}u + {text})"
        if (factor, offset) != (1, 0):
            text = f"({text} * {factor}u + {offset}u) % {owners}u"
        stride, step = self.random.choice([(share, 1), (1, owners)])

        def pick(scope, slot=None):
            def index(state, slot):
                return (np.arange(state.count) * factor + offset) % owners * stride + slot % share * step

            slot = self.below(scope, share, 1) if slot is None else literal(UINT, slot)
            return Cell(array, [Expression(UINT, f"{text} * {stride}u + {{0}} % {share}u * {step}u", index, [slot])])

        return pick

    def locals(self, scope, converged):
        """The scope with new variables, and the statements that give them their first values."""
        random, setup = self.random, {}
        variables = [
            self.variable("u", self.integer_type(), uniform=True) for _ in range(converged * random.randrange(3))
        ]
        variables += [self.variable("v", random.choice([*self.integers, BOOL])) for _ in range(random.randint(1, 4))]
        for _ in range(random.randrange(3)):
            vector, type = random.random() < 0.4, self.integer_type()
            length = random.choice([2, 3, 4] if vector else [2, 3, 4, 8, 19])
            variables += [self.variable("a", type, length, vector=vector) for _ in range(random.randint(1, 2))]
        for v in variables:
            setup[v] = initialization(
                v, [self.value(scope, v.type, 0, v.uniform) for _ in range(min(v.length or 1, 3))]
            )
            scope = replace(scope, variables=(*scope.variables, v))
        return scope, setup

    def function(self, outer):
        random = self.random
        converged = random.random() < 0.25
        parameters = [self.variable("p", random.choice([*self.integers, BOOL])) for _ in range(random.randrange(3))]
        setup = {}
        for _ in range(random.randrange(3)):
            parameter = self.variable("r", self.integer_type(), qualifier=random.choice(["out", "inout"]))
            parameters.append(parameter)
            if parameter.qualifier == "out":
                setup[parameter] = initialization(parameter, [self.constant(parameter.type)])
        result = self.variable("result", self.integer_type()) if random.random() < 0.7 else None
        scope = replace(outer, variables=(*outer.variables, *parameters), result=result, jumps=("return",))
        scope, more = self.locals(scope, converged)
        scope = replace(scope, converged=converged, readable=scope.readable + tuple(self.shared) * converged)
        self.budget = random.randint(2, 8)
        block = self.block(scope, 2, 4)
        return Function(
            f"f{next(self.numbers)}", parameters, result, setup | more, [block], [self.jump(scope, "return")], converged
        )

    def main(self, outer, hash_cell):
        setup = {replace(self.trace, qualifier="global"): assign(Cell(self.trace), literal(UINT, 1))}
        scope, more = self.locals(outer, True)
        setup |= more
        for array in self.shared:
            pick = self.ownership(array, prod(self.size))
            values = [converted(self.index(outer, 1)[0], array.type) for _ in range(array.length // prod(self.size))]
            setup[array] = Phase([[assign(pick(outer, i), value) for i, value in enumerate(values)]])
        scope = replace(scope, readable=scope.readable + tuple(self.shared))

        def report():
            cells = [self.cell(scope, variable, 0) for variable in scope.variables[1:]]
            return [*map(self.record, cells), assign(hash_cell, Cell(self.trace))]

        self.budget = self.random.randint(5, 25)
        block = self.block(replace(scope, converged=True), 3, 8) + report()
        self.budget = self.random.randint(0, 8)
        block += self.block(replace(scope, jumps=("return",)), 3, 3) + report()  # from here on, lanes may leave
        return Function("main", [], None, setup, [block], [])

    def record(self, value):
        trace = Cell(self.trace)
        if value.type.itemsize == 8:
            value = operation(value.type, "({0} + ({0} >> 29))", lambda x: x + (x >> 29), [value])
        return assign(
            trace, operation(UINT, "({0} * 31u + {1})", lambda a, b: a * 31 + b, [trace, converted(value, UINT)])
        )

    def block(self, scope, depth, most=3):
        block = []
        for _ in range(self.random.randint(1, most)):
            nests = depth > 0 and self.budget > 0
            self.budget -= 1
            weights = {
                self.assignment: 6,
                self.store: 3,
                self.observation: 2,
                self.whole_variable: 1,
                self.atomic: 1,
                self.subgroup: 2 * scope.tangled,
                self.shuffle: 1 * scope.tangled,
                self.call: 2 * scope.tangled,
                self.escape: 4 * bool(scope.jumps),
                self.branch: 6 * nests,
                self.loop: 6 * nests,
                self.switch: 2 * nests,
                self.phase: 7 * (scope.converged and bool(self.shared)),
            }
            (make,) = self.random.choices(list(weights), list(weights.values()))
            block.append(make(scope, depth - 1) or self.assignment(scope, depth))
        return block

    def target(self, scope):
        return self.cell(scope, self.random.choice([v for v in scope.variables if not v.uniform and v.type != BOOL]))

    def assignment(self, scope, _):
        variable = self.random.choice([v for v in scope.variables if scope.converged or not v.uniform])
        cell = self.cell(scope, variable)
        if variable.type != BOOL and self.random.random() < 0.4:  # what loops do to an index
            step = converted(self.index(scope, 1, variable.uniform or self.random.random() < 0.7)[0], variable.type)
            return assign(cell, operation(variable.type, "({0} + {1})", np.add, [self.cell(scope, variable), step]))
        return assign(cell, self.value(scope, variable.type, 2, variable.uniform))

    def store(self, scope, _):
        cell = self.random.choice(scope.owned)(scope)
        return assign(cell, self.value(scope, cell.type))

    def observation(self, scope, _):
        return self.record(self.value(scope, self.integer_type()))

    def whole_variable(self, scope, _):
        """A copy of an array, or arithmetic on a swizzled vector."""
        composites = [v for v in scope.variables if v.length]
        if not composites:
            return None
        target = self.random.choice(composites)
        source = self.random.choice([v for v in composites if v.type_text == target.type_text])
        picks = [self.random.randrange(source.length) for _ in range(source.length)]

        def copy(state, mask):
            state[target][mask] = state[source][mask]

        def arithmetic(state, mask, factor):
            state[target][mask] += (state[source][:, picks] * factor[:, None])[mask]

        if not target.vector:
            return Action(f"{target.name} = {source.name};", copy)
        swizzle = "".join("xyzw"[i] for i in picks)
        return Action(
            f"{target.name} += {source.name}.{swizzle} * {{0}};", arithmetic, [self.value(scope, target.type, 1)]
        )

    def atomic(self, scope, _):
        def take_tickets(state, mask):
            counter, total = state[self.tickets].T
            total += (counter + np.arange(mask.sum(), dtype=UINT)).sum(dtype=UINT)
            counter += UINT.type(mask.sum())

        if self.random.random() < 0.2:
            return Action("atomicAdd(tickets[1], atomicAdd(tickets[0], 1u));", take_tickets)
        array, name = self.random.choice(scope.counted)
        cell = self.cell(scope, array)

        def run(state, mask, values):
            operations.COMBINING[name][0].at(state[array], cell.locate(state, mask)[1], values[mask])

        return Action(f"atomic{name}({{1}}, {{0}});", run, [self.value(scope, array.type, 1)], (cell,))

    def subgroup(self, scope, _):
        cell = self.target(scope)
        table = self.random.choice([operations.SCANS, operations.SCANS, operations.VOTES, operations.BALLOTS])
        template, function = self.entry(table)

        def run(state, mask, values):
            live = by_subgroup(state, mask)
            result = np.broadcast_to(function(by_subgroup(state, values), live), live.shape)
            cell.store(state, mask, result[state.subgroup, state.lane].astype(cell.type))

        operand = self.value(scope, BOOL if table is operations.BALLOTS else cell.type, 1)
        return Action(f"{{1}} = {spell(template, cell.type)};", run, [operand], (cell,))

    def shuffle(self, scope, _):
        """What comes from a lane that is inactive or absent is undefined, so it is not kept."""
        cell, constant = self.target(scope), self.random.randrange(4)
        template, (lane_text, lane_of) = self.entry(operations.SHUFFLES)

        def run(state, mask, values, index):
            lanes = lane_of(state.lane, state.subgroup_size, constant, index)
            places = state.subgroup, lanes % state.subgroup_size
            cell.store(
                state,
                mask & (lanes == places[1]) & by_subgroup(state, mask)[places],
                by_subgroup(state, values)[places],
            )

        text = (
            f"{{{{\n    T got = {template};\n    uint from = {lane_text};\n    uvec4 live = subgroupBallot(true);\n"
            "    if (from < SIZE && subgroupBallotBitExtract(live, from)) {2} = got;\n}}"
        )
        words = {"I": "{1}", "K": f"{constant}u", "LANE": "gl_SubgroupInvocationID", "SIZE": "gl_SubgroupSize"}
        text = re.sub(r"\b(I|K|LANE|SIZE)\b", lambda match: words[match[0]], spell(text, cell.type))
        return Action(text, run, [self.value(scope, cell.type, 1), self.index(scope, 2)[0]], (cell,))

    def call(self, scope, _):
        functions = [f for f in self.functions if scope.converged or not f.converged]
        if not functions:
            return None
        function = self.random.choice(functions)
        free = [v for v in scope.variables[1:] if not v.uniform and not v.length]
        self.random.shuffle(free)

        def take(type):
            variable = next((v for v in free if v.type == type), None)
            if variable:
                free.remove(variable)
            return variable

        references = [take(p.type) for p in function.parameters if p.qualifier]
        if None in references:
            return None
        values = [self.value(scope, p.type, 1) for p in function.parameters if not p.qualifier]
        return call(function, values, references, function.result and take(function.result.type))

    def jump(self, scope, word):
        if word == "return" and scope.result:
            return Jump(word, [self.value(scope, scope.result.type)], scope.result)
        return Jump(word)

    def escape(self, scope, _):
        before = [self.assignment(scope, 0)] if self.random.random() < 0.5 else []
        blocks = [[*before, self.jump(scope, self.random.choice(scope.jumps))], []]
        return If([self.condition(scope, 1, scope.converged)], blocks[:: self.random.choice([1, 1, -1])])

    def inner(self, scope):
        """Converged code may go on so, or open a divergent region, out of which no lane may jump."""
        if scope.converged and self.random.random() < 0.55:
            return replace(scope, converged=False, jumps=())
        return scope

    def ended(self, scope, depth):
        block = self.block(scope, depth)
        if scope.jumps and self.random.random() < 0.2:
            block.append(self.jump(scope, self.random.choice(scope.jumps)))
        return block

    def branch(self, scope, depth):
        scope = self.inner(scope)
        otherwise = self.ended(scope, depth) if self.random.random() < 0.5 else []
        return If([self.condition(scope, 1, scope.converged)], [self.ended(scope, depth), otherwise])

    def loop(self, scope, depth):
        random, scope = self.random, self.inner(scope)
        uniform = scope.converged or random.random() < 0.4
        counter = self.variable("i", UINT, uniform=scope.converged)
        step = random.choice([1, 1, 1, 2, 16, prod(self.size)])
        limit = 4 * step + 1
        starts = [literal(UINT, 0), self.below(scope, 2 * step, 1, uniform)]
        start = random.choice(starts + [self.built_in("gl_LocalInvocationIndex")] * (not uniform and step > 2) * 2)
        end = random.choice([literal(UINT, random.randrange(step, limit)), self.below(scope, limit, 2, uniform)])
        jumps = ("break", "continue") * 2 + ("return",) * ("return" in scope.jumps)
        body = self.block(replace(scope, counters=(*scope.counters, counter), jumps=jumps), depth, 4)
        return Loop(random.choice(["for", "for", "for", "do", "while"]), counter, limit, step, [start, end], [body])

    def switch(self, scope, depth):
        random, scope = self.random, self.inner(scope)
        inside = replace(scope, jumps=(*scope.jumps, "break"), tangled=scope.tangled and scope.converged)
        unused = random.sample([None, None, *range(5)], 7)
        unused.remove(None)
        labels = [[unused.pop() for _ in range(random.choice([1, 1, 2]))] for _ in range(random.randint(1, 3))]
        blocks = [self.block(inside, depth, 2) + [Jump("break")] * (random.random() < 0.6) for _ in labels]
        return Switch([self.below(scope, 5, 2, scope.converged)], labels, blocks)

    def phase(self, scope, depth):
        array = self.random.choice(self.shared)
        scope = replace(scope, readable=tuple(v for v in scope.readable if v is not array), converged=False, jumps=())
        if array.type.itemsize >= 4 and self.random.random() < 0.25:
            scope = replace(scope, counted=((array, self.random.choice(operations.ATOMICS)),))
            return Phase([[self.atomic(scope, 0), *self.block(scope, depth, 2)]])
        scope = replace(scope, owned=(self.ownership(array, prod(self.size)),))
        return Phase([[self.store(scope, 0), *self.block(scope, depth, 2)]])
