#version 450
#extension GL_NV_shader_subgroup_partitioned : require

void main() {
    float f;
    uvec4 b = subgroupPartitionNV(f);
    subgroupPartitionedAddNV(f, b);
    subgroupPartitionedExclusiveMinNV(1, b);
}
