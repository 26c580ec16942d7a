#version 450
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_float2 : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_memory_scope_semantics : require

buffer B {
    float f;
    double d;
    float16_t h;
};
shared float s;
layout(r32f) uniform image2D i;

void main() {
    atomicAdd(f, 1);
    atomicAdd(d, 1);
    atomicAdd(h, 1.hf);
    atomicMin(f, 1.0);
    atomicMax(h, h);
    atomicExchange(s, f);
    atomicLoad(h, 1, 0, 0);
    atomicStore(d, d, 1, 0, 0);
    imageAtomicAdd(i, ivec2(0), f);
    imageAtomicMin(i, ivec2(0), f);
}
