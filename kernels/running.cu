// Weighted least squares on shared columns and the curve's own running integral:
//     curve = columns . coefficients - rate * integral(curve)
// The shared columns are projected out of both sides first, which leaves a fit of one column.
// Coefficients: the columns', the rate, and the integral carried into the first fitted frame.

struct alignas(16) Design {
    float basis[FRAMES][COLUMNS];     // orthonormal, spans the weighted columns
    float unmix[COLUMNS][COLUMNS];    // coordinates in the basis to coefficients
    float columns[FRAMES][COLUMNS];
    Quadrature rule;
    float root_weight[FRAMES];
    float freedom;
};

DEVICE Solution solve(const Design& design, real (&curve)[FRAMES]) {
    Solution solution{};
    if (LATE) solution.coefficient[COLUMNS + 1] = area_before(design.rule, curve);
    // Each loop feeds several independent sums, which hides the latency of any one.
    real integral[FRAMES], area = splat(0.f), along[COLUMNS] = {}, integral_along[COLUMNS] = {};
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        integral[f] = design.root_weight[f] * (area + design.rule.own[f] * curve[f]);
        area += design.rule.carried[f] * curve[f];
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

    solution.rss = resolved(dot_curves(curve, curve), dot(along, along));
    UNROLL for (int j = 0; j < COLUMNS; ++j) along[j] += rate * integral_along[j];
    UNROLL for (int j = 0; j < COLUMNS; ++j) solution.coefficient[j] = dot(design.unmix[j], along);
    solution.coefficient[COLUMNS] = rate;
    flag(solution, (rate <= 0.f) | insignificant(explained, solution.rss, design.freedom),
         ILL_CONDITIONED);
    return solution;
}

DEVICE void fitted(const Design& design, const Solution& solution, real (&curve)[FRAMES]) {
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        curve[f] = splat(0.f);
        UNROLL for (int j = 0; j < COLUMNS; ++j) {
            curve[f] += design.columns[f][j] * solution.coefficient[j];
        }
    }
    invert(design.rule, solution.coefficient[COLUMNS], solution.coefficient[COLUMNS + 1], curve);
}
