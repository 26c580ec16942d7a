// Built-in functions on values, memory and buffer views.
enable f16;

@group(0) @binding(0) var<storage, read_write> f: array<vec4f, 8>;
@group(0) @binding(1) var<storage, read_write> u: array<vec4u>;
@group(0) @binding(2) var<storage, read_write> bytes: buffer;
var<workgroup> flag: atomic<i32>;
var<immediate> h: vec2h;

@compute @workgroup_size(8)
fn main(@builtin(global_invocation_index) n: u32, @builtin(workgroup_index) group: u32) {
    let a = f[n];
    let b = f[1].wzyx;
    let i = vec4i(u[n]);
    f[0] = clamp(a, b, vec4(9)) + smoothstep(a, b, a) * mix(a, b, 0.5) - fma(a, b, saturate(a)) % step(a, b);
    f[1] = vec4(cross(a.xyz, normalize(b.xyz)), distance(a, b) + length(a.x) + dot(a, b));
    f[2] = ldexp(frexp(a).fract, i) + modf(b).whole + refract(a, b, 0.5) + reflect(a, faceForward(a, b, a));
    f[3] = select(round(a), pow(b, a), a < b) + unpack4x8snorm(n) + quantizeToF16(atan2(a, inverseSqrt(b)));
    let m = mat2x2(a.xy, b.zw);
    f[4] = vec4(transpose(m * m + m * 2)[n], vec2f(h * mat2x2h(m))) * determinant(m);
    u[0] = (countLeadingZeros(u[1]) + firstTrailingBit(u[1])) | insertBits(u[2], reverseBits(u[3]), n, 4);
    u[1] = bitcast<vec4u>(extractBits(abs(i) / sign(i), group, n) % max(i, unpack4xI8(n)));
    u[2] = vec4(pack4xI8Clamp(i), pack2x16float(a.xy), dot4U8Packed(n, 3), bitcast<u32>(h));
    u[3][n] = u32(any(a == b)) + u32(dot(i, i) >> n);
    if atomicCompareExchangeWeak(&flag, 0, i.x).exchanged { atomicStore(&flag, atomicMax(&flag, 2)); }
    storageBarrier();
    let halves = bufferArrayView<array<vec2h>>(&bytes, 16, bufferLength(&bytes) - 16);
    halves[n] = h * f16(arrayLength(halves)) + f16(*bufferView<f32>(&bytes, 4 * n));
}
