#version 450
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require

buffer B {
    uint8_t b;
    uint16_t u;
    uint i;
};
uniform U {
    uint16_t q;
};
layout(push_constant) uniform P {
    uint8_t z;
};

void main() {
    i = uint(b)+uint(q)+uint(z);
}
