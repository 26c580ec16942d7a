"""What only a run shows: results on narrow types, and shaders for which glslang's module is wrong or invalid."""

import numpy as np
import pytest
from glsl_harness import compiled, run

import spirula


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.uint64])
def test_find_msb_in_every_width(dtype):
    name, limits = f"{dtype.__name__}_t", np.iinfo(dtype)
    given = np.array([0, 1, 6, limits.max // 5, limits.max, limits.min, limits.min // 7, limits.max >> 33], dtype)
    outside = f"layout(binding = 0) buffer A {{ {name} a[]; }}; layout(binding = 1) buffer B {{ int b[]; }};"
    module = compiled("b[gl_WorkGroupID.x] = int(findMSB(a[gl_WorkGroupID.x]));", outside, "types")
    found = np.zeros(len(given), np.int32)
    spirula.Kernel(module).run(len(given), {0: given, 1: found})
    assert found.tolist() == [(value if value >= 0 else ~value).bit_length() - 1 for value in given.tolist()]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_bit_functions_work_in_the_width_of_their_operand(dtype):
    bits = 8 * np.dtype(dtype).itemsize
    given = np.random.default_rng(bits).integers(0, 1 << bits, 32).astype(dtype)
    body = f"""uint i = gl_LocalInvocationIndex; int{bits}_t at = int{bits}_t(2), count = int{bits}_t({bits - 2});
        o[4 * i] = int(bitfieldReverse(a[i]));
        o[4 * i + 1] = int(bitfieldExtract(a[i], at, count));
        o[4 * i + 2] = int(bitfieldInsert(a[i], ~a[i], at, count));
        o[4 * i + 3] = int(bitCount(a[i]));"""
    found = np.zeros((32, 4), np.int32)
    run(body, {"a": given, "o": found})
    digits = [format(value % (1 << bits), f"0{bits}b") for value in given.tolist()]
    assert found[:, 0].tolist() == np.array([int(each[::-1], 2) for each in digits]).astype(dtype).tolist()
    assert found[:, 1].tolist() == (given >> 2).tolist()
    assert found[:, 2].tolist() == (~given << 2 | given & 3).tolist()
    assert found[:, 3].tolist() == [each.count("1") for each in digits]


def test_a_literal_can_be_swizzled():
    found = np.zeros(5, np.float32)
    run("o[0] = 3u.xx.y; o[1] = 1.5.x; o[2] = 2..rr.g; o[3] = 25e-2f.x; o[4] = .5.x;", {"o": found}, size=1)
    assert found.tolist() == [3, 1.5, 2, 0.25, 0.5]


def test_a_specialization_id_may_be_any_int():
    outside = "layout(local_size_x_id = 5000) in; layout(constant_id = 0x7FFFFFFF) const int K = 1;"
    total = np.zeros(1, np.int32)
    spirula.Kernel(compiled("atomicAdd(o, K);", outside + "buffer B { int o; };"), spec={5000: 3, 0x7FFFFFFF: 7}).run(
        1, {0: total}
    )
    assert total[0] == 21


def test_an_empty_initialiser_runs_in_each_round_of_a_loop():
    body = "for (int i = 0; i < 3; i++) { int fresh = {}; total += ++fresh; }"
    total = np.zeros(1, np.int32)
    spirula.Kernel(compiled(body, "buffer B { int total; };", "EXT_null_initializer")).run(1, {0: total})
    assert total[0] == 3
