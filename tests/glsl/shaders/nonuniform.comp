#version 450
#extension GL_EXT_nonuniform_qualifier : require

buffer U {
    float f;
} u[];

void main() {
    nonuniformEXT int i;
    u[i].f = u[i+1].f;
    u[nonuniformEXT(i)*2].f = 1.0;
}
