#version 450
// A quantized linear layer: Y = scale * X W^T, with X (m x k), W (n x k) and Y (m x n) in e4m3, summed in float32.
// A sum past e4m3's range saturates at 448, where a plain conversion would give NaN.
// A workgroup is one subgroup, and computes 16 x 16 of Y. All sizes must be multiples of 16.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_float_e4m3 : require

layout(local_size_x = 32, local_size_x_id = 0) in; // the subgroup size

layout(binding = 0) readonly buffer X { floate4m3_t x[]; };
layout(binding = 1) readonly buffer W { floate4m3_t w[]; };
layout(binding = 2) writeonly buffer Y { floate4m3_t y[]; };

layout(push_constant) uniform Parameters { uint n, k; float scale; };

const uint TILE = 16;
#define Tile(type, use) coopmat<type, gl_ScopeSubgroup, TILE, TILE, use>

void main() {
    const uint row = TILE * gl_WorkGroupID.y;
    const uint column = TILE * gl_WorkGroupID.x;

    Tile(float, gl_MatrixUseAccumulator) sum = Tile(float, gl_MatrixUseAccumulator)(0.0);
    for (uint depth = 0; depth < k; depth += TILE) {
        Tile(floate4m3_t, gl_MatrixUseA) inputs;
        Tile(floate4m3_t, gl_MatrixUseB) weights;
        coopMatLoad(inputs, x, row * k + depth, k, gl_CooperativeMatrixLayoutRowMajor);
        coopMatLoad(weights, w, column * k + depth, k, gl_CooperativeMatrixLayoutColumnMajor); // transposes W
        sum = coopMatMulAdd(inputs, weights, sum);
    }

    Tile(floate4m3_t, gl_MatrixUseAccumulator) result;
    saturatedConvertEXT(result, sum * scale);
    coopMatStore(result, y, row * n + column, n, gl_CooperativeMatrixLayoutRowMajor);
}
