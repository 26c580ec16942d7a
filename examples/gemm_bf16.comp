#version 450
// C = A B in bfloat16, summed in float32. A is m x k, B is k x n, and all are row-major.
// A workgroup is one subgroup, and computes 32 x 32 of C as four 16 x 16 cooperative matrices.
// m and n must be multiples of 32, and k of 16.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x = 32, local_size_x_id = 0) in; // the subgroup size

layout(binding = 0) readonly buffer A { bfloat16_t a[]; };
layout(binding = 1) readonly buffer B { bfloat16_t b[]; };
layout(binding = 2) writeonly buffer C { bfloat16_t c[]; };

layout(push_constant) uniform Sizes { uint m, n, k; };

const uint TILE = 16;
const int ROW_MAJOR = gl_CooperativeMatrixLayoutRowMajor;
#define Tile(type, use) coopmat<type, gl_ScopeSubgroup, TILE, TILE, use>

void main() {
    const uint row = 2 * TILE * gl_WorkGroupID.y;
    const uint column = 2 * TILE * gl_WorkGroupID.x;
    if (row >= m || column >= n) {
        return;
    }

    Tile(float, gl_MatrixUseAccumulator) sums[4];
    [[unroll]] for (uint i = 0; i < 4; i++) {
        sums[i] = Tile(float, gl_MatrixUseAccumulator)(0.0);
    }

    for (uint depth = 0; depth < k; depth += TILE) {
        Tile(bfloat16_t, gl_MatrixUseA) left[2];
        Tile(bfloat16_t, gl_MatrixUseB) right[2];
        [[unroll]] for (uint i = 0; i < 2; i++) {
            coopMatLoad(left[i], a, (row + i * TILE) * k + depth, k, ROW_MAJOR);
            coopMatLoad(right[i], b, depth * n + column + i * TILE, n, ROW_MAJOR);
        }
        [[unroll]] for (uint i = 0; i < 4; i++) {
            sums[i] = coopMatMulAdd(left[i / 2], right[i % 2], sums[i]);
        }
    }

    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uint corner = (row + i / 2 * TILE) * n + column + i % 2 * TILE;
        coopMatStore(Tile(bfloat16_t, gl_MatrixUseAccumulator)(sums[i]), c, corner, n, ROW_MAJOR);
    }
}
