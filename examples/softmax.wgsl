// Softmax along each row of x. A workgroup takes one row.

struct Parameters {
    columns: u32,
    scale: f32,
}

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> parameters: Parameters;

override WIDTH: u32 = 64; // a power of two

// Of the elements seen so far: the largest, and the sum of exp(element - largest).
var<workgroup> partial: array<vec2f, WIDTH>;

fn merged(a: vec2f, b: vec2f) -> vec2f {
    let peak = max(a.x, b.x);
    return vec2f(peak, a.y * exp(a.x - peak) + b.y * exp(b.x - peak));
}

@compute @workgroup_size(WIDTH)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) me: u32) {
    let row = group.x * parameters.columns;

    var own = vec2f(-1e30, 0.0);
    for (var i = me; i < parameters.columns; i += WIDTH) {
        own = merged(own, vec2f(x[row + i] * parameters.scale, 1.0));
    }
    partial[me] = own;
    workgroupBarrier();

    for (var step = WIDTH / 2; step > 0; step /= 2) {
        if me < step {
            partial[me] = merged(partial[me], partial[me + step]);
        }
        workgroupBarrier();
    }

    for (var i = me; i < parameters.columns; i += WIDTH) {
        y[row + i] = exp(x[row + i] * parameters.scale - partial[0].x) / partial[0].y;
    }
}
