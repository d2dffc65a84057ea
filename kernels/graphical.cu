// The straight line through the points (abscissa / curve, integral(curve) / curve).
// Coefficients: slope, intercept, and the integral carried into the first point.
//
// Noise moves x and y together, which flattens the line and leaves it straight, so the points'
// scatter says little of the slope's error. Instead it is asked how firmly they rule out a line
// twice as steep: by the t statistic of that line's residuals against the noise-free abscissa
// (Anderson and Rubin's test). The slope's standard error is taken as DOUBLING_ERROR / t of it.

struct alignas(16) Design {
    float abscissa[FRAMES];
    float weight[FRAMES];   // of a point of the line, else 0. Unless WEIGHTED, each point's is 1
    Quadrature rule;
    float instrument[FRAMES];  // the points' abscissae, centred, of unit weighted length, times weight
    float total_weight, inverse_freedom;
    float inverse_abscissa;  // 1 / their weighted mean
};

DEVICE real weighed(const Design& design, int frame, real value) {
    return WEIGHTED ? design.weight[frame] * value : value;
}

DEVICE Solution solve(const Design& design, const Design&, real (&curve)[FRAMES]) {
    Solution solution{};
    real area = splat(0.f), lowest = splat(HUGE_VALUE);
    real x[FRAMES];
    real(&y)[FRAMES] = curve;  // each point overwrites its own frame
    real mean_x = splat(0.f), mean_y = splat(0.f);
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        const real value = curve[f];
        if (design.weight[f] != 0.f) {
            const real inverse = 1.f / value;
            x[f] = design.abscissa[f] * inverse;
            mean_x += weighed(design, f, x[f]);
            y[f] = area * inverse + design.rule.own[f];
            mean_y += weighed(design, f, y[f]);
            lowest = smaller(lowest, value);
        }
        area += design.rule.carried[f] * value;
        solution.coefficient[2] += design.rule.before[f] * value;
    }
    mean_x /= design.total_weight;
    mean_y /= design.total_weight;

    real xx = splat(0.f), xy = xx, yy = xx, zx = xx, zy = xx;
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        if (design.weight[f] != 0.f) {
            xx += weighed(design, f, x[f] - mean_x) * (x[f] - mean_x);
            xy += weighed(design, f, x[f] - mean_x) * (y[f] - mean_y);
            if (!LINEARISE) continue;
            yy += weighed(design, f, y[f] - mean_y) * (y[f] - mean_y);
            zx += design.instrument[f] * (x[f] - mean_x);
            zy += design.instrument[f] * (y[f] - mean_y);
        }
    }
    const mask singular = !(xx > RESOLUTION * mean_x * mean_x);
    solution.coefficient[0] = select(singular, not_a_number(), xy / xx);
    solution.coefficient[1] = mean_y - solution.coefficient[0] * mean_x;
    flag(solution, (lowest <= 0.f) | (solution.coefficient[0] <= 0.f), ILL_CONDITIONED);

    const real slope = solution.coefficient[0], steeper = 2.f * slope;
    const real trend = larger(steeper * zx - zy, splat(0.f));
    const real scatter = (yy - steeper * (2.f * xy - steeper * xx) - trend * trend) * design.inverse_freedom;
    const real error = DOUBLING_ERROR * slope / trend;
    // A frame's own residual moves its point off the line by intercept / curve times as much.
    const real leverage = solution.coefficient[1] * mean_x * design.inverse_abscissa;
    solution.direction[0] =
        Direction{{splat(1.f), -mean_x}, leverage * leverage / xx, magnitude(scatter) * error * error};
    return solution;
}

DEVICE void fitted(const Design& design, const Solution& solution, real (&curve)[FRAMES]) {
    const real rate = -1.f / solution.coefficient[1];
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        curve[f] = rate * solution.coefficient[0] * design.abscissa[f];
    }
    invert(design.rule, rate, solution.coefficient[2], curve);
}
