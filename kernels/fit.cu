// Fits each curve: screen it, solve, and evaluate the formulas of the results.
// Preceded by a solver (Design, solve) and by the generated `formulas`.

struct alignas(16) Shared {
    float weight[FRAMES];  // of each frame in the test for signal
    float offset[FRAMES];  // a known part of every curve
    float floor;
    float constants[CONSTANTS];
};

KERNEL fit(index_t count, const float* __restrict__ curves, index_t curves_row,
           index_t curves_item, TABLES(Shared) shared, TABLES(Design) design,
           const Design* __restrict__ gathered, float* __restrict__ results, index_t results_row,
           unsigned char* __restrict__ status) {
    FOR_EACH_ITEM(item, count) {
        real curve[FRAMES];
        load(curve, curves + item * curves_item, curves_row, curves_item, count - item);

        real sum = splat(0.f), magnitudes = splat(0.f);
        UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
            sum += shared.weight[f] * curve[f];
            magnitudes += shared.weight[f] * magnitude(curve[f]);
        }
        const mask empty = !(sum > larger(SIGNAL_SHARE * magnitudes, splat(shared.floor)));
        const mask broken = !(magnitudes < LARGEST);

        if (OFFSET) UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) curve[f] -= shared.offset[f];

        Solution solution = solve(aligned_tables(design), *aligned(gathered), curve);
        real values[RESULTS];
        formulas(solution, shared.constants, values);

        UNROLL for (int j = 0; j < RESULTS; ++j) {
            const mask undefined = !is_finite(values[j]);
            flag(solution, undefined & (solution.status == float(OK)), ILL_CONDITIONED);
            const real value = select(empty | broken | undefined, not_a_number(), values[j]);
            store(results + j * results_row + item, value, count - item);
        }
        flag(solution, empty, NO_SIGNAL);
        flag(solution, broken, NOT_FINITE);
        store(status + item, solution.status, count - item);
    }
}
