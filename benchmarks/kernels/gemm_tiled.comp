#version 450
// C = A B for square float32 matrices, through tiles in shared memory. Each invocation sums 4 x 4 of a 64 x 64 block.
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 16, local_size_y = 16) in;

layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Sizes { uint n; };

shared float left[64][16], right[16][64];

void main() {
    const uvec2 own = gl_LocalInvocationID.xy, corner = 64 * gl_WorkGroupID.xy + own;
    vec4 sums[4] = vec4[](vec4(0), vec4(0), vec4(0), vec4(0));
    for (uint depth = 0; depth < n; depth += 16) {
        [[unroll]] for (uint i = 0; i < 64; i += 16) {
            left[own.y + i][own.x] = a[(corner.y + i) * n + depth + own.x];
            right[own.y][own.x + i] = b[(depth + own.y) * n + corner.x + i];
        }
        barrier();
        for (uint k = 0; k < 16; k++) {
            const vec4 row = vec4(right[k][own.x], right[k][own.x + 16], right[k][own.x + 32], right[k][own.x + 48]);
            [[unroll]] for (uint i = 0; i < 4; i++) {
                sums[i] += left[own.y + 16 * i][k] * row;
            }
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < 16; i++) {
        c[(corner.y + i / 4 * 16) * n + corner.x + i % 4 * 16] = sums[i / 4][i % 4];
    }
}
