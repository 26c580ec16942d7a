#version 450
#extension GL_NV_cooperative_matrix2 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

struct Quantised { float16_t scale; uint8_t codes[16]; };
layout(binding = 0) buffer Weights { Quantised weights[]; };
layout(binding = 1) buffer Out { float16_t result[]; };
layout(buffer_reference, std430, buffer_reference_align = 2) buffer Pointer { Quantised block; };

float16_t decode(const Pointer p, const uint block[2], const uint within[2]) {
    return p.block.scale * float16_t(p.block.codes[within[1]]);
}

void main() {
    tensorLayoutNV<2, gl_CooperativeMatrixClampModeConstantNV> shape =
        createTensorLayoutNV(2, gl_CooperativeMatrixClampModeConstantNV);
    shape = setTensorLayoutDimensionNV(setTensorLayoutBlockSizeNV(shape, 1, 16), 64, 64);
    tensorViewNV<2, false, 1, 0> turned = createTensorViewNV(2, false, 1, 0);
    coopmat<float16_t, gl_ScopeWorkgroup, 32, 32, gl_MatrixUseAccumulator> tile;
    coopMatLoadTensorNV(tile, weights, 0, sliceTensorLayoutNV(shape, 0, 32, 32, 32), turned, decode);
    coopMatStoreTensorNV(tile, result, 8, shape);
}
