#version 450
#extension GL_EXT_shader_8bit_storage : require

buffer B {
    uint8_t b;
    int8_t c;
    uint u;
    int i;
};

void main() {
    b = uint8_t(i);
    i = int(b);
    b = uint8_t(0);
    c = int8_t(u);
    u = uint(c);
}
