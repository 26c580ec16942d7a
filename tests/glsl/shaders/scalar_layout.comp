#version 450
#extension GL_EXT_scalar_block_layout : require

struct S {
    double d;
    float f;
};
layout(scalar) buffer B {
    vec3 a[2];
    S s;
    float g;
    S t[2];
    float h;
    mat3 m;
    float k;
    layout(row_major) mat2x3 r;
};
layout(std430) uniform U {
    float u[2];
};

void main() {
    g = u[0];
}
