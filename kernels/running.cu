// Weighted least squares on shared columns and the curve's own running integral:
//     curve = columns . coefficients - rate * integral(curve)
// The shared columns are projected out of both sides first, which leaves a fit of one column.

struct alignas(16) Design {
    float basis[FRAMES][COLUMNS];     // orthonormal, spans the weighted columns
    float unmix[COLUMNS][COLUMNS];    // coordinates in the basis to coefficients
    float root_weight[FRAMES];
    float own[FRAMES];                // a value's share in the integral at its own frame
    float carried[FRAMES];            // and at every later frame
    float freedom;
};

DEVICE Solution solve(const Design& design, real (&curve)[FRAMES]) {
    // Each loop feeds several independent sums, which hides the latency of any one.
    real integral[FRAMES], area = splat(0.f), along[COLUMNS] = {}, integral_along[COLUMNS] = {};
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        integral[f] = design.root_weight[f] * (area + design.own[f] * curve[f]);
        area += design.carried[f] * curve[f];
        curve[f] *= design.root_weight[f];
        UNROLL for (int j = 0; j < COLUMNS; ++j) {
            along[j] += design.basis[f][j] * curve[f];
            integral_along[j] += design.basis[f][j] * integral[f];
        }
    }
    real spread = splat(0.f), overlap = splat(0.f);
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        UNROLL for (int j = 0; j < COLUMNS; ++j) {
            curve[f] -= design.basis[f][j] * along[j];
            integral[f] -= design.basis[f][j] * integral_along[j];
        }
        spread += integral[f] * integral[f];
        overlap += integral[f] * curve[f];
    }
    const mask singular = !(spread > RESOLUTION * dot(integral_along, integral_along));
    const real rate = select(singular, not_a_number(), -overlap / spread);
    const real explained = -rate * overlap;
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) curve[f] += rate * integral[f];

    Solution solution{};
    solution.rss = resolved(dot_curves(curve, curve), dot(along, along));
    UNROLL for (int j = 0; j < COLUMNS; ++j) along[j] += rate * integral_along[j];
    UNROLL for (int j = 0; j < COLUMNS; ++j) solution.coefficient[j] = dot(design.unmix[j], along);
    solution.coefficient[COLUMNS] = rate;
    flag(solution, (rate <= 0.f) | insignificant(explained, solution.rss, design.freedom),
         ILL_CONDITIONED);
    return solution;
}
