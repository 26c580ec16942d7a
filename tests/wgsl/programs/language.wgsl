// Most of the language outside the built-in functions, with declarations out of order.
diagnostic(off, derivative_uniformity);
enable f16;
requires pointer_composite_access, unrestricted_pointer_parameters;

@compute @workgroup_size(WIDTH, 2)
fn main(in: Inputs, @builtin(num_workgroups) groups: vec3u) {
    var own = Particle(vec3(1, 2, 3), 0.5h, mat2x3f(), array(1, 2, 3));
    let first = &particles.items[in.index];
    advance(&own, settings.step);
    *first = own;
    first.position.zx += settings.turn * vec2(SCALE, f32(groups.x));
    tile[in.index] = TABLE[in.id.y][in.index % 3] + total(&particles.items);
    workgroupBarrier();
    switch workgroupUniformLoad(&tile[0]) {
        case 0, 1: { counter++; }
        case 2, default { if counter > 3 && next() { break; } counter <<= 1; }
    }
    var i = 0;
    loop {
        let last = i >= 3 || !FLAG;
        if i == 1 { continue; } else if i == 7 { return; } else { own.ids[i] -= 1; }
        continuing { i++; break if last; }
    }
    while i > 0 { i /= 2; }
    _ = atomicAdd(&particles.count, u32(own.ids[i]) ^ ~counter);
}

const_assert TABLE[1][2] == 6 && 1 << 4 == 0x10;
const TABLE = array(vec3(1, 2, 3), vec3(4, 5, 6));
override WIDTH = 4u;
@id(7) override FLAG: bool = WIDTH > 2;
override SCALE = f32(WIDTH) * 0.5;
alias Particles = array<Particle>;

struct Inputs { @builtin(local_invocation_index) index: u32, @builtin(global_invocation_id) id: vec3<u32> }
struct Particle { position: vec3f, @size(8) mass: f16, frame: mat2x3<f32>, @align(32) ids: array<i32, 3> }
struct Store { count: atomic<u32>, items: Particles }
struct Settings { step: f32, turn: mat2x2f }

@group(0) @binding(0) var<storage, read_write> particles: Store;
@group(1) @binding(0) var<uniform> settings: Settings;
var<workgroup> tile: array<i32, WIDTH * 2>;
var<private> counter = WIDTH + 1;

fn advance(p: ptr<function, Particle>, step: f32) {
    /* a /* nested */ comment */
    (*p).position += p.frame * vec2(step) - f32(p.mass);
}

@must_use
fn total(items: ptr<storage, Particles, read_write>) -> i32 {
    var sum: i32;
    for (var k = 0u; k < arrayLength(items); k++) { sum += items[k].ids[k % 3]; }
    return sum;
}

fn next() -> bool { counter--; return counter % 2 == 0; }
