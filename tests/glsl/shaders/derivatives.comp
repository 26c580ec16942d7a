#version 450
#extension GL_NV_compute_shader_derivatives : require

layout(local_size_x = 2, local_size_y = 2, derivative_group_quadsNV) in;
uniform sampler2D s;

void main() {
    float f;
    dFdx(f);
    fwidthFine(f);
    texture(s, vec2(f));
    textureQueryLod(s, vec2(f));
}
