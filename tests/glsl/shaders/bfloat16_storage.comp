#version 450
#extension GL_EXT_bfloat16 : require

buffer B {
    bfloat16_t b;
    float f;
};

void main() {
    f = float(b);
    f += b;
    b = bfloat16_t(f);
}
