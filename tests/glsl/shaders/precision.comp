#version 450
#extension GL_KHR_shader_subgroup_basic : require

layout(binding = 0) buffer Data { mediump float low; float high; uint lane; };

void main() {
    mediump float a = sin(low) * 2.0;
    float product = high * a;
    float unrelated = high * high;
    precise float sum = product + low;
    high = sum - unrelated;
    lane = gl_SubgroupInvocationID / 2 + lane;
}
