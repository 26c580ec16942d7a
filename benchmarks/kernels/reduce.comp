#version 450
// The sum of each row, by subgroup sums that meet in shared memory.
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 128) in;

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Sums { float sums[]; };
layout(push_constant) uniform Sizes { uint n; };

shared float parts[32];

void main() {
    float sum = 0.0;
    for (uint i = gl_LocalInvocationIndex; i < n; i += gl_WorkGroupSize.x) {
        sum += x[gl_WorkGroupID.x * n + i];
    }
    sum = subgroupAdd(sum);
    if (subgroupElect()) {
        parts[gl_SubgroupID] = sum;
    }
    barrier();
    if (gl_LocalInvocationIndex == 0) {
        for (uint i = 1; i < gl_NumSubgroups; i++) {
            sum += parts[i];
        }
        sums[gl_WorkGroupID.x] = sum;
    }
}
