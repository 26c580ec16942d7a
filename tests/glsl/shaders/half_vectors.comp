#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require

void main() {
    f16vec2 h;
    vec2 v = h*2.0;
    v = v*h;
    mat2 m = f16mat2(1);
}
