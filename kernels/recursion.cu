// Weighted least squares between a curve and the solution of
//     model = gain * drive - rate * integral(model)
// from the FIRST fitted frame on, where the integral starts from the curve's own.
// The gain is linear given the rate, so the search is for a zero of one derivative, in log(rate).
// Coefficients: gain, rate, and the integral carried into the first fitted frame.

struct alignas(16) Design {
    float drive[FRAMES];
    float weight[FRAMES];
    Quadrature rule;
    float starts[STARTS];  // log(rate), ascending, from its lowest value to its highest
};

constexpr float TOLERANCE = 2e-4f;  // of a step in log(rate), so a share of the rate

struct Trial {
    real gain, rss;
    real negative_gradient, gauss_newton;  // of rss / 2, by log(rate); the second is its curvature
    real inverse_ff, along_forced;         // the second is `change` as a multiple of `forced`
};

// The model is gain * forced + carried: the responses to the drive and to the integral carried in.
// Sums of weighted products are named by their factors: f is `forced`, y is the curve less the
// carried response, c is `change` and r is the residual.
template <bool DERIVATIVE>
DEVICE Trial evaluate(const Design& design, const real (&curve)[FRAMES], real area, real rate) {
    const Quadrature& rule = design.rule;
    real forced_area = splat(0.f), carried_area = area;
    real ff = splat(0.f), fy = ff, yy = ff;
    UNROLL_FRAMES for (int f = FIRST; f < FRAMES; ++f) {
        const real scale = 1.f / (1.f + rate * rule.own[f]);
        const real loss = rate * scale;
        const real driven = design.drive[f] * scale;
        const real forced = driven - loss * forced_area;
        const real rest = curve[f] + loss * carried_area;
        // Written so that each area depends on its last value through one operation.
        const real kept = 1.f - rule.carried[f] * loss;
        forced_area = kept * forced_area + rule.carried[f] * driven;
        carried_area *= kept;
        ff += design.weight[f] * forced * forced;
        fy += design.weight[f] * forced * rest;
        yy += design.weight[f] * rest * rest;
    }
    Trial trial{};
    trial.gain = fy / ff;
    if (!DERIVATIVE) {
        trial.rss = yy - trial.gain * fy;  // cancels, but serves to choose a start
        return trial;
    }

    real change_area = splat(0.f), fc = splat(0.f), fr = fc;
    forced_area = splat(0.f);
    UNROLL_FRAMES for (int f = FIRST; f < FRAMES; ++f) {
        const real scale = 1.f / (1.f + rate * rule.own[f]);
        const real forced = (design.drive[f] - rate * forced_area) * scale;
        const real model = (trial.gain * design.drive[f] - rate * area) * scale;
        // The model's derivative by log(rate), at constant gain / rate. That leaves only a small
        // part along `forced` to be projected out below.
        const real change = (model - rate * change_area) * scale;
        const real residual = curve[f] - model;
        forced_area += rule.carried[f] * forced;
        area += rule.carried[f] * model;
        change_area += rule.carried[f] * change;
        trial.rss += design.weight[f] * residual * residual;
        trial.negative_gradient += design.weight[f] * change * residual;
        trial.gauss_newton += design.weight[f] * change * change;
        fc += design.weight[f] * forced * change;
        fr += design.weight[f] * forced * residual;
    }
    trial.negative_gradient -= fc * (fr / ff);  // the gain's own rounding
    trial.inverse_ff = 1.f / ff;
    trial.along_forced = fc / ff;
    trial.gauss_newton -= fc * trial.along_forced;
    return trial;
}

DEVICE Solution solve(const Design& design, const Design&, real (&curve)[FRAMES]) {
    real area = splat(0.f);
    UNROLL_FRAMES for (int f = 0; f < FIRST; ++f) area += design.rule.carried[f] * curve[f];
    const float lowest = design.starts[0], highest = design.starts[STARTS - 1];
    real position = splat(lowest), least = splat(HUGE_VALUE);
    UNROLL_BY(1) for (int k = 0; k < STARTS; ++k) {
        const real start = splat(design.starts[k]);
        const real rss = evaluate<false>(design, curve, area, exponential(start)).rss;
        position = select(rss < least, start, position);
        least = smaller(rss, least);
    }

    // One Gauss-Newton step, then secant steps. It bisects when one would leave the bracket.
    real low = splat(lowest), high = splat(highest);
    real previous_position = position, previous_negative_gradient = splat(0.f);
    mask active = least < HUGE_VALUE;
    Trial best{};
    UNROLL_BY(1) for (int iteration = 0; iteration < ITERATIONS && any_lane(active); ++iteration) {
        const Trial trial = evaluate<true>(design, curve, area, exponential(position));
        keep(best, active, trial);
        low = select(trial.negative_gradient > 0.f, position, low);
        high = select(trial.negative_gradient > 0.f, high, position);
        const real secant =
            (previous_negative_gradient - trial.negative_gradient) / (position - previous_position);
        const mask use_secant = iteration > 0 ? secant > 0.f : !all_lanes();
        const real step = trial.negative_gradient / select(use_secant, secant, trial.gauss_newton);
        const real wanted = clamp(position + clamp(step, -1.f, 1.f), lowest, highest);
        const real next = select((wanted >= low) & (wanted <= high), wanted, 0.5f * (low + high));
        active = active & (magnitude(next - position) > TOLERANCE);
        previous_position = position;
        previous_negative_gradient = trial.negative_gradient;
        position = select(active, next, position);
    }

    real total = splat(0.f);
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) total += design.weight[f] * curve[f] * curve[f];
    Solution solution{{best.gain, exponential(position), area}, resolved(best.rss, total)};
    solution.bounded = (position <= lowest) | (position >= highest);
    solution.direction[0] = Direction{{splat(1.f)}, best.inverse_ff};
    const real beyond = select(solution.bounded, splat(BEYOND), splat(0.f));
    solution.direction[1] =
        Direction{{best.gain - best.along_forced, solution.coefficient[1]}, 1.f / best.gauss_newton, beyond};
    flag(solution, active, NOT_CONVERGED);
    return solution;
}

DEVICE void fitted(const Design& design, const Solution& solution, real (&curve)[FRAMES]) {
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) curve[f] = solution.coefficient[0] * design.drive[f];
    invert(design.rule, solution.coefficient[1], solution.coefficient[2], curve);
}
