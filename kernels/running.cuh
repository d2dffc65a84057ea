// Weighted least squares on shared columns and the curve's own running integral:
//     curve = columns . coefficients - rate * integral(curve)
// The shared columns are projected out of both sides first, which leaves a fit of one column.

struct alignas(16) Running {
    // The weighted columns are basis . R, with an orthonormal basis (a QR decomposition).
    float basis[FRAMES][COLUMNS];
    float inverse_r[COLUMNS][COLUMNS];  // takes coordinates in the basis to coefficients
    float columns[FRAMES][COLUMNS];
    Quadrature rule;
    float root_weight[FRAMES];
    float freedom;
};

struct Regression {
    real along[COLUMNS], integral_along[COLUMNS];  // of the weighted curve and its integral
    real integral_squares;                         // of its part orthogonal to the columns
    real rate, explained, rss;
    real before;  // the integral carried into the FIRST fitted frame
};

// Leaves the weighted residual in `curve`, and in `integral` its part orthogonal to the columns.
DEVICE Regression regress(const Running& design, real (&curve)[FRAMES], real (&integral)[FRAMES]) {
    // Each loop feeds several independent sums, which hides the latency of any one.
    Regression fit{};
    real previous = splat(0.f), overlap = previous;
    UNROLL_FRAMES for (int f = 0; f < FIRST; ++f) {
        previous = curve[f];
        fit.before += design.rule.carried[f] * previous;
        curve[f] = integral[f] = splat(0.f);
    }
    real area = fit.before;
    UNROLL_FRAMES for (int f = FIRST; f < FRAMES; ++f) {
        const real value = curve[f];
        const real carried = LAGGED ? area + design.rule.lag[f] * previous : area;
        integral[f] = design.root_weight[f] * (carried + design.rule.own[f] * value);
        area += design.rule.carried[f] * value;
        previous = value;
        curve[f] = design.root_weight[f] * value;
        UNROLL for (int j = 0; j < COLUMNS; ++j) {
            fit.along[j] += design.basis[f][j] * curve[f];
            fit.integral_along[j] += design.basis[f][j] * integral[f];
        }
    }
    UNROLL_FRAMES for (int f = FIRST; f < FRAMES; ++f) {
        UNROLL for (int j = 0; j < COLUMNS; ++j) {
            curve[f] -= design.basis[f][j] * fit.along[j];
            integral[f] -= design.basis[f][j] * fit.integral_along[j];
        }
        fit.integral_squares += integral[f] * integral[f];
        overlap += integral[f] * curve[f];
    }
    const mask singular =
        !(fit.integral_squares > RESOLUTION * dot(fit.integral_along, fit.integral_along));
    fit.rate = select(singular, not_a_number(), -overlap / fit.integral_squares);
    fit.explained = -fit.rate * overlap;
    UNROLL_FRAMES for (int f = FIRST; f < FRAMES; ++f) curve[f] += fit.rate * integral[f];
    fit.rss = resolved(dot_curves(curve, curve), dot(fit.along, fit.along));
    return fit;
}

// Writes the columns' coefficients, then the rate.
DEVICE void report(const Running& design, Regression fit, Solution& solution) {
    UNROLL for (int j = 0; j < COLUMNS; ++j) fit.along[j] += fit.rate * fit.integral_along[j];
    UNROLL for (int j = 0; j < COLUMNS; ++j) solution.coefficient[j] = dot(design.inverse_r[j], fit.along);
    solution.coefficient[COLUMNS] = fit.rate;
    solution.rss = fit.rss;
    flag(solution, (fit.rate <= 0.f) | insignificant(fit.explained, fit.rss, design.freedom),
         ILL_CONDITIONED);
}
