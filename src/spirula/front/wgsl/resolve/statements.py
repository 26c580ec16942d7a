"""Checks a function's body and builds its statements.

An error costs only its own statement, or its own condition. Compound assignments, increments and assignments to
swizzles become plain ones here.
"""

from __future__ import annotations

from spirula.front.wgsl import signatures, syntax, tree, types
from spirula.front.wgsl.lexer import Token
from spirula.front.wgsl.problems import error, note
from spirula.front.wgsl.resolve import attributes, calls, expressions, named_values, values
from spirula.front.wgsl.resolve.context import FRAGMENT
from spirula.front.wgsl.tree import BREAK, CONTINUE, NEXT, RETURN, Expression
from spirula.spirv.limits import MAX_SWITCH_CASES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from spirula.front.wgsl.resolve.context import Context
    from spirula.support.errors import Span


class Body:
    def __init__(self, context: Context, function: tree.Function) -> None:
        self._context = context
        self._function = function
        self._enclosing: list[str] = []  # "loop", "switch" and "continuing", the innermost last
        self._first_continue: Token | None = None  # of the innermost loop

    def block(self, node: syntax.Block) -> tree.Block:
        self._filter(node.attributes)
        block = self._sequence(node.at, node.statements)
        self._context.filters.pop()
        return block

    def _filter(self, given: Sequence[syntax.Attribute]) -> None:
        """Opens the range of a statement's diagnostic filters. The caller closes it."""
        self._context.filters.append({})
        with self._context.report:
            attributes.checked(given, ("diagnostic",), "a statement")
            self._context.filters[-1] = attributes.filters(self._context, given)

    def _sequence(self, at: Span, nodes: Sequence[syntax.Statement]) -> tree.Block:
        statements: list[tree.Statement] = []
        for node in nodes:
            with self._context.report:
                statements += self._statement(node)
        return tree.Block(at, statements)

    def _statement(self, node: syntax.Statement) -> list[tree.Statement]:
        if isinstance(node, syntax.Block):
            return [self.block(node)]
        if isinstance(node, syntax.If | syntax.Switch | syntax.Loop):
            return self._branching(node)
        attributes.checked(node.attributes, (), "this statement")
        if isinstance(node, syntax.Value):
            return self._declaration(node)
        if isinstance(node, syntax.Assignment):
            return self._assignment(node)
        match node.at.kind:
            case "const_assert" if isinstance(node, syntax.Simple):
                named_values.const_assert(self._context, node)
                return []
            case "return" if isinstance(node, syntax.Simple):
                return [self._return(node)]
            case "break" if isinstance(node, syntax.Simple):
                raise error(node.at, "'break if' must be the last statement of a continuing block")
            case "break" | "continue":
                return [self._jump(node.at)]
            case "discard":
                self._context.confine(FRAGMENT, node.at, "discard")
                return []
        assert isinstance(node, syntax.Simple) and node.value
        call = expressions.expression(self._context, node.value)
        name = call.name if isinstance(call, tree.Operation) else ""
        optional = name in calls.ATOMICS or (self._context.naga and name in signatures.SUBGROUP)
        if call.function.must_use if isinstance(call, tree.Call) else call.type is not types.VOID and not optional:
            raise error(node.at, f"the result of '{node.at.text}' must be used; to drop it, write '_ = ...'")
        return [tree.Assign(node.at, None, call)]

    def _declaration(self, node: syntax.Value) -> list[tree.Statement]:
        if node.keyword == "const":
            self._context.locals[node] = named_values.constant(self._context, node)
            return []
        declare = named_values.let if node.keyword == "let" else named_values.variable
        symbol = self._context.locals[node] = declare(self._context, node)
        return [tree.Declare(symbol)]

    def _return(self, node: syntax.Simple) -> tree.Jump:
        if "continuing" in self._enclosing:
            raise error(node.at, "'return' is not allowed in a continuing block")
        result, name = self._function.result, self._function.name
        if (node.value is None) != (result is types.VOID):
            raise error(node.at, f"'{name}' returns {result}")
        if node.value is None:
            return tree.Jump(node.at, RETURN)
        value = expressions.value(self._context, node.value)
        return tree.Jump(node.at, RETURN, values.coerced(self._context, value, result, f"the result of '{name}'"))

    def _jump(self, at: Token) -> tree.Jump:
        targets = [kind for kind in self._enclosing if kind != "switch" or at.kind == "break"]
        if not targets:
            places = "a loop or a switch" if at.kind == "break" else "a loop"
            raise error(at, f"'{at.text}' must be inside {places}")
        if targets[-1] == "continuing":
            advice = "; use 'break if'" if at.kind == "break" else ""
            raise error(at, f"'{at.text}' is not allowed in a continuing block{advice}")
        if at.kind == "continue":
            self._first_continue = self._first_continue or at
        return tree.Jump(at, BREAK if at.kind == "break" else CONTINUE)

    # Assignments

    def _assignment(self, node: syntax.Assignment) -> list[tree.Statement]:
        context, at = self._context, node.at
        if node.target is None:
            assert node.value
            dropped = expressions.value(context, node.value)
            return [] if isinstance(dropped, tree.Constant) else [tree.Assign(at, None, dropped)]
        target, components = self._target(node.target)
        assert isinstance(target.type, types.Reference)
        steps: list[tree.Statement] = []
        if (at.kind != "=" or components) and not isinstance(target, tree.Use):
            target = _once(target, steps)
        assert isinstance(target.type, types.Reference)
        t = types.shaped(types.scalar_of(target.type.target), len(components)) if components else target.type.target
        if node.value is None and not (isinstance(t, types.Scalar) and t.is_integer):
            raise error(at, f"'{at.text}' needs an i32 or a u32, not {t}")
        value = expressions.value(context, node.value) if node.value else tree.Constant(at, t, 1)
        if at.kind != "=":
            old = values.loaded(context, target)
            left = tree.Swizzle(at, t, old, components) if components else old
            value = expressions.binary(context, at, at.kind[:-1], left, value)
        if not types.converts(value.type, t):
            raise error(at, f"cannot assign {value.type} to {t}")
        value = values.converted(context, value, t)
        context.note_write(target)
        if not components:
            return [*steps, tree.Assign(at, target, value)]
        value = _once(value, steps)
        for position, component in enumerate(components):
            piece = values.part(at, value, position) if len(components) > 1 else value
            steps.append(tree.Assign(at, values.part(at, target, component), piece))
        return steps

    def _target(self, node: syntax.Expression) -> tuple[Expression, Sequence[int]]:
        """The reference on the left of an assignment, and the components that a swizzle picks from it."""
        target, components = expressions.expression(self._context, node), []
        swizzle, *index = target.operands if isinstance(target, tree.Access) else [target]
        if isinstance(swizzle, tree.Swizzle) and isinstance(swizzle.operands[0], tree.Load):
            components, target = list(swizzle.components), swizzle.operands[0].operands[0]
            if len(set(components)) < len(components):
                raise error(node.at, "a swizzle that is assigned to must not repeat a component")
            if index:  # v.zyx[i] is v[vec3(2, 1, 0)[i]]
                order = tree.Constant(node.at, types.Vector(types.U32, len(components)), tuple(components))
                components, target = [], values.access(node.at, target, values.access(node.at, order, index[0]))
        t = target.type
        if isinstance(t, types.Pointer):
            raise error(node.at, "cannot assign to a pointer; use '*' to assign to what it points to")
        if not isinstance(t, types.Reference):
            raise error(node.at, "cannot assign to a value; only a 'var' can change")
        if t.access == "read":
            advice = "; declare it as var<storage, read_write>" if t.space == "storage" else ""
            raise error(node.at, f"cannot assign to '{target.root}', which is read-only{advice}")
        if not t.target.constructible:
            advice = "; use atomicStore" if isinstance(t.target, types.Atomic) else ""
            raise error(node.at, f"cannot assign to {t.target}{advice}")
        return target, components

    # Control flow

    def _branching(self, node: syntax.If | syntax.Switch | syntax.Loop) -> list[tree.Statement]:
        context = self._context
        self._filter(node.attributes)
        initializer = node.initializer if isinstance(node, syntax.Loop) else None
        before = self._sequence(node.at, [initializer] if initializer else [])
        outer, context.assigned, failures = context.assigned, {}, context.report.failures
        statement: tree.Branching
        if isinstance(node, syntax.If):
            clauses = [(self._condition(condition), self.block(block)) for condition, block in node.clauses]
            statement = tree.If(node.at, clauses, self.block(node.otherwise or syntax.Block(node.at, (), node.at)))
        else:
            statement = self._switch(node) if isinstance(node, syntax.Switch) else self._loop(node)
        statement.assigned = [symbol for symbol in context.assigned if symbol.at.start < node.at.start]
        statement.assigned += [step.symbol for step in before.statements if isinstance(step, tree.Declare)]
        outer.update(dict.fromkeys(statement.assigned))
        context.assigned = outer
        context.filters.pop()
        if not statement.behavior and not context.naga and context.report.failures == failures:
            raise error(node.at, "this loop never ends: it has no 'break' or 'return' that can be reached")
        return [*before.statements, statement]

    def _condition(self, node: syntax.Expression) -> Expression:
        condition: Expression = tree.Constant(node.at, types.BOOL, False)
        with self._context.report:
            condition = values.coerced(self._context, expressions.value(self._context, node), types.BOOL, "a condition")
        return condition

    def _switch(self, node: syntax.Switch) -> tree.Switch:
        value: Expression = tree.Constant(node.at, types.I32, 0)
        selectors: list[list[int | None]] = [[] for _ in node.cases]
        with self._context.report:
            value, selectors = self._selectors(node)
        self._filter(node.body_attributes)
        self._enclosing.append("switch")
        blocks = [self.block(block) for _, block in node.cases]
        self._enclosing.pop()
        self._context.filters.pop()
        return tree.Switch(node.at, value, list(zip(selectors, blocks, strict=True)))

    def _selectors(self, node: syntax.Switch) -> tuple[Expression, list[list[int | None]]]:
        context = self._context
        value = expressions.value(context, node.value)
        cases = [[s if isinstance(s, Token) else expressions.value(context, s) for s in case] for case, _ in node.cases]
        numbers = [selector for case in cases for selector in case if isinstance(selector, Expression)]
        if len(numbers) > MAX_SWITCH_CASES:
            raise error(node.at, f"the switch has more than the limit of {MAX_SWITCH_CASES:,} case values")
        first = next((number for number in (value, *numbers) if number.type is not types.ABSTRACT_INT), value)
        t = values.integer(context, first, "the value of a switch or a case").type
        if t not in (types.I32, types.U32):
            raise error(first.at, f"the value of a switch or a case must be i32 or u32, not {t}")
        seen: dict[int | None, Span] = {}

        def read(selector: Token | Expression) -> int | None:
            at, number = selector if isinstance(selector, Token) else selector.at, None
            if isinstance(selector, Expression):
                case = values.coerced(context, selector, t, "a case value")
                number = values.constant_integer(context, case, "a case value", types.I32.lowest)
            if number in seen:
                which = "default" if number is None else f"case {number}"
                raise error(at, f"the switch has '{which}' twice", note(seen[number], "the first is here"))
            seen[number] = at
            return number

        selectors = [[read(selector) for selector in case] for case in cases]
        if None not in seen:
            raise error(node.at, "a switch needs a 'default'")
        return values.converted(context, value, t), selectors

    def _loop(self, node: syntax.Loop) -> tree.Loop:
        context = self._context
        condition = self._condition(node.condition) if node.condition else None
        outer_continue, self._first_continue = self._first_continue, None
        self._enclosing.append("loop")
        self._filter(node.body.attributes if node.at.kind == "loop" else ())  # they cover the continuing block too
        body = self._sequence(node.at, node.body.statements) if node.at.kind == "loop" else self.block(node.body)
        if jump := self._first_continue:
            later = (s for s in node.body.statements if isinstance(s, syntax.Value) and s.at.start > jump.start)
            context.bypassed.update(dict.fromkeys(later, jump))
        self._enclosing[-1] = "continuing"
        self._filter(node.continuing.attributes if node.continuing else ())
        steps = list(node.continuing.statements) if node.continuing else []
        last = steps[-1] if steps else None
        until = last.value if isinstance(last, syntax.Simple) and last.at.kind == "break" else None
        continuing = self._sequence(node.at, steps[:-1] if until else steps)
        loop = tree.Loop(node.at, condition, body, continuing, self._condition(until) if until else None)
        del context.filters[-2:]
        self._enclosing.pop()
        self._first_continue = outer_continue
        return loop


def _once(expression: Expression, steps: list[tree.Statement]) -> Expression:
    """Evaluates an expression into a nameless `let`, so that it can be used several times."""
    symbol = tree.Symbol("", expression.at, "let", expression.type, expression)
    steps.append(tree.Declare(symbol))
    return values.use(expression.at, symbol)


def resolve_body(context: Context, function: tree.Function, node: syntax.Block) -> None:
    failures = context.report.failures
    function.body = Body(context, function).block(node)
    if function.result is not types.VOID and function.body.behavior & NEXT and context.report.failures == failures:
        raise error(node.end, f"'{function.name}' can reach its end without returning {function.result}")
