#version 450
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_ARB_gpu_shader_int64 : require

layout(buffer_reference) buffer Node;
layout(buffer_reference, buffer_reference_align = 8) buffer Node { Node next; int value; vec3 position; };
layout(push_constant) uniform Start { uvec2 address; };

void main() {
    for (Node node = Node(address); uint64_t(node) != 0; node = node.next) {
        node.position.y = node[2].position.x;
        atomicAdd((node + 1).value, 1);
    }
}
