#version 450

void main() {
    int i;
    sqrt(i);
    pow(i, 2);
    uint u;
    max(u, 1.0);
    float f;
    pow(f, 2);
    double d;
    max(d, f);
    mod(i, 2);
    floor(u);
    clamp(f, 0, 1);
    mix(0, 1, f);
    abs(u);
}
