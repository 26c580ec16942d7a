#version 460
// 3 x 3 max pooling with stride 2 over an int8 Arm tensor of [height, width, channels].
// Tensors know their shapes, so there are no push constants, and a read outside the image gives the padding value.
// An invocation takes four channels of one output pixel; the number of channels must be a multiple of four.
#extension GL_ARM_tensors : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require

layout(local_size_x = 4, local_size_y = 4, local_size_z = 4) in;

layout(binding = 0) uniform readonly tensorARM<int8_t, 3> image;
layout(binding = 1) uniform writeonly tensorARM<int8_t, 3> pooled;

const int8_t LOWEST = int8_t(-128);

void main() {
    const uint channel = 4 * gl_GlobalInvocationID.x;
    const uint x = gl_GlobalInvocationID.y;
    const uint y = gl_GlobalInvocationID.z;
    if (y >= tensorSizeARM(pooled, 0) || x >= tensorSizeARM(pooled, 1) || channel >= tensorSizeARM(pooled, 2)) {
        return;
    }

    int8_t best[4] = int8_t[](LOWEST, LOWEST, LOWEST, LOWEST);
    for (uint tap = 0; tap < 9; tap++) {
        // A coordinate of -1 wraps around to one that is outside.
        const uint at[3] = uint[](2 * y + tap / 3 - 1, 2 * x + tap % 3 - 1, channel);
        int8_t pixel[4];
        tensorReadARM(image, at, pixel, gl_TensorOperandsOutOfBoundsValueARM, LOWEST);
        for (uint i = 0; i < 4; i++) {
            best[i] = max(best[i], pixel[i]);
        }
    }
    tensorWriteARM(pooled, uint[](y, x, channel), best);
}
