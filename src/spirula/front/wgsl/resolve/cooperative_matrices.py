"""wgpu's cooperative matrices, which are subgroup matrices under other names, with operators of their own.

A load or a store takes a pointer to the first element, and is column-major unless its name ends with `T`. It becomes an
operation on that pointer, for a store the matrix, the stride in elements, and whether columns are major.
"""

from __future__ import annotations

from spirula.front.wgsl import types
from spirula.front.wgsl.problems import error
from spirula.front.wgsl.resolve import values
from spirula.front.wgsl.resolve.context import COMPUTE
from spirula.front.wgsl.tree import Constant, Expression
from spirula.front.wgsl.types import SubgroupMatrix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from spirula.front.wgsl.lexer import Token
    from spirula.front.wgsl.resolve.context import Context
    from spirula.support.errors import Span

EXTENSION = "wgpu_cooperative_matrix"
SIDES = {"coop_mat8x8": 8, "coop_mat16x16": 16}
_USES = {"A": "left", "B": "right", "C": "result"}
# Each function's numbers of template arguments and of arguments, and its form.
FORMS = {
    **dict.fromkeys(("coopLoad", "coopLoadT"), (1, (1, 2), "<T>(p[, stride])")),
    **dict.fromkeys(("coopStore", "coopStoreT"), (0, (2, 3), "(m, p[, stride])")),
    "coopMultiplyAdd": (0, (3,), "(a, b, c)"),
}


def matrix_type(context: Context, at: Token, component: object, role: object) -> SubgroupMatrix:
    context.need(EXTENSION, at, at.text)
    if not isinstance(component, types.Scalar) or component not in (types.F32, types.F16) or role not in _USES:
        raise error(at, f"{at.text} takes f32 or f16, and one of the roles A, B and C")
    side = SIDES[at.text]
    return SubgroupMatrix(_USES[str(role)], component, side, side, f"{at.text}<{component}, {role}>")


def _operation(context: Context, at: Span, t: types.Type, name: str, operands: Sequence[Expression]) -> Expression:
    context.confine(COMPUTE, at, "a cooperative matrix")
    return values.effect(at, t, name, operands)


def call(context: Context, at: Token, template: Sequence[object], arguments: Sequence[Expression]) -> Expression:
    name = at.text
    context.need(EXTENSION, at, name)
    templates, counts, form = FORMS[name]
    if len(template) != templates or len(arguments) not in counts:
        raise error(at, f"expected {name}{form}")
    if name == "coopMultiplyAdd":
        return _multiply_add(context, at, arguments)
    stored = arguments[:1] if name.startswith("coopStore") else ()
    t, (pointer, *rest) = stored[0].type if stored else template[0], arguments[len(stored) :]
    if not isinstance(t, SubgroupMatrix):
        raise error(at, f"expected {name}{form}, with a cooperative matrix")
    view = pointer.type
    elements = [types.shaped(t.element, count) for count in (1, 2, 4)]
    if not isinstance(view, types.Pointer) or view.space not in ("storage", "workgroup") or view.target not in elements:
        raise error(pointer.at, f"expected a pointer to {t.element} in storage or workgroup memory, not {view}")
    if stored and view.access == "read":
        raise error(pointer.at, "cannot store a matrix to read-only storage")
    (context.note_write if stored else context.note_read)(pointer)
    stride = values.integer(context, rest[0], "the stride") if rest else Constant(at, types.U32, t.rows)
    operands = pointer, *stored, stride, Constant(at, types.BOOL, not name.endswith("T"))
    return _operation(context, at, types.VOID if stored else t, name.removesuffix("T"), operands)


def _multiply_add(context: Context, at: Token, arguments: Sequence[Expression]) -> Expression:
    matrices = [argument.type for argument in arguments if isinstance(argument.type, SubgroupMatrix)]
    if [t.use for t in matrices] != list(_USES.values()) or len({(t.rows, t.columns) for t in matrices}) > 1:
        raise error(at, f"coopMultiplyAdd takes an A, a B and a C of one size, not ({values.listed(arguments)})")
    if matrices[0].element is not matrices[1].element:
        raise error(at, "the factors must have the same component type")
    return _operation(context, at, matrices[2], "subgroupMatrixMultiplyAccumulate", arguments)


def operator(context: Context, at: Span, name: str, left: Expression, right: Expression) -> Expression | None:
    """A sum, a difference or a multiple of matrices, if that is what these operands make."""
    if name in ("+", "-") and isinstance(left.type, SubgroupMatrix) and left.type == right.type:
        return _operation(context, at, left.type, name, (left, right))
    for matrix, scalar in ((left, right), (right, left)):
        if name == "*" and isinstance(t := matrix.type, SubgroupMatrix) and types.converts(scalar.type, t.scalar):
            operands = [values.converted(context, scalar, t.scalar) if o is scalar else o for o in (left, right)]
            return _operation(context, at, t, name, operands)
    return None
