// A compute entry point among other stages, which use textures.
@group(0) @binding(0) var picture: texture_2d<f32>;
@group(0) @binding(1) var smoothing: sampler;
@group(0) @binding(2) var depths: texture_depth_2d;
@group(0) @binding(3) var marks: texture_storage_2d<r32uint, write>;
@group(0) @binding(0) var<storage, read_write> out: f32;

struct Varying { @builtin(position) @invariant at: vec4f, @location(0) @interpolate(flat) id: u32 }

fn halved(x: f32) -> f32 { return x / 2; }

@vertex fn corner(@builtin(vertex_index) n: u32) -> Varying {
    return Varying(vec4(vec2f(textureDimensions(picture)), 0, 1), n);
}

@fragment fn shade(in: Varying) -> @location(0) vec4f {
    let colour = textureSample(picture, smoothing, in.at.xy);
    if textureLoad(depths, vec2u(), 0) < dpdx(in.at.z) { discard; }
    textureStore(marks, vec2i(), vec4(in.id));
    return colour * halved(in.at.w);
}

@compute @workgroup_size(1) fn main() { out = halved(out); }
