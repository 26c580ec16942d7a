#version 450
// Causal attention, O = softmax(scale * Q K^T) V, in one pass with a running softmax.
// Q, K and V are [heads, tokens, HEAD_SIZE] in float16, and tokens must be a multiple of 16.
// With maintenance1 the scores never leave their matrix: it is masked, reduced and turned into the next left operand
// in place, without shared memory. A workgroup is one subgroup, and takes 16 queries of one head.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_cooperative_matrix_maintenance1 : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

layout(local_size_x = 32, local_size_x_id = 0) in; // the subgroup size
layout(constant_id = 1) const uint HEAD_SIZE = 64; // a multiple of 16

layout(binding = 0) readonly buffer Q { float16_t q[]; };
layout(binding = 1) readonly buffer K { float16_t k[]; };
layout(binding = 2) readonly buffer V { float16_t v[]; };
layout(binding = 3) writeonly buffer O { float o[]; };

layout(push_constant) uniform Parameters { uint tokens; float scale; };

const uint TILE = 16;
const uint SLICES = HEAD_SIZE / TILE;
const float MASKED = -1e30;
const int ROW_MAJOR = gl_CooperativeMatrixLayoutRowMajor;
#define Left coopmat<float16_t, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseAccumulator>

float larger(const in float a, const in float b) { return max(a, b); }
float added(const in float a, const in float b) { return a + b; }

float causal(const in uint row, const in uint column, const in float score, const in uint queries_ahead) {
    return column <= row + queries_ahead ? score : MASKED;
}
float at_least(const in uint row, const in uint column, const in float a, const in float b) { return max(a, b); }
float exponential(const in uint row, const in uint column, const in float x) { return exp(x); }

uint start_of(uint token, uint slice) {
    return (gl_WorkGroupID.y * tokens + token) * HEAD_SIZE + slice * TILE;
}

void main() {
    const uint query = TILE * gl_WorkGroupID.x;
    Left queries[SLICES];
    Sums outputs[SLICES];
    for (uint slice = 0; slice < SLICES; slice++) {
        coopMatLoad(queries[slice], q, start_of(query, slice), HEAD_SIZE, ROW_MAJOR);
        outputs[slice] = Sums(0.0);
    }

    // One value for each query, repeated along its row.
    Sums peak = Sums(MASKED);
    Sums total = Sums(0.0);

    for (uint key = 0; key <= query; key += TILE) {
        Sums scores = Sums(0.0);
        for (uint slice = 0; slice < SLICES; slice++) {
            Right keys;
            coopMatLoad(keys, k, start_of(key, slice), HEAD_SIZE, gl_CooperativeMatrixLayoutColumnMajor);
            scores = coopMatMulAdd(queries[slice], keys, scores);
        }
        coopMatPerElementEXT(scores, scores * scale, causal, query - key);

        Sums new_peak, decay, weights, weight_sum;
        coopMatReduceEXT(new_peak, scores, gl_CooperativeMatrixReduceRowEXT, larger);
        coopMatPerElementEXT(new_peak, new_peak, at_least, peak);
        coopMatPerElementEXT(decay, peak - new_peak, exponential);
        coopMatPerElementEXT(weights, scores - new_peak, exponential);
        coopMatReduceEXT(weight_sum, weights, gl_CooperativeMatrixReduceRowEXT, added);
        total = total * decay + weight_sum;
        peak = new_peak;

        const Left probabilities = Left(weights);
        for (uint slice = 0; slice < SLICES; slice++) {
            Right values;
            coopMatLoad(values, v, start_of(key, slice), HEAD_SIZE, ROW_MAJOR);
            outputs[slice] = coopMatMulAdd(probabilities, values, outputs[slice] * decay);
        }
    }

    for (uint slice = 0; slice < SLICES; slice++) {
        coopMatStore(outputs[slice] / total, o, start_of(query, slice), HEAD_SIZE, ROW_MAJOR);
    }
}
