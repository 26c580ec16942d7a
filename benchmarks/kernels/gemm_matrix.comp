#version 450
// C = A B for square matrices of INPUT, summed in SUM. A workgroup is one subgroup, with 4 x 4 cooperative matrices.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_bfloat16 : enable
#extension GL_EXT_float_e4m3 : enable
#extension GL_EXT_control_flow_attributes : require
#ifndef INPUT
#define INPUT float16_t
#define SUM float
#endif

layout(local_size_x = 32, local_size_x_id = 0) in; // the subgroup size
layout(constant_id = 1) const uint TILE = 16;

layout(binding = 0) readonly buffer A { INPUT a[]; };
layout(binding = 1) readonly buffer B { INPUT b[]; };
layout(binding = 2) writeonly buffer C { SUM c[]; };
layout(push_constant) uniform Sizes { uint n; };

const int ROW_MAJOR = gl_CooperativeMatrixLayoutRowMajor;
#define Tile(type, use) coopmat<type, gl_ScopeSubgroup, TILE, TILE, use>

void main() {
    const uvec2 corner = 4 * TILE * gl_WorkGroupID.xy;
    Tile(SUM, gl_MatrixUseAccumulator) sums[16];
    [[unroll]] for (uint i = 0; i < 16; i++) {
        sums[i] = Tile(SUM, gl_MatrixUseAccumulator)(0);
    }
    for (uint depth = 0; depth < n; depth += TILE) {
        Tile(INPUT, gl_MatrixUseA) left[4];
        Tile(INPUT, gl_MatrixUseB) right[4];
        [[unroll]] for (uint i = 0; i < 4; i++) {
            coopMatLoad(left[i], a, (corner.y + i * TILE) * n + depth, n, ROW_MAJOR);
            coopMatLoad(right[i], b, depth * n + corner.x + i * TILE, n, ROW_MAJOR);
        }
        [[unroll]] for (uint i = 0; i < 16; i++) {
            sums[i] = coopMatMulAdd(left[i / 4], right[i % 4], sums[i]);
        }
    }
    [[unroll]] for (uint i = 0; i < 16; i++) {
        coopMatStore(sums[i], c, (corner.y + i / 4 * TILE) * n + corner.x + i % 4 * TILE, n, ROW_MAJOR);
    }
}
