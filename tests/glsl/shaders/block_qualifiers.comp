#version 450

layout(set = 0, binding = 1) uniform highp restrict readonly U {
    ivec4 a;
};
layout(binding = 2) buffer mediump restrict writeonly B {
    float f[];
};
layout(push_constant) uniform restrict P {
    int q;
};

void main() {
    f[a.x] = q;
}
