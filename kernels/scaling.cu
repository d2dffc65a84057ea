// Non-negative least squares on two columns: one that is the item's own, and one that is shared.
// An item is the curve, then its own column. Results: the own column's coefficient, and the other's.

struct alignas(16) Design {
    float root_weight[FRAMES];
    float direction[FRAMES][1];  // the weighted shared column, of unit length
    float inverse_length;
};

KERNEL scaling(index_t count, const float* __restrict__ curves, index_t curves_row,
               index_t curves_item, TABLES(Design) design, float* __restrict__ results,
               index_t results_row) {
    FOR_EACH_ITEM(item, count) {
        real curve[FRAMES], own[FRAMES], curve_along[1], own_along[1];
        const float* first = curves + item * curves_item;
        load(curve, first, curves_row, curves_item, count - item);
        load(own, first + FRAMES * curves_row, curves_row, curves_item, count - item);
        UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
            curve[f] *= design.root_weight[f];
            own[f] *= design.root_weight[f];
        }
        project_out(design.direction, curve, curve_along);
        project_out(design.direction, own, own_along);
        const real y = curve_along[0], x = own_along[0];
        const real zero = splat(0.f);
        const real xx = dot_curves(own, own), xy = dot_curves(own, curve);

        // Both columns, if neither coefficient is negative; else the better of them alone.
        const real both = xy / xx;
        const real alone = larger((xy + x * y) / (xx + x * x), zero);
        const mask free = (xx > RESOLUTION * x * x) & (both >= 0.f) & (y >= both * x);
        const mask own_wins = alone * (xy + x * y) >= larger(y, zero) * y;
        const real a = select(free, both, select(own_wins, alone, zero));
        const real b = select(free, y - both * x, select(own_wins, zero, y));
        store(results + item, a, count - item);
        store(results + results_row + item, b * design.inverse_length, count - item);
    }
}
