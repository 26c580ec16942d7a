#version 450

void main() {
    float f;
    f += 1;
    vec2 v;
    v *= 2;
    v = 2*v;
    ivec2 k;
    v = v+k;
    v = k*f;
}
