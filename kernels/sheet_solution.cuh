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

DEVICE real delay_position(const Sheet& sheet, const Solution& solution) {
    return (solution.coefficient[DELAY] - sheet.middle_delay) / sheet.delay_unit;
}

// That of the stored fixed column.
DEVICE real fixed_amplitude(const Sheet& sheet, const Solution& solution) {
    return (FIXED ? solution.coefficient[0] : splat(sheet.known)) / sheet.fixed_scale;
}

// Looks up the member whose amplitude is coefficient `k`, and gives its amplitude as it is stored.
DEVICE real stored_member(const Sheet& sheet, const Solution& solution, int k, Vector (&member)[3]) {
    const real rate = solution.coefficient[k + 1];
    const real position = (logarithm(rate + sheet.shift) - sheet.centre) / sheet.radius;
    member_at(sheet, position, delay_position(sheet, solution), member);
    return solution.coefficient[k] / scale_at(sheet, rate);
}

// A vector's weighted value in one frame.
DEVICE real in_frame(const Sheet& sheet, const Vector& vector, int f) {
    real sum = splat(0.f);
    FOR_EACH_COORDINATE(j) sum += sheet.basis[f][j] * vector[j];
    return sum;
}

template <class OnSheet>
DEVICE void fitted(const OnSheet& design, const Solution& solution, real (&curve)[FRAMES]) {
    const Sheet& sheet = design.sheet;
    Vector z, fixed[2], member[3];
    column_at(sheet.fixed_knots, delay_position(sheet, solution), fixed);
    FOR_EACH_COORDINATE(j) z[j] = fixed_amplitude(sheet, solution) * fixed[VALUE][j];
    UNROLL_BY(1) for (int k = 1; k < DELAY; k += 2) {
        const real amplitude = stored_member(sheet, solution, k, member);
        FOR_EACH_COORDINATE(j) z[j] += amplitude * member[VALUE][j];
    }
    UNROLL_BY(1) for (int f = 0; f < FRAMES; ++f) curve[f] = in_frame(sheet, z, f) / sheet.root_weight[f];
}

// The diagonal of the hat matrix of one curve's fit. The frames that the delay and the fixed column
// follow most closely are those in which the input arrives, and so differ from curve to curve.
template <class OnSheet>
DEVICE void leverage_of(const OnSheet& design, const Solution& solution, real (&leverage)[FRAMES]) {
    const Sheet& sheet = design.sheet;
    const real delay = delay_position(sheet, solution);
    Vector columns[COEFFICIENTS], fixed[2], member[3];
    column_at(sheet.fixed_knots, delay, fixed);
    FOR_EACH_COORDINATE(j) {
        columns[0][j] = FIXED ? fixed[VALUE][j] : splat(0.f);
        columns[DELAY][j] = fixed_amplitude(sheet, solution) * fixed[BY_DELAY][j];
    }
    UNROLL_BY(1) for (int k = 1; k < DELAY; k += 2) {
        const real amplitude = stored_member(sheet, solution, k, member);
        const mask searched = (amplitude > 0.f) & (solution.coefficient[k + 1] > 0.f);
        FOR_EACH_COORDINATE(j) {
            columns[k][j] = member[VALUE][j];
            columns[k + 1][j] = select(searched, member[BY_RATE][j], splat(0.f));
            columns[DELAY][j] += amplitude * member[BY_DELAY][j];
        }
    }
    real inverse_square[COEFFICIENTS];
    UNROLL_BY(1) for (int f = 0; f < FRAMES; ++f) leverage[f] = splat(0.f);
    UNROLL_BY(1) for (int k = 0; k < COEFFICIENTS; ++k) {
        const real least = MIN_SINE_SQUARED * inner(columns[k], columns[k]) + TINY;
        UNROLL_BY(1) for (int i = 0; i < k; ++i) remove_along(columns[k], columns[i], inverse_square[i]);
        inverse_square[k] = 1.f / (inner(columns[k], columns[k]) + least);
        UNROLL_BY(1) for (int f = 0; f < FRAMES; ++f) {
            const real value = in_frame(sheet, columns[k], f);
            leverage[f] += value * inverse_square[k] * value;
        }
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
