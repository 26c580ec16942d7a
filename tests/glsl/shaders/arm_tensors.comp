#version 460
#extension GL_ARM_tensors : require

layout(binding = 0) uniform readonly tensorARM<float, 2> source;
layout(binding = 1) uniform writeonly tensorARM<float, 1> target;

uint width(readonly tensorARM<float, 2> tensor) { return tensorSizeARM(tensor, 1); }

void main() {
    float pair[2];
    tensorReadARM(source, uint[](gl_GlobalInvocationID.y, width(source) - 1), pair, gl_TensorOperandsOutOfBoundsValueARM, -1.0);
    tensorWriteARM(target, uint[](gl_GlobalInvocationID.y), pair[0] + pair[1]);
}
