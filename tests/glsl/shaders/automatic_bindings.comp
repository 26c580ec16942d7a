#version 450

layout(set = 0, binding = 0) buffer U {
    float a;
};
layout(binding = 0) uniform V {
    float b;
};
buffer W {
    float c;
};
layout(set = 1) buffer X {
    float d;
};
uniform sampler2D s[3];
buffer Y {
    float e;
};
buffer Z {
    float z;
};

void main() {
    e = c+d;
    texture(s[1], vec2(0));
}
