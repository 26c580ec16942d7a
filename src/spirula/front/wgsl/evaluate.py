"""Evaluates constant expressions.

A float is a Python float that its type can hold: each step is done in double precision and then rounded. What WGSL
makes a shader-creation error, such as overflow or a value outside a function's domain, raises `Unrepresentable`.
"""

from __future__ import annotations

import math
import operator

from spirula.front.wgsl import types
from spirula.front.wgsl.types import ABSTRACT, F16, F32, U32, Scalar, Type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from spirula.front.wgsl.tree import Value


class Unrepresentable(Exception):
    pass


def fit(number: Any, t: Scalar) -> Any:
    """The value of type `t` for an exact result. Concrete integers wrap."""
    if t.kind == "bool":
        return bool(number)
    if t.kind == "float":
        rounded = float(number) if t.traits & ABSTRACT else t.format.round(number)
        if math.isfinite(rounded):
            return rounded
    elif not t.traits & ABSTRACT or t.lowest <= number <= t.highest:
        return (number - t.lowest) % (1 << 8 * t.size) + t.lowest
    raise Unrepresentable(f"the value {number} does not fit in {t}")


def narrow(number: Any, t: Scalar, rounds_first: bool = False) -> Any:
    """Like `fit`, but a literal or a converted float must not exceed the largest value, even by a rounding error.

    wgpu `rounds_first`, and so takes C's 3.40282347e38.
    """
    if t.kind == "float" and not rounds_first and abs(number) > t.format.largest:
        raise Unrepresentable(f"the value {number} does not fit in {t}")
    return fit(number, t)


def zero(t: Type) -> Value:
    if isinstance(t, types.Struct):
        return tuple(zero(member.type) for member in t.members)
    if isinstance(t, types.Sequential):
        return (zero(t.element),) * t.count
    result: Value = fit(0, types.scalar_of(t))
    return result


def flatten(value: Value) -> list[Any]:
    return [scalar for part in value for scalar in flatten(part)] if isinstance(value, tuple) else [value]


def integer_range(source: Scalar, target: Scalar) -> tuple[float, float]:
    """The least and greatest values of the integer type `target` that the float type `source` can hold."""
    highest = float(target.highest)
    if highest > target.highest:  # a double cannot hold it
        highest = math.nextafter(highest, 0)
    low, high = (source.format.round(n, truncate=True, saturate=True) for n in (target.lowest, highest))
    return low, high


def convert(value: Any, source: Type, target: Type, rounds_first: bool = False) -> Any:
    if isinstance(value, tuple):
        parts = enumerate(value)
        return tuple(
            convert(part, types.part_type(source, at), types.part_type(target, at), rounds_first) for at, part in parts
        )
    assert isinstance(source, Scalar) and isinstance(target, Scalar)
    if target.is_integer and source.kind == "float":
        return int(_clamp(value, *integer_range(source, target)))
    if target.is_integer and source is types.ABSTRACT_INT and not target.lowest <= value <= target.highest:
        raise Unrepresentable(f"the value {value} does not fit in {target}")
    return narrow(value, target, rounds_first)


def construct(t: Type, arguments: Sequence[Any]) -> Value:
    if isinstance(t, types.Vector):
        scalars = flatten(tuple(arguments))
        return tuple(scalars * (t.count // len(scalars)))
    if isinstance(t, types.Matrix) and len(arguments) > t.count:
        rows = t.element.count
        return tuple(tuple(arguments[at : at + rows]) for at in range(0, len(arguments), rows))
    return tuple(arguments)


def to_bits(value: Any, t: Scalar) -> int:
    return t.format.encode(value) if t.kind == "float" else int(value) & ((1 << 8 * t.size) - 1)


def from_bits(bits: int, t: Scalar) -> Any:
    """A float may not be finite."""
    return t.format.decode(bits) if t.kind == "float" else fit(bits, t)


def _join(fields: Sequence[int], bits: int) -> int:
    return sum((field & ((1 << bits) - 1)) << at * bits for at, field in enumerate(fields))


def _fields(word: int, bits: int, count: int, signed: bool = False) -> list[int]:
    half = 1 << bits - 1 if signed else 0
    return [((word >> at * bits) + half) % (1 << bits) - half for at in range(count)]


def bitcast(value: Value, source: Type, target: Type) -> Value:
    old, new = types.scalar_of(source), types.scalar_of(target)
    word = _join([to_bits(scalar, old) for scalar in flatten(value)], 8 * old.size)
    fields = _fields(word, 8 * new.size, types.width(target))
    scalars = tuple(fit(from_bits(field, new), new) for field in fields)
    return scalars if isinstance(target, types.Vector) else scalars[0]


def _clamp(value: Any, low: Any, high: Any) -> Any:
    return min(max(value, low), high)


def _negate(t: Scalar, x: Any) -> Any:
    return x if t.kind == "signed" and x == t.lowest else -x


def _divide(t: Scalar, a: Any, b: Any) -> Any:
    if b == 0:
        raise Unrepresentable("division by zero")
    if t.kind == "float":
        return a / b
    if a == t.lowest and b == -1:
        raise Unrepresentable(f"{a} / -1 does not fit in {t}")
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _remainder(t: Scalar, a: Any, b: Any) -> Any:
    quotient = _divide(t, a, b)
    return math.fmod(a, b) if t.kind == "float" else a - b * quotient


def _shift_left(t: Scalar, a: int, b: int) -> int:
    shifted = a << min(b, 64)
    if not t.lowest <= shifted <= t.highest:
        raise Unrepresentable(f"{a} << {b} does not fit in {t}")
    return shifted


def _power(base: float, exponent: float) -> float:
    if base < 0 or (base == 0 and exponent <= 0):
        raise ValueError
    return math.pow(base, exponent)


def _smoothstep(low: float, high: float, x: float) -> float:
    ramp: float = _clamp((x - low) / (high - low), 0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def _extract_bits(t: Scalar, value: int, offset: int, count: int) -> int:
    return _fields(value >> offset, count, 1, t.kind == "signed")[0] if count else 0


def _insert_bits(value: int, new: int, offset: int, count: int) -> int:
    mask = ((1 << count) - 1) << offset
    return value & ~mask | (new << offset) & mask


def _trailing_bit(value: int) -> int:
    return (value & -value).bit_length() - 1


_COMPONENTWISE: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&": operator.and_,
    "&&": operator.and_,
    "|": operator.or_,
    "||": operator.or_,
    "^": operator.xor,
    "~": operator.invert,
    "!": operator.not_,
    ">>": operator.rshift,
    "min": min,
    "max": max,
    "clamp": _clamp,
    "saturate": lambda x: _clamp(x, 0, 1),
    "sign": lambda x: (x > 0) - (x < 0),
    "select": lambda no, yes, condition: yes if condition else no,
    "step": operator.le,
    "smoothstep": _smoothstep,
    "ceil": lambda x: math.copysign(math.ceil(x), x),
    "floor": lambda x: math.copysign(math.floor(x), x),
    "trunc": lambda x: math.copysign(math.trunc(x), x),
    "round": lambda x: math.copysign(round(x), x),
    "fract": lambda x: x - math.floor(x),
    "inverseSqrt": lambda x: 1 / math.sqrt(x),
    "pow": _power,
    "fma": lambda a, b, c: a * b + c,
    "mix": lambda a, b, share: a * (1 - share) + b * share,
    "quantizeToF16": lambda x: narrow(x, F16),
    "firstLeadingBit": lambda x: max(x, ~x).bit_length() - 1,
    "firstTrailingBit": _trailing_bit,
    "insertBits": _insert_bits,
}
_COMPONENTWISE |= {
    name: getattr(math, name)
    for names in (
        ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "sin", "sinh", "tan", "tanh"),
        ("degrees", "radians", "exp", "exp2", "ldexp", "log", "log2", "sqrt"),
    )
    for name in names
}
# These take the element type first.
_TYPED: dict[str, Callable[..., Any]] = {
    "neg": _negate,
    "abs": lambda t, x: abs(x) if t.kind == "float" else max(x, _negate(t, x)) if t.kind == "signed" else x,
    "/": _divide,
    "%": _remainder,
    "<<": _shift_left,
    "extractBits": _extract_bits,
    "countOneBits": lambda t, x: to_bits(x, t).bit_count(),
    "countLeadingZeros": lambda t, x: 8 * t.size - to_bits(x, t).bit_length(),
    "countTrailingZeros": lambda t, x: _trailing_bit(x | 1 << 8 * t.size),
    "reverseBits": lambda t, x: int(f"{to_bits(x, t):0{8 * t.size}b}"[::-1], 2),
}


def _each(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Applies a function to matching components. A scalar matches every component."""
    count = max((len(argument) for argument in arguments if isinstance(argument, tuple)), default=0)
    if not count:
        return function(*arguments)
    return tuple(_each(function, [a[at] if isinstance(a, tuple) else a for a in arguments]) for at in range(count))


def _dot(t: Scalar, a: Sequence[Any], b: Sequence[Any]) -> Any:
    total = 0
    for x, y in zip(a, b, strict=True):
        total = fit(total + fit(x * y, t), t)
    return total


def _length(t: Scalar, value: Any) -> float:
    return math.sqrt(_dot(t, value, value)) if isinstance(value, tuple) else abs(value)


def _transpose(matrix: Any) -> Any:
    return tuple(zip(*matrix, strict=True))


def _determinant(matrix: Any) -> Any:
    if not matrix:
        return 1
    rests = [column[1:] for column in matrix]
    return sum((-1) ** at * column[0] * _determinant(rests[:at] + rests[at + 1 :]) for at, column in enumerate(matrix))


def _refract(t: Scalar, incident: Any, normal: Any, ratio: float) -> Any:
    cosine = _dot(t, normal, incident)
    k = fit(1 - ratio * ratio * (1 - cosine * cosine), t)
    return _each(lambda i, n: 0 if k < 0 else ratio * i - (ratio * cosine + math.sqrt(k)) * n, (incident, normal))


def _linear_product(t: Scalar, a: Any, b: Any) -> Any:
    if not isinstance(a[0], tuple):
        return tuple(_dot(t, a, column) for column in b)
    if not isinstance(b[0], tuple):
        return _linear_product(t, b, _transpose(a))
    return tuple(_linear_product(t, a, column) for column in b)


def _pack_normalized(values: Sequence[float], signed: bool) -> int:
    bits = 32 // len(values)
    scale = (1 << bits - signed) - 1
    return _join([math.floor(0.5 + fit(scale * _clamp(x, -signed, 1), F32)) for x in values], bits)


def _unpack_normalized(word: int, count: int, signed: bool) -> Value:
    bits = 32 // count
    return tuple(max(field / ((1 << bits - signed) - 1), -1) for field in _fields(word, bits, count, signed))


# These take the element type of the first argument, and whole values.
_WHOLE: dict[str, Callable[..., Any]] = {
    "all": lambda t, v: all(flatten(v)),
    "any": lambda t, v: any(flatten(v)),
    "dot": _dot,
    "length": _length,
    "distance": lambda t, a, b: _length(t, _each(operator.sub, (a, b))),
    "normalize": lambda t, v: _each(operator.truediv, (v, _length(t, v))),
    "cross": lambda t, a, b: tuple(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)),
    "reflect": lambda t, i, n: _each(lambda x, y: x - 2 * _dot(t, n, i) * y, (i, n)),
    "refract": _refract,
    "faceForward": lambda t, a, b, c: a if _dot(t, b, c) < 0 else _each(operator.neg, (a,)),
    "determinant": lambda t, m: _determinant(m),
    "transpose": lambda t, m: _transpose(m),
    "frexp": lambda t, v: (_each(lambda x: math.frexp(x)[0], (v,)), _each(lambda x: math.frexp(x)[1], (v,))),
    "modf": lambda t, v: (_each(lambda x: math.modf(x)[0], (v,)), _each(lambda x: math.modf(x)[1], (v,))),
    "dot4U8Packed": lambda t, a, b: _dot(U32, _fields(a, 8, 4), _fields(b, 8, 4)),
    "dot4I8Packed": lambda t, a, b: _dot(types.I32, _fields(a, 8, 4, True), _fields(b, 8, 4, True)),
    "pack4x8snorm": lambda t, v: _pack_normalized(v, True),
    "pack4x8unorm": lambda t, v: _pack_normalized(v, False),
    "pack2x16snorm": lambda t, v: _pack_normalized(v, True),
    "pack2x16unorm": lambda t, v: _pack_normalized(v, False),
    "pack2x16float": lambda t, v: _join([to_bits(narrow(x, F16), F16) for x in v], 16),
    "pack4xI8": lambda t, v: _join(v, 8),
    "pack4xU8": lambda t, v: _join(v, 8),
    "pack4xI8Clamp": lambda t, v: _join([_clamp(x, -128, 127) for x in v], 8),
    "pack4xU8Clamp": lambda t, v: _join([min(x, 255) for x in v], 8),
    "unpack4x8snorm": lambda t, word: _unpack_normalized(word, 4, True),
    "unpack4x8unorm": lambda t, word: _unpack_normalized(word, 4, False),
    "unpack2x16snorm": lambda t, word: _unpack_normalized(word, 2, True),
    "unpack2x16unorm": lambda t, word: _unpack_normalized(word, 2, False),
    "unpack2x16float": lambda t, word: bitcast(word, U32, types.Vector(F16, 2)),
    "unpack4xI8": lambda t, word: tuple(_fields(word, 8, 4, True)),
    "unpack4xU8": lambda t, word: tuple(_fields(word, 8, 4)),
}


def is_linear_product(name: str, parameters: Sequence[Type]) -> bool:
    """Whether this is a matrix times a vector or a matrix, or a vector times a matrix."""
    return name == "*" and min(t.depth for t in parameters) > 0 and max(t.depth for t in parameters) == 2


def fit_all(value: Any, t: Type) -> Any:
    if isinstance(t, Scalar):
        return fit(value, t)
    return tuple(fit_all(part, types.part_type(t, at)) for at, part in enumerate(value))


def apply(name: str, parameters: Sequence[Type], result: Type, arguments: Sequence[Value]) -> Value:
    """The value of an operator or a built-in function of `signatures.FOLDABLE`."""
    element = types.scalar_of(parameters[0])
    try:
        if is_linear_product(name, parameters):
            exact = _linear_product(element, *arguments)
        elif name in _WHOLE:
            exact = _WHOLE[name](element, *arguments)
        elif name in _TYPED:
            exact = _each(lambda *scalars: _TYPED[name](element, *scalars), arguments)
        else:
            exact = _each(_COMPONENTWISE[name], arguments)
    except (ValueError, ArithmeticError):
        listed = ", ".join(map(str, arguments))
        raise Unrepresentable(f"{name}({listed}) has no finite value") from None
    value: Value = fit_all(exact, result)
    return value
