"""Conversions and elementary functions as LLVM IR, giving the same bits on every host (NaNs aside).

A `Library` collects the functions that one module asks for. Each takes and returns scalars if `lanes` is 1 and
vectors otherwise. The element is `double`, `float` or `half`, `i16` for bfloat16, and `i8` for every smaller format.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from spirula.cpu.host import Host
from spirula.cpu.numerics import exact, exponential, trigonometric
from spirula.cpu.numerics.conversions import convert, narrow, widen
from spirula.cpu.numerics.ir import Body, Value, register_type
from spirula.errors import Error
from spirula.floats import F16, F32, F64, Format
from spirula.spirv.types import Float, Int

__all__ = ["HALF_ROUTINES", "Library", "half_routines", "register_type"]

# What LLVM calls for arithmetic on `half` where the processor cannot convert it. A process does not export these.
HALF_ROUTINES = {"__extendhfsf2": (F16, F32), "__truncsfhf2": (F32, F16), "__truncdfhf2": (F64, F16)}

_UP_TO_F32, _UP_TO_F64 = (F16, F32), (F16, F32, F64)

# name: what writes it, its parameters ("x" for the float, "n" for an i32), and its formats
_FUNCTIONS: dict[str, tuple[Callable[..., Value], str, tuple[Format, ...]]] = {
    "sin": (trigonometric.sin, "x", _UP_TO_F32),
    "cos": (trigonometric.cos, "x", _UP_TO_F32),
    "tan": (trigonometric.tan, "x", _UP_TO_F32),
    "asin": (trigonometric.asin, "x", _UP_TO_F32),
    "acos": (trigonometric.acos, "x", _UP_TO_F32),
    "atan": (trigonometric.atan, "x", _UP_TO_F32),
    "atan2": (trigonometric.atan2, "xx", _UP_TO_F32),
    "sinh": (exponential.sinh, "x", _UP_TO_F32),
    "cosh": (exponential.cosh, "x", _UP_TO_F32),
    "tanh": (exponential.tanh, "x", _UP_TO_F32),
    "asinh": (exponential.asinh, "x", _UP_TO_F32),
    "acosh": (exponential.acosh, "x", _UP_TO_F32),
    "atanh": (exponential.atanh, "x", _UP_TO_F32),
    "exp": (exponential.exp, "x", _UP_TO_F32),
    "exp2": (exponential.exp2, "x", _UP_TO_F32),
    "log": (exponential.log, "x", _UP_TO_F32),
    "log2": (exponential.log2, "x", _UP_TO_F32),
    "pow": (exponential.pow, "xx", _UP_TO_F32),
    "inversesqrt": (exponential.inversesqrt, "x", _UP_TO_F64),
    "quantize_to_f16": (exact.quantize_to_f16, "x", _UP_TO_F32),
    "fma": (exact.fma, "xxx", _UP_TO_F64),
    "frem": (exact.frem, "xx", _UP_TO_F64),
    "fmod": (exact.fmod, "xx", _UP_TO_F64),
    "ldexp": (exact.ldexp, "xn", _UP_TO_F64),
    "frexp_mantissa": (exact.frexp_mantissa, "x", _UP_TO_F64),
    "frexp_exponent": (exact.frexp_exponent, "x", _UP_TO_F64),
}


class Library:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._definitions: dict[str, str] = {}

    def text(self) -> str:
        """The definitions of all functions asked for so far."""
        return "".join(self._definitions.values())

    def convert(
        self, source: Float | Int, target: Float | Int, lanes: int, saturate: bool = False, rounding: int | None = None
    ) -> str:
        """The name of a conversion. `rounding` is an FPRoundingMode.

        To a float, the default is to nearest even, and `saturate` turns overflow and infinity into the largest number.
        From a float to an integer, the default is toward zero, the result always saturates, and a NaN gives 0.
        """
        name = f"{target}.from.{source}" + ".saturated" * saturate + f".mode{rounding}" * (rounding is not None)
        element = register_type(source.format) if isinstance(source, Float) else f"i{source.bits}"
        return self.define(name, [element], lanes, lambda x: convert(x, source, target, saturate, rounding))

    def function(self, name: str, format: Format, lanes: int) -> str:
        """The name of one of `_FUNCTIONS`."""
        write, parameters, formats = _FUNCTIONS[name]
        if format not in formats:
            raise Error(f"{name} is not defined for {format}")
        elements = [register_type(format) if parameter == "x" else "i32" for parameter in parameters]
        # Only a fused multiply-add would suffer from being rounded to float32 first.
        return self.define(name, elements, lanes, _through_f32(write) if format is F16 and name != "fma" else write)

    def define(
        self,
        name: str,
        elements: Sequence[str],
        lanes: int,
        write: Callable[..., Value],
        attributes: str = "alwaysinline",
    ) -> str:
        """The name of the function that returns `write(*parameters)`, which is written on first use."""
        symbol = f"@{name}.{lanes}x{elements[0]}"
        if symbol not in self._definitions:
            body = Body(self, lanes)
            parameters = [Value(body, element, f"%p{i}") for i, element in enumerate(elements)]
            result = write(*parameters)
            head = f"define internal {result.type} {symbol}({', '.join(map(str, parameters))}) {attributes} nounwind {{"
            self._definitions[symbol] = "\n".join([head, *body.lines, f"  ret {result}", "}\n"])
        return symbol


def half_routines(host: Host) -> str:
    """A module that defines `HALF_ROUTINES`."""
    library, definitions = Library(host), []
    for name, (source, target) in HALF_ROUTINES.items():
        parameter, result = register_type(source), register_type(target)
        call = f"call {result} {library.convert(Float(source), Float(target), 1)}({parameter} %x)"
        definitions.append(f"define {result} @{name}({parameter} %x) nounwind {{ %y = {call} ret {result} %y }}\n")
    return library.text() + "".join(definitions)


def _through_f32(write: Callable[..., Value]) -> Callable[..., Value]:
    def write_f16(*arguments: Value) -> Value:
        result = write(*(widen(value, F16) if value.is_float else value for value in arguments))
        return narrow(result, F16) if result.is_float else result

    return write_f16
