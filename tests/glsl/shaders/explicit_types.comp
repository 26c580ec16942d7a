#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require

void main() {
    int8_t a;
    uint8_t b;
    int16_t c;
    float16_t h;
    double d;
    int64_t l;
    uint64_t u;
    abs(a);
    sign(c);
    min(b, b);
    clamp(h, h, h);
    mix(h, h, h);
    mix(l, l, true);
    bitCount(l);
    ldexp(d, 1);
    int e;
    frexp(d, e);
    frexp(h, e);
    step(h, f16vec2(h));
    pack16(i8vec2(a));
    unpack32(l);
    pack64(u16vec4(1));
    unpack16(u);
    packInt2x16(i16vec2(c));
    doubleBitsToInt64(d);
    float16BitsToUint16(h);
    lessThan(i8vec2(a), i8vec2(a));
    f16mat2 m;
    inverse(m);
    transpose(m);
    l = 1l<<40;
    u = 0xFFFFFFFFFFul;
    h = 0.1hf;
    c = -5s;
    bool t = bool(l);
    t = bool(h);
    h = float16_t(t);
    l = int64_t(t);
    a = int8_t(t);
    t = bool(a);
}
