// C = A x B in f16 with f32 sums, all row-major. m and n are multiples of 32, and k of 16.
// A workgroup makes one 32 x 32 block of C. Its subgroups, however many there are, share the four 16 x 16 tiles.

enable f16;
enable subgroups;
enable chromium_experimental_subgroup_matrix;

struct Sizes {
    m: u32,
    n: u32,
    k: u32,
}

@group(0) @binding(0) var<storage, read> A: array<f16>;
@group(0) @binding(1) var<storage, read> B: array<f16>;
@group(0) @binding(2) var<storage, read_write> C: array<f32>;
var<immediate> sizes: Sizes;

const TILE = 16u;

// The template arguments are the component type, the columns and the rows.
alias Left = subgroup_matrix_left<f16, TILE, TILE>;
alias Right = subgroup_matrix_right<f16, TILE, TILE>;
alias Sum = subgroup_matrix_result<f32, TILE, TILE>;

@compute @workgroup_size(128)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
) {
    for (var tile = subgroup; tile < 4; tile += subgroups) {
        let row = (2 * group.y + tile / 2) * TILE;
        let column = (2 * group.x + tile % 2) * TILE;

        var sum = Sum();
        for (var step = 0u; step < sizes.k; step += TILE) {
            let a = subgroupMatrixLoad<Left, row_major>(&A, row * sizes.k + step, sizes.k);
            let b = subgroupMatrixLoad<Right, row_major>(&B, step * sizes.n + column, sizes.n);
            sum = subgroupMatrixMultiplyAccumulate(a, b, sum);
        }
        subgroupMatrixStore<row_major>(&C, row * sizes.n + column, sum, sizes.n);
    }
}
