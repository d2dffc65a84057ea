// The best non-negative fit by MEMBERS members of a family, at any rates in its range.
//
// The amplitudes a are linear given the members' positions p, so only the positions are searched
// (variable projection). Let m[k] be the member at p[k], ' a derivative by position, P the
// projection that removes the members, and r = P curve the residual. Since a is optimal, its own
// change has no first-order effect on rss = |r|^2, and
//     -gradient[k] / 2   =  a[k] (P m[k]') . r
//     hessian[k][l] / 2  =  a[k] a[l] (P m[k]') . (P m[l]')      the Gauss-Newton part
//                           - a[k] m[k]'' . r  where k = l       the second-order part
// The Hessian's other terms are multiples of the gradient. They vanish at a minimum and are left out.
//
// The search takes Newton steps within a trust region. The rss of a pair can have several minima,
// so it starts twice: from the grid's best pair, and from the best single member with its best
// partner. If FIXED, the fixed column's coefficient stays between 0 and 1. If PINNED, the slower
// member stays at the lowest rate, which is 0.
// Coefficients: the fixed column's, then each member's amplitude and rate.

// In positions, which span 2. The radius and its two factors were chosen by trial.
constexpr float FIRST_RADIUS = 1.5f, LARGEST_RADIUS = 3.f;
constexpr float GROWTH = 3.f;      // of the radius, after a step that is accepted
constexpr float SHRINKAGE = 0.4f;  // the radius as a share of a step that is rejected
// Members at an angle whose squared sine is smaller than this cannot be told apart in float32.
constexpr float MIN_SINE_SQUARED = 1e-6f;
// A feasible point's rss is below this, and the HUGE_VALUE of an infeasible point is above it.
constexpr float FEASIBLE = 1e38f;
constexpr float TINY = 1e-30f;  // keeps a divisor from being 0

struct alignas(16) Design {
    Family family;
    Grid grid;
    Idle idle;
    // Chebyshev series of a unit member's SIZE coordinates: the RANK in the family's span and then,
    // if FIXED, its component along the fixed column.
    float values[TERMS][SIZE];
    float first_derivatives[TERMS][SIZE];
    float second_derivatives[SIZE][TERMS];
    float tangents[TERMS][TANGENT];  // series too
};

// A curve of unit length, so that products of its sums of squares cannot overflow.
struct Scaled : Reduced {
    real fixed_limit;  // the fixed coordinate that stands for a coefficient of 1
    Slots slots;       // working memory for `project_again`
};

// The fit at given positions. A single member is the second, and the first then has amplitude 0.
struct Point {
    real position[2];
    real amplitude[2];          // of the unit members
    real fixed;                 // the fixed column's coefficient, as a coordinate
    real rss;                   // within the family's span; HUGE_VALUE if the point is infeasible
    real negative_gradient[2];  // this and the next three are those of rss / 2
    real gauss_newton[2];       // the diagonal of the Hessian's Gauss-Newton part
    real off_diagonal;          // its other element
    real second_order[2];       // the Hessian's second-order part, which is diagonal
    real fixed_at_bound;        // 1 or 0
    real unconverged;           // 1 if the search ran out of steps, else 0
};

// Least squares on the last N of two columns, by modified Gram-Schmidt. Leaves the columns
// orthogonal, 1 / their squared lengths in `inverse_square`, and the residual in `curve`.
template <int N>
DEVICE void regress(real (&columns)[2][SIZE], real (&inverse_square)[2], real (&curve)[SIZE],
                    real (&amplitude)[2]) {
    real overlap = splat(0.f);
    UNROLL for (int k = 2 - N; k < 2; ++k) {
        if (N == 2 && k == 1) overlap = remove_part(columns[1], columns[0], inverse_square[0]);
        inverse_square[k] = 1.f / dot(columns[k], columns[k]);
        amplitude[k] = remove_part(curve, columns[k], inverse_square[k]);
    }
    if (N == 2) amplitude[0] -= overlap * amplitude[1];
}

DEVICE void member_and_slope(const Design& design, Slots slots, real position,
                             real (&member)[SIZE], real (&slope)[SIZE]) {
    real polynomials[TERMS];
    chebyshev(position, polynomials);
    project_again(design.values, polynomials, slots, member);
    project_again(design.first_derivatives, polynomials, slots, slope);
}

// The best amplitudes of N members at these positions, the rss, and its derivatives.
template <int N>
DEVICE Point evaluate(const Design& design, const Scaled& curve, real slower, real faster) {
    Point point{{slower, faster}};
    real polynomials[TERMS], columns[2][SIZE], slopes[2][SIZE], residual[SIZE], inverse_square[2];
    UNROLL for (int k = 2 - N; k < 2; ++k) {
        member_and_slope(design, curve.slots, point.position[k], columns[k], slopes[k]);
    }
    UNROLL for (int j = 0; j < RANK; ++j) residual[j] = curve.z[j];
    if constexpr (FIXED) {
        // While its coefficient is free, the fixed column fits the last coordinate exactly, so
        // first fit without that coordinate. If the coefficient then falls outside its bounds, hold
        // it at the bound, and what it leaves of the last coordinate is one more row to fit.
        real free[2][SIZE] = {}, rest[SIZE] = {};
        real fixed = curve.fixed;
        UNROLL for (int j = 0; j < RANK; ++j) {
            rest[j] = curve.z[j];
            UNROLL for (int k = 2 - N; k < 2; ++k) free[k][j] = columns[k][j];
        }
        regress<N>(free, inverse_square, rest, point.amplitude);
        UNROLL for (int k = 2 - N; k < 2; ++k) fixed -= point.amplitude[k] * columns[k][SIZE - 1];
        point.fixed = smaller(larger(fixed, splat(0.f)), curve.fixed_limit);
        point.fixed_at_bound = select(point.fixed == fixed, splat(0.f), splat(1.f));
        residual[SIZE - 1] = point.fixed_at_bound * (curve.fixed - point.fixed);
        UNROLL for (int k = 2 - N; k < 2; ++k) {
            columns[k][SIZE - 1] *= point.fixed_at_bound;
            slopes[k][SIZE - 1] *= point.fixed_at_bound;
        }
    }
    regress<N>(columns, inverse_square, residual, point.amplitude);

    mask feasible = inverse_square[1] < 1.f / MIN_SINE_SQUARED;
    UNROLL for (int k = 2 - N; k < 2; ++k) {
        UNROLL for (int i = 2 - N; i < 2; ++i) remove_part(slopes[k], columns[i], inverse_square[i]);
        point.negative_gradient[k] = point.amplitude[k] * dot(slopes[k], residual);
        point.gauss_newton[k] = point.amplitude[k] * point.amplitude[k] * dot(slopes[k], slopes[k]);
        feasible = feasible & (point.amplitude[k] > 0.f);
    }
    if (N == 2) point.off_diagonal = point.amplitude[0] * point.amplitude[1] * dot(slopes[0], slopes[1]);
    point.rss = select(feasible, dot(residual, residual), splat(HUGE_VALUE));

    // m'' . r is itself a series in the position, and one serves both members.
    real curvature_series[TERMS];
    project_again(design.second_derivatives, residual, curve.slots, curvature_series);
    UNROLL for (int k = 2 - N; k < 2; ++k) {
        chebyshev(point.position[k], polynomials);
        point.second_order[k] = -point.amplitude[k] * dot(curvature_series, polynomials);
    }
    return point;
}

// Solves (H + damping I) step = g, for the Hessian H and the negative gradient g. With
//     damping = |g| / trust_radius + max(-(H's lowest eigenvalue), 0)
// no eigenvalue of the sum is under |g| / trust_radius. So the step descends, and is no longer than
// the radius. At a minimum the damping vanishes, which leaves Newton's own step.
template <int N>
DEVICE void newton_step(const Point& point, real trust_radius, real (&step)[2]) {
    real g[2], diagonal[2];
    real off_diagonal = point.off_diagonal;
    UNROLL for (int k = 0; k < 2; ++k) {
        // A position that is pushed against its bound gets a row of the identity, and so no step.
        const real outward = point.position[k] * point.negative_gradient[k];
        mask frozen = (magnitude(point.position[k]) >= 1.f) & (outward > 0.f);
        if (k == 0 && (N == 1 || PINNED)) frozen = all_lanes();
        g[k] = select(frozen, splat(0.f), point.negative_gradient[k]);
        diagonal[k] = select(frozen, splat(1.f), point.gauss_newton[k] + point.second_order[k]);
        off_diagonal = select(frozen, splat(0.f), off_diagonal);
    }
    const real half_gap = 0.5f * (diagonal[0] - diagonal[1]);
    const real lowest_eigenvalue = 0.5f * (diagonal[0] + diagonal[1]) -
                                   square_root(half_gap * half_gap + off_diagonal * off_diagonal);
    const real damping = square_root(dot(g, g)) / trust_radius + larger(-lowest_eigenvalue, splat(0.f));

    // Cramer's rule. The determinant cancels, so it is kept above its own rounding.
    const real a = diagonal[0] + damping;
    const real b = diagonal[1] + damping;
    const real inverse = 1.f / larger(a * b - off_diagonal * off_diagonal, CANCELLATION * a * b + TINY);
    step[0] = (b * g[0] - off_diagonal * g[1]) * inverse;
    step[1] = (a * g[1] - off_diagonal * g[0]) * inverse;
}

// A smaller change in rss is rounding. The curve has unit length, so its residual is off by some e
// of a few times float32's 1e-7, and the rss by up to 2 e sqrt(rss) + e^2.
DEVICE real rounding(real rss) { return 4e-7f * square_root(rss) + 1e-13f; }

// The local minimum from a start, in the lanes that are active.
template <int N>
DEVICE Point descend(const Design& design, const Scaled& curve, real slower, real faster,
                     mask active) {
    // The search ends with a step that promises less than this many times the rounding. It goes
    // further if FIXED: a small coefficient of the fixed column magnifies the rates' error.
    constexpr float TOLERANCE = FIXED ? 0.1f : 10.f;

    // The first iteration takes a step of 0, to evaluate the start. Accepting it grows the radius.
    Point point{{slower, faster}};
    point.rss = splat(HUGE_VALUE);
    real step[2] = {};
    real trust_radius = splat(FIRST_RADIUS / GROWTH);
    mask last = !active;
    UNROLL_BY(1) for (int iteration = 0; iteration < ITERATIONS && any_lane(active); ++iteration) {
        const Point trial = evaluate<N>(design, curve, clamp(point.position[0] + step[0], -1.f, 1.f),
                                        clamp(point.position[1] + step[1], -1.f, 1.f));
        // A rise within rounding is accepted: the gradient still guides where the rss is flat.
        const mask better = trial.rss < smaller(point.rss + rounding(point.rss), splat(FEASIBLE));
        keep(point, active & better, trial);
        active = active & !last & (point.rss < FEASIBLE);
        trust_radius = select(better, smaller(GROWTH * trust_radius, splat(LARGEST_RADIUS)),
                              SHRINKAGE * square_root(dot(step, step)));
        newton_step<N>(point, trust_radius, step);
        // step . g is the fall in rss that a Newton step predicts.
        last = !(dot(step, point.negative_gradient) > TOLERANCE * rounding(point.rss));
    }
    point.unconverged = select(active, splat(1.f), splat(0.f));
    return point;
}

// The grid's position that scores highest, by a function of its index.
template <class Score>
DEVICE real highest(const Grid& grid, Score score) {
    real position = splat(-1.f), best = splat(0.f);
    UNROLL_BY(2) for (int k = 0; k < POINTS; ++k) {
        const real value = score(k);
        position = select(value > best, splat(grid.positions[k][0]), position);
        best = larger(value, best);
    }
    return position;
}

// Of the grid's members, the one that lowers a single member's rss most. The single member may
// shift as well, so its derivative is projected out with it, unless it is at a bound.
DEVICE real best_partner(const Design& design, const Scaled& curve, const Point& single) {
    real columns[2][SIZE], residual[SIZE], inverse_square[2];
    member_and_slope(design, curve.slots, single.position[1], columns[0], columns[1]);
    UNROLL for (int j = 0; j < RANK; ++j) residual[j] = curve.z[j];
    if constexpr (FIXED) {
        residual[SIZE - 1] = single.fixed_at_bound * (curve.fixed - single.fixed);
        UNROLL for (int k = 0; k < 2; ++k) columns[k][SIZE - 1] *= single.fixed_at_bound;
    }
    const real may_shift = select(magnitude(single.position[1]) < 1.f, splat(1.f), splat(0.f));
    inverse_square[0] = 1.f / dot(columns[0], columns[0]);
    remove_part(residual, columns[0], inverse_square[0]);
    remove_part(columns[1], columns[0], inverse_square[0]);
    inverse_square[1] = may_shift / dot(columns[1], columns[1]);

    return highest(design.grid, [&](int k) {
        real member[SIZE];
        UNROLL for (int j = 0; j < RANK; ++j) member[j] = splat(design.grid.members[k][j]);
        if constexpr (FIXED) member[SIZE - 1] = single.fixed_at_bound * design.grid.fixed_components[k][0];
        UNROLL for (int i = 0; i < 2; ++i) remove_part(member, columns[i], inverse_square[i]);
        const real along = larger(dot(member, residual), splat(0.f));
        return along * along / (dot(member, member) + MIN_SINE_SQUARED);
    });
}

// The best single member, or a pair if that is better by more than rounding.
DEVICE Point search(const Design& design, const Design& gathered, const Scaled& curve) {
    const Grid& grid = design.grid;
    const real start = highest(grid, [&](int k) { return dot(grid.members[k], curve.z); });
    Point best = descend<1>(design, curve, start, start, all_lanes());
    best.position[0] = best.position[1];
    if constexpr (MEMBERS == 2) {
        const Choice choice = best_pair(grid, gathered.grid, curve);
        const real single = best.position[1];
        const real partner = PINNED ? splat(-1.f) : best_partner(design, curve, best);
        UNROLL_BY(1) for (int attempt = 0; attempt < 2; ++attempt) {
            const real slower = attempt ? smaller(single, partner) : choice.position[0];
            const real faster = attempt ? larger(single, partner) : choice.position[1];
            const Point pair = descend<2>(design, curve, slower, faster, slower < faster);
            keep(best, pair.rss < best.rss - rounding(best.rss), pair);
        }
        if (PINNED) {  // a single member at the lowest rate is the pinned one
            const mask pinned = best.position[1] <= -1.f;
            best.amplitude[0] = select(pinned, best.amplitude[1], best.amplitude[0]);
            best.amplitude[1] = select(pinned, splat(0.f), best.amplitude[1]);
        }
    }
    return best;
}

DEVICE Solution solve(const Design& design, const Design& gathered, real (&curve)[FRAMES]) {
    const Family& family = design.family;
    SLOTS(slots, TERMS > SIZE ? TERMS : SIZE);
    Scaled scaled{reduce(family, curve), splat(0.f), slots};
    const real length = square_root(scaled.total);
    const real inverse = 1.f / length;
    UNROLL for (int j = 0; j < RANK; ++j) scaled.z[j] *= inverse;
    scaled.fixed *= inverse;
    if (FIXED) scaled.fixed_limit = inverse / family.inverse_length;
    const Point point = search(design, gathered, scaled);

    Solution solution{};
    const real rss = scaled.outside + scaled.total * smaller(point.rss, splat(1.f));
    solution.rss = resolved(rss, scaled.total);
    if (FIXED) solution.coefficient[0] = point.fixed / scaled.fixed_limit;
    UNROLL for (int k = 2 - MEMBERS; k < 2; ++k) {
        const bool pinned = PINNED && k == 0;
        const int member = k - (2 - MEMBERS);
        const real rate = rate_at(family, point.position[k]);
        const real amplitude =
            length * point.amplitude[k] * member_at(family, point.position[k]).inverse_length;
        solution.coefficient[1 + 2 * member] = amplitude;
        solution.coefficient[2 + 2 * member] = pinned ? splat(0.f) : larger(rate, splat(0.f));
        if (!pinned) solution.bounded = solution.bounded | (magnitude(point.position[k]) >= 1.f);
    }
    if constexpr (LINEARISE && MEMBERS == 2) {
        const real position[2] = {PINNED ? splat(-1.f) : point.position[0], point.position[1]};
        real polynomials[TERMS], tangents[2][TANGENT];
        UNROLL for (int k = 0; k < 2; ++k) {
            chebyshev(position[k], polynomials);
            project(design.tangents, polynomials, tangents[k]);
        }
        linearise_pair(family, design.idle, position, tangents, PINNED, solution);
    } else if constexpr (LINEARISE) {
        const real position = point.position[1];
        linearise_term(family, 0, member_at(family, position), trend_at(family, position), position, solution);
    }
    flag(solution, point.unconverged > 0.f, NOT_CONVERGED);
    return solution;
}
