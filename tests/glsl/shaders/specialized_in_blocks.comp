#version 450

layout(constant_id = 1) const int a = 2;
buffer B {
    float x[a];
    float y[a*2];
    float z;
};

void main() {
    z = 1.0;
}
