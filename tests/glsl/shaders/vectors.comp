#version 450
#extension GL_NV_cooperative_vector : require
#extension GL_EXT_long_vector : require
#extension GL_EXT_float_e2m1 : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(binding = 0) buffer Data { uint words[]; };
layout(binding = 1) buffer Rows { vector<float, 9> rows[]; };

void main() {
    coopvecNV<float16_t, 8> x, y;
    coopVecLoadNV(x, words, 16);
    coopVecMatMulNV(y, x, gl_ComponentTypeFloat16NV, words, 64, gl_ComponentTypeFloat16NV, 8, 8,
                    gl_CooperativeVectorMatrixLayoutRowMajorNV, false, 16);
    coopVecStoreNV(max(y * 2.0hf, x), words, 0);

    vector<float, 8> wide = vector<float, 8>(unpackFloat8xfe2m1EXT(words[0]));
    rows[1] = vector<float, 9>(exp(wide) + 1.0, dot(wide, wide));
    rows[0][words[1]] = float(bitcastExtractfe2m1EXT(uint8_t(words[2]), 4));
}
