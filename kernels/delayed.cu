// The best non-negative fit by MEMBERS members of a sheet, at any rates and any delay in its range.
//
// The amplitudes are linear, so only the rates and the delay are searched. The rss can have several
// minima: a later fixed column looks like an earlier fast member, for one. So a grid of delays is
// swept, the best few of them each get a few steps, and the winner is followed to its minimum.
// If PINNED, the slower member stays at the lowest rate, which is 0.

// The positions are the rates that are searched, and then the delay.
constexpr int AT_DELAY = PARAMETERS - 1;
constexpr bool TWO_RATES = PARAMETERS == 3;

struct alignas(16) Design {
    Sheet sheet;
    DelayGrid grid;
    Box box;
    float pinned_knots[PINNED_KNOTS][RANK];  // the member at the lowest rate
    float partners[PARTNERS][RANK];          // the grid's unit members, by delay and then by rate
    float idle_position;
};

// The columns at some positions, each with its derivatives.
struct Columns {
    Vector fixed[2], pinned[2], members[TWO_RATES ? 2 : 1][3];

    DEVICE_METHOD Vector& of_member(int k, int part) { return PINNED && k == 0 ? pinned[part] : members[k - PINNED][part]; }
};

// If `alone`, the first of two searched members is left out.
DEVICE void look_up_columns(const Design& gathered, const real (&position)[PARAMETERS], bool alone, Columns& columns) {
    column_at(gathered.sheet.fixed_knots, position[AT_DELAY], columns.fixed);
    if constexpr (PINNED) column_at(gathered.pinned_knots, position[AT_DELAY], columns.pinned);
    UNROLL for (int p = 0; p < AT_DELAY; ++p) {
        if (alone && p == 0) {
            UNROLL for (int part = 0; part < 3; ++part) FOR_EACH_COORDINATE(j) columns.members[p][part][j] = splat(0.f);
        } else {
            member_at(gathered.sheet, position[p], position[AT_DELAY], columns.members[p]);
        }
    }
}

DEVICE real known_amplitude(const Sheet& sheet, const Unit& curve) { return sheet.known * curve.whole; }

// The model's derivative by the delay.
DEVICE void delay_slope(Columns& columns, real fixed, const real (&amplitude)[SPAN], Vector& slope) {
    FOR_EACH_COORDINATE(j) {
        real sum = fixed * columns.fixed[BY_DELAY][j];
        UNROLL for (int k = 0; k < MEMBERS; ++k) sum += amplitude[1 + k] * columns.of_member(k, BY_DELAY)[j];
        slope[j] = sum;
    }
}

DEVICE void evaluate(const Design& gathered, const Unit& curve, bool alone, Point& point) {
    Columns columns;
    look_up_columns(gathered, point.position, alone, columns);
    const real known = known_amplitude(gathered.sheet, curve);
    Vector residual, slopes[PARAMETERS];
    FOR_EACH_COORDINATE(j) residual[j] = FIXED ? curve.z[j] : curve.z[j] - known * columns.fixed[VALUE][j];
    Projection projection;
    projection.columns[0] = &columns.fixed[VALUE];
    UNROLL for (int k = 0; k < MEMBERS; ++k) projection.columns[1 + k] = &columns.of_member(k, VALUE);
    regress(projection, residual, curve.whole);

    const real(&amplitude)[SPAN] = projection.small.amplitude;
    UNROLL for (int p = 0; p < AT_DELAY; ++p) {
        FOR_EACH_COORDINATE(j) slopes[p][j] = amplitude[1 + PINNED + p] * columns.members[p][BY_RATE][j];
    }
    delay_slope(columns, known + amplitude[0], amplitude, slopes[AT_DELAY]);
    differentiate(projection, residual, slopes, point);
}

DEVICE real grid_position(real number) { return number * (2.f / (POINTS - 1)) - 1.f; }
constexpr float NODE_SPACING = 2.f * DELAY_LIMIT / (NODES - 1);

// Of the grid's members, the one that lowers a single member's rss most. The single member's rate
// and delay may shift as well, so their derivatives are projected out with it.
DEVICE real best_partner(const Design& gathered, const Unit& curve, const Point& single) {
    Columns columns;
    look_up_columns(gathered, single.position, true, columns);
    const real fixed = known_amplitude(gathered.sheet, curve) + single.amplitude[0];
    Vector residual, slope, member;
    FOR_EACH_COORDINATE(j) residual[j] = curve.z[j] - fixed * columns.fixed[VALUE][j];
    delay_slope(columns, fixed, single.amplitude, slope);
    Vector* const tangents[4] = {&columns.of_member(MEMBERS - 1, VALUE), &columns.fixed[VALUE],
                                 &columns.of_member(MEMBERS - 1, BY_RATE), &slope};
    const mask adjusts[4] = {all_lanes(), single.amplitude[0] > 0.f, magnitude(single.position[AT_DELAY - 1]) < 1.f,
                             magnitude(single.position[AT_DELAY]) < float(DELAY_LIMIT)};
    real inverse_square[4];
    UNROLL for (int k = 0; k < 4; ++k) {
        UNROLL for (int i = 0; i < k; ++i) remove_along(*tangents[k], *tangents[i], inverse_square[i]);
        inverse_square[k] = select(adjusts[k], 1.f / (inner(*tangents[k], *tangents[k]) + TINY), splat(0.f));
        remove_along(residual, *tangents[k], inverse_square[k]);
    }
    const real node = clamp((single.position[AT_DELAY] + float(DELAY_LIMIT)) / NODE_SPACING + 0.5f, 0.f, NODES - 1);
    const real first_row = to_real(to_word(node)) * float(POINTS);
    real most = splat(0.f), number = splat(0.f);
    UNROLL_BY(1) for (int k = 0; k < POINTS; ++k) {
        gather(member, gathered.partners, first_row + float(k));
        UNROLL for (int i = 0; i < 4; ++i) remove_along(member, *tangents[i], inverse_square[i]);
        const real along = larger(inner(member, residual), splat(0.f));
        const real explained = along * along / (inner(member, member) + MIN_SINE_SQUARED);
        number = select(explained > most, splat(k), number);
        most = larger(explained, most);
    }
    return grid_position(number);
}

DEVICE Point search(const Design& design, const Design& gathered, const Unit& curve) {
    Candidate profile[NODES], candidate;
    real merit[NODES];
    sweep_delays(design.grid, curve, known_amplitude(design.sheet, curve), profile);
    rank_delays(profile, merit);

    // After the STARTS from the grid, two rates get two more rounds. Two neighbours in the grid often
    // stand in for one member between them, and so hide a small second one. The best pair so far is
    // therefore merged into one member, which is then given its best partner.
    constexpr int MERGED = TWO_RATES ? STARTS : -1, FINAL = TWO_RATES ? STARTS + 2 : STARTS;
    Point best{}, point{};
    best.rss = splat(HUGE_VALUE);
    UNROLL_BY(1) for (int round = 0; round <= FINAL; ++round) {
        if (round < STARTS) {
            point.position[AT_DELAY] = take_best(design.grid, profile, merit, candidate);
            if constexpr (TWO_RATES) point.position[0] = grid_position(candidate.slower);
            point.position[AT_DELAY - 1] = grid_position(candidate.faster);
        } else if (round == FINAL) {
            point = best;
        } else if constexpr (TWO_RATES) {
            if (round == MERGED) {
                point = best;
                const real share = best.amplitude[1] / (best.amplitude[1] + best.amplitude[SPAN - 1] + TINY);
                point.position[1] += share * (best.position[0] - best.position[1]);
            } else {
                point.position[0] = best_partner(gathered, curve, point);
            }
        }
        const auto at = [&](Point& trial) { evaluate(gathered, curve, round == MERGED, trial); };
        const bool final = round == FINAL;
        descend(design.box, at, point, final ? ITERATIONS : TRIAL_STEPS, final ? 0.f : TRIAL_GAIN, all_lanes());
        keep(best, point.rss < best.rss, point);
    }
    return point;
}

// The directions are: the fixed column if it is FIXED, the amplitudes, the faster rate, the delay,
// and the slower rate if that is searched.
DEVICE void linearise(const Design& gathered, const Unit& curve, const Point& point, Solution& solution) {
    const Sheet& sheet = gathered.sheet;
    constexpr int OF_DELAY = FIXED + MEMBERS + 1;
    Columns columns;
    Vector changes[DIRECTIONS];
    look_up_columns(gathered, point.position, false, columns);
    if constexpr (FIXED) {
        FOR_EACH_COORDINATE(j) changes[0][j] = columns.fixed[VALUE][j];
        solution.direction[0].step[0] = splat(sheet.fixed_scale);
    }
    UNROLL for (int k = 0; k < MEMBERS; ++k) {
        const real rate = solution.coefficient[2 + 2 * k], scale = scale_at(sheet, rate);
        FOR_EACH_COORDINATE(j) changes[FIXED + k][j] = columns.of_member(k, VALUE)[j];
        solution.direction[FIXED + k].step[1 + 2 * k] = scale;
        if (PINNED && k == 0) continue;

        // A member of amplitude 0 may have any rate, which then changes nothing else.
        const int place = k == MEMBERS - 1 ? OF_DELAY - 1 : DIRECTIONS - 1;
        const mask idle = !(point.amplitude[1 + k] > 0.f);
        Direction& direction = solution.direction[place];
        FOR_EACH_COORDINATE(j) changes[place][j] = select(idle, splat(0.f), columns.of_member(k, BY_RATE)[j]);
        const real step = sheet.radius * (rate + sheet.shift) * scale / solution.coefficient[1 + 2 * k];
        direction.step[1 + 2 * k] = select(idle, splat(0.f), sheet.radius * scale);
        direction.step[2 + 2 * k] = select(idle, splat(1.f), step);
        const real beyond = rate / direction.step[2 + 2 * k];
        direction.least = select(idle | (magnitude(point.position[k - PINNED]) >= 1.f), BEYOND * beyond * beyond, splat(0.f));
    }
    delay_slope(columns, known_amplitude(sheet, curve) + point.amplitude[0], point.amplitude, changes[OF_DELAY]);
    linearise_delay(sheet, curve, point.position[AT_DELAY], solution.direction[OF_DELAY]);
    separate_errors(changes, solution);

    if constexpr (TWO_RATES) {  // as in pair_errors.cuh, two close members are uncertain by their gap
        const mask both = (point.amplitude[1] > 0.f) & (point.amplitude[SPAN - 1] > 0.f);
        const mask close = both & (magnitude(point.position[1] - point.position[0]) < CLOSE);
        Direction& last = solution.direction[DIRECTIONS - 1];
        const real gap = (solution.coefficient[DELAY - 1] - solution.coefficient[2]) / last.step[2];
        last.gain = select(close, splat(0.f), last.gain);
        last.least = select(close, larger(last.least, BEYOND * gap * gap), last.least);
    }
}

// Puts two members in the order of their rates, and a member of amplitude 0 at the idle rate.
DEVICE void arrange(const Design& design, Point& point) {
    real &slower = point.amplitude[1], &faster = point.amplitude[MEMBERS];
    if constexpr (MEMBERS == 2) {
        // A searched member at the lowest rate is the pinned one.
        const real own = point.position[AT_DELAY - 1], other = PINNED ? splat(-1.f) : point.position[0];
        const mask swapped = PINNED ? (own <= -1.f) & (faster > 0.f) : own < other;
        const real amplitude = slower;
        slower = select(swapped, faster, slower);
        faster = select(swapped, amplitude, faster);
        if (TWO_RATES) point.position[0] = smaller(own, other), point.position[1] = larger(own, other);
    }
    UNROLL for (int p = 0; p < AT_DELAY; ++p) {
        point.position[p] = select(point.amplitude[1 + PINNED + p] > 0.f, point.position[p], splat(design.idle_position));
    }
}

DEVICE Solution solve(const Design& design, const Design& gathered, real (&curve)[FRAMES]) {
    const Sheet& sheet = design.sheet;
    const Unit unit = unit_curve(sheet, curve);
    Point point = search(design, gathered, unit);
    arrange(design, point);

    Solution solution = begin_solution(sheet, design.box, unit, point);
    UNROLL for (int k = 0; k < MEMBERS; ++k) {
        const real rate = k < PINNED ? splat(0.f) : rate_at(sheet, point.position[k - PINNED]);
        solution.coefficient[1 + 2 * k] = unit.length * point.amplitude[1 + k] * scale_at(sheet, rate);
        solution.coefficient[2 + 2 * k] = rate;
    }
    if constexpr (LINEARISE) linearise(gathered, unit, point, solution);
    return solution;
}
