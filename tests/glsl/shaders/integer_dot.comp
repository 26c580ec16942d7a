#version 450
#extension GL_EXT_integer_dot_product : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

void main() {
    i16vec3 a;
    u64vec2 b;
    dotEXT(a, a);
    dotAccSatEXT(b, b, 1ul);
    dotPacked4x8AccSatEXT(1, 2, 3);
}
