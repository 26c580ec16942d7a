"""Short GLSL kernels for the tests of the Python interface and the commands."""

import spirula

HEADER = """#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : enable
#extension GL_KHR_shader_subgroup_arithmetic : enable
#extension GL_KHR_memory_scope_semantics : enable
"""

SAXPY = """
layout(local_size_x = 4) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform P { uint n; float a; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] += a * x[i];
}
"""

ENDLESS = """
layout(binding = 0) coherent volatile buffer B { uint started; uint stop; };
void main() {
    started = 1;
    while (stop == 0) {}
}
"""


def text(body, *extensions):
    return HEADER + "".join(f"#extension GL_{name} : require\n" for name in extensions) + body


def module(body, *extensions):
    return spirula.compile(source=text(body, *extensions), language="glsl", target_env="vulkan1.3")


def kernel(body, *extensions, **options):
    return spirula.Kernel(module(body, *extensions), **options)
