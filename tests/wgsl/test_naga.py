"""wgpu's dialect, against Python's integers and NumPy."""

import numpy as np
import pytest
from wgsl.running import compiled, shader

import spirula
from spirula.cli.main import main

DTYPES = {"i16": np.int16, "u16": np.uint16, "i64": np.int64, "u64": np.uint64}


def ran(source, *buffers, groups=1, **options):
    module = compiled(source, dialect="naga")
    spirula.validate(module)
    spirula.Kernel(module, **options).run(groups, dict(enumerate(buffers)))
    return buffers[0]


def integer_cases(bits, low):
    """Expressions of `x` and `y`, each with its exact value."""

    def quotient(x, y):
        return x if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    def pattern(x):
        return f"{x % 2**bits:0{bits}b}"

    return {
        "x * y + x - y": lambda x, y: x * y + x - y,
        "x / y": quotient,
        "x % y": lambda x, y: y and x - quotient(x, y) * y,
        "x >> 9": lambda x, y: x >> 9,
        "max(x, y) ^ abs(x)": lambda x, y: max(x, y) ^ abs(x),
        "countOneBits(x)": lambda x, y: pattern(x).count("1"),
        "countLeadingZeros(x)": lambda x, y: len(pattern(x).partition("1")[0]),
        "countTrailingZeros(x)": lambda x, y: len(pattern(x).rpartition("1")[2]),
        "firstLeadingBit(x)": lambda x, y: max(x, ~x).bit_length() - 1,
        "firstTrailingBit(x)": lambda x, y: (x & -x).bit_length() - 1,
        "reverseBits(x)": lambda x, y: int(pattern(x)[::-1], 2),
        "extractBits(x, 3, 12)": lambda x, y: (x >> 3) % 4096 - (4096 if low and x >> 14 & 1 else 0),
        "T(i32(x))": lambda x, y: (x + 2**31) % 2**32 - 2**31,
        "T(u32(x))": lambda x, y: x % 2**32,
    }


@pytest.mark.parametrize("name", DTYPES)
def test_integers_of_other_widths_at_run_time_and_as_constants(name):
    info = np.iinfo(DTYPES[name])
    values = [0, 1, info.min, info.max, *np.random.default_rng(1).integers(info.min, info.max, 4, info.dtype).tolist()]
    pairs = [(x, y) for x in values for y in (values[-1], 0, -1 if info.min else 3)]
    cases = integer_cases(info.bits, info.min)
    body = "".join(f"out[{len(cases)} * me + {n}] = {text};" for n, text in enumerate(cases))
    source = shader(f"let x = a[2 * me]; let y = a[2 * me + 1]; {body}", f"alias T = {name};", name, len(pairs))
    got = ran(source, np.zeros((len(pairs), len(cases)), info.dtype), np.array(pairs, info.dtype))
    exact = [[f(x, y) for f in cases.values()] for x, y in pairs]
    assert got.tolist() == [[(v - info.min) % 2**info.bits + info.min for v in row] for row in exact]

    x, y = (f"T({v % 2**64}lu)" for v in pairs[-6])
    source = shader(f"const x = {x}; const y = {y}; {body}", f"alias T = {name};", name)
    assert np.array_equal(ran(source, np.zeros(len(cases), info.dtype), np.zeros(1, info.dtype)), got[-6])


def test_a_float_outside_a_64_bit_range_saturates():
    source = shader(
        "let big = f32(a[0]) * 1e30; out[0] = i64(big); out[1] = i64(-big); out[2] = i64(1e30lf);", "", "i64"
    )
    assert ran(source, np.zeros(3, np.int64), np.ones(1, np.int64)).tolist() == [2**63 - 2**39, -(2**63), 2**63 - 1024]


def test_a_wide_index_is_clamped_and_never_wraps():
    source = shader("out[0] = a[a[0]]; out[1] = a[1li << 32];", "", "i64")
    assert ran(source, np.zeros(2, np.int64), np.array([2**32, 5, 7], np.int64)).tolist() == [7, 7]


def test_doubles():
    source = shader(
        "out[0] = sqrt(a[0]) + 0.1lf * k; out[1] = (mat2x2<f64>(1, 2, 3, 4) * vec2(a[0])).y;",
        "override k = 2lf;",
        "f64",
    )
    assert ran(source, np.zeros(2), np.array([2.0]), spec={"k": 1e-3}).tolist() == [2**0.5 + 0.1 * 1e-3, 12]


@pytest.mark.parametrize(
    ("element", "dtype", "body", "expected"),
    [
        ("f32", np.float32, "atomicAdd(&o, 0.75); atomicSub(&o, 0.25);", 4),
        ("u64", np.uint64, "atomicAdd(&o, 1lu << 40);", 8 << 40),
        ("i64", np.int64, "atomicMin(&o, -(i64(me) << 40));", -7 << 40),
    ],
)
def test_atomics(element, dtype, body, expected):
    source = f"""@group(0) @binding(0) var<storage, read_write> o: atomic<{element}>;
        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) me: u32) {{ {body} }}"""
    assert ran(source, np.zeros(1, dtype))[0] == expected


def test_a_texture_atomic():
    source = """@group(0) @binding(0) var t: texture_storage_1d<r32sint, atomic>;
        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) me: u32) {
            textureAtomicMin(t, me % 2, -i32(me)); }"""
    assert ran(source, np.zeros(2, np.int32)).tolist() == [-6, -7]


@pytest.mark.parametrize("suffix", ["", "T"])
def test_cooperative_matrices(suffix):
    source = f"""enable wgpu_cooperative_matrix; struct Held {{ pad: f32, data: array<f32> }}
        @group(0) @binding(0) var<storage, read_write> C: array<f32>;
        @group(0) @binding(1) var<storage> A: array<f32>; @group(0) @binding(2) var<storage> B: Held;
        var<private> sum: coop_mat8x8<f32, C>;
        @compute @workgroup_size(32) fn main() {{
            let a = coopLoad{suffix}<coop_mat8x8<f32, A>>(&A[8], 16);
            let b = coopLoadT<coop_mat8x8<f32, B>>(&B.data[0]);
            sum += coopMultiplyAdd(a, b, sum);
            coopStore{suffix}(3 * sum - sum, &C[0]);
        }}"""
    rng = np.random.default_rng(2)
    a, b = rng.integers(-9, 9, (8, 16)).astype(np.float32), rng.integers(-9, 9, 65).astype(np.float32)
    got, right = ran(source, np.zeros((8, 8), np.float32), a, b), b[1:].reshape(8, 8)
    assert np.array_equal(got, 2 * a[:, 8:] @ right if suffix else 2 * (a[:, 8:].T @ right).T)


def copying_a_matrix(first, stride):
    body = f"let s = i32(out[0]); coopStore(coopLoad<coop_mat8x8<f32, C>>(&a[{first}], {stride}), &out[0]);"
    return shader(body, "enable wgpu_cooperative_matrix;", "f32", 32)


@pytest.mark.parametrize(("stride", "step"), [("0", 0), ("4u", 4), ("12i", 12), ("s + 8", 8)])
def test_a_matrix_load_takes_any_stride(stride, step):
    got = ran(copying_a_matrix(4, stride), np.zeros((8, 8), np.float32), np.arange(96, dtype=np.float32))
    assert np.array_equal(got, 4 + step * np.arange(8)[:, None] + np.arange(8))


def test_a_matrix_that_leaves_its_array_is_not_moved():
    source, a = copying_a_matrix(8, 8), np.arange(64, dtype=np.float32)
    with pytest.raises(spirula.OutOfBounds):
        ran(source, np.zeros(64, np.float32), a)
    assert ran(source, np.zeros(64, np.float32), a, robust=True).tolist() == [*range(8, 64), *[0] * 8]


@pytest.mark.parametrize("size", [", 3", ""])
def test_a_binding_array_of_buffers(size):
    source = f"""struct Row {{ first: u32, rest: array<u32> }}
        @group(0) @binding(0) var<storage, read_write> o: array<u32>;
        @group(0) @binding(1) var<storage> rows: binding_array<Row{size}>;
        @compute @workgroup_size(3) fn main(@builtin(local_invocation_index) me: u32) {{
            o[me] = rows[me].first + rows[2 - me].rest[9] + 100 * arrayLength(&rows[me].rest); }}"""
    rows = [np.arange(n, dtype=np.uint32) + n for n in (2, 3, 4)]
    assert ran(source, np.zeros(3, np.uint32), rows).tolist() == [109, 208, 307]


def test_a_binding_array_of_textures():
    source = """@group(0) @binding(0) var<storage, read_write> o: array<u32>;
        @group(0) @binding(1) var all: binding_array<texture_1d<u32>, 2>;
        @compute @workgroup_size(3) fn main(@builtin(local_invocation_index) me: u32) {
            o[me] = textureLoad(all[me], 1, 0).x; }"""
    images = [np.array([1, 2], np.uint32), np.array([3, 4], np.uint32)]
    assert ran(source, np.zeros(3, np.uint32), images).tolist() == [2, 4, 4]


def test_what_wgpu_lets_pass():
    before = "fn add(p: ptr<function, i32>, q: ptr<function, i32>) { *p += *q; } fn never() { loop {} }"
    body = """var x = a[0]; add(&x, &x); out[0] = x; out[1] = x / 0; out[2] = x & 3 | 1 << 1u + 2u;
        out[3] = i32(x < 1 && x > 2 || x == 10); out[4] = clamp(x, 7, 2);
        subgroupBarrier(); out[5] = i32(subgroupBallot().x); if a[me] > 0 { out[6] = subgroupAdd(x); }"""
    got = ran(shader(body, before), np.zeros(7, np.int32), np.array([5], np.int32))
    assert got.tolist() == [10, 10, 10, 1, 2, 1, 10]


@pytest.mark.parametrize("text", ["3.40282347e38f", "3.40282347e38", "vec2f(vec2(3.40282347e38)).x"])
def test_a_float_that_rounds_to_the_largest_fits(text):
    source = shader(f"out[0] = {text};", element="f32")
    assert ran(source, np.zeros(1, np.float32))[0] == np.finfo(np.float32).max
    for refused, dialect in (source, None), (source.replace("347e", "36e"), "naga"):
        with pytest.raises(spirula.CompileError, match="does not fit in f32"):
            compiled(refused, dialect=dialect)


def test_a_barrier_that_only_some_reach_is_a_warning():
    (warning,) = compiled(shader("if me == 0 { workgroupBarrier(); }"), dialect="naga").warnings
    assert "uniform control flow" in warning.message


@pytest.mark.parametrize(
    ("body", "before"),
    [
        ("let x = 1lu;", ""),
        ("var x: f64;", ""),
        ("_ = subgroupAdd(me);", ""),
        ("subgroupBarrier();", ""),
        ("_ = me & 1 | 2;", ""),
        ("", "enable wgpu_cooperative_matrix;"),
        ("", "var<workgroup> w: atomic<f32>;"),
        ("", "var<push_constant> p: array<u32, 2>;"),
        ("", "@group(1) @binding(0) @volatile var<storage> v: u32;"),
        ("", "@group(1) @binding(0) var t: binding_array<sampler, 2>;"),
        ("", "@group(1) @binding(0) var t: texture_storage_2d<r32uint, atomic>;"),
    ],
)
def test_without_the_option_the_error_names_it(body, before):
    spirula.validate(compiled(shader(body, before), dialect="naga"))
    with pytest.raises(spirula.CompileError, match="--dialect naga"):
        compiled(shader(body, before))


def test_standard_wgsl_may_use_the_names_for_its_own():
    spirula.validate(compiled(shader("var x: u64; coopLoad();", "alias u64 = vec2u; fn coopLoad() {}")))


def test_every_way_in_takes_the_option(tmp_path):
    path = tmp_path / "k.wgsl"
    path.write_text(shader("out[0] = 1lu;", element="u64"))
    spirula.Kernel(path, dialect="naga")
    assert main(["compile", str(path), "--dialect", "naga", "-o", str(tmp_path / "k.spv")]) == 0
    assert main(["run", str(path), "--dialect", "naga", "-g", "1", "-b", "0=zeros:1:u64"]) == 0
    with pytest.raises(spirula.Error, match="unknown dialect"):
        spirula.compile(path, dialect="tint")
    with pytest.raises(spirula.Error, match="is GLSL"):
        spirula.compile(source="#version 450\nvoid main() {}", dialect="naga")
