#version 450
// Sorts each row in place, by a bitonic sort in the buffer. With RACY, it lacks its barriers.
layout(local_size_x = 1024) in;

layout(binding = 0) coherent buffer X { float x[]; };

void main() {
    const uint i = gl_GlobalInvocationID.x;
    for (uint run = 2; run <= gl_WorkGroupSize.x; run *= 2) {
        for (uint step = run / 2; step > 0; step /= 2) {
#ifndef RACY
            memoryBarrierBuffer();
            barrier();
#endif
            if ((i & step) == 0) {
                const float first = x[i], second = x[i ^ step];
                if ((first > second) == ((gl_LocalInvocationIndex & run) == 0)) {
                    x[i] = second;
                    x[i ^ step] = first;
                }
            }
        }
    }
}
