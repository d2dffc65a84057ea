// The regression of running.cuh on its own.
// Coefficients: the columns', the rate, and the integral carried into the first fitted frame.

struct alignas(16) Design {
    Running running;
};

DEVICE Solution solve(const Design& design, const Design&, real (&curve)[FRAMES]) {
    Solution solution{};
    real integral[FRAMES];
    const Regression fit = regress(design.running, curve, integral);
    report(design.running, fit, solution);
    solution.coefficient[COLUMNS + 1] = fit.before;
    return solution;
}

DEVICE void fitted(const Design& design, const Solution& solution, real (&curve)[FRAMES]) {
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        curve[f] = splat(0.f);
        UNROLL for (int j = 0; j < COLUMNS; ++j) {
            curve[f] += design.running.columns[f][j] * solution.coefficient[j];
        }
    }
    invert(design.running.rule, solution.coefficient[COLUMNS], solution.coefficient[COLUMNS + 1], curve);
}
