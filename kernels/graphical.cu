// The straight line through the points (abscissa / curve, integral(curve) / curve).
// Coefficients: slope, intercept, and the integral carried into the first point.

struct alignas(16) Design {
    float abscissa[FRAMES];
    float used[FRAMES];     // 1 for a point of the line, else 0
    Quadrature rule;
    float points;
};

DEVICE Solution solve(const Design& design, const Design&, real (&curve)[FRAMES]) {
    Solution solution{};
    real area = splat(0.f), lowest = splat(HUGE_VALUE);
    real x[FRAMES];
    real(&y)[FRAMES] = curve;  // each point overwrites its own frame
    real mean_x = splat(0.f), mean_y = splat(0.f);
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        const real value = curve[f];
        if (design.used[f] != 0.f) {
            const real inverse = 1.f / value;
            x[f] = design.abscissa[f] * inverse;
            mean_x += x[f];
            y[f] = area * inverse + design.rule.own[f];
            mean_y += y[f];
            lowest = smaller(lowest, value);
        }
        area += design.rule.carried[f] * value;
        solution.coefficient[2] += design.rule.before[f] * value;
    }
    mean_x /= design.points;
    mean_y /= design.points;

    real xx = splat(0.f), xy = splat(0.f);
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        if (design.used[f] != 0.f) {
            xx += (x[f] - mean_x) * (x[f] - mean_x);
            xy += (x[f] - mean_x) * (y[f] - mean_y);
        }
    }
    const mask singular = !(xx > RESOLUTION * mean_x * mean_x);
    solution.coefficient[0] = select(singular, not_a_number(), xy / xx);
    solution.coefficient[1] = mean_y - solution.coefficient[0] * mean_x;
    flag(solution, (lowest <= 0.f) | (solution.coefficient[0] <= 0.f), ILL_CONDITIONED);
    return solution;
}

DEVICE void fitted(const Design& design, const Solution& solution, real (&curve)[FRAMES]) {
    const real rate = -1.f / solution.coefficient[1];
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        curve[f] = rate * solution.coefficient[0] * design.abscissa[f];
    }
    invert(design.rule, rate, solution.coefficient[2], curve);
}
