#version 450
// z = 2 x + y, one element for each invocation.
layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) readonly buffer Y { float y[]; };
layout(binding = 2) writeonly buffer Z { float z[]; };
layout(push_constant) uniform Sizes { uint n; };

void main() {
    const uint i = gl_GlobalInvocationID.x;
    if (i < n) {
        z[i] = 2.0 * x[i] + y[i];
    }
}
