"""Subgroup matrices against NumPy. The sides all differ, so that swapped rows and columns would show."""

import numpy as np
import pytest
from wgsl.running import compiled, run

M, N, K = 8, 32, 16


def matrix_shader(body, elements, component="f16", result="f32"):
    buffers = "".join(
        f"@group(0) @binding({n}) var<storage, {'read' if n else 'read_write'}> {name}: array<{element}>;"
        for n, (name, element) in enumerate(zip(("out", "a", "b"), elements, strict=False))
    )
    return f"""enable f16; enable chromium_experimental_subgroup_matrix;
        alias Left = subgroup_matrix_left<{component}, {K}, {M}>;
        alias Right = subgroup_matrix_right<{component}, {N}, {K}>;
        alias Result = subgroup_matrix_result<{result}, {N}, {M}>;
        {buffers}
        @compute @workgroup_size(32) fn main() {{ {body} }}"""


def factors(dtype, low=-4, high=5):
    rng = np.random.default_rng(0)
    return (rng.integers(low, high, shape).astype(dtype) for shape in ((M + 1, K), (N, K)))


OLDER = f"""let left = subgroupMatrixLoad<Left>(&a, {K}, false, {K});
    let right = subgroupMatrixLoad<Right>(&b, 0, true, {K});
    subgroupMatrixStore(&out, 0, subgroupMatrixMultiplyAccumulate(left, right, Result(1)), false, {N});"""


@pytest.mark.parametrize(
    ("elements", "component", "dtype", "low", "high"),
    [
        (("f32", "f16"), "f16", np.float16, -4, 5),
        (("i32", "i32"), "i8", np.int8, -128, 128),
        (("u32", "u32"), "u8", np.uint8, 0, 256),
    ],
)
def test_older_form_counts_components(elements, component, dtype, low, high):
    a, b = factors(dtype, low, high)
    out = np.zeros((M, N), {"f32": np.float32, "i32": np.int32, "u32": np.uint32}[elements[0]])
    run(matrix_shader(OLDER, (*elements, elements[1]), component, elements[0]), out, a.view(np.uint8), b.view(np.uint8))
    assert out.tolist() == (a[1:].astype(int) @ b.astype(int).T + 1).tolist()


@pytest.mark.parametrize(("element", "halves"), [("f16", 1), ("u32", 2), ("vec3h", 4), ("vec3f", 8), ("vec4u", 8)])
def test_newer_form_counts_elements(element, halves):
    body = f"""let left = subgroupMatrixLoad<Left, row_major>(&a, {K // halves}, {K // halves});
        let right = subgroupMatrixLoad<Right, col_major>(&b, 0, {K // halves});
        let product = subgroupMatrixScalarMultiply(subgroupMatrixMultiply<f32>(left, right), 2);
        subgroupMatrixStore<col_major>(&out, 0, subgroupMatrixScalarSubtract(product, 3), {M});"""
    a, b = factors(np.float16)
    out = run(matrix_shader(body, ("f32", element, element)), np.zeros((N, M), np.float32), a.view("u1"), b.view("u1"))
    assert out.T.tolist() == (2 * a[1:].astype(int) @ b.astype(int).T - 3).tolist()


@pytest.mark.parametrize("count", ["16", "n"])
def test_a_vec3_takes_four_components_in_workgroup_memory_too(count):
    source = f"""enable chromium_experimental_subgroup_matrix;
        override n = 16;
        @group(0) @binding(0) var<storage, read_write> out: array<f32>;
        var<workgroup> w: array<vec3f, {count}>;
        fn copy(p: ptr<workgroup, array<vec3f, {count}>>) {{
            let m = subgroupMatrixLoad<subgroup_matrix_left<f32, 8, 8>, row_major>(p, 0, 2);
            subgroupMatrixStore<row_major>(&out, 0, m, 8);
        }}
        @compute @workgroup_size(32) fn main(@builtin(local_invocation_index) me: u32) {{
            if me < 16 {{ w[me] = vec3(0, 1, 2) + 4 * f32(me); }}
            workgroupBarrier();
            copy(&w);
        }}"""
    out = run(source, np.zeros(64, np.float32))
    assert out.reshape(16, 4)[:, :3].tolist() == np.arange(64).reshape(16, 4)[:, :3].tolist()


def test_an_8_bit_scalar_is_clamped():
    body = f"subgroupMatrixStore<row_major>(&out, 0, subgroupMatrixScalarAdd(Left(-300), 200), {K // 4});"
    assert set(run(matrix_shader(body, ["i32"], "i8"), np.zeros(M * K, np.uint8)).view(np.int8)) == {-1}


@pytest.mark.parametrize(("offset", "stride"), [(1, N), (0, 2**31), (2**32 - 1, N), (0, 0)])
def test_a_matrix_stays_inside_its_array(offset, stride):
    source = matrix_shader("subgroupMatrixStore<row_major>(&out, a[0], Result(1), a[1]);", ("f32", "u32"))
    assert run(source, np.zeros(M * N, np.float32), np.array([offset, stride], np.uint32)).sum() == M * N


def test_older_form_only_warns_about_a_short_stride():
    (warning,) = compiled(matrix_shader("_ = subgroupMatrixLoad<Left>(&out, 0, false, 0);", ["f16"])).warnings
    assert f"at least {K}" in warning.message
