"""Constant expressions have the specification's values, and the same values as at run time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wgsl.running import compiled, run, shader

import spirula


@pytest.mark.parametrize(
    "assertion",
    [
        "7 / -2 == -3 && -7 % 2 == -1 && 7.5 % -2 == 1.5",
        "2147483647i + 1 == -2147483648 && 0u - 1 == 4294967295",
        "1 << 40 == 0x10000000000 && -8 >> 1 == -4 && ~0 == -1",
        "1 / 2 == 0 && 1 / 2.0 == 0.5 && 0x1.8p1 == 3 && 0x1.f == 1.9375",
        "i32(1e20f) == 2147483520 && u32(1e20f) == 4294967040 && u32(-1f) == 0 && i32(-3.9) == -3",
        "f32(16777217) == 16777216 && f16(2049) == 2048 && u32(-1i) == 4294967295",
        "abs(i32(-2147483648)) == -2147483648 && round(2.5) == 2 && round(3.5) == 4 && fract(-0.25) == 0.75",
        "!(false && 1 / 0 == 0) && (true || array(1, 2)[5] == 0)",
        "all(mat2x2(1, 2, 3, 4) * vec2(1, 10) == vec2(31, 42))",
        "all(vec2(1, 10) * mat2x2(1, 2, 3, 4) == vec2(21, 43))",
        "determinant(mat3x3(2, 0, 1, 1, 3, 2, 1, 1, 4)) == 18",
        "all(cross(vec3(1, 0, 0), vec3(0, 1, 0)) == vec3(0, 0, 1))",
        "frexp(12.0).fract == 0.75 && frexp(12.0).exp == 4 && modf(-2.5).whole == -2 && ldexp(3, 2) == 12",
        "firstLeadingBit(-1) == -1 && firstLeadingBit(-8) == 2 && firstLeadingBit(0u) == 0xffffffff",
        "countTrailingZeros(0) == 32 && extractBits(0xf0i, 4, 4) == -1 && insertBits(0u, 0xffu, 4, 4) == 0xf0",
        "pack4x8unorm(vec4(1, 0, 0.5, 2)) == 0xff8000ff && unpack2x16snorm(0x8000).x == -1",
        "bitcast<u32>(1f) == 0x3f800000 && bitcast<u32>(vec2(1h, -2h)) == 0xc0003c00 && bitcast<u32>(-1) == 0xffffffff",
        "bitcast<u32>(vec2(1, -2)) == 0xc0003c00 && bitcast<vec2u>(vec2(-1, 0xfffffffe)).y == 0xfffffffe",
        "dot4I8Packed(0xff02, 0x0304) == 5 && pack4xI8Clamp(vec4(200, -200, 1, -1)) == 0xff01807f",
        "vec4(vec2(1, 2), 3, 4).wzy.yx[1] == 4 && array(vec2(1), vec2(2.5))[1].y == 2.5",
    ],
)
def test_values_of_the_specification(assertion):
    compiled(shader(f"const_assert {assertion};", "enable f16;"))
    with pytest.raises(spirula.CompileError, match="const_assert failed"):
        compiled(shader(f"const_assert !({assertion});", "enable f16;"))


# Each is a vec4 made from the vec4s x, y and z.
INTEGER_FORMS = [
    *(f"x {operator} y" for operator in "+-*/%&|^"),
    *("x >> (vec4u(y) % 32)", "x.x / y", "~x", "abs(x)", "min(x, y)", "max(x, y)", "vec4(dot(x, y))"),
    *("clamp(x, min(y, z), max(y, z))", "select(x, y, x < z)", "select(x, y, any(x >= z))"),
    *(f"{name}(x)" for name in ("countOneBits", "countLeadingZeros", "countTrailingZeros", "reverseBits")),
    *("firstLeadingBit(x)", "firstTrailingBit(x)", "extractBits(x, u32(y.x) % 16, u32(y.y) % 17)"),
    *("insertBits(x, z, u32(y.x) % 16, u32(y.y) % 17)", "T(vec4f(x))", "T(vec4<bool>(x))"),
    *("T(unpack4xI8(u32(x.x)))", "T(unpack4xU8(u32(x.x)))"),
    "T(vec4(pack4xI8(vec4i(x)), pack4xU8(vec4u(x)), pack4xI8Clamp(vec4i(x)), pack4xU8Clamp(vec4u(x))))",
    "T(vec4(dot4U8Packed(u32(x.x), u32(y.x)), u32(dot4I8Packed(u32(x.y), u32(y.y))), 0, 0))",
]
FLOAT_FORMS = [
    *(f"x {operator} y" for operator in "+-*/%"),
    *(f"{name}(x)" for name in ("abs", "sign", "ceil", "floor", "trunc", "round", "fract", "saturate", "-")),
    *(f"{name}(x)" for name in ("sin", "cos", "atan", "sinh", "cosh", "tanh", "asinh", "exp", "exp2", "normalize")),
    *(f"{name}(abs(x))" for name in ("sqrt", "inverseSqrt", "log", "log2", "degrees", "radians", "quantizeToF16")),
    *(f"{name}(x / 9)" for name in ("asin", "acos", "atanh", "tan")),
    *("acosh(abs(x) + 1)", "pow(abs(x), y)", "atan2(x, y)", "step(x, y)", "min(x, y)", "max(x, y)", "x * y.x"),
    *("fma(x, y, z)", "mix(x, y, z)", "mix(x, y, z.x)", "smoothstep(x, x - 9, z)", "ldexp(x, vec4i(y))"),
    *("reflect(x, y)", "refract(x, y, 0.5)", "faceForward(x, y, z)", "vec4(cross(x.xyz, y.xyz), distance(x, y))"),
    *("frexp(x).fract", "T(frexp(x).exp)", "modf(x).fract", "modf(x).whole", "T(vec4u(x))", "T(vec4i(x))"),
    *("mat3x4(x, y, z) * y.xyz", "vec4(x * mat3x4(x, y, z), 1)", "(mat2x4(x, y) * transpose(mat2x4(y, z)))[2]"),
    *("(mat2x4(x, y) - mat2x4(y, z) * 2)[1]", "vec4(determinant(mat3x3(x.xyz, y.yzw, z.zwx)))"),
    *("unpack4x8snorm(pack4x8snorm(x / 7))", "unpack4x8unorm(pack4x8unorm(x / 7))"),
    "vec4(unpack2x16snorm(pack2x16snorm(x.xy / 7)), unpack2x16unorm(pack2x16unorm(x.zw / 7)))",
    "unpack2x16float(pack2x16float(x.xy)).xyxy",
]


def folded_and_computed(forms, element, numbers):
    names = list(zip("xyz", numbers.tolist(), strict=True))
    constants = "".join(f"const {name} = T({str(values)[1:-1]});" for name, values in names)
    loads = "".join(f"let {name} = a[{at}];" for at, (name, _) in enumerate(names))
    body = "".join(
        "{" + declarations + "".join(f"out[{2 * at + half}] = {form};" for at, form in enumerate(forms)) + "}"
        for half, declarations in enumerate((constants, loads))
    )
    out = run(shader(body, f"alias T = vec4<{element}>;", "T"), np.zeros((len(forms), 2, 4), numbers.dtype), numbers)
    return zip(forms, out[:, 0], out[:, 1], strict=True)


@pytest.mark.parametrize("element", ["i32", "u32"])
@settings(max_examples=5)
@given(
    st.lists(st.integers(1, 2**31 - 1) | st.integers(-(2**31) + 1, -1) | st.integers(1, 300), min_size=12, max_size=12)
)
def test_integers_fold_to_what_they_compute(element, numbers):
    numbers = np.array(numbers, np.int32).reshape(3, 4).view(np.int32 if element == "i32" else np.uint32)
    for form, folded, computed in folded_and_computed(INTEGER_FORMS, element, numbers):
        assert folded.tolist() == computed.tolist(), form


@settings(max_examples=4)
@given(st.lists(st.integers(-32, 32).filter(bool), min_size=12, max_size=12))
def test_floats_fold_to_what_they_compute(eighths):
    numbers = np.array(eighths, np.float32).reshape(3, 4) / 8
    for form, folded, computed in folded_and_computed(FLOAT_FORMS, "f32", numbers):
        np.testing.assert_allclose(folded, computed, rtol=1e-4, atol=1e-4, err_msg=form)
