#version 450
#extension GL_EXT_spirv_intrinsics : require

spirv_instruction(id = 61) float ld(spirv_by_reference float p, spirv_literal int m);
spirv_instruction(set="GLSL.std.450", id = 4) float fa(float x);
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4464], 4459, 32);
spirv_instruction(id = 62) void st(spirv_by_reference float p, float v);

void main() {
    float f;
    f = fa(ld(f, 1));
    st(f, 1.0);
}
