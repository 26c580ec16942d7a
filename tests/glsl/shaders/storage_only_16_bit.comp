#version 450
#extension GL_EXT_shader_16bit_storage : require

buffer B {
    float16_t h;
    f16vec4 v;
    float f;
    uint16_t u;
    int16_t s;
    int i;
};

void main() {
    v = f16vec4(f);
    v = f16vec4(vec4(1));
    u = uint16_t(1u);
    s = int16_t(-1);
    u = uint16_t(i);
    u = uint16_t(3);
    h = i>0?h:h;
}
