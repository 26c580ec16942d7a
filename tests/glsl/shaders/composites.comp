#version 450

struct Item { vec2 corners[2]; bool live; };
layout(binding = 0) uniform Given { Item given; mat3 turn; };
layout(binding = 1, row_major) buffer Kept { mat2x3 frame; Item kept[]; };
layout(local_size_x_id = 0, local_size_y = 2) in;
layout(constant_id = 1) const int COUNT = 4;
shared float staged[COUNT * gl_WorkGroupSize.x];
const ivec2 STEPS[2] = {ivec2(1, 0), {0, 1}};

Item latest() { return kept[kept.length() - 1]; }

void main() {
    int i = int(gl_LocalInvocationIndex);
    Item item = given;
    item.corners[i].yx += STEPS[i];
    kept[i] = item.live && COUNT * 2 > i ? latest() : item;
    frame[1] = turn * frame[0] / 2.0;
    ivec4 cells = ivec4(mat2(item.corners[0], item.corners[1]));
    staged[i] = (cells + cells).zyx[i] + mat4(turn)[3][i];
}
