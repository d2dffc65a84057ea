// The local minimum of a sum of squares, for a few positions within a box.
//
// Gauss-Newton steps converge fast while the residual is mostly misfit, and slowly once it is mostly
// noise. So when the rss has stopped falling fast, the Hessian is corrected by the change in the
// gradient instead (the BFGS update). Steps are damped so that they stay within a trust region.

struct alignas(16) Box {
    float low[PARAMETERS], high[PARAMETERS];
};

DEVICE mask at_limit(const Box& box, const Point& point, int p) {
    return (point.position[p] <= box.low[p]) | (point.position[p] >= box.high[p]);
}

// Solves (H + damping I) step = g, for the Hessian H and the negative gradient g. The damping is
// |g| / trust_radius, so the step is no longer than the radius, and is Newton's own at a minimum.
DEVICE void damped_step(const Box& box, const Point& point, real trust_radius, real (&step)[PARAMETERS]) {
    real moves[PARAMETERS], matrix[PARAMETERS][PARAMETERS];
    UNROLL for (int p = 0; p < PARAMETERS; ++p) {
        const real g = point.negative_gradient[p], x = point.position[p];
        const mask frozen = ((x <= box.low[p]) & (g <= 0.f)) | ((x >= box.high[p]) & (g >= 0.f));
        moves[p] = select(frozen, splat(0.f), splat(1.f));
        step[p] = moves[p] * g;
    }
    const real damping = square_root(dot(step, step)) / trust_radius + TINY;
    UNROLL for (int p = 0; p < PARAMETERS; ++p) {
        UNROLL for (int q = p; q < PARAMETERS; ++q) matrix[p][q] = moves[p] * moves[q] * point.hessian[p][q];
        matrix[p][p] += damping;
    }
    // Gaussian elimination. A pivot cancels, so it is kept above its own rounding.
    real inverse[PARAMETERS];
    UNROLL for (int p = 0; p < PARAMETERS; ++p) {
        inverse[p] = 1.f / larger(matrix[p][p], CANCELLATION * point.hessian[p][p] + damping);
        UNROLL for (int q = p + 1; q < PARAMETERS; ++q) {
            const real multiple = matrix[p][q] * inverse[p];
            UNROLL for (int r = q; r < PARAMETERS; ++r) matrix[q][r] -= multiple * matrix[p][r];
            step[q] -= multiple * step[p];
        }
    }
    UNROLL for (int p = PARAMETERS - 1; p >= 0; --p) {
        UNROLL for (int q = p + 1; q < PARAMETERS; ++q) step[p] -= matrix[p][q] * step[q];
        step[p] *= inverse[p];
    }
}

// Makes the point's Hessian agree with the change in gradient on the way to a trial. Powell's
// damping of that change keeps the Hessian positive.
DEVICE void learn_curvature(Point& point, const Point& trial, const real (&step)[PARAMETERS], mask lanes) {
    real expected[PARAMETERS], found[PARAMETERS];
    UNROLL for (int p = 0; p < PARAMETERS; ++p) {
        expected[p] = dot(point.hessian[p], step);
        found[p] = point.negative_gradient[p] - trial.negative_gradient[p];
    }
    const real before = dot(expected, step), seen = dot(found, step);
    const real after = larger(seen, LEAST_CURVATURE * before);
    const real share = select(seen < after, (before - after) / (before - seen), splat(1.f));
    UNROLL for (int p = 0; p < PARAMETERS; ++p) found[p] = expected[p] + share * (found[p] - expected[p]);
    const real gained = 1.f / after, lost = 1.f / before;
    UNROLL for (int p = 0; p < PARAMETERS; ++p) {
        UNROLL for (int q = 0; q < PARAMETERS; ++q) {
            const real change = found[p] * gained * found[q] - expected[p] * lost * expected[q];
            point.hessian[p][q] += select(lanes & (before > 1e-18f), change, splat(0.f));
        }
    }
}

// A smaller change in rss is rounding. The curve has unit length, so its residual is off by some e
// of a few times float32's 1e-7, and the rss by up to 2 e sqrt(rss) + e^2.
DEVICE real rounding(real rss) { return 4e-7f * square_root(rss) + 1e-13f; }

// Descends from the point's position for at most so many steps, in the lanes that are active.
// `evaluate` fills in a Point whose position is set. The search ends with a step that promises less
// than the rounding allows for, or less than the share `enough` of the rss.
template <class Evaluate>
DEVICE void descend(const Box& box, Evaluate evaluate, Point& point, int steps, float enough, mask active) {
    // The first iteration takes a step of 0, to evaluate the start. Accepting it grows the radius.
    point.rss = splat(HUGE_VALUE);
    real step[PARAMETERS] = {};
    real trust_radius = splat(FIRST_RADIUS / GROWTH);
    mask last = !active;
    UNROLL_BY(1) for (int iteration = 0; iteration <= steps && any_lane(active); ++iteration) {
        Point trial{};
        UNROLL for (int p = 0; p < PARAMETERS; ++p) {
            trial.position[p] = clamp(point.position[p] + step[p], box.low[p], box.high[p]);
            step[p] = trial.position[p] - point.position[p];
        }
        evaluate(trial);
        // A rise within rounding is accepted: the gradient still guides where the rss is flat.
        const mask better = trial.rss < point.rss + rounding(point.rss);
        const mask slow = (trial.rss > FAST_FALL * point.rss) & (trial.in_use == point.in_use);
        learn_curvature(point, trial, step, active & slow);
        UNROLL for (int p = 0; p < PARAMETERS; ++p) {
            UNROLL for (int q = 0; q < PARAMETERS; ++q) trial.hessian[p][q] = select(slow, point.hessian[p][q], trial.hessian[p][q]);
        }
        keep(point, active & better, trial);
        active = active & !last & is_finite(point.rss);
        trust_radius = select(better, smaller(GROWTH * trust_radius, splat(LARGEST_RADIUS)),
                              SHRINKAGE * smaller(square_root(dot(step, step)), trust_radius) + 1e-9f);
        damped_step(box, point, trust_radius, step);
        // step . g is the fall in rss that a Newton step predicts.
        const real promise = dot(step, point.negative_gradient);
        last = !(promise > TOLERANCE * rounding(point.rss));
        active = active & !(promise < enough * point.rss);
    }
    const mask unsettled = dot(step, point.negative_gradient) > SETTLED * point.rss + rounding(point.rss);
    point.unconverged = select(active & unsettled, splat(1.f), splat(0.f));
}
