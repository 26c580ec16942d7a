#version 450
// Each workgroup sums its part, and the last to end adds up those sums.
layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) coherent buffer Sums { uint ended; float total, sums[]; };

shared float parts[gl_WorkGroupSize.x];

void main() {
    const uint i = gl_LocalInvocationIndex;
    parts[i] = x[gl_GlobalInvocationID.x];
    for (uint step = gl_WorkGroupSize.x / 2; step > 0; step /= 2) {
        barrier();
        if (i < step) {
            parts[i] += parts[i + step];
        }
    }
    if (i == 0) {
        sums[gl_WorkGroupID.x] = parts[0];
        memoryBarrierBuffer();
        if (atomicAdd(ended, 1) == gl_NumWorkGroups.x - 1) {
            memoryBarrierBuffer();
            float sum = 0;
            for (uint group = 0; group < gl_NumWorkGroups.x; group++) {
                sum += sums[group];
            }
            total = sum;
        }
    }
}
