"""The engine's limits, its object cache, and results that do not depend on threads, processes or processors."""

import multiprocessing
import os
import warnings

import numpy as np
import pytest
from glsl_harness import buffers, kernel_of, matrix_type, module_of
from numpy.testing import assert_array_equal

import spirula
from spirula.cpu import machine, options
from spirula.runtime.library import library

DATA = buffers(data="uint")
SIZED = DATA + "layout(local_size_x_id = 0) in;"  # GLSL itself stops at 1024


def nested_calls(depth, calls):
    """`f` makes `calls` calls on each of `depth` levels."""
    levels = [f"uint f{n + 1}(uint x) {{ return {f'f{n}(' * calls}x{')' * calls}; }}" for n in range(depth)]
    return "\n".join(["uint f0(uint x) { return ((x * x + 1) / x ^ x) * x % x; }", *levels, f"#define f f{depth}"])


@pytest.mark.parametrize(
    ("declarations", "body", "size", "limit"),
    [
        ("", "data[id] = 1;", options.MAX_INVOCATIONS + 1, options.MAX_INVOCATIONS),
        (nested_calls(300, 1), "data[id] = f(id);", 32, 200),
        ("shared uint s[1 << 29];", "s[id] = 1;", 32, options.MAX_SHARED_BYTES),
        ("", "uint p[1 << 29]; p[id] = 1;", 32, options.MAX_PRIVATE_BYTES),
        ("", "uint p[1 << 17]; p[id] = 1; barrier(); data[id] = p[data[0]];", 2048, options.MAX_WORKSPACE_BYTES),
        ("shared uint a[1 << 20], b[1 << 20];", "a = b = a;", 32, options.MAX_VALUE_SCALARS),
        ("", f"{matrix_type('float', 32768, 32768)} m; data[id] = uint(m[0]);", 32, options.MAX_MATRIX_ELEMENTS),
        ("layout(push_constant) uniform P { uint p[1 << 20]; };", "data[id] = p[id];", 32, options.MAX_PUSH_BYTES),
    ],
    ids=["invocations", "calls", "shared", "private", "workspace", "value", "matrix", "push"],
)
def test_a_kernel_past_a_limit_is_refused(declarations, body, size, limit):
    with pytest.raises(spirula.Error, match=f"limit (is|of) {limit:,}"):
        kernel_of(SIZED + declarations, body, spec={0: size})


def test_inlining_stops_at_the_limit_on_operations(monkeypatch):
    monkeypatch.setattr("spirula.cpu.ir.graph.MAX_OPERATIONS", 5000)  # the real one takes seconds to reach
    with pytest.raises(spirula.Error, match="limit of 5,000 operations"):
        kernel_of(DATA + nested_calls(40, 2), "data[id] = f(id);")


def test_a_kernel_at_the_limits_runs():
    shared, private, size = options.MAX_SHARED_BYTES // 4, options.MAX_PRIVATE_BYTES // 4, options.MAX_INVOCATIONS
    data = np.zeros(size, np.uint32)
    body = f"s[{shared - 1} - id] = id; barrier(); data[id] = s[{shared - size} + id];"
    kernel_of(SIZED + f"shared uint s[{shared}];", body, spec={0: size}).run(1, {0: data})
    assert_array_equal(data, np.arange(size)[::-1])
    body = f"uint p[{private}]; p[{private - 1} - id] = 7; data[id] = p[{private - 1} - id];"
    kernel_of(DATA, body, size=4).run(1, {0: data})
    assert (data[:4] == 7).all()


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Starts an empty cache, and gets an item for each time that machine code is generated."""
    library()
    monkeypatch.setenv("SPIRULA_TIER", "optimized")
    generated, compile_image = [], machine.compile_image
    monkeypatch.delenv("SPIRULA_CACHE", raising=False)
    monkeypatch.setenv("SPIRULA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(machine, "compile_image", lambda *arguments: generated.append(1) or compile_image(*arguments))
    return generated


def first_word(module, **choices):
    data = np.zeros(1, np.uint32)
    spirula.Kernel(module, **choices).run(2, {0: data})
    return data[0]


def test_the_cache_tells_apart_all_that_shapes_the_code(builds, monkeypatch):
    monkeypatch.setenv("SPIRULA_THREADS", "1")
    body = f"""
        {matrix_type("uint", 8, 8)} m;
        uint column = coopMatGetCoordinateEXT(m, 1).y;
        if (gl_LocalInvocationIndex == 0) data[0] = N + gl_SubgroupSize * 100 + column * 10 + gl_WorkGroupID.x;"""
    declarations = DATA + "layout(constant_id = 0) const uint N = 0;"
    module = module_of(declarations, body, extensions=["GL_EXT_cooperative_matrix_maintenance1"])
    cases = [
        ({}, 3201),
        ({"spec": {0: 10000}}, 13201),
        ({"subgroup_size": 8}, 801),
        ({"element_layout": "blocked"}, 3211),
        ({"reverse": True}, 3200),
    ]
    for choices, expected in cases * 2:
        assert first_word(module, **choices) == expected
    assert len(builds) == len(cases)


def test_the_cache_tells_processors_and_entry_points_apart(builds, use_cpu):
    entries = "".join(f"@compute @workgroup_size(1) fn {name}() {{ data = {n}; }}" for n, name in enumerate("ab", 1))
    module = spirula.compile(
        source="@group(0) @binding(0) var<storage, read_write> data: u32;" + entries, language="wgsl"
    )
    assert [first_word(module, entry=name) for name in "abab"] == [1, 2, 1, 2]
    use_cpu("baseline")
    before = len(builds)
    assert first_word(module, entry="a") == 1
    assert len(builds) > before == 2


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-100], lambda b: b[:-100] + bytes([b[-100] ^ 1]) + b[-99:], lambda b: b""]
)
def test_a_damaged_entry_is_rebuilt(builds, tmp_path, damage):
    module = module_of(DATA, "data[0] = 5;")
    first_word(module)
    (entry,) = (path for path in (tmp_path / "objects").iterdir() if path.name != "ledger")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [first_word(module), first_word(module)] == [5, 5]
    assert len(builds) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.skipif("QEMU_LD_PREFIX" in os.environ, reason="qemu 7.2 aborts when a forked child starts a thread")
def test_after_a_fork_old_kernels_run_and_new_ones_build(monkeypatch):
    monkeypatch.setenv("SPIRULA_THREADS", "2")
    kernel = kernel_of(DATA, "data[id] += id;")
    data = np.zeros(32 << 16, np.uint32)
    kernel.run(1 << 16, {0: data})  # starts the threads

    def child():
        kernel.run(1 << 16, {0: data}, timeout=20)
        assert_array_equal(data, 2 * np.arange(len(data)))
        assert first_word(module_of(DATA, "data[0] = 41;")) == 41

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forking while there are threads
        process.start()
    process.join(60)
    assert process.exitcode == 0


MIXED = f"""
    float x = source[id];
    staged[gl_LocalInvocationIndex] = float16_t(tanh(x) * pow(abs(x), 0.3) + sin(x * 50));
    barrier();
    {matrix_type("float16_t", 8, 8, "A")} a;
    {matrix_type("float16_t", 8, 8, "B")} b;
    coopMatLoad(a, staged, 0, 8, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b, staged, 0, 8, gl_CooperativeMatrixLayoutColumnMajor);
    float product = coopMatMulAdd(a, b, {matrix_type("float", 8, 8)}(0.1))[1];
    float16_t h = staged[uint(abs(x) * 100) % 64];
    result[id] = vec4(
        product,
        subgroupAdd(exp(x)) / subgroupInclusiveMul(x),
        float(bfloat16_t(x * x + x)) + float(floate4m3_t(x)),
        float(fma(h, h, h) / (h + 3.0hf)) + roundEven(x) + float(int(x * 1e10) / int(x * 9)));"""


@pytest.mark.parametrize(("cpu", "threads"), [("host", "2"), ("avx2", "1"), ("baseline", "3")])
@pytest.mark.parametrize("tier", ["quick", "optimized"])
def test_the_same_bits_on_any_processor_tier_and_number_of_threads(cpu, threads, tier, use_cpu, monkeypatch):
    source = np.random.default_rng(0).normal(size=64 * 2048).astype(np.float32)

    def bits():
        declarations = buffers(source="float", result="vec4") + "shared float16_t staged[64];"
        result = np.zeros((len(source), 4), np.float32)
        kernel = kernel_of(declarations, MIXED, extensions=["GL_KHR_shader_subgroup_arithmetic"], size=64)
        kernel.run(2048, {0: source, 1: result})
        assert np.isfinite(result).mean() > 0.99
        return result.view(np.uint32)

    monkeypatch.setenv("SPIRULA_THREADS", "1")
    expected = bits()
    monkeypatch.setenv("SPIRULA_THREADS", threads)
    monkeypatch.setenv("SPIRULA_TIER", tier)
    use_cpu(cpu)
    assert_array_equal(bits(), expected)
