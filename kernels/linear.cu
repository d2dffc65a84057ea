// Coefficients that are a fixed linear function of the curve: curve = columns . coefficients.

struct alignas(16) Design {
    float inverse[FRAMES][COEFFICIENTS];  // takes a curve to its coefficients
    float columns[FRAMES][COEFFICIENTS];
    float root_weight[FRAMES];
    float steps[DIRECTIONS][COEFFICIENTS];  // the directions of error, each of gain 1
};

DEVICE Solution solve(const Design& design, const Design&, real (&curve)[FRAMES]) {
    Solution solution{};
    project(design.inverse, curve, solution.coefficient);
    real total = splat(0.f), rss = total;
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        if (design.root_weight[f] == 0.f) continue;
        const real weighted = design.root_weight[f] * curve[f];
        const real residual = weighted - design.root_weight[f] * dot(design.columns[f], solution.coefficient);
        total += weighted * weighted;
        rss += residual * residual;
    }
    solution.rss = resolved(rss, total);
    UNROLL for (int k = 0; k < DIRECTIONS; ++k) {
        solution.direction[k].gain = splat(1.f);
        UNROLL for (int j = 0; j < COEFFICIENTS; ++j) solution.direction[k].step[j] = splat(design.steps[k][j]);
    }
    return solution;
}

DEVICE void fitted(const Design& design, const Solution& solution, real (&curve)[FRAMES]) {
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        curve[f] = dot(design.columns[f], solution.coefficient);
    }
}
