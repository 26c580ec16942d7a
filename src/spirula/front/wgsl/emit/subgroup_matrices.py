"""Subgroup matrices, as the cooperative matrices of SPV_KHR_cooperative_matrix."""

from __future__ import annotations

from spirula.front.wgsl import tree, types
from spirula.front.wgsl.emit import memory
from spirula.front.wgsl.emit.operations import direct
from spirula.front.wgsl.problems import error
from spirula.spirv import op
from spirula.spirv.enums import CooperativeMatrixLayout, CooperativeMatrixOperands

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from spirula.front.wgsl.emit.code import Code

_SIGNED = (
    CooperativeMatrixOperands.MatrixASignedComponentsKHR | CooperativeMatrixOperands.MatrixBSignedComponentsKHR,
    CooperativeMatrixOperands.MatrixCSignedComponentsKHR | CooperativeMatrixOperands.MatrixResultSignedComponentsKHR,
)


def _component(code: Code, t: types.SubgroupMatrix, scalar: int) -> int:
    """A scalar of the shader as a component. It is clamped to the range of an 8-bit one."""
    if t.element is t.scalar:
        return scalar
    bounds = (code.declarations.constant(t.scalar, bound) for bound in (t.element.lowest, t.element.highest))
    narrowing = op.SConvert if t.element is types.I8 else op.UConvert
    return code.value(narrowing, t.element, direct(code, "clamp", t.scalar, scalar, *bounds))


def arithmetic(code: Code, node: tree.Operation, operands: Sequence[int]) -> int:
    """Any operation whose result is a matrix, but for a load."""
    t, name = node.type, node.name.removeprefix("subgroupMatrix")
    assert isinstance(t, types.SubgroupMatrix)
    if not operands:
        return code.declarations.null(t)
    if name in ("+", "-"):
        return direct(code, name, t, *operands)
    if name == "*":
        return code.value(op.MatrixTimesScalar, t, *(operands if node.operands[0].type == t else operands[::-1]))
    if name.startswith("Multiply"):
        kinds = (types.scalar_of(matrix).kind for matrix in (node.operands[0].type, t))
        mask = sum(bits for bits, kind in zip(_SIGNED, kinds, strict=True) if kind == "signed")
        addend = operands[2] if operands[2:] else code.declarations.null(t)
        return code.value(op.CooperativeMatrixMulAddKHR, t, *operands[:2], addend, *([mask] if mask else []))
    scalar = _component(code, t, operands[-1])
    if name == "ScalarMultiply":
        return code.value(op.MatrixTimesScalar, t, operands[0], scalar)
    filled = code.value(op.CompositeConstruct, t, scalar)
    return filled if name == "construct" else direct(code, "+" if name == "ScalarAdd" else "-", t, operands[0], filled)


def _in_bounds(code: Code, offset: int, stride: int, size: int, lines: int, line: int) -> tuple[int, int]:
    """A matrix that would leave its array is moved to the start of it. Nothing here can overflow."""
    least = code.uint(line)
    stride = code.clamp(stride, "max", least)
    last_start = code.compute(code.compute(size, "max", least), "-", least)
    offset = code.clamp_unless(code.compute(offset, "<=", last_start), offset, code.uint(0))
    if lines == 1:
        return offset, stride
    widest = code.compute(code.compute(last_start, "-", offset), "/", code.uint(lines - 1))
    fits = code.compute(stride, "<=", widest)
    return code.clamp_unless(fits, offset, code.uint(0)), code.clamp_unless(fits, stride, least)


def transfer(code: Code, node: tree.Operation, place: memory.Place, operands: Sequence[int]) -> int:
    """A load or a store. `operands` are those that follow the pointer."""
    offset, *stored, stride, column_major, unit = operands
    offset, stride = code.unsigned(offset, node.operands[1].type), code.unsigned(stride, node.operands[-3].type)
    t, array, unit = node.operands[2].type if stored else node.type, place.type, code.declarations.known[unit]
    assert isinstance(t, types.SubgroupMatrix) and isinstance(array, types.Array)
    if code.declarations.options.clamp:
        lines, line = (t.columns, t.rows) if _is_true(code, column_major) else (t.rows, t.columns)
        size = code.compute(memory.length(code, place), "*", code.uint(array.stride // unit))
        offset, stride = _in_bounds(code, offset, stride, size, lines, -(-line * t.element.size // unit))
    return _transfer(code, t, place, (offset, stride, unit), column_major, stored)


def transfer_at(code: Code, node: tree.Operation, first: memory.Place, operands: Sequence[int]) -> int:
    """wgpu's load or store, whose pointer leads to the first element.

    wgpu leaves the matrix where it is, and takes any stride: lines may overlap, and a stride of 0 repeats one.
    """
    *stored, stride, column_major = operands
    stride = code.unsigned(stride, node.operands[-2].type)
    variable, array = first.variable, first.variable.type
    for index in first.path[1 if variable.wrapped else 0 : -1]:
        array = types.part_type(array, code.declarations.known.get(index, 0))
    if not isinstance(array, types.Array) or first.window:
        raise error(node.operands[0].at, f"{node.name} needs a pointer to an element of an array")
    place, t = memory.Place(variable, array, first.path[:-1]), node.operands[1].type if stored else node.type
    return _transfer(code, t, place, (first.path[-1], stride, array.stride), column_major, stored)


def _transfer(
    code: Code,
    t: types.Type,
    place: memory.Place,
    extent: tuple[int, int, int],
    column_major: int,
    stored: Sequence[int],
) -> int:
    """`extent` has the ids of the offset and the stride, and the number of bytes that both count."""
    pointer, stride = _first_element(code, place, *extent)
    by_column = _is_true(code, column_major)
    layout = CooperativeMatrixLayout.ColumnMajorKHR if by_column else CooperativeMatrixLayout.RowMajorKHR
    rest = code.uint(layout), stride, *memory.access_operands(code, place)
    if not stored:
        return code.value(op.CooperativeMatrixLoadKHR, t, pointer, *rest)
    code.effect(op.CooperativeMatrixStoreKHR, pointer, *stored, *rest)
    return 0


def _is_true(code: Code, constant: int) -> bool:
    return constant == code.declarations.constant(types.BOOL, True)


def _first_element(code: Code, place: memory.Place, offset: int, stride: int, unit: int) -> tuple[int, int]:
    """The pointer, and the stride in the unit of SPIR-V, which is what that pointer points to."""
    array = place.variable.type if place.window else place.type
    assert isinstance(array, types.Array)

    def in_elements(steps: int) -> int:
        if unit < array.stride:
            return code.compute(steps, "/", code.uint(array.stride // unit))
        return code.compute(steps, "*", code.uint(unit // array.stride))

    index, stride, pointee = in_elements(offset), in_elements(stride), array.element
    if place.window:
        index = code.compute(index, "+", code.compute(place.window[0], "/", code.uint(array.stride)))
    indices = [index]
    if pointee.size < array.stride:  # a vec3 takes the room of four components, but SPIR-V would count three
        indices, pointee, stride = (
            [index, code.uint(0)],
            types.scalar_of(pointee),
            code.compute(stride, "*", code.uint(4)),
        )
    base = memory.pointer(code, memory.Place(place.variable, array, place.path))
    return code.derived(code.chain(place.variable.space, pointee, base, *indices), base), stride
