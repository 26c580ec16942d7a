// Subgroup operations, and subgroup matrices in both call forms.
enable f16, subgroups, chromium_experimental_subgroup_matrix;

@group(0) @binding(0) var<storage, read_write> words: array<i32>;
@group(0) @binding(1) var<storage, read> wide: array<vec3f, 256>;
var<workgroup> halves: array<f16, 256>;

fn scaled(m: subgroup_matrix_left<i8, 16, 8>, by: i32) -> subgroup_matrix_left<i8, 16, 8> {
    return subgroupMatrixScalarMultiply(subgroupMatrixScalarSubtract(m, 1), by);
}

@compute @workgroup_size(64)
fn main(@builtin(subgroup_invocation_id) lane: u32, @builtin(subgroup_id) subgroup: u32) {
    var sum = subgroupExclusiveAdd(words[lane]) + subgroupShuffleXor(words[lane], 1) + quadSwapX(words[lane]);
    if subgroup == 0 {
        sum += subgroupBroadcast(sum, 3) * i32(subgroupBallot(subgroupElect()).x) - subgroupMin(sum);
    }
    let left = scaled(subgroupMatrixLoad<subgroup_matrix_left<i8, 16, 8>>(&words, 16 * subgroup, false, 16), 2);
    let product = subgroupMatrixMultiply<i32>(left, subgroup_matrix_right<i8, 8, 16>(-3));
    subgroupMatrixStore(&words, 64, product, true, 8);
    var tiles: array<subgroup_matrix_result<f16, 8, 8>, 2>;
    tiles[subgroup] = subgroupMatrixLoad<subgroup_matrix_result<f16, 8, 8>, col_major>(&wide, subgroup, 2);
    subgroupMatrixStore<row_major>(&halves, 64 * subgroup, subgroupMatrixScalarAdd(tiles[1], 0.5), 8);
    words[lane] = sum;
}
