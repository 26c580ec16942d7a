#version 450
// Scales each row of X to a root mean square of 1. A workgroup takes one row.
// This kernel has a data race on purpose; docs/testing.md finds and fixes it.
#extension GL_KHR_shader_subgroup_arithmetic : require

layout(local_size_x = 128) in;

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

layout(push_constant) uniform Parameters { uint columns; float epsilon; };

shared float partial[32];
shared float scale;

void main() {
    const uint row = gl_WorkGroupID.x * columns;

    float squares = 0.0;
    for (uint i = gl_LocalInvocationIndex; i < columns; i += gl_WorkGroupSize.x) {
        squares += x[row + i] * x[row + i];
    }
    squares = subgroupAdd(squares);
    if (subgroupElect()) {
        partial[gl_SubgroupID] = squares;
    }
    barrier();

    if (gl_LocalInvocationIndex == 0) {
        float total = 0.0;
        for (uint i = 0; i < gl_NumSubgroups; i++) {
            total += partial[i];
        }
        scale = inversesqrt(total / float(columns) + epsilon);
    }

    for (uint i = gl_LocalInvocationIndex; i < columns; i += gl_WorkGroupSize.x) {
        y[row + i] = x[row + i] * scale;
    }
}
