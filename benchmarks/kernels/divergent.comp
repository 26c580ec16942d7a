#version 450
// The steps of each number's Collatz sequence, up to a limit: neighbouring lanes branch and stop at different times.
layout(local_size_x = 64) in;

layout(binding = 0) readonly buffer Starts { uint starts[]; };
layout(binding = 1) writeonly buffer Steps { uint steps[]; };
layout(push_constant) uniform Limits { uint limit; };

void main() {
    uint x = starts[gl_GlobalInvocationID.x], count = 0;
    while (x != 1 && count < limit) {
        if (x % 2 == 0) {
            x /= 2;
        } else {
            x = 3 * x + 1;
        }
        count++;
    }
    steps[gl_GlobalInvocationID.x] = count;
}
