"""Builds typed expressions: loads, conversions and operations, folded where their operands are constant."""

from __future__ import annotations

from functools import lru_cache

from spirula.front.wgsl import conditions, evaluate, signatures, tree, types
from spirula.front.wgsl.problems import error, note
from spirula.front.wgsl.tree import Constant, Expression

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from spirula.front.wgsl.resolve.context import Context
    from spirula.front.wgsl.types import Type
    from spirula.support.errors import Span

MAX_VALUE_SCALARS = 1 << 18
_LEFT_TO_RUN_TIME_BY_NAGA = ("/", "%", "clamp", "smoothstep", "quadBroadcast")

_match = lru_cache(maxsize=4096)(signatures.match)


def loaded(context: Context, expression: Expression) -> Expression:
    """The load rule."""
    t = expression.type
    if t is types.VOID:
        raise error(expression.at, "this function returns no value")
    if not isinstance(t, types.Reference):
        return expression
    if not t.target.constructible and not isinstance(t.target, types.Handle):
        advice = "use atomicLoad" if isinstance(t.target, types.Atomic) else "use its parts, or take its address"
        raise error(expression.at, f"{t.target} cannot be read as a value; {advice}")
    context.note_read(expression)
    load = tree.Load(expression.at, t.target, (expression,))
    load.harmless &= t.space not in ("storage", "workgroup")
    return load


def folded(context: Context, at: Span, t: Type, compute: Callable[[], tree.Value]) -> Constant:
    if t.scalars > MAX_VALUE_SCALARS:
        raise error(at, f"a constant of type {t} has more than the limit of {MAX_VALUE_SCALARS:,} components")
    try:
        return Constant(at, t, compute() if context.evaluating else evaluate.zero(t))
    except evaluate.Unrepresentable as failure:
        raise error(at, str(failure)) from None


def converted(context: Context, value: Expression, target: Type) -> Expression:
    """A conversion, automatic or not, between types of the same shape."""
    if value.type == target:
        return value
    if not isinstance(value, Constant):
        return tree.Operation(value.at, target, "convert", (value,))
    key = id(value.value), target
    if key in context.tables:
        return Constant(value.at, target, context.tables[key][1])
    result = folded(context, value.at, target, lambda: evaluate.convert(value.value, value.type, target, context.naga))
    if isinstance(target, types.Array) and context.evaluating:
        context.tables[key] = value.value, result.value
    return result


def coerced(context: Context, value: Expression, target: Type, what: str) -> Expression:
    if not types.converts(value.type, target):
        raise error(value.at, f"{what} must be {target}, not {value.type}")
    return converted(context, value, target)


def concretized(context: Context, value: Expression) -> Expression:
    return converted(context, value, types.concrete(value.type))


def integer(context: Context, value: Expression, what: str) -> Expression:
    """An i32 or a u32; in wgpu's dialect, of any width."""
    if not isinstance(value.type, types.Scalar) or not value.type.is_integer:
        raise error(value.at, f"{what} must be an integer, not {value.type}")
    return concretized(context, value)


def known_integer(value: Expression) -> int | None:
    return value.value if isinstance(value, Constant) and isinstance(value.value, int) else None


def constant_integer(context: Context, value: Expression, what: str, least: int) -> int:
    number = known_integer(integer(context, value, what))
    if number is None:
        raise error(value.at, f"{what} must be a constant expression")
    if number < least:
        raise error(value.at, f"{what} must be at least {least}, not {number}")
    return number


def require(context: Context, at: Span, rule: str, subject: str, *operands: Expression | int) -> None:
    """Tests one of `conditions` on the operands that are constant, and has the pipeline test it on the overrides."""
    if not context.evaluating:
        return
    if objection := conditions.objection(rule, subject, [known(operand) for operand in operands]):
        raise error(at, objection)
    if any(isinstance(operand, Expression) and operand.stage == tree.OVERRIDE for operand in operands):
        defer(context, at, rule, subject, *operands)


def defer(context: Context, at: Span, rule: str, subject: str, *operands: Expression | int) -> None:
    given = [Constant(at, types.U32, operand) if isinstance(operand, int) else operand for operand in operands]
    context.deferred.append(tree.Condition(at, types.VOID, rule, subject, given))


def known(operand: Expression | int) -> tree.Value | None:
    if isinstance(operand, Constant):
        return operand.value
    return operand if isinstance(operand, int) else None


def count_of(at: Span, t: types.Sequential | types.Buffer) -> Expression | int:
    """The length as an operand of a condition."""
    return t.count or tree.override_of(t) or Expression(at, types.U32, (), tree.RUNTIME)


def listed(arguments: Sequence[Expression]) -> str:
    names = [argument.type.name for argument in arguments[:8]]
    return ", ".join([*names, "..."] if len(arguments) > 8 else names)


def operation(context: Context, at: Span, name: str, arguments: Sequence[Expression]) -> Expression:
    """An operator or a built-in function that has signatures."""
    constant = name in signatures.FOLDABLE and all(isinstance(argument, Constant) for argument in arguments)
    found = _match(name, tuple(argument.type for argument in arguments), constant)
    if found is None:
        shown = name if name.isidentifier() and name != "neg" else f"operator {name.replace('neg', '-')}"
        failure = note(at, "it takes " + "\n            or ".join(signatures.candidates(name)))
        failure.excerpt = ""
        raise error(at, f"no {shown} takes ({listed(arguments)})", failure)
    *parameters, result = found
    operands = [converted(context, argument, t) for argument, t in zip(arguments, parameters, strict=True)]
    if name in conditions.RULES and not (context.naga and name in _LEFT_TO_RUN_TIME_BY_NAGA):
        require(context, at, name, types.scalar_of(parameters[0]).name, *operands)
    if constant:
        given = [operand.value for operand in operands if isinstance(operand, Constant)]
        return folded(context, at, result, lambda: evaluate.apply(name, parameters, result, given))
    if name in signatures.FOLDABLE:
        return tree.Operation(at, result, name, operands)
    return effect(at, result, name, operands)


def effect(at: Span, result: Type, name: str, operands: Sequence[Expression]) -> tree.Operation:
    """A built-in function that only has a meaning at run time."""
    call = tree.Operation(at, result, name, operands, tree.RUNTIME)
    call.harmless = False
    return call


def collective(context: Context, call: Expression, rule: str | None) -> Expression:
    """Gives a call its uniformity requirement. One without a rule cannot be filtered."""
    assert isinstance(call, tree.Operation)
    if context.naga:  # wgpu enforces none, but a barrier that only some reach is still a bug
        call.severity = "off" if rule or call.name == "subgroupBarrier" else "warning"
    else:
        call.severity = context.severity(rule) if rule else "error"
    context.program.collective |= call.severity != "off"
    return call


def access(at: Span, base: Expression, index: Expression) -> Expression:
    """A part of a value or of a reference. The index is known to fit."""
    view = base.type if isinstance(base.type, types.View) else None
    position = known_integer(index)
    t = types.part_type(view.target if view else base.type, position or 0)
    if isinstance(base, Constant) and position is not None:
        assert isinstance(base.value, tuple)
        return Constant(at, t, base.value[position])
    part = tree.Access(at, types.Reference(view.space, t, view.access) if view else t, (base, index))
    part.root = base.root
    part.harmless &= position is not None
    return part


def part(at: Span, base: Expression, position: int) -> Expression:
    return access(at, base, Constant(at, types.U32, position))


def use(at: Span, symbol: tree.Symbol) -> Expression:
    expression = tree.Use(at, symbol)
    if isinstance(symbol.type, types.View):
        expression.root = symbol.root
    return expression
