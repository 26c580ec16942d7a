#version 450
// y = W x, where each block of 32 weights is a scale and 32 nibbles with an offset of 8. A workgroup sums one row.
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 32, local_size_x_id = 0) in; // the subgroup size

struct Block {
    float scale;
    uint nibbles[4];
};

layout(binding = 0) readonly buffer W { Block blocks[]; };
layout(binding = 1) readonly buffer X { vec4 x[]; };
layout(binding = 2) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Sizes { uint n; }; // blocks in a row

vec4 weights(uint bits) {
    return vec4(uvec4(bits, bits >> 4, bits >> 8, bits >> 12) & 15) - 8.0;
}

void main() {
    float sum = 0.0;
    for (uint i = gl_LocalInvocationIndex; i < n; i += gl_WorkGroupSize.x) {
        const Block block = blocks[gl_WorkGroupID.x * n + i];
        float part = 0.0;
        [[unroll]] for (uint word = 0; word < 4; word++) {
            part += dot(weights(block.nibbles[word]), x[8 * i + 2 * word]);
            part += dot(weights(block.nibbles[word] >> 16), x[8 * i + 2 * word + 1]);
        }
        sum += block.scale * part;
    }
    sum = subgroupAdd(sum);
    if (subgroupElect()) {
        y[gl_WorkGroupID.x] = sum;
    }
}
