#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_subgroup_extended_types_float16 : require

void main() {
    float16_t h;
    h = subgroupAdd(h);
    bool b = subgroupAnd(true);
    uint i;
    subgroupQuadBroadcast(h, i);
    subgroupAdd(1);
    subgroupShuffle(h, 1);
    subgroupClusteredAdd(i, 4);
}
