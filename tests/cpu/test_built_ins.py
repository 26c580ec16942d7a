"""GLSL's built-in functions against NumPy, with arguments that differ between lanes and with uniform ones."""

import numpy as np
import pytest
from glsl_harness import DTYPES, run
from numpy.testing import assert_allclose, assert_array_equal

COUNT = 40
PREFIXES = {"float16_t": "f16", "float": "f32", "double": "f64"}


def dot(a, b):
    return (a * b).sum(-1, keepdims=True)


def unit(a):
    return a / np.sqrt(dot(a, a))


def smoothstep(t):
    t = t.clip(0, 1)
    return t * t * (3 - 2 * t)


def refract(i, n, eta):
    k = 1 - eta * eta * (1 - dot(n, i) ** 2)
    return np.where(k < 0, 0, eta * i - (eta * dot(n, i) + np.sqrt(abs(k))) * n)


def columns(a, b, c):
    return np.stack([a, b, c, a * b], axis=-1) + 9 * np.eye(4)


def times(matrices, vectors):
    return (matrices @ vectors[..., None])[..., 0]


# a, b and c are vectors of four, V is their type, T their components' and M a matrix made of them.
ALGEBRAIC = {
    "floor(a) + T(8) * ceil(b)": lambda a, b, c: np.floor(a) + 8 * np.ceil(b),
    "trunc(a) + T(8) * roundEven(b)": lambda a, b, c: np.trunc(a) + 8 * np.rint(b),
    "round(a + T(0.03125))": lambda a, b, c: np.rint(a + 0.03125),
    "fract(a) * sign(b) + abs(c)": lambda a, b, c: a % 1 * np.sign(b) + abs(c),
    "mod(a, abs(b) + T(0.53125))": lambda a, b, c: a % (abs(b) + 0.53125),
    "modf(a, whole) + T(4) * whole": lambda a, b, c: np.modf(a)[0] + 4 * np.trunc(a),
    "frexp(a, power) + V(power)": lambda a, b, c: sum(np.frexp(a)),
    "ldexp(a, ivec4(b))": lambda a, b, c: np.ldexp(a, b.astype(int)),
    "min(a, b) - max(b, c)": lambda a, b, c: np.minimum(a, b) - np.maximum(b, c),
    "clamp(a, -abs(b), abs(c))": lambda a, b, c: a.clip(-abs(b), abs(c)),
    "mix(a, b, c)": lambda a, b, c: a * (1 - c) + b * c,
    "mix(a, b, lessThan(b, c))": lambda a, b, c: np.where(b < c, b, a),
    "step(a, b) + smoothstep(T(-1), T(2), c)": lambda a, b, c: (b >= a) + smoothstep((c + 1) / 3),
    "fma(a, b, c) / (abs(c) + T(1))": lambda a, b, c: (a * b + c) / (abs(c) + 1),
    "sqrt(abs(a)) + inversesqrt(abs(b) + T(1))": lambda a, b, c: np.sqrt(abs(a)) + (abs(b) + 1) ** -0.5,
    "V(length(a), distance(a, b), dot(b, c), length(c.x))": lambda a, b, c: np.hstack(
        [np.sqrt(dot(a, a)), np.sqrt(dot(a - b, a - b)), dot(b, c), abs(c[:, :1])]
    ),
    "V(cross(a.xyz, b.xyz), 0)": lambda a, b, c: np.pad(np.cross(a[:, :3], b[:, :3]), ((0, 0), (0, 1))),
    "faceforward(a, b, c)": lambda a, b, c: np.where(dot(b, c) < 0, a, -a),
    "reflect(a, normalize(b))": lambda a, b, c: a - 2 * dot(unit(b), a) * unit(b),
    "refract(normalize(a), normalize(b), T(0.5))": lambda a, b, c: refract(unit(a), unit(b), 0.5),
    "refract(V(1, 0, 0, 0), V(0, 1, 0, 0), abs(a.x) + T(1.5))": lambda a, b, c: 0 * a,
    "V(isnan(a / (b - b))) + T(2) * V(isinf(a / (b - b)))": lambda a, b, c: np.where(a == 0, 1, 2),
    "M * a": lambda a, b, c: times(columns(a, b, c), a),
    "a * M + (transpose(M) * T(2))[1]": lambda a, b, c: times(columns(a, b, c).mT, a) + 2 * columns(a, b, c)[:, 1],
    "(M * outerProduct(a, b))[2]": lambda a, b, c: times(columns(a, b, c), a) * b[:, 2:3],
    "inverse(M) * c": lambda a, b, c: times(np.linalg.inv(columns(a, b, c)), c),
    "V(determinant(M), determinant(MAT3(M)), determinant(MAT2(M)), 0)": lambda a, b, c: np.stack(
        [*(np.linalg.det(columns(a, b, c)[:, :n, :n]) for n in (4, 3, 2)), 0 * a[:, 0]], axis=1
    ),
}
TRANSCENDENTAL = {
    **{f"{name}(a)": lambda a, b, c, name=name: getattr(np, name)(a) for name in ("sin", "cos", "atan", "exp", "exp2")},
    **{f"{name}(b)": lambda a, b, c, name=name: getattr(np, name)(b) for name in ("sinh", "cosh", "tanh", "asinh")},
    **{f"{n}(c / T(4))": lambda a, b, c, n=n: getattr(np, n)(c / 4) for n in ("tan", "asin", "acos", "atanh")},
    **{f"{n}(abs(a) + T(1))": lambda a, b, c, n=n: getattr(np, n)(abs(a) + 1) for n in ("log", "log2", "acosh")},
    "atan(a, b + T(0.03125))": lambda a, b, c: np.arctan2(a, b + 0.03125),
    "pow(abs(a) + T(1), b)": lambda a, b, c: (abs(a) + 1) ** b,
    "degrees(a) + radians(b * T(512))": lambda a, b, c: np.degrees(a) + np.radians(b * 512),
}


def evaluate(expressions, vector, arguments, uniform, prelude=""):
    """Each expression on each row of the arguments. With `uniform`, a row is a workgroup's, not an invocation's."""
    result = np.zeros((len(expressions), *arguments.shape[1:]), arguments.dtype)
    body = f"""
        {prelude}
        uint i = {"gl_WorkGroupID.x" if uniform else "gl_LocalInvocationID.x"};
        {vector} a = arguments[i], b = arguments[i + {COUNT}], c = arguments[i + {2 * COUNT}], whole, r;
        ivec4 power;"""
    writes = "subgroupElect()" if uniform else "true"
    for n, expression in enumerate(expressions):
        body += f"r = {vector}({expression}); if ({writes}) result[{n * COUNT} + i] = r;\n"
    buffers = {"arguments": (vector, arguments), "result": (vector, result)}
    run(body, buffers, size=8 if uniform else COUNT, groups=COUNT if uniform else 1, subgroup_size=16)
    return result


@pytest.mark.parametrize("uniform", [False, True], ids=["varying", "uniform"])
@pytest.mark.parametrize("type", PREFIXES)
def test_float_functions(type, uniform):
    table, prefix = ALGEBRAIC | (TRANSCENDENTAL if type != "double" else {}), PREFIXES[type]
    arguments = np.random.default_rng(0).integers(-40, 41, (3, COUNT, 4)) / 16
    prelude = f"""
        #define T {type}
        #define V {prefix}vec4
        #define M ({prefix}mat4(a, b, c, a * b) + {prefix}mat4(9))
        #define MAT3 {prefix}mat3
        #define MAT2 {prefix}mat2"""
    results = evaluate(table, f"{prefix}vec4", arguments.astype(DTYPES[type]), uniform, prelude)
    for result, (expression, reference) in zip(results, table.items(), strict=True):
        expected = reference(*arguments)
        tolerance = 8 * float(np.finfo(result.dtype).eps) * abs(expected).max()
        assert_allclose(result, expected, rtol=0, atol=tolerance, err_msg=expression)


def signed(x):
    return x.view(np.int32).astype(np.int64)


def wide(x):
    return x.astype(np.uint64)


def parts(x, dtype):
    return np.ascontiguousarray(x).view(dtype).reshape(COUNT, 4, -1).astype(np.int64)


def top_bit(x):
    return np.frexp(x.astype(np.float64))[1] - 1


def packed(values, scale, dtype):
    return np.ascontiguousarray(np.rint(values * scale).astype(dtype)).view(np.uint32)[:, :1]


def fractions(a):
    return (a % 41).astype(np.float32) / 16 - np.float32(1.2)


def each(call):
    return f"uvec4({', '.join(call.replace('#', axis) for axis in 'xyzw')})"


# a, b and c are uvec4, and F is a vec4 of fractions made from a.
INTEGER = {
    "uaddCarry(a, b, whole) ^ whole": lambda a, b, c: (a + b) ^ (a + b < a),
    "usubBorrow(a, b, whole) ^ whole": lambda a, b, c: (a - b) ^ (a < b),
    "(umulExtended(a, b, whole, r), whole + r)": lambda a, b, c: (wide(a) * b >> 32) + a * b,
    "(imulExtended(ivec4(a), ivec4(b), power, low), power)": (lambda a, b, c: signed(a) * signed(b) >> 32),
    "bitfieldReverse(a)": lambda a, b, c: sum((a >> i & 1) << (31 - i) for i in range(32)),
    "bitfieldExtract(a, 0, 32) + bitfieldExtract(b, 32, 0)": lambda a, b, c: a,
    "bitfieldExtract(ivec4(a), 3, int(b.x % 30))": lambda a, b, c: np.where(
        b[:, :1] % 30 == 0, 0, signed(a) << (61 - b[:, :1] % 30) >> (64 - b[:, :1] % 30)
    ),
    "bitfieldInsert(a, b, 0, int(c.x % 33))": lambda a, b, c: a ^ (a ^ b) & (1 << wide(c[:, :1] % 33)) - 1,
    "bitCount(a) + 64 * findLSB(b)": lambda a, b, c: np.bitwise_count(a) + 64 * top_bit(b & -b),
    "findMSB(a) + 64 * findMSB(ivec4(b))": lambda a, b, c: top_bit(a) + 64 * top_bit(np.maximum(signed(b), ~signed(b))),
    "clamp(ivec4(a), -5, 1000) + sign(ivec4(b))": lambda a, b, c: signed(a).clip(-5, 1000) + np.sign(signed(b)),
    "clamp(a, 5u, 0x80000001u)": lambda a, b, c: a.clip(5, 0x80000001),
    each("dotPacked4x8EXT(a.#, b.#)"): lambda a, b, c: (parts(a, "u1") * parts(b, "u1")).sum(-1),
    each("dotPacked4x8EXT(int(a.#), b.#)"): lambda a, b, c: (parts(a, "i1") * parts(b, "u1")).sum(-1),
    each("dotPacked4x8AccSatEXT(int(a.#), int(b.#), int(c.#))"): lambda a, b, c: np.clip(
        (parts(a, "i1") * parts(b, "i1")).sum(-1) + signed(c), -(2**31), 2**31 - 1
    ),
    each("dotPacked4x8AccSatEXT(a.#, b.#, c.#)"): lambda a, b, c: np.minimum(
        (parts(a, "u1") * parts(b, "u1")).sum(-1) + c, 2**32 - 1
    ),
    "dotEXT(i16vec4(a), i16vec4(b))": lambda a, b, c: dot(parts(a, "i2")[..., 0], parts(b, "i2")[..., 0]),
    "packUnorm4x8(F)": lambda a, b, c: packed(fractions(a).clip(0, 1), 255, np.uint8),
    "packSnorm4x8(F)": lambda a, b, c: packed(fractions(a).clip(-1, 1), 127, np.int8),
    "packUnorm2x16(F.xy)": lambda a, b, c: packed(fractions(a).clip(0, 1), 65535, np.uint16),
    "packSnorm2x16(F.xy)": lambda a, b, c: packed(fractions(a).clip(-1, 1), 32767, np.int16),
    "packHalf2x16(vec2(a.xy % 2000))": lambda a, b, c: (a % 2000).astype(np.float16).view(np.uint32)[:, :1],
    "round(unpackUnorm4x8(a.x) * 255)": lambda a, b, c: parts(a, "u1")[:, 0],
    "ivec4(round(unpackSnorm4x8(a.x) * 127))": lambda a, b, c: parts(a, "i1")[:, 0].clip(-127),
    "ivec4(round(unpackUnorm2x16(a.x) * 65535), round(unpackSnorm2x16(a.y) * 32767))": lambda a, b, c: np.hstack(
        [parts(a, "u2")[:, 0], parts(a, "i2")[:, 1].clip(-32767)]
    ),
    "floatBitsToUint(unpackHalf2x16(a.x & 0xBFFFBFFFu).xyxy)": lambda a, b, c: np.tile(
        (a[:, :1] & 0xBFFFBFFF).view(np.float16).astype(np.float32).view(np.uint32), 2
    ),
    "unpackDouble2x32(-packDouble2x32(uvec2(a.x, 0x40000000))).xyxy": lambda a, b, c: np.where(
        np.arange(4) % 2, 0xC0000000, wide(a[:, :1])
    ),
}


@pytest.mark.parametrize("uniform", [False, True], ids=["varying", "uniform"])
def test_integer_and_packing_functions(uniform):
    random = np.random.default_rng(0)
    arguments = random.integers(0, 2**32, (3, COUNT, 4), np.uint32)
    edges = np.array([0, 1, 2**31 - 1, 2**31, 2**32 - 1, 0x80808080], np.uint32)
    arguments = np.where(random.random(arguments.shape) < 0.4, random.choice(edges, arguments.shape), arguments)
    results = evaluate(INTEGER, "uvec4", arguments, uniform, "#define F (vec4(a % 41) / 16 - 1.2)\nivec4 low;")
    for result, (expression, reference) in zip(results, INTEGER.items(), strict=True):
        expected = np.broadcast_to(reference(*arguments).astype(np.uint32), result.shape)
        assert_array_equal(result, expected, err_msg=expression)
