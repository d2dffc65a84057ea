// The best non-negative fit by MEMBERS members of a family, at any rates in its range.
//
// Amplitudes are linear given the rates, so only the rates are searched (variable projection), by
// damped Newton steps. A pair is tried from two starts: the grid's best, and the best single member
// with its best partner. If FIXED, the fixed column's multiple stays between 0 and 1. If PINNED, the
// slower member stays at the lowest rate, which is 0.

struct alignas(16) Design {
    Family family;
    Grid grid;
    // Series of a unit member's coordinates, with its lean after them if FIXED, and of derivatives.
    float values[TERMS][SIZE];
    float firsts[TERMS][SIZE];
    float seconds[SIZE][TERMS];
};

// A curve of unit length, so that products of its sums of squares cannot overflow.
struct Scaled : Reduced {
    real ceiling;  // the fixed coordinate of one fixed column
    Slots slots;   // room to work in
};

struct Point {
    real position[2], size[2];  // a single member is the second, and the first has size 0
    real fixed;
    real rss;                   // within the family's span; infinite if a size is not positive
    real downhill[2];           // minus half the gradient of the rss
    real gauss[2], cross;       // half its Hessian, by Gauss and Newton's approximation
    real bend[2];               // what that leaves out
    real held, unsettled;       // 1 if `fixed` is at a bound; if the search ran out of steps
};

// Least squares on the last N of two columns, which it makes orthogonal. Leaves the residual.
template <int N>
DEVICE void regress(real (&columns)[2][SIZE], real (&inverse_square)[2], real (&curve)[SIZE],
                    real (&size)[2]) {
    real overlap = splat(0.f);
    UNROLL for (int k = 2 - N; k < 2; ++k) {
        if (N == 2 && k == 1) overlap = remove_part(columns[1], columns[0], inverse_square[0]);
        inverse_square[k] = 1.f / dot(columns[k], columns[k]);
        size[k] = remove_part(curve, columns[k], inverse_square[k]);
    }
    if (N == 2) size[0] -= overlap * size[1];
}

DEVICE void member_and_slope(const Design& design, Slots slots, real position, real (&member)[SIZE],
                             real (&slope)[SIZE]) {
    real powers[TERMS];
    chebyshev(position, powers);
    project_again(design.values, powers, slots, member);
    project_again(design.firsts, powers, slots, slope);
}

template <int N>
DEVICE Point evaluate(const Design& design, const Scaled& curve, real slower, real faster) {
    Point point{{slower, faster}};
    real powers[TERMS], columns[2][SIZE], slopes[2][SIZE], residual[SIZE], inverse_square[2];
    UNROLL for (int k = 2 - N; k < 2; ++k) {
        member_and_slope(design, curve.slots, point.position[k], columns[k], slopes[k]);
    }
    UNROLL for (int j = 0; j < RANK; ++j) residual[j] = curve.z[j];
    if constexpr (FIXED) {
        // While its multiple is free, the fixed column absorbs the last coordinate.
        real free[2][SIZE] = {}, rest[SIZE] = {}, fixed = curve.fixed;
        UNROLL for (int j = 0; j < RANK; ++j) {
            rest[j] = curve.z[j];
            UNROLL for (int k = 2 - N; k < 2; ++k) free[k][j] = columns[k][j];
        }
        regress<N>(free, inverse_square, rest, point.size);
        UNROLL for (int k = 2 - N; k < 2; ++k) fixed -= point.size[k] * columns[k][SIZE - 1];
        point.fixed = smaller(larger(fixed, splat(0.f)), curve.ceiling);
        point.held = select(point.fixed == fixed, splat(0.f), splat(1.f));
        residual[SIZE - 1] = point.held * (curve.fixed - point.fixed);
        UNROLL for (int k = 2 - N; k < 2; ++k) {
            columns[k][SIZE - 1] *= point.held;
            slopes[k][SIZE - 1] *= point.held;
        }
    }
    regress<N>(columns, inverse_square, residual, point.size);

    mask allowed = inverse_square[1] < 1e6f;  // else the members cannot be told apart
    UNROLL for (int k = 2 - N; k < 2; ++k) {
        UNROLL for (int i = 2 - N; i < 2; ++i) remove_part(slopes[k], columns[i], inverse_square[i]);
        point.downhill[k] = point.size[k] * dot(slopes[k], residual);
        point.gauss[k] = point.size[k] * point.size[k] * dot(slopes[k], slopes[k]);
        allowed = allowed & (point.size[k] > 0.f);
    }
    if (N == 2) point.cross = point.size[0] * point.size[1] * dot(slopes[0], slopes[1]);
    point.rss = select(allowed, dot(residual, residual), splat(3e38f));

    real bend_series[TERMS];
    project_again(design.seconds, residual, curve.slots, bend_series);
    UNROLL for (int k = 2 - N; k < 2; ++k) {
        chebyshev(point.position[k], powers);
        point.bend[k] = -point.size[k] * dot(bend_series, powers);
    }
    return point;
}

// Damping by the gradient's length keeps a step within `reach`, and vanishes at the minimum.
template <int N>
DEVICE void newton_step(const Point& point, real reach, real (&step)[2]) {
    real downhill[2], diagonal[2], cross = point.cross;
    UNROLL for (int k = 0; k < 2; ++k) {
        const real outward = point.position[k] * point.downhill[k];
        mask stuck = (magnitude(point.position[k]) >= 1.f) & (outward > 0.f);
        if (k == 0 && (N == 1 || PINNED)) stuck = all_lanes();
        downhill[k] = select(stuck, splat(0.f), point.downhill[k]);
        diagonal[k] = select(stuck, splat(1.f), point.gauss[k] + point.bend[k]);
        cross = select(stuck, splat(0.f), cross);
    }
    const real half = 0.5f * (diagonal[0] - diagonal[1]);
    const real lowest = 0.5f * (diagonal[0] + diagonal[1]) - square_root(half * half + cross * cross);
    const real damping = square_root(dot(downhill, downhill)) / reach + larger(-lowest, splat(0.f));
    const real a = diagonal[0] + damping, b = diagonal[1] + damping;
    const real inverse = 1.f / larger(a * b - cross * cross, 1e-6f * a * b + 1e-30f);
    step[0] = (b * downhill[0] - cross * downhill[1]) * inverse;
    step[1] = (a * downhill[1] - cross * downhill[0]) * inverse;
}

// The curve has unit length, so a change in rss is rounding below this.
DEVICE real rounding(real rss) { return 4e-7f * square_root(rss) + 1e-13f; }

template <int N>
DEVICE Point descend(const Design& design, const Scaled& curve, real slower, real faster,
                     mask active) {
    Point point{{slower, faster}};
    point.rss = splat(3e38f);
    real step[2] = {}, reach = splat(0.5f);
    mask last = !active;
    UNROLL_BY(1) for (int iteration = 0; iteration < ITERATIONS && any_lane(active); ++iteration) {
        const Point trial = evaluate<N>(design, curve, clamp(point.position[0] + step[0], -1.f, 1.f),
                                        clamp(point.position[1] + step[1], -1.f, 1.f));
        const mask better = trial.rss < smaller(point.rss + rounding(point.rss), splat(1e38f));
        keep(point, active & better, trial);
        active = active & !last & (point.rss < 1e38f);
        reach = select(better, smaller(3.f * reach, splat(3.f)), 0.4f * square_root(dot(step, step)));
        newton_step<N>(point, reach, step);
        // A small multiple of the fixed column magnifies what error is left in the rates.
        last = !(dot(step, point.downhill) > (FIXED ? 0.1f : 10.f) * rounding(point.rss));
    }
    point.unsettled = select(active, splat(1.f), splat(0.f));
    return point;
}

// The grid's position that scores highest, by a function of its index.
template <class Score>
DEVICE real highest(const Grid& grid, Score score) {
    real position = splat(-1.f), best = splat(0.f);
    UNROLL_BY(2) for (int k = 0; k < POINTS; ++k) {
        const real value = score(k);
        position = select(value > best, splat(grid.places[k][0]), position);
        best = larger(value, best);
    }
    return position;
}

// Of the grid's members, the one that most helps a single member, which may shift to make room.
DEVICE real best_partner(const Design& design, const Scaled& curve, const Point& single) {
    real columns[2][SIZE], residual[SIZE], inverse_square[2];
    member_and_slope(design, curve.slots, single.position[1], columns[0], columns[1]);
    UNROLL for (int j = 0; j < RANK; ++j) residual[j] = curve.z[j];
    if constexpr (FIXED) {
        residual[SIZE - 1] = single.held * (curve.fixed - single.fixed);
        UNROLL for (int k = 0; k < 2; ++k) columns[k][SIZE - 1] *= single.held;
    }
    const real shifts = select(magnitude(single.position[1]) < 1.f, splat(1.f), splat(0.f));
    inverse_square[0] = 1.f / dot(columns[0], columns[0]);
    remove_part(residual, columns[0], inverse_square[0]);
    remove_part(columns[1], columns[0], inverse_square[0]);
    inverse_square[1] = shifts / dot(columns[1], columns[1]);

    return highest(design.grid, [&](int k) {
        real member[SIZE];
        UNROLL for (int j = 0; j < RANK; ++j) member[j] = splat(design.grid.members[k][j]);
        if constexpr (FIXED) member[SIZE - 1] = single.held * design.grid.leans[k][0];
        UNROLL for (int i = 0; i < 2; ++i) remove_part(member, columns[i], inverse_square[i]);
        const real along = larger(dot(member, residual), splat(0.f));
        return along * along / (dot(member, member) + 1e-6f);
    });
}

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
            best.size[0] = select(pinned, best.size[1], best.size[0]);
            best.size[1] = select(pinned, splat(0.f), best.size[1]);
        }
    }
    return best;
}

DEVICE Solution solve(const Design& design, const Design& gathered, real (&curve)[FRAMES]) {
    const Family& family = design.family;
    SLOTS(slots, TERMS > SIZE ? TERMS : SIZE);
    Scaled scaled{reduce(family, curve), splat(0.f), slots};
    const real length = square_root(scaled.total), inverse = 1.f / length;
    UNROLL for (int j = 0; j < RANK; ++j) scaled.z[j] *= inverse;
    scaled.fixed *= inverse;
    if (FIXED) scaled.ceiling = inverse / family.inverse_length;
    const Point point = search(design, gathered, scaled);

    Solution solution{};
    const real rss = scaled.outside + scaled.total * smaller(point.rss, splat(1.f));
    solution.rss = resolved(rss, scaled.total);
    if (FIXED) solution.coefficient[0] = point.fixed / scaled.ceiling;
    mask bounded = point.held > 0.f;
    mask unsure = insignificant(scaled.total - rss, rss, family.freedom);
    const real shared = select(point.size[0] > 0.f, point.cross * point.cross, splat(0.f));
    UNROLL for (int k = 2 - MEMBERS; k < 2; ++k) {
        const real rate = rate_at(family, point.position[k]);
        const real size = length * point.size[k] * member_at(family, point.position[k]).inverse_length;
        solution.coefficient[2 * (k + MEMBERS) - 3] = size;
        solution.coefficient[2 * (k + MEMBERS) - 2] = PINNED && k == 0 ? splat(0.f) : larger(rate, splat(0.f));
        bounded = bounded | !(size > 0.f);
        if (PINNED && k == 0) continue;
        bounded = bounded | (magnitude(point.position[k]) >= 1.f);
        // What the rate explains, to first order: the rise in rss if it were 0.
        const real curvature = point.gauss[k] - (PINNED ? splat(0.f) : shared / (point.gauss[1 - k] + 1e-30f));
        const real distance = rate / (family.radius * (rate + family.shift));
        const real explains = scaled.total * curvature * distance * distance;
        unsure = unsure | insignificant(explains, solution.rss, family.freedom);
    }
    flag(solution, unsure, ILL_CONDITIONED);
    flag(solution, bounded, AT_BOUND);
    flag(solution, point.unsettled > 0.f, NOT_CONVERGED);
    return solution;
}
