// The sweep of sweep.cuh, with a second curve as the factor.
// An item is the curve, then the factor's last frames. Results: gain, index and t statistic.

struct alignas(16) Design {
    Running running;
    Responses responses;
};

KERNEL residual(index_t count, const float* __restrict__ curves, index_t curves_row,
                index_t curves_item, TABLES(Design) design, const Design* __restrict__ gathered,
                float* __restrict__ results, index_t results_row) {
    FOR_EACH_ITEM(item, count) {
        real curve[FRAMES], factor[LAST], integral[FRAMES];
        const float* own = curves + item * curves_item;
        load(curve, own, curves_row, curves_item, count - item);
        load(factor, own + FRAMES * curves_row, curves_row, curves_item, count - item);
        const Design& tables = aligned_tables(design);
        Regression fit = regress(tables.running, curve, integral);
        const Best best = sweep(tables.running, tables.responses, aligned(gathered)->responses, factor,
                                curve, integral, fit);
        const real t = best.score * square_root(design.running.freedom / fit.rss);
        const real values[] = {best.gain, best.index, t};
        UNROLL for (int j = 0; j < 3; ++j) store(results + j * results_row + item, values[j], count - item);
    }
}
