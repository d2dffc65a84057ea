// The sweep of sweep.cuh, with the curve itself as the factor.
// Coefficients: the columns', the rate, the gain, the response's index, the gain's t statistic,
// and that response's labels.

struct alignas(16) Design {
    Running running;
    Responses responses;
    float labels[RESPONSES][LABELS];
};

DEVICE Solution solve(const Design& design, const Design& gathered, real (&curve)[FRAMES]) {
    real factor[LAST], integral[FRAMES], labels[LABELS];
    UNROLL_ROWS(LAST) for (int f = 0; f < LAST; ++f) factor[f] = curve[ONSET + f];
    Regression fit = regress(design.running, curve, integral);
    const Best best =
        sweep(design.running, design.responses, gathered.responses, factor, curve, integral, fit);

    Solution solution{};
    report(design.running, fit, solution);
    solution.coefficient[COLUMNS + 1] = best.gain;
    solution.coefficient[COLUMNS + 2] = best.index;
    solution.coefficient[COLUMNS + 3] = best.score * square_root(design.running.freedom / fit.rss);
    gather(labels, gathered.labels, best.index);
    UNROLL for (int j = 0; j < LABELS; ++j) solution.coefficient[COLUMNS + 4 + j] = labels[j];

    Direction& of_gain = solution.direction[COLUMNS + 1];
    to_coefficients(design.running, fit, best.along, -best.share, of_gain.step);
    of_gain.step[COLUMNS + 1] = splat(1.f);
    of_gain.gain = 1.f / best.orthogonal_squares;
    return solution;
}
