"""Just enough of an expression language to write numerical code as formulas that print themselves as LLVM IR.

A `Value` is a scalar or a vector of its body's width. Python numbers beside one take its type. Comparisons are
ordered for floats and signed for integers, and `>>` shifts in zeros. No instruction carries a fast-math flag.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from spirula.floats import F16, F32, F64, Format

if TYPE_CHECKING:
    from spirula.cpu.numerics import Library

FORMAT_OF = {"half": F16, "float": F32, "double": F64}
_FLOAT_TYPES = {format: name for name, format in FORMAT_OF.items()}
_AVX512_LANES = 16


def register_type(format: Format) -> str:
    """LLVM's own type where it has a sound one, or else the integer that holds the bits."""
    return _FLOAT_TYPES.get(format) or f"i{max(8, format.bits)}"


def _spell(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _operator(
    integer: str, floating: str = "", *, reflected: bool = False, result: str = ""
) -> Callable[[Value, Value | float], Value]:
    def apply(self: Value, other: Value | float) -> Value:
        left, right = (self.like(other), self) if reflected else (self, self.like(other))
        return self.body.emit(result or self.element, f"{floating if self.is_float else integer} {left}, {right.name}")

    return apply


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    body: Body
    element: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def type(self) -> str:
        return _spell(self.element, self.body.lanes)

    @property
    def is_float(self) -> bool:
        return self.element in FORMAT_OF

    @property
    def format(self) -> Format:
        return FORMAT_OF[self.element]

    @property
    def width(self) -> int:
        return self.format.bits if self.is_float else int(self.element[1:])

    def like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else self.body.constant(self.element, other)

    __add__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __rsub__ = _operator("sub", "fsub", reflected=True)
    __rtruediv__ = _operator("", "fdiv", reflected=True)
    __and__ = _operator("and")
    __or__ = _operator("or")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")
    shift_signed = _operator("ashr")
    __lt__ = _operator("icmp slt", "fcmp olt", result="i1")
    __le__ = _operator("icmp sle", "fcmp ole", result="i1")
    __gt__ = _operator("icmp sgt", "fcmp ogt", result="i1")
    __ge__ = _operator("icmp sge", "fcmp oge", result="i1")
    equals = _operator("icmp eq", "fcmp oeq", result="i1")
    below = _operator("icmp ult", result="i1")

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return self.body.emit(self.element, f"fneg {self}") if self.is_float else 0 - self

    def __abs__(self) -> Value:
        return self.intrinsic("fabs")

    def is_nan(self) -> Value:
        return self.body.emit("i1", f"fcmp uno {self}, {self.name}")

    def cast(self, opcode: str, element: str) -> Value:
        if element == self.element:
            return self
        return self.body.emit(element, f"{opcode} {self} to {_spell(element, self.body.lanes)}")

    def resize(self, width: int, *, signed: bool = False) -> Value:
        return self.cast("trunc" if width < self.width else "sext" if signed else "zext", f"i{width}")

    def bits(self) -> Value:
        return self.cast("bitcast", f"i{self.width}")

    def as_format(self, format: Format) -> Value:
        return self.cast("bitcast", register_type(format))

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        """A call of `llvm.name`. LLVM's parser declares intrinsics, and completes their names, by itself."""
        arguments = ", ".join(str(self.like(value)) for value in (self, *others))
        return self.body.emit(self.element, f"call {self.type} @llvm.{name}({arguments})")

    def at_least(self, bound: Value | float) -> Value:
        """A NaN stays. This form is one instruction on x86, as `llvm.maxnum` is not."""
        return where(self < bound, bound, self)

    def at_most(self, bound: Value | float) -> Value:
        return where(self > bound, bound, self)

    def with_sign_of(self, other: Value) -> Value:
        return self.intrinsic("copysign", other)


def where(condition: Value, then: Value | float, otherwise: Value | float) -> Value:
    model = then if isinstance(then, Value) else otherwise
    assert isinstance(model, Value)
    return model.body.emit(model.element, f"select {condition}, {model.like(then)}, {model.like(otherwise)}")


class Body:
    """The instructions of one function."""

    def __init__(self, library: Library, lanes: int) -> None:
        self.library = library
        self.host = library.host
        self.lanes = lanes
        self.lines = ["entry:"]
        self._block = "entry"

    def _assign(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def emit(self, element: str, instruction: str) -> Value:
        return Value(self, element, self._assign(instruction))

    def constant(self, element: str, number: float) -> Value:
        if element in FORMAT_OF:  # LLVM spells every float as the bits of a double
            text = "0x" + struct.pack(">d", FORMAT_OF[element].round(number)).hex()
        else:
            half = 1 << (int(element[1:]) - 1)
            text = str((int(number) + half) % (2 * half) - half)
        return Value(self, element, text if self.lanes == 1 else f"splat ({element} {text})")

    def _any(self, condition: Value) -> str:
        """Frozen, because an inactive lane may hold poison, on which no branch may depend."""
        mask = self._assign(f"bitcast {self.emit('i1', f'freeze {condition}')} to i{self.lanes}")
        return self._assign(f"icmp ne i{self.lanes} {mask}, 0")

    def _enter(self, block: str, branch: str) -> None:
        self.lines += [f"  br {branch}", f"{block}:"]
        self._block = block

    def rarely(self, condition: Value, usual: Value, name: str, write: Callable[..., Value], *inputs: Value) -> Value:
        """`write(*inputs)` where `condition` holds, else `usual`. The rare code is a function of its own."""
        callee = self.library.define(name, [value.element for value in inputs], self.lanes, write, "noinline cold")
        before, rare, after = self._block, f"rare{len(self.lines)}", f"after{len(self.lines)}"
        self._enter(rare, f"i1 {self._any(condition)}, label %{rare}, label %{after}")
        result = self.emit(usual.element, f"call {usual.type} {callee}({', '.join(map(str, inputs))})")
        mixed = where(condition, result, usual)
        self._enter(after, f"label %{after}")
        return self.emit(usual.element, f"phi {usual.type} [{usual.name}, %{before}], [{mixed.name}, %{rare}]")

    def repeat(self, start: Value, step: Callable[[Value], Value], again: Callable[[Value], Value]) -> Value:
        """Apply `step` to all lanes, once and then for as long as `again` holds in any."""
        before, loop, after = self._block, f"loop{len(self.lines)}", f"after{len(self.lines)}"
        self._enter(loop, f"label %{loop}")
        phi = len(self.lines)
        result = step(self.emit(start.element, f"phi {start.type} [{start.name}, %{before}]"))
        more = self._any(again(result))
        self.lines[phi] += f", [{result.name}, %{self._block}]"
        self._enter(after, f"i1 {more}, label %{loop}, label %{after}")
        return result

    @property
    def fills_avx512(self) -> bool:
        return self.host.vector_bits == 512 and self.lanes >= _AVX512_LANES

    def avx512(self, name: str, operands: list[Value], controls: str) -> Value:
        """An x86 intrinsic on float32 vectors, applied to one register's worth of lanes at a time."""

        def shuffle(type: str, first: str, second: str, start: int, count: int) -> str:
            indices = ", ".join(f"i32 {start + i}" for i in range(count))
            return self._assign(f"shufflevector {type} {first}, {type} {second}, <{count} x i32> <{indices}>")

        lanes = _AVX512_LANES
        piece, pieces = _spell("float", lanes), []
        for start in range(0, self.lanes, lanes):
            parts = ", ".join(f"{piece} {shuffle(v.type, v.name, 'poison', start, lanes)}" for v in operands)
            pieces.append(self._assign(f"call {piece} @llvm.x86.avx512.{name}({parts}, {controls})"))
        while len(pieces) > 1:
            pairs = zip(pieces[::2], pieces[1::2], strict=True)
            pieces = [shuffle(_spell("float", lanes), low, high, 0, 2 * lanes) for low, high in pairs]
            lanes *= 2
        return Value(self, "float", pieces[0])
