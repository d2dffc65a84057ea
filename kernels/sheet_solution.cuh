// What the solvers on a sheet share: their coefficients, their curves and their errors.

// The coefficients are the fixed column's, each of MEMBERS members' amplitude and rate, and the delay.
constexpr int DELAY = 1 + 2 * MEMBERS;

// All of a solution but its members and its errors. Any delay is the last of the positions.
DEVICE Solution begin_solution(const Sheet& sheet, const Box& box, const Unit& curve, const Point& point) {
    Solution solution{};
    solution.rss = whole_rss(curve, point.rss);
    if (DELAYED) solution.coefficient[DELAY] = sheet.middle_delay + sheet.delay_unit * point.position[PARAMETERS - 1];
    if (FIXED) {
        solution.coefficient[0] = point.amplitude[0] / curve.whole;
        solution.bounded = point.amplitude[0] >= curve.whole;
    }
    UNROLL for (int p = 0; p < PARAMETERS; ++p) solution.bounded = solution.bounded | at_limit(box, point, p);
    flag(solution, point.unconverged > 0.f, NOT_CONVERGED);
    return solution;
}

template <class OnSheet>
DEVICE void fitted(const OnSheet& design, const Solution& solution, real (&curve)[FRAMES]) {
    const Sheet& sheet = design.sheet;
    const real delay = (solution.coefficient[DELAY] - sheet.middle_delay) / sheet.delay_unit;
    const real share = FIXED ? solution.coefficient[0] : splat(sheet.known);
    Vector z, fixed[2], member[3];
    column_at(sheet.fixed_knots, delay, fixed);
    FOR_EACH_COORDINATE(j) z[j] = share / sheet.fixed_scale * fixed[VALUE][j];
    UNROLL for (int k = 1; k < DELAY; k += 2) {
        const real rate = solution.coefficient[k + 1];
        const real amplitude = solution.coefficient[k] / scale_at(sheet, rate);
        member_at(sheet, (logarithm(rate + sheet.shift) - sheet.centre) / sheet.radius, delay, member);
        FOR_EACH_COORDINATE(j) z[j] += amplitude * member[VALUE][j];
    }
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        real sum = splat(0.f);
        FOR_EACH_COORDINATE(j) sum += sheet.basis[f][j] * z[j];
        curve[f] = sum / sheet.root_weight[f];
    }
}

// Makes a solution's directions of error independent. Each column is the change of the weighted
// curve along one step of its direction, and each direction lets all earlier ones adjust.
DEVICE void separate_errors(Vector (&columns)[DIRECTIONS], Solution& solution) {
    constexpr float LEAST_SQUARES = 1e-12f;  // keeps a column that depends on others from dividing by 0
    UNROLL for (int k = 0; k < DIRECTIONS; ++k) {
        Direction& own = solution.direction[k];
        UNROLL for (int i = 0; i < k; ++i) {
            const Direction& earlier = solution.direction[i];
            subtract(own.step, remove_along(columns[k], columns[i], earlier.gain), earlier.step);
        }
        own.gain = 1.f / (inner(columns[k], columns[k]) + LEAST_SQUARES);
    }
}

// Writes the direction of a change in the delay's position, for a column on the unit curve's scale.
// At an end of its range, the delay is uncertain by BEYOND_BOUND in position.
DEVICE void linearise_delay(const Sheet& sheet, const Unit& curve, real position, Direction& direction) {
    direction.step[DELAY] = sheet.delay_unit / curve.length;
    direction.least = select(magnitude(position) >= float(DELAY_LIMIT), BEYOND * curve.length * curve.length, splat(0.f));
}
