"""Runs a few lines of GLSL on the CPU, with the declarations written from the arrays."""

import ml_dtypes
import numpy as np

import spirula

DTYPES = {
    "double": np.float64,
    "float": np.float32,
    "float16_t": np.float16,
    "bfloat16_t": ml_dtypes.bfloat16,
    "floate4m3_t": ml_dtypes.float8_e4m3fn,
    "floate5m2_t": ml_dtypes.float8_e5m2,
    "int": np.int32,
    "uint": np.uint32,
    **{f"{sign}int{width}_t": getattr(np, f"{sign}int{width}") for sign in ("", "u") for width in (8, 16, 64)},
}
TYPE_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
EXTENSIONS = [
    "GL_EXT_bfloat16",
    "GL_EXT_buffer_reference",
    "GL_EXT_float_e4m3",
    "GL_EXT_float_e5m2",
    "GL_EXT_integer_dot_product",
    "GL_EXT_shader_explicit_arithmetic_types",
    "GL_KHR_cooperative_matrix",
    "GL_KHR_memory_scope_semantics",
    "GL_KHR_shader_subgroup_basic",
]


def run(body, buffers, *, before="", extensions=(), size=32, groups=1, **options):
    """`buffers` maps names to arrays, or to pairs of an element type and an array. `options` are those of `Kernel`."""
    typed = {name: b if isinstance(b, tuple) else (TYPE_NAMES[b.dtype], b) for name, b in buffers.items()}
    lines = [
        "#version 460",
        *(f"#extension {name} : require" for name in [*EXTENSIONS, *extensions]),
        f"layout(local_size_x = {size}) in;",
        *(f"layout(binding = {i}) buffer B{i} {{ {typed[name][0]} {name}[]; }};" for i, name in enumerate(typed)),
        before,
        f"void main() {{\n{body}\n}}",
    ]
    module = spirula.compile(source="\n".join(lines), language="glsl", target_env="vulkan1.3")
    bindings = {i: array.reshape(-1).view(np.uint8) for i, (_, array) in enumerate(typed.values())}
    spirula.Kernel(module, **options).run(groups, bindings, timeout=20)


def small_numbers(type, *shape, seed=0):
    """Integers that every type holds, and whose sums of products are exact in float16."""
    low = 0 if type.startswith("u") else -3
    return np.random.default_rng([seed, *shape]).integers(low, 4, shape).astype(DTYPES[type])


def matrix_type(type, rows, columns, use="Accumulator", scope="Subgroup"):
    return f"coopmat<{type}, gl_Scope{scope}, {rows}, {columns}, gl_MatrixUse{use}>"
