#version 450

void main() {
    ivec2 a;
    uvec2 u;
    uint s;
    a <<= u;
    a >>= s;
    u = u&1;
    u = 3|u;
    u = u%a;
    a = ~a;
    a = +a;
}
