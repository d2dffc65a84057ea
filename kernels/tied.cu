// The best fit by two compartments in series, some of whose constants are tied to given values.
//
// The input enters the first at the rate K and leaves it at k2, and the two exchange at k3 and k4.
// Their sum is then two members of a sheet, whose rates are the roots of
//     rate^2 - (k2 + k3 + k4) rate + k2 k4.
// With a tie the two amplitudes are not free, so the search is over k2, k3 and k4 themselves. If
// RATES is 2, k4 is given. If AMPLITUDES is 0, K is a given multiple of k2; otherwise it is linear.
// Every one of STARTS fixed starts gets a few steps, and the winner is followed to its minimum.

// The positions are the RATES, on the sheet's scale of rates, and then any delay.
struct alignas(16) Design {
    Sheet sheet;
    DelayGrid grid;
    Box box;
    float starts[STARTS][RATES];
    float given_k4, given_ratio;
};

// A value, with its derivatives by the position of each rate.
struct Dual {
    real value, by[RATES];
};

DEVICE Dual chain(real value, const Dual& a, real by_a, const Dual& b, real by_b) {
    Dual result{value};
    UNROLL for (int p = 0; p < RATES; ++p) result.by[p] = by_a * a.by[p] + by_b * b.by[p];
    return result;
}
DEVICE Dual operator+(const Dual& a, const Dual& b) { return chain(a.value + b.value, a, splat(1.f), b, splat(1.f)); }
DEVICE Dual operator-(const Dual& a, const Dual& b) { return chain(a.value - b.value, a, splat(1.f), b, splat(-1.f)); }
DEVICE Dual operator*(const Dual& a, const Dual& b) { return chain(a.value * b.value, a, b.value, b, a.value); }
DEVICE Dual operator/(const Dual& a, const Dual& b) {
    const real inverse = 1.f / b.value, value = a.value * inverse;
    return chain(value, a, inverse, b, -value * inverse);
}
DEVICE Dual root_of(const Dual& a) {
    const real value = square_root(a.value);
    return chain(value, a, 0.5f / value, a, splat(0.f));
}
DEVICE Dual constant(float value) { return Dual{splat(value)}; }

// The two members, the slower first. The shares are their amplitudes for K = 1, unless K is tied.
struct Terms {
    Dual rate[2], share[2];
};

DEVICE Terms terms_at(const Design& design, const real (&position)[PARAMETERS]) {
    const Sheet& sheet = design.sheet;
    Dual rates[3] = {{}, {}, constant(design.given_k4)};
    UNROLL for (int p = 0; p < RATES; ++p) {
        rates[p].value = rate_at(sheet, position[p]);
        rates[p].by[p] = sheet.radius * (rates[p].value + sheet.shift);
    }
    const Dual &k2 = rates[0], &k3 = rates[1], &k4 = rates[2];
    const Dual total = k2 + k3 + k4;
    const Dual gap = root_of((k2 - k4) * (k2 - k4) + k3 * (total + k2 + k4));  // which cannot cancel
    const Dual faster = constant(0.5f) * (total + gap), slower = k2 * k4 / faster;
    const Dual per_gap = (AMPLITUDES ? constant(1.f) : constant(design.given_ratio) * k2) / gap;
    return {{slower, faster}, {per_gap * (faster - k2), per_gap * (k2 - slower)}};
}

// The members' sum, and the fixed column, each with its derivatives by position.
struct Columns {
    Terms terms;
    Vector sum, slopes[PARAMETERS], fixed[2];
    real unit;  // in `sum`, the amplitude of a stored member for a share of (rate + shift)
};

DEVICE void look_up_columns(const Design& gathered, const Unit& curve, const real (&position)[PARAMETERS],
                            Columns& columns) {
    const Sheet& sheet = gathered.sheet;
    const real delay = DELAYED ? position[PARAMETERS - 1] : splat(0.f);
    columns.terms = terms_at(gathered, position);
    columns.unit = AMPLITUDES ? splat(sheet.shift) : curve.whole * (sheet.fixed_scale / sheet.member_scale);
    column_at(sheet.fixed_knots, delay, columns.fixed);
    FOR_EACH_COORDINATE(j) {
        columns.sum[j] = splat(0.f);
        UNROLL for (int p = 0; p < PARAMETERS; ++p) columns.slopes[p][j] = splat(0.f);
    }
    UNROLL for (int k = 0; k < 2; ++k) {
        const Dual shifted = columns.terms.rate[k] + constant(sheet.shift);
        const Dual weight = Dual{columns.unit} * columns.terms.share[k] / shifted;
        const real per_rate = weight.value / (sheet.radius * shifted.value);
        Vector member[3];
        member_at(sheet, (logarithm(shifted.value) - sheet.centre) / sheet.radius, delay, member);
        FOR_EACH_COORDINATE(j) {
            columns.sum[j] += weight.value * member[VALUE][j];
            UNROLL for (int p = 0; p < RATES; ++p) {
                columns.slopes[p][j] += weight.by[p] * member[VALUE][j] + per_rate * shifted.by[p] * member[BY_RATE][j];
            }
            if (DELAYED) columns.slopes[PARAMETERS - 1][j] += weight.value * member[BY_DELAY][j];
        }
    }
    // A tied K fills only the share that the fixed column leaves, so that column displaces the sum.
    if (FIXED && !AMPLITUDES) FOR_EACH_COORDINATE(j) columns.fixed[VALUE][j] -= columns.sum[j] / curve.whole;
}

// The amplitude of the members' sum.
DEVICE real multiple_of(const Unit& curve, const real (&amplitude)[SPAN]) {
    return AMPLITUDES ? amplitude[AMPLITUDES] : 1.f - amplitude[0] / curve.whole;
}

// Turns the slopes of the members' sum into those of the whole model.
DEVICE void model_slopes(const Sheet& sheet, const Unit& curve, const real (&amplitude)[SPAN], Columns& columns) {
    const real multiple = multiple_of(curve, amplitude), fixed = amplitude[0] + sheet.known * curve.whole;
    FOR_EACH_COORDINATE(j) {
        UNROLL for (int p = 0; p < PARAMETERS; ++p) columns.slopes[p][j] *= multiple;
        if (DELAYED) columns.slopes[PARAMETERS - 1][j] += fixed * columns.fixed[BY_DELAY][j];
    }
}

DEVICE void evaluate(const Design& gathered, const Unit& curve, Point& point) {
    Columns columns;
    look_up_columns(gathered, curve, point.position, columns);
    const real known = gathered.sheet.known * curve.whole;
    Vector residual;
    FOR_EACH_COORDINATE(j) {
        residual[j] = curve.z[j] - known * columns.fixed[VALUE][j];
        if (!AMPLITUDES) residual[j] -= columns.sum[j];
    }
    Projection projection;
    projection.columns[AMPLITUDES] = &columns.sum;
    projection.columns[0] = &columns.fixed[VALUE];
    regress(projection, residual, curve.whole);
    model_slopes(gathered.sheet, curve, projection.small.amplitude, columns);
    differentiate(projection, residual, columns.slopes, point);
}

// The fixed starts take the grid's best delay. The best rates then try its next DELAY_STARTS.
DEVICE Point search(const Design& design, const Design& gathered, const Unit& curve) {
    Candidate profile[NODES], candidate;
    real merit[NODES], delay = splat(0.f);
    if constexpr (DELAYED) {
        sweep_delays(design.grid, curve, design.sheet.known * curve.whole, profile);
        rank_delays(profile, merit);
    }
    constexpr int FINAL = STARTS + DELAY_STARTS;
    Point best{}, point{};
    best.rss = splat(HUGE_VALUE);
    UNROLL_BY(1) for (int round = 0; round <= FINAL; ++round) {
        const bool final = round == FINAL;
        point = best;
        if (round < STARTS) UNROLL for (int p = 0; p < RATES; ++p) point.position[p] = splat(design.starts[round][p]);
        if (DELAYED && !final) {
            if (round == 0 || round >= STARTS) delay = take_best(design.grid, profile, merit, candidate);
            point.position[PARAMETERS - 1] = delay;
        }
        const auto at = [&](Point& trial) { evaluate(gathered, curve, trial); };
        descend(design.box, at, point, final ? ITERATIONS : TRIAL_STEPS, final ? 0.f : TRIAL_GAIN, all_lanes());
        keep(best, point.rss < best.rss, point);
    }
    return point;
}

// The directions are: the fixed column if it is FIXED, K if it is linear, any delay, and the rates.
DEVICE void linearise(const Design& design, const Unit& curve, const Point& point, Columns& columns,
                      real per_share, Solution& solution) {
    const Sheet& sheet = design.sheet;
    const Terms& terms = columns.terms;
    constexpr int OF_RATES = DIRECTIONS - RATES;
    const real multiple = multiple_of(curve, point.amplitude);
    Vector changes[DIRECTIONS];
    model_slopes(sheet, curve, point.amplitude, columns);
    FOR_EACH_COORDINATE(j) {
        if (FIXED) changes[0][j] = columns.fixed[VALUE][j];
        if (AMPLITUDES) changes[FIXED][j] = columns.sum[j];
        if constexpr (DELAYED) changes[FIXED + AMPLITUDES][j] = columns.slopes[PARAMETERS - 1][j];
        UNROLL for (int p = 0; p < RATES; ++p) changes[OF_RATES + p][j] = columns.slopes[p][j];
    }
    if (FIXED) solution.direction[0].step[0] = splat(sheet.fixed_scale);
    UNROLL for (int k = 0; k < 2; ++k) {
        const real amplitude = per_share * terms.share[k].value;
        if (AMPLITUDES) solution.direction[FIXED].step[1 + 2 * k] = amplitude / curve.length;
        else if (FIXED) solution.direction[0].step[1 + 2 * k] = -amplitude * sheet.fixed_scale;
        UNROLL for (int p = 0; p < RATES; ++p) {
            Direction& direction = solution.direction[OF_RATES + p];
            direction.step[1 + 2 * k] = multiple * per_share * terms.share[k].by[p] / curve.length;
            direction.step[2 + 2 * k] = terms.rate[k].by[p] / curve.length;
        }
    }
    UNROLL for (int p = 0; p < RATES; ++p) {
        const real rate = rate_at(sheet, point.position[p]);
        const real beyond = curve.length * rate / (sheet.radius * (rate + sheet.shift));
        solution.direction[OF_RATES + p].least = select(at_limit(design.box, point, p), BEYOND * beyond * beyond, splat(0.f));
    }
    if constexpr (DELAYED) {
        linearise_delay(sheet, curve, point.position[PARAMETERS - 1], solution.direction[FIXED + AMPLITUDES]);
    }
    separate_errors(changes, solution);
}

DEVICE Solution solve(const Design& design, const Design& gathered, real (&curve)[FRAMES]) {
    const Sheet& sheet = design.sheet;
    const Unit unit = unit_curve(sheet, curve);
    const Point point = search(design, gathered, unit);
    Columns columns;
    look_up_columns(gathered, unit, point.position, columns);

    Solution solution = begin_solution(sheet, design.box, unit, point);
    const real per_share = columns.unit * sheet.member_scale * unit.length;
    UNROLL for (int k = 0; k < 2; ++k) {
        const real share = larger(columns.terms.share[k].value, splat(0.f));
        solution.coefficient[1 + 2 * k] = multiple_of(unit, point.amplitude) * per_share * share;
        solution.coefficient[2 + 2 * k] = columns.terms.rate[k].value;
    }
    // The given ratio is the least area that the sum can have. With no k3, the curve's may be far less.
    const bool returns = RATES == 3 || design.given_k4 > 0.f;
    if (!AMPLITUDES && returns) flag(solution, point.position[1] <= design.box.low[1], AT_BOUND);
    if constexpr (LINEARISE) linearise(design, unit, point, columns, per_share, solution);
    return solution;
}
