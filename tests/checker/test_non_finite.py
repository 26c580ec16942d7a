"""Operations that make an infinity or a NaN, here or by a formula that a driver may use."""

import numpy as np
from glsl_harness import build, findings, glsl, twins

NON_FINITE = """
float big = bug ? 300 : 3, one = f[0];
float16_t h = float16_t(big);
h *= h;  // non-finite: multiplication of 300 and 300 gives inf
float x = float(h) + 1;
x += exp(big);  // non-finite: exp of 300 gives inf
x += float(float16_t(big * big));  // non-finite: conversion of 90000 gives inf
x += float(floate4m3_t(2 * big));  // non-finite: conversion of 600 gives nan
x += float(float16_t(-int(big * big)));  // non-finite: conversion of the i32 -90000 gives -inf
x += sqrt(3 - big);  // non-finite: sqrt of -297 gives nan
x += one / (300 - big);  // non-finite: division of 1 and 0 gives inf
x += float(subgroupAdd(float16_t(big * 10)));  // non-finite: subgroup operation
x += exp(-1 / 0.0 * one);
#define Half(use) coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUse##use>
Half(Accumulator) m = Half(Accumulator)(0);
m = coopMatMulAdd(Half(A)(big), Half(B)(big), m);  // non-finite: product of finite matrices
f[1 + id] = x + float(m[0]);
"""


def test_non_finite():
    twins(
        NON_FINITE,
        extensions=["GL_KHR_shader_subgroup_arithmetic", "GL_EXT_shader_subgroup_extended_types_float16"],
        check=["non-finite"],
    )


def test_an_atomic_sum_that_overflows():
    body = "atomicAdd(f[0], bug ? 3e38 : 3e30);  // non-finite: atomic addition of 3e+38 and 3e+38 gives inf"
    twins(body, extensions=["GL_EXT_shader_atomic_float"], check=["non-finite"])


def test_a_nan_from_infinities_is_reported_but_not_one_that_is_passed_on():
    twins(
        """
        float masked = uintBitsToFloat(0xff800000u | a[0]), top = bug ? masked : 0;
        float x = masked - top;  // non-finite: subtraction of -inf and -inf gives nan
        x += masked * (1 - wrong);  // non-finite: multiplication of -inf and 0 gives nan
        f[id] = exp(x) + subgroupInclusiveAdd(lane == 9 ? masked : 1);
        """,
        extensions=["GL_KHR_shader_subgroup_arithmetic"],
        check=["non-finite"],
    )


def test_built_ins_whose_formula_overflows():
    twins(
        """
        float x = tanh(bug ? -109.0 : -80.0);  // non-finite: tanh of -109 gives nan in f32 where a driver
        x += float(tanh(float16_t(bug ? 12 : 10)));  // non-finite: sinh(x) / cosh(x)
        f[128 + id] = sinh(bug ? 89.0 : 88.0);  // non-finite: sinh of 89 gives inf
        x += asinh(bug ? -1e5 : -10.0);  // non-finite: asinh of -100000 gives -inf
        x += acosh(bug ? 1e20 : 1e18);  // non-finite: acosh of 1e+20 gives inf
        x += mod(1e30, bug ? 1e-20 : 3.0);  // non-finite: x - y * floor(x / y)
        f[64 + id] = fma(3e38, bug ? 2.0 : 1.0, -3e38);  // non-finite: x * y + z
        f[id] = x;
        """,
        check=["non-finite"],
    )


def test_it_is_reported_on_request_only():
    assert not findings(build(glsl("f[id] = 1 / f[id] + tanh(f[id] + 100);")), buffers={1: np.zeros(64, np.float32)})
