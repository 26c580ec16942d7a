"""Gives each expression its meaning: a value, a type or an enumerant."""

from __future__ import annotations

from spirula.front.diagnostics import suggestion
from spirula.front.wgsl import evaluate, syntax, textures, tree, types
from spirula.front.wgsl.lexer import FLOAT, INTEGER
from spirula.front.wgsl.problems import already_reported, error, note
from spirula.front.wgsl.resolve import calls, constructors, cooperative_matrices, predeclared, values
from spirula.front.wgsl.tree import Constant, Expression

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from spirula.front.wgsl.lexer import Token
    from spirula.front.wgsl.resolve.context import Context, Meaning
    from spirula.front.wgsl.resolve.predeclared import Argument

_INFERRED = {*predeclared.VECTORS, *predeclared.MATRICES, "array"}
_SUFFIXES = {
    "i": types.I32,
    "u": types.U32,
    "f": types.F32,
    "h": types.F16,
    "li": types.I64,
    "lu": types.U64,
    "lf": types.F64,
}
_MAX_SUGGESTED_NAMES = 2000


def value(context: Context, node: syntax.Expression) -> Expression:
    mark = len(context.deferred)
    return _noted(context, mark, values.loaded(context, expression(context, node)))


def _noted(context: Context, mark: int, result: Expression) -> Expression:
    """The pipeline evaluates an override expression whole, which covers all that was deferred within it."""
    if result.stage == tree.OVERRIDE and context.evaluating:
        context.deferred[mark:] = [result]
    return result


def type_named(context: Context, node: syntax.Name) -> types.Type:
    t = _name(context, node)
    if not isinstance(t, types.Type):
        raise error(node.at, f"'{node.at.text}' is not a type")
    if t in (types.I8, types.U8):
        raise error(node.at, f"{t} can only be the component of a subgroup matrix")
    return t


def template(context: Context, nodes: Sequence[syntax.Expression]) -> list[Argument]:
    evaluating, context.evaluating = context.evaluating, True  # a skipped operand still needs its types
    try:
        found = [_name(context, n) if isinstance(n, syntax.Name) else expression(context, n) for n in nodes]
    finally:
        context.evaluating = evaluating
    return [values.loaded(context, argument) if isinstance(argument, Expression) else argument for argument in found]


def expression(context: Context, node: syntax.Expression) -> Expression:
    """A value, or a reference that has not been loaded."""
    if isinstance(node, syntax.Name):
        meaning = _name(context, node)
        if not isinstance(meaning, Expression):
            raise error(node.at, f"'{node.at.text}' is not a value")
        return meaning
    if isinstance(node, syntax.Binary):
        if node.at.kind == "[":
            return _index(context, node)
        left = value(context, node.left)
        if node.at.kind in ("&&", "||"):
            return _short_circuit(context, node, left)
        return binary(context, node.at, node.at.kind, left, value(context, node.right))
    if isinstance(node, syntax.Member):
        return _member(context, node)
    if isinstance(node, syntax.Call):
        return _call(context, node)
    if isinstance(node, syntax.Unary):
        return _unary(context, node)
    return _literal(context, node.at)


def binary(context: Context, at: Token, name: str, left: Expression, right: Expression) -> Expression:
    on_matrices = cooperative_matrices.operator(context, at, name, left, right) if context.naga else None
    return on_matrices or values.operation(context, at, name, (left, right))


def _declared(context: Context, node: syntax.Name) -> Meaning | None:
    """What the file declares under this name, if anything."""
    name = node.at.text
    if node.local is None and name not in context.globals:
        return None
    meaning = context.locals.get(node.local) if node.local else context.globals[name]
    if meaning is None:
        raise already_reported()
    if node.template:
        raise error(node.at, f"'{name}' takes no template arguments")
    if node.local is None:
        context.uses.update(context.alias_uses.get(name, ()))
    elif node.local in context.bypassed:
        message = f"this 'continue' skips the declaration of '{name}', which the continuing block uses"
        raise error(context.bypassed[node.local], message, note(node.at, f"'{name}' is used here"))
    return meaning


def _name(context: Context, node: syntax.Name) -> Argument:
    at, name, meaning = node.at, node.at.text, _declared(context, node)
    if isinstance(meaning, tree.Symbol):
        if node.local is None:
            if meaning.keyword == "var" and not context.function:
                raise error(at, f"the variable '{name}' cannot be used at module scope")
            context.uses.setdefault(meaning, at)
        return values.use(at, meaning)
    if isinstance(meaning, Constant):
        return Constant(at, meaning.type, meaning.value)
    if isinstance(meaning, types.Type):
        return meaning
    if not meaning and name in predeclared.NAGA_NAMES:
        context.need_naga(at, f"'{name}'")
    if meaning or name in calls.BUILTINS:
        raise error(at, f"the function '{name}' must be called")
    if name in predeclared.TEMPLATE_COUNTS:
        return predeclared.instantiate(context, at, _type_template(context, node))
    if name in predeclared.ENUMERANTS and not node.template:
        return name
    raise error(at, f"'{name}' is not declared{suggestion(name, _known_names(context))}")


def _type_template(context: Context, node: syntax.Name) -> list[Argument]:
    """wgpu's roles and its access mode `atomic` are words that may also name a variable or a type."""
    last = node.template[-1] if node.template else None
    if isinstance(last, syntax.Name) and not last.template:
        is_role = node.at.text in cooperative_matrices.SIDES
        if is_role or (node.at.text in textures.STORAGE and last.at.text == "atomic"):
            return [*template(context, node.template[:-1]), last.at.text]
    return template(context, node.template)


def _known_names(context: Context) -> list[str]:
    declared = [*context.globals, *(local.at.text for local in context.locals)]
    hidden = set() if context.naga else predeclared.NAGA_NAMES | calls.NAGA_BUILTINS
    own = {*calls.BUILTINS, *predeclared.TEMPLATE_COUNTS, *predeclared.ENUMERANTS} - hidden
    return [*declared[-_MAX_SUGGESTED_NAMES:], *sorted(own)]


def _call(context: Context, node: syntax.Call) -> Expression:
    at, callee = node.at, _declared(context, node.callee)
    arguments = [value(context, argument) for argument in node.arguments]
    if isinstance(callee, tree.Function):
        return calls.user_call(context, at, callee, arguments)
    if callee is None and at.text in calls.BUILTINS:
        return calls.builtin(context, at, template(context, node.callee.template), arguments)
    if callee is None and at.text in _INFERRED and not node.callee.template:
        return constructors.construct_inferred(context, at, arguments)
    t = _name(context, node.callee)
    if not isinstance(t, types.Type):
        raise error(at, f"'{at.text}' is neither a function nor a type")
    return constructors.construct(context, at, t, arguments)


def _short_circuit(context: Context, node: syntax.Binary, left: Expression) -> Expression:
    evaluating, mark = context.evaluating, len(context.deferred)
    context.evaluating &= not (isinstance(left, Constant) and left.value is (node.at.kind == "||"))
    try:
        right = value(context, node.right)
    finally:
        context.evaluating = evaluating
    if left.stage == tree.OVERRIDE:  # it may skip the right operand, and the errors in it
        within = context.deferred[mark:]
        context.deferred[mark:] = [tree.Operation(node.at, types.BOOL, node.at.kind, (left, part)) for part in within]
    return values.operation(context, node.at, node.at.kind, (left, right))


def _unary(context: Context, node: syntax.Unary) -> Expression:
    at = node.at
    if at.kind not in ("&", "*"):
        return values.operation(context, at, "neg" if at.kind == "-" else at.kind, (value(context, node.operand),))
    operand = expression(context, node.operand)
    t = operand.type
    if at.kind == "*" and not isinstance(t, types.Pointer):
        raise error(at, f"'*' needs a pointer, not {t.target if isinstance(t, types.Reference) else t}")
    if at.kind == "&" and (not isinstance(t, types.Reference) or t.space == "handle"):
        raise error(at, "'&' needs a variable, or a part of one")
    if isinstance(t, types.View) and isinstance(t.target, types.BindingArray):
        raise error(at, "cannot take the address of a binding array")
    if isinstance(operand, tree.Access) and isinstance(_stored(operand.operands[0].type), types.Vector):
        raise error(at, "cannot take the address of a vector's component")
    assert isinstance(t, types.View)
    view = types.Pointer if at.kind == "&" else types.Reference
    result = tree.Retyped(at, view(t.space, t.target, t.access), (operand,))
    result.root = operand.root
    return result


def _stored(t: types.Type) -> types.Type:
    return t.target if isinstance(t, types.View) else t


def _index(context: Context, node: syntax.Binary) -> Expression:
    base = _noted(context, len(context.deferred), expression(context, node.left))
    index, t = values.integer(context, value(context, node.right), "an index"), _stored(base.type)
    if not isinstance(t, types.Sequential):
        raise error(node.at, f"{t} cannot be indexed")
    values.require(context, index.at, "index", t.name, index, values.count_of(index.at, t))
    position = values.known_integer(index)
    if position is None:
        base = whole = values.concretized(context, base)
        while isinstance(whole, tree.Access):
            whole = whole.operands[0]
        if isinstance(whole, tree.Use) and not isinstance(t, types.Vector):
            whole.symbol.indexed = True
    elif not context.evaluating and not 0 <= position < (t.count or position + 1):
        index = Constant(index.at, types.U32, 0)
    return values.access(node.at, base, index)


def _member(context: Context, node: syntax.Member) -> Expression:
    at, name, base = node.at, node.at.text, expression(context, node.base)
    t = _stored(base.type)
    if isinstance(t, types.Struct):
        if name not in t.indices:
            raise error(at, f"{t} has no member '{name}'{suggestion(name, t.indices)}")
        return values.part(at, base, t.indices[name])
    if not isinstance(t, types.Vector):
        raise error(at, f"{t} has no member '{name}'")
    letters = ("xyzw" if name[0] in "xyzw" else "rgba")[: t.count]
    components = [letters.find(letter) for letter in name]
    if -1 in components or len(components) > 4:
        raise error(at, f"'{name}' is no swizzle of {t}: use one to four of the letters {letters}")
    if isinstance(base, tree.Swizzle):
        picked, base = base.components, base.operands[0]
        components = [picked[component] for component in components]
    elif len(components) == 1:
        return values.part(at, base, components[0])
    result = types.shaped(t.element, len(components))
    if isinstance(base, Constant):
        assert isinstance(base.value, tuple)
        return Constant(at, result, tuple(base.value[component] for component in components))
    if isinstance(base.type, types.Pointer):
        pointer, base = base, tree.Retyped(at, types.Reference(base.type.space, t, base.type.access), (base,))
        base.root = pointer.root
    return tree.Swizzle(at, result, values.loaded(context, base), components)


def _literal(context: Context, at: Token) -> Constant:
    if at.text.endswith(("li", "lu", "lf")):
        context.need_naga(at, f"the suffix '{at.text[-2:]}'")
    if at.kind == INTEGER:
        return _integer(at)
    if at.kind == FLOAT:
        return _float(context, at)
    return Constant(at, types.BOOL, at.kind == "true")


def _integer(at: Token) -> Constant:
    digits = at.text.rstrip("liu")
    t = _SUFFIXES.get(at.text[len(digits) :], types.ABSTRACT_INT)
    hexadecimal = digits[1:2] in ("x", "X")
    if not hexadecimal and digits[0] == "0" and len(digits) > 1:
        raise error(at, "a decimal integer must not start with 0")
    if (not hexadecimal and len(digits) > len(str(t.highest))) or (number := int(digits, 0)) > t.highest:
        raise error(at, f"this literal does not fit in {t}")
    return Constant(at, t, number)


def _float(context: Context, at: Token) -> Constant:
    text = at.text.lower()
    hexadecimal = text.startswith("0x")
    digits = text.rstrip("lfh") if not hexadecimal or "p" in text else text
    t = _SUFFIXES.get(text[len(digits) :], types.ABSTRACT_FLOAT)
    if t is types.F16:
        context.need("f16", at, "the suffix 'h'")
    try:
        exact = float.fromhex(digits) if hexadecimal else float(digits)
        rounded = evaluate.narrow(exact, t, context.naga)
    except (evaluate.Unrepresentable, OverflowError, ValueError):
        raise error(at, f"this literal does not fit in {t}") from None
    if hexadecimal and rounded != exact:
        raise error(at, f"a hexadecimal literal must be exact, and {t} cannot hold this one")
    return Constant(at, t, rounded)
