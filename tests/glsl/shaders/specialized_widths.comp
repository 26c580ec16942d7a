#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(constant_id = 1) const uint a = 2;
layout(constant_id = 2) const int i = 2;
const int16_t b = int16_t(a);
const int64_t c = int64_t(a);
const uint64_t d = i;
const uint8_t e = uint8_t(i);

void main() {

}
