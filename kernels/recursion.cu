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
    float freedom;
};

struct Trial {
    real gain, rss, downhill, gauss;
};

// The model is gain * forced + carried: the responses to the drive and to the integral carried in.
template <bool DERIVATIVE>
DEVICE Trial evaluate(const Design& design, const real (&curve)[FRAMES], real area, real rate) {
    const Quadrature& rule = design.rule;
    real forced_area = splat(0.f), carried_area = area, ff = splat(0.f), fy = ff, yy = ff;
    UNROLL_FRAMES for (int f = FIRST; f < FRAMES; ++f) {
        const real damp = 1.f / (1.f + rate * rule.own[f]);
        const real loss = rate * damp, driven = design.drive[f] * damp;
        const real forced = driven - loss * forced_area, rest = curve[f] + loss * carried_area;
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
        const real damp = 1.f / (1.f + rate * rule.own[f]);
        const real forced = (design.drive[f] - rate * forced_area) * damp;
        const real model = (trial.gain * design.drive[f] - rate * area) * damp;
        // By log(rate), with gain / rate held: that leaves little for the gain to undo.
        const real change = (model - rate * change_area) * damp, residual = curve[f] - model;
        forced_area += rule.carried[f] * forced;
        area += rule.carried[f] * model;
        change_area += rule.carried[f] * change;
        trial.rss += design.weight[f] * residual * residual;
        trial.downhill += design.weight[f] * change * residual;
        trial.gauss += design.weight[f] * change * change;
        fc += design.weight[f] * forced * change;
        fr += design.weight[f] * forced * residual;
    }
    trial.downhill -= fc * (fr / ff);  // the gain's own rounding
    trial.gauss -= fc * (fc / ff);
    return trial;
}

DEVICE Solution solve(const Design& design, const Design&, real (&curve)[FRAMES]) {
    real area = splat(0.f);
    UNROLL_FRAMES for (int f = 0; f < FIRST; ++f) area += design.rule.carried[f] * curve[f];
    const float lowest = design.starts[0], highest = design.starts[STARTS - 1];
    real position = splat(lowest), least = splat(3e38f);
    UNROLL_BY(1) for (int k = 0; k < STARTS; ++k) {
        const real start = splat(design.starts[k]);
        const real rss = evaluate<false>(design, curve, area, exponential(start)).rss;
        position = select(rss < least, start, position);
        least = smaller(rss, least);
    }

    // Secant steps, from a first by Gauss and Newton. It bisects when one would leave the bracket.
    real low = splat(lowest), high = splat(highest), before = position, was = splat(0.f);
    mask active = least < 3e38f;
    Trial best{};
    UNROLL_BY(1) for (int iteration = 0; iteration < ITERATIONS && any_lane(active); ++iteration) {
        const Trial trial = evaluate<true>(design, curve, area, exponential(position));
        keep(best, active, trial);
        low = select(trial.downhill > 0.f, position, low);
        high = select(trial.downhill > 0.f, high, position);
        const real secant = (was - trial.downhill) / (position - before);
        const real step = trial.downhill / select(iteration ? secant > 0.f : !all_lanes(), secant, trial.gauss);
        const real wanted = clamp(position + clamp(step, -1.f, 1.f), lowest, highest);
        const real next = select((wanted >= low) & (wanted <= high), wanted, 0.5f * (low + high));
        active = active & (magnitude(next - position) > 2e-4f);
        before = position, was = trial.downhill;
        position = select(active, next, position);
    }

    real total = splat(0.f);
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) total += design.weight[f] * curve[f] * curve[f];
    Solution solution{{best.gain, exponential(position), area}, resolved(best.rss, total)};
    flag(solution, insignificant(best.gauss, solution.rss, design.freedom), ILL_CONDITIONED);
    flag(solution, (position <= lowest) | (position >= highest), AT_BOUND);
    flag(solution, active, NOT_CONVERGED);
    return solution;
}

DEVICE void fitted(const Design& design, const Solution& solution, real (&curve)[FRAMES]) {
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) curve[f] = solution.coefficient[0] * design.drive[f];
    invert(design.rule, solution.coefficient[1], solution.coefficient[2], curve);
}
