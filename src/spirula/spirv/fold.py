"""Evaluates integer and logical instructions on constants.

A scalar is its bit pattern as an unsigned integer, and a `bool` is 0 or 1. What SPIR-V leaves undefined gets the value
that the engine gives it at run time: a zero divisor counts as 1, and shift counts wrap.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from spirula.spirv import op


def signed(value: int, bits: int) -> int:
    return value - (value >> (bits - 1) << bits)


def _quotient(a: int, b: int) -> int:
    magnitude = abs(a) // (abs(b) or 1)
    return -magnitude if (a < 0) != (b < 0) else magnitude


_UNSIGNED: dict[int, Callable[..., int]] = {
    op.IAdd: operator.add,
    op.ISub: operator.sub,
    op.IMul: operator.mul,
    op.UDiv: lambda a, b: a // (b or 1),
    op.UMod: lambda a, b: a % (b or 1),
    op.SNegate: operator.neg,
    op.Not: operator.invert,
    op.BitwiseAnd: operator.and_,
    op.BitwiseOr: operator.or_,
    op.BitwiseXor: operator.xor,
    op.ShiftLeftLogical: operator.lshift,
    op.ShiftRightLogical: operator.rshift,
    op.UConvert: int,
    op.IEqual: operator.eq,
    op.INotEqual: operator.ne,
    op.ULessThan: operator.lt,
    op.ULessThanEqual: operator.le,
    op.UGreaterThan: operator.gt,
    op.UGreaterThanEqual: operator.ge,
    op.LogicalAnd: operator.and_,
    op.LogicalOr: operator.or_,
    op.LogicalNot: operator.not_,
    op.LogicalEqual: operator.eq,
    op.LogicalNotEqual: operator.ne,
}
_SIGNED: dict[int, Callable[..., int]] = {
    op.SDiv: _quotient,
    op.SRem: lambda a, b: a - _quotient(a, b) * (b or 1),
    op.SMod: lambda a, b: a % (b or 1),
    op.ShiftRightArithmetic: operator.rshift,
    op.SConvert: int,
    op.SLessThan: operator.lt,
    op.SLessThanEqual: operator.le,
    op.SGreaterThan: operator.gt,
    op.SGreaterThanEqual: operator.ge,
}
SHIFTS = frozenset({op.ShiftLeftLogical, op.ShiftRightLogical, op.ShiftRightArithmetic})
FOLDABLE = frozenset(_UNSIGNED.keys() | _SIGNED.keys())


def fold(opcode: int, arguments: Sequence[int], bits: int, result_bits: int) -> int:
    """The result of a `FOLDABLE` opcode whose first argument is `bits` wide."""
    values = [signed(value, bits) for value in arguments] if opcode in _SIGNED else list(arguments)
    if opcode in SHIFTS:
        values[1] = arguments[1] % bits
    return (_SIGNED.get(opcode) or _UNSIGNED[opcode])(*values) & ((1 << result_bits) - 1)
