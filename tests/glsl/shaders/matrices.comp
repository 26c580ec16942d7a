#version 450
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_cooperative_matrix_maintenance1 : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_float_e4m3 : require

layout(local_size_x = 32) in;
layout(constant_id = 0) const uint DEPTH = 16;
layout(binding = 0) readonly buffer Left { float16_t left[]; };
layout(binding = 1) writeonly buffer Out { vec4 result[]; };
shared int8_t bytes[256];

#define TILE(T, USE) coopmat<T, gl_ScopeSubgroup, 16, 16, gl_MatrixUse##USE>

float larger(const float a, const float b) { return max(a, b); }
float biased(const uint row, const uint column, const float x, const float bias) { return x + bias; }
uint start(uint tile) { return tile * 256; }

void main() {
    coopmat<float16_t, gl_ScopeSubgroup, 16, DEPTH, gl_MatrixUseA> a;
    coopmat<float16_t, gl_ScopeSubgroup, DEPTH, 16, gl_MatrixUseB> b;
    coopMatLoad(a, left, start(gl_WorkGroupID.x), DEPTH, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b, left, 0, 16, gl_CooperativeMatrixLayoutColumnMajor);
    TILE(float, Accumulator) sum = coopMatMulAdd(a, b, TILE(float, Accumulator)(0));
    coopMatReduceEXT(sum, sum, gl_CooperativeMatrixReduceRowEXT, larger);
    coopMatPerElementEXT(sum, sum, biased, 0.5);
    for (int i = 0; i < sum.length(); i++) {
        sum[i] *= float(coopMatGetCoordinateEXT(sum, i).y);
    }
    TILE(int8_t, A) small;
    TILE(uint8_t, B) turned;
    TILE(floate4m3_t, A) narrow;
    coopMatLoad(small, bytes, 0, 16, gl_CooperativeMatrixLayoutRowMajor);
    coopMatTransposeEXT(turned, sum);
    saturatedConvertEXT(narrow, sum);
    TILE(int, Accumulator) count = TILE(int, Accumulator)(1);
    count = coopMatMulAdd(small, turned, count, gl_MatrixOperandsSaturatingAccumulation);
    coopMatStore(-sum * 2.0 + TILE(float, Accumulator)(count), result, 0, 4, gl_CooperativeMatrixLayoutRowMajor);
}
