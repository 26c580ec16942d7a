"""The nodes of a random kernel. Each prints itself, and runs for the whole dispatch at once, under a mask."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from textwrap import indent

import numpy as np

BOOL, UINT = np.dtype(bool), np.dtype(np.uint32)


class Undefined(Exception):
    """The kernel races or indexes out of range, which only a step of reduction can bring about."""


def type_name(type):
    return {"int32": "int", "uint32": "uint", "bool": "bool"}.get(type.name, f"{type.name}_t")


@dataclass(eq=False)
class Variable:
    """A scalar, or `length` elements, in "private", "shared" or "buffer" space. `uniform` is within a workgroup."""

    name: str
    type: np.dtype
    length: int | None = None
    space: str = "private"
    uniform: bool = False
    vector: bool = False
    qualifier: str = ""

    @property
    def type_text(self):
        if self.vector:
            return f"{self.type.kind}{8 * self.type.itemsize}vec{self.length}"
        return type_name(self.type) + (f"[{self.length}]" if self.length else "")

    def __str__(self):
        return f"{self.qualifier} {self.type_text} {self.name}".lstrip()


class State:
    """The memory of a dispatch. A variable is a matrix with a row for each invocation or workgroup, or just one."""

    def __init__(self, program, subgroup_size):
        self.program, self.subgroup_size = program, subgroup_size
        size = prod(program.size)
        self.count = size * prod(program.groups)
        self.group, self.index = np.divmod(np.arange(self.count), size)
        self.lane = self.index % subgroup_size
        self.subgroup = self.group * -(-size // subgroup_size) + self.index // subgroup_size
        self.rows = {"private": np.arange(self.count), "shared": self.group, "buffer": np.zeros(self.count, int)}
        self.memory = {}
        self.jumps = {"break": [], "continue": []}

    def __getitem__(self, variable):
        if variable not in self.memory:
            shape = self.rows[variable.space][-1] + 1, variable.length or 1
            self.memory[variable] = np.zeros(shape, variable.type)
        return self.memory[variable]


@dataclass(eq=False)
class Expression:
    """`template` and `function` take the operands."""

    type: np.dtype
    template: str
    function: Callable
    operands: list = field(default_factory=list)

    def __str__(self):
        return self.template.format(*self.operands)

    def value(self, state, mask):
        result = self.function(state, *(operand.value(state, mask) for operand in self.operands))
        return np.broadcast_to(np.asarray(result).astype(self.type), state.count)


def literal(type, number):
    value = np.array(number % 2**64, np.uint64).astype(type)
    if type == BOOL:
        text = str(value).lower()
    elif type.itemsize < 4 or value < 0:
        text = f"{type_name(type)}({value.astype(f'u{max(4, type.itemsize)}')}u{'l' * (type.itemsize == 8)})"
    else:
        text = f"{value}{'u' * (type.kind == 'u')}{'l' * (type.itemsize == 8)}"
    return Expression(type, text, lambda _: value)


@dataclass(eq=False)
class Cell:
    """A scalar variable, or the element at `operands[0]`. A `guarded` read tests the index first."""

    variable: Variable
    operands: list = field(default_factory=list)
    guarded: bool = False

    @property
    def type(self):
        return self.variable.type

    def __str__(self):
        text = self.variable.name + "".join(f"[{index}]" for index in self.operands)
        if self.guarded:
            return f"({self.operands[0]} < {self.variable.length}u ? {text} : {literal(self.type, 0)})"
        return text

    def locate(self, state, mask):
        columns = self.operands[0].value(state, mask) if self.operands else np.zeros(state.count, int)
        inside = columns < (self.variable.length or 1)
        if not self.guarded and (mask & ~inside).any():
            raise Undefined(str(self))
        mask = mask & inside
        return mask, (state.rows[self.variable.space][mask], columns[mask])

    def value(self, state, mask):
        mask, places = self.locate(state, mask)
        result = np.zeros(state.count, self.type)
        result[mask] = state[self.variable][places]
        return result

    def store(self, state, mask, values):
        rows, columns = self.locate(state, mask)[1]
        if len(np.unique(rows * (self.variable.length or 1) + columns)) < len(rows):
            raise Undefined(f"a race on {self}")
        state[self.variable][rows, columns] = values[mask]


# A statement has `operands` and `blocks`, which reduction may shrink. `run` returns the mask of those who go on.


def run_block(block, state, mask):
    for statement in block:
        if not mask.any():
            break
        mask = statement.run(state, mask)
    return mask


def lines(block):
    return "".join(indent(str(statement), "    ") + "\n" for statement in block)


@dataclass(eq=False)
class Action:
    """Prints as `template` of the operands, then the `places`. Runs as `function(state, mask, *operands' values)`."""

    template: str
    function: Callable
    operands: list = field(default_factory=list)
    places: tuple = ()
    blocks = ()

    def __str__(self):
        return self.template.format(*self.operands, *self.places)

    def run(self, state, mask):
        self.function(state, mask, *(operand.value(state, mask) for operand in self.operands))
        return mask


def assign(cell, value):
    return Action("{1} = {0};", cell.store, [value], (cell,))


@dataclass(eq=False)
class Jump:
    """`break`, `continue` or `return`, the last with an operand if there is a variable for the `result`."""

    word: str
    operands: list = field(default_factory=list)
    result: Variable | None = None
    blocks = ()

    def __str__(self):
        return " ".join([self.word, *map(str, self.operands)]) + ";"

    def run(self, state, mask):
        if self.result:
            Cell(self.result).store(state, mask, self.operands[0].value(state, mask))
        if self.word != "return":
            state.jumps[self.word][-1] |= mask
        return np.zeros_like(mask)


def catching(word, state, run):
    """The mask that `run` returns, and that of those who left it by `word`."""
    state.jumps[word].append(np.zeros(state.count, bool))
    return run() | state.jumps[word].pop()


@dataclass(eq=False)
class If:
    operands: list
    blocks: list

    def __str__(self):
        then, otherwise = map(lines, self.blocks)
        return f"if ({self.operands[0]}) {{\n{then}}}" + f" else {{\n{otherwise}}}" * bool(otherwise)

    def run(self, state, mask):
        taken = self.operands[0].value(state, mask)
        return run_block(self.blocks[0], state, mask & taken) | run_block(self.blocks[1], state, mask & ~taken)


@dataclass(eq=False)
class Switch:
    """Each block has a list of labels, where None is `default`. A block that does not end in a jump falls through."""

    operands: list
    labels: list
    blocks: list

    def __str__(self):
        heads = [" ".join("default:" if n is None else f"case {n}u:" for n in labels) for labels in self.labels]
        cases = "".join(f"{head}\n{lines(block)}" for head, block in zip(heads, self.blocks, strict=True))
        return f"switch ({self.operands[0]}) {{\n{cases}    break;\n}}"

    def run(self, state, mask):
        selector = self.operands[0].value(state, mask)
        every = [label for labels in self.labels for label in labels]
        unlisted = mask & ~np.isin(selector, [label for label in every if label is not None])

        def cases():
            falling = np.zeros_like(mask)
            for labels, block in zip(self.labels, self.blocks, strict=True):
                for label in labels:
                    falling = falling | (unlisted if label is None else mask & (selector == label))
                falling = run_block(block, state, falling)
            return falling

        return catching("break", state, cases) | (unlisted & (None not in every))


@dataclass(eq=False)
class Loop:
    """The counter runs from `operands[0]` to `operands[1] % limit`, which is evaluated again at each test."""

    form: str
    counter: Variable
    limit: int
    step: int
    operands: list
    blocks: list

    def __str__(self):
        start, body = f"{self.counter} = {self.operands[0]};", lines(self.blocks[0])
        name, end = self.counter.name, f"{self.operands[1]} % {self.limit}u"
        step = f"{name} += {self.step}u"
        return {
            "for": f"for ({start} {name} < {end}; {step}) {{\n{body}}}",
            "do": f"{start}\ndo {{\n{body}}} while (({step}) < {end});",
            "while": f"{start}\nwhile (true) {{\n    if ({name} >= {end}) break;\n    {step};\n{body}}}",
        }[self.form]

    def run(self, state, mask):
        counter = Cell(self.counter)
        counter.store(state, mask, self.operands[0].value(state, mask))

        def test(mask):
            more = counter.value(state, mask) < self.operands[1].value(state, mask) % self.limit
            state.jumps["break"][-1] |= mask & ~more
            return mask & more

        def step(mask):
            counter.store(state, mask, counter.value(state, mask) + self.step)
            return mask

        def body(mask):
            return catching("continue", state, lambda: run_block(self.blocks[0], state, mask))

        def iterate():
            active = mask
            while active.any():
                for part in {"for": (test, body, step), "do": (body, step, test), "while": (test, step, body)}[
                    self.form
                ]:
                    active = part(active)
            return active

        return catching("break", state, iterate)


@dataclass(eq=False)
class Phase:
    """A block between barriers, in which one shared array is written."""

    blocks: list
    operands = ()

    def __str__(self):
        return f"barrier();\n{{\n{lines(self.blocks[0])}}}\nbarrier();"

    def run(self, state, mask):
        return run_block(self.blocks[0], state, mask)


def initialization(variable, values):
    """A declaration that repeats `values` until the variable is full."""
    picks = [i % len(values) for i in range(variable.length or 1)]
    items = ", ".join(f"{{{i}}}" for i in picks)
    text = f"{variable.type_text}({items})" if variable.length else items

    def run(state, mask, *columns):
        state[variable][mask] = np.stack(columns, axis=1)[mask][:, picks]

    return Action(f"{variable.name if variable.qualifier else variable} = {text};", run, values)


def mentioned(name, text):
    return re.search(rf"\b{name}\b", text)


@dataclass(eq=False)
class Function:
    """`setup` gives each variable its first value, and is printed only for those that are used."""

    name: str
    parameters: list
    result: Variable | None
    setup: dict
    blocks: list
    ending: list
    converged: bool = False
    operands = ()

    def __str__(self):
        body = lines(self.blocks[0] + self.ending)
        for variable, statement in reversed(self.setup.items()):
            if variable.qualifier or mentioned(variable.name, body):
                body = lines([statement]) + body
        head = f"{self.result.type_text if self.result else 'void'} {self.name}({', '.join(map(str, self.parameters))})"
        return f"{head}{' [[maximally_reconverges]]' * (self.name == 'main')} {{\n{body}}}\n"

    def run(self, state, mask):
        run_block([*self.setup.values(), *self.blocks[0], *self.ending], state, mask)


def call(function, values, references, result):
    """`values` go to the first parameters. The variables in `references` are copied in and out of the others."""
    by_value, by_reference = function.parameters[: len(values)], function.parameters[len(values) :]

    def run(state, mask, *arguments):
        for parameter, argument in zip(by_value, arguments, strict=True):
            Cell(parameter).store(state, mask, argument)
        for parameter, variable in zip(by_reference, references, strict=True):
            state[parameter][mask] = state[variable][mask]
        function.run(state, mask)
        for parameter, variable in zip(by_reference, references, strict=True):
            state[variable][mask] = state[parameter][mask]
        if result:
            state[result][mask] = state[function.result][mask]

    arguments = [f"{{{i}}}" for i in range(len(values))] + [variable.name for variable in references]
    return Action(f"{result.name + ' = ' if result else ''}{function.name}({', '.join(arguments)});", run, values)


EXTENSIONS = [
    *(f"GL_KHR_shader_subgroup_{name}" for name in ("vote", "ballot", "arithmetic", "shuffle", "shuffle_relative")),
    *(f"GL_KHR_shader_subgroup_{name}" for name in ("clustered", "quad", "rotate")),
    *(f"GL_EXT_shader_subgroup_extended_types_int{width}" for width in (8, 16, 64)),
    "GL_EXT_shader_explicit_arithmetic_types",
    "GL_EXT_shader_atomic_int64",
    "GL_EXT_maximal_reconvergence",
]


@dataclass(eq=False)
class Program:
    """The last function is `main`. A buffer's binding is its position in `buffers`."""

    seed: int
    size: tuple
    groups: tuple
    push: np.ndarray
    buffers: list
    globals: list
    functions: list

    def source(self):
        code = ""
        for function in reversed(self.functions):
            if not code or mentioned(function.name, code):
                code = f"\n{function}{code}"
        declarations = {
            "push": f"layout(push_constant) uniform Push {{ uint push[{len(self.push)}]; }};",
            **{
                v.name: f"layout(binding = {i}) buffer B{i} {{ {type_name(v.type)} {v.name}[]; }};"
                for i, v in enumerate(self.buffers)
            },
            **{v.name: f"{'shared ' * (v.space == 'shared')}{v.type_text} {v.name};" for v in self.globals},
        }
        head = [
            "#version 460",
            *(f"#extension {name} : require" for name in EXTENSIONS),
            "layout(local_size_x = {}, local_size_y = {}, local_size_z = {}) in;".format(*self.size),
            *(text for name, text in declarations.items() if mentioned(name, code)),
        ]
        return "\n".join(head) + "\n" + code

    def inputs(self):
        random = np.random.default_rng(self.seed)
        return {
            i: np.frombuffer(random.bytes(v.length * v.type.itemsize), v.type).copy()
            for i, v in enumerate(self.buffers)
        }

    def expected(self, subgroup_size):
        """The buffers after the dispatch."""
        state, buffers = State(self, subgroup_size), self.inputs()
        state.memory = {variable: buffers[i][None] for i, variable in enumerate(self.buffers)}
        with np.errstate(all="ignore"):
            self.functions[-1].run(state, np.ones(state.count, bool))
        return buffers
