"""Tensor layouts and views, against the same accesses written as NumPy's padding, slicing and transposing."""

import itertools

import numpy as np
import pytest
from glsl_harness import DTYPES, matrix_type, run
from numpy.testing import assert_array_equal

NV2 = ["GL_NV_cooperative_matrix2"]
PADDINGS = {"Constant": "constant", "ClampToEdge": "edge", "Repeat": "wrap", "MirrorRepeat": "reflect"}
MARGIN = 64


def numbered(*shape, dtype=np.float32):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)


def listed(values):
    return ", ".join(map(str, values))


def layout(dimensions, offsets=None, spans=None, mode="Undefined", blocks=None):
    """Declares the layout `t`."""
    rank, mode = len(dimensions), f"gl_CooperativeMatrixClampMode{mode}NV"
    text = f"tensorLayoutNV<{rank}, {mode}> t = createTensorLayoutNV({rank}, {mode});"
    if blocks:
        text += f"t = setTensorLayoutBlockSizeNV(t, {listed(blocks)});"
    text += f"t = setTensorLayoutDimensionNV(t, {listed(dimensions)});"
    if offsets:
        text += f"t = sliceTensorLayoutNV(t, {listed(itertools.chain(*zip(offsets, spans, strict=True)))});"
    return text


def view(permutation, dimensions=None):
    """Declares the view `v`."""
    arguments = f"{len(permutation)}, {str(bool(dimensions)).lower()}, {listed(permutation)}"
    text = f"tensorViewNV<{arguments}> v = createTensorViewNV({arguments});"
    return text + (f"v = setTensorViewDimensionsNV(v, {listed(dimensions)});" if dimensions else "")


def loaded(tensor, shape, setup, arguments="0, t", type="float", extensions=(), **options):
    """The matrix that a tensor load gives. It holds -1 beforehand."""
    result, m = np.zeros(shape, DTYPES[type]), matrix_type(type, *shape, scope="Workgroup")
    body = f"""
        {setup} {m} m = {m}(-1.0);
        coopMatLoadTensorNV(m, tensor, {arguments});
        coopMatStore(m, result, 0, {shape[1]}, gl_CooperativeMatrixLayoutRowMajor);"""
    run(body, {"tensor": tensor, "result": result}, extensions=[*NV2, *extensions], size=64, **options)
    return result


def stored(matrix, shape, setup, arguments="0, t"):
    """A tensor of zeros after a store. Its buffer goes on behind it, and that part must stay zero."""
    memory = np.zeros(np.prod(shape) + MARGIN, np.float32)
    body = f"""
        {setup} {matrix_type("float", *matrix.shape)} m;
        coopMatLoad(m, matrix, 0, {matrix.shape[1]}, gl_CooperativeMatrixLayoutRowMajor);
        coopMatStoreTensorNV(m, memory, {arguments});"""
    run(body, {"matrix": matrix, "memory": memory}, extensions=NV2)
    assert not memory[-MARGIN:].any()
    return memory[:-MARGIN].reshape(shape)


def window(offsets, spans):
    return tuple(slice(offset + MARGIN, offset + MARGIN + span) for offset, span in zip(offsets, spans, strict=True))


@pytest.mark.parametrize("mode", PADDINGS)
@pytest.mark.parametrize(
    ("dimensions", "offsets", "spans"),
    [
        ((40, 50), (3, 5), (16, 32)),
        ((7, 9), (-5, -20), (16, 32)),
        ((3, 6, 10), (2, -1, 4), (2, 8, 32)),
        ((1,), (-9,), (512,)),
    ],
    ids=["inside", "around", "three-dimensions", "one-element"],
)
def test_clamp_modes(mode, dimensions, offsets, spans):
    tensor = numbered(*dimensions)
    axes = [np.pad(np.arange(1, n + 1), (MARGIN, 512), PADDINGS[mode]) for n in dimensions]
    picks = [axis[part] for axis, part in zip(axes, window(offsets, spans), strict=True)]
    expected = np.pad(tensor, [(1, 0)] * tensor.ndim)[np.ix_(*picks)]
    assert_array_equal(loaded(tensor, (16, 32), layout(dimensions, offsets, spans, mode)), expected.reshape(16, 32))


def test_the_clamp_value_is_raw_bits():
    setup = layout((2, 16), (0, 0), (16, 16), "Constant") + "t = setTensorLayoutClampValueNV(t, 0xfc00);"
    tensor = numbered(2, 16, dtype=np.float16)
    expected = np.pad(tensor, ((0, 14), (0, 0)), constant_values=-np.inf)
    assert_array_equal(loaded(tensor, (16, 16), setup, type="float16_t"), expected)


@pytest.mark.parametrize("mode", PADDINGS)
@pytest.mark.parametrize("transposed", [False, True])
def test_a_store_outside_the_tensor_is_dropped(mode, transposed):
    matrix, offsets, spans = numbered(16, 24), (-3, 4), (24, 16) if transposed else (16, 24)
    padded = np.zeros((10 + 2 * MARGIN, 13 + 2 * MARGIN))
    padded[window(offsets, spans)] = matrix.T if transposed else matrix
    setup = layout((10, 13), offsets, spans, mode) + view((1, 0))
    assert_array_equal(stored(matrix, (10, 13), setup, "0, t" + ", v" * transposed), padded[window((0, 0), (10, 13))])


def test_slices_add_up_and_strides_count_components():
    tensor = numbered(30, 64, dtype=np.float16)
    setup = layout((28, 40), (5, 9), (1, 1)) + "t = setTensorLayoutStrideNV(t, 64, 1);"
    setup += "t = sliceTensorLayoutNV(t, -2, 8, 1, 16);"
    assert_array_equal(loaded(("uvec4", tensor), (8, 16), setup, "8, t", "float16_t"), tensor[4:12, 10:26])


def test_an_inner_stride_skips_elements():
    tensor = numbered(8, 48)
    assert_array_equal(
        loaded(tensor, (8, 16), layout((8, 16)) + "t = setTensorLayoutStrideNV(t, 48, 3);"), tensor[:, ::3]
    )


def test_a_span_of_another_shape_is_read_in_order_and_wraps():
    tensor = numbered(9, 9)
    assert_array_equal(loaded(tensor, (8, 16), layout((9, 9), (1, 2), (5, 6))), np.resize(tensor[1:6, 2:8], (8, 16)))


@pytest.mark.parametrize("permutation", list(itertools.permutations(range(3))), ids=str)
def test_a_view_permutes_the_spans(permutation):
    tensor, setup = numbered(5, 9, 20), layout((5, 9, 20), (1, 1, 2), (4, 6, 16)) + view(permutation)
    matrix = tensor[1:, 1:7, 2:18].transpose(permutation).reshape(16, 24)
    assert_array_equal(loaded(tensor, (16, 24), setup, "0, t, v"), matrix)
    expected = np.pad(tensor[1:, 1:7, 2:18], ((1, 0), (1, 2), (2, 2)))
    assert_array_equal(stored(matrix.copy(), tensor.shape, setup, "0, t, v"), expected)


def test_a_view_with_dimensions_turns_space_into_depth():
    tensor, permutation = numbered(8, 8, 4), (0, 2, 1, 3, 4)
    result = loaded(tensor, (16, 16), layout((8, 8, 4)) + view(permutation, (4, 2, 4, 2, 4)), "0, t, v")
    assert_array_equal(result, tensor.reshape(4, 2, 4, 2, 4).transpose(permutation).reshape(16, 16))


def test_view_strides_may_overlap():
    tensor = numbered(64)
    setup = layout((64,)) + view((0, 1), (8, 16)) + "v = setTensorViewStrideNV(v, 2, 1);"
    expected = np.lib.stride_tricks.sliding_window_view(tensor, 16)[:16:2]
    assert_array_equal(loaded(tensor, (8, 16), setup, "0, t, v"), expected)


def test_a_clip_leaves_the_rest_alone():
    tensor, matrix = numbered(5, 7), numbered(16, 16)
    setup = layout((5, 7)) + view((0, 1)) + "v = setTensorViewClipNV(v, 2, 5, 3, 7);"
    assert_array_equal(loaded(tensor, (16, 16), setup, "0, t, v"), np.pad(tensor, ((2, 9), (3, 6)), constant_values=-1))
    assert_array_equal(stored(matrix, (5, 7), setup, "0, t, v"), matrix[2:7, 3:10])


DECODERS = """
    layout(buffer_reference, std430, buffer_reference_align = 4) buffer Block { float scale; int8_t q[2][4]; };
    float decode(const in Block b, const in uint block[2], const in uint at[2]) {
        return b.scale * float(b.q[at[0]][at[1]]) + float(1000 * block[0] + 10000 * block[1]);
    }
    vec2 decode_two(const in Block b, const in uint block[2], const in uint at[2]) {
        return vec2(decode(b, block, at), decode(b, block, uint[2](at[0], at[1] + 1)));
    }"""


@pytest.mark.parametrize("decoders", ["decode", "decode, decode_two"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("offsets", [(2, 4), (9, 20)], ids=["inside", "clamped"])
def test_decode_functions_get_their_block(decoders, transposed, offsets):
    random = np.random.default_rng(0)
    blocks = np.zeros((10, 8), [("scale", np.float32), ("q", np.int8, (2, 4))])
    blocks["scale"], blocks["q"] = random.integers(1, 5, (10, 8)), random.integers(-99, 99, (10, 8, 2, 4))
    row, column = np.indices((10, 8))[..., None, None]
    values = (blocks["scale"][..., None, None] * blocks["q"] + 1000 * row + 10000 * column).swapaxes(1, 2)
    expected = np.pad(values.reshape(20, 32), MARGIN)[window(offsets, (16, 24))]
    expected = expected.T if transposed else expected
    setup = layout((20, 32), offsets, (16, 24), "Constant", blocks=(2, 4)) + view((1, 0))
    options = {"before": DECODERS, "extensions": ["GL_NV_cooperative_matrix_decode_vector"]}
    result = loaded(("uint", blocks), expected.shape, setup, f"0, t, {'v, ' * transposed}{decoders}", **options)
    assert_array_equal(result, expected)
