// Columns that vary smoothly with a rate and a delay, beside a fixed column that has the delay alone.
//
// A short frame follows every turn of the input as the delay changes, which no short series can do.
// So the columns are cubic B-splines, and each item blends the rows of knots about its own rate and
// delay. Rows are coordinates in the RANK directions that all the columns span. A member is stored
// times (rate + shift), which keeps the members' lengths alike. Unless DELAYED, the delay is 0.

// A rate's position runs from -1 to 1, and a delay's from -DELAY_LIMIT to DELAY_LIMIT.
struct alignas(16) Sheet {
    float member_knots[MEMBER_KNOTS][RANK];  // by delay, and then by rate
    float fixed_knots[FIXED_KNOTS][RANK];
    float basis[FRAMES][RANK];               // orthonormal
    float root_weight[FRAMES];
    float centre, radius, shift;             // rate = exp(centre + radius * position) - shift
    float middle_delay, delay_unit;          // delay = middle_delay + delay_unit * position
    float member_scale, fixed_scale;         // the stored columns over the true ones
    float known;                             // the fixed column's coefficient, unless that is FIXED
};

using Vector = real[RANK];

// A Vector is too long for registers, so its loops stay rolled. RANK is a multiple of 4.
#define FOR_EACH_COORDINATE(j) UNROLL_BY(4) for (int j = 0; j < RANK; ++j)

DEVICE real inner(const Vector& a, const Vector& b) {
    real sums[4] = {};
    UNROLL_BY(2) for (int j = 0; j < RANK; j += 4) {
        UNROLL for (int i = 0; i < 4; ++i) sums[i] += a[j + i] * b[j + i];
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// As `remove_part`.
DEVICE real remove_along(Vector& from, const Vector& vector, real inverse_square) {
    const real multiple = inner(vector, from) * inverse_square;
    FOR_EACH_COORDINATE(j) from[j] -= multiple * vector[j];
    return multiple;
}

// A curve of unit length, so that products of its sums of squares cannot overflow.
struct Unit {
    Vector z;
    real length;
    real outside;  // the sum of squares that no column can explain, before that scaling
    real whole;    // the amplitude of the stored fixed column that stands for a coefficient of 1
};

DEVICE Unit unit_curve(const Sheet& sheet, real (&curve)[FRAMES]) {
    Unit unit;
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) curve[f] *= sheet.root_weight[f];
    project_out(sheet.basis, curve, unit.z);
    unit.outside = dot_curves(curve, curve);
    unit.length = square_root(unit.outside + inner(unit.z, unit.z));
    const real inverse = select(unit.length > 0.f, 1.f / unit.length, splat(1.f));
    FOR_EACH_COORDINATE(j) unit.z[j] *= inverse;
    unit.whole = inverse / sheet.fixed_scale;
    return unit;
}

// The weighted residual sum of the curve itself, from that of its unit coordinates.
DEVICE real whole_rss(const Unit& curve, real rss) {
    const real total = curve.length * curve.length;
    return resolved(curve.outside + total * rss, total);
}

// The knots that reach a position, and their weights in the value and in its derivative.
template <int N>
struct Taps {
    real first, weights[2][N];
};

template <int CELLS>
DEVICE auto taps_at(real position, float limit) {
    if constexpr (CELLS == 0) {
        return Taps<1>{splat(0.f), {{splat(1.f)}, {splat(0.f)}}};
    } else {
        const float density = CELLS / (2 * limit);
        const real place = clamp((position + limit) * density, 0.f, CELLS);
        const real cell = smaller(to_real(to_word(place)), splat(CELLS - 1));
        const real t = place - cell, s = 1.f - t;
        constexpr float SIXTH = 1.f / 6;
        return Taps<4>{cell,
                       {{SIXTH * s * s * s, 4 * SIXTH + t * t * (0.5f * t - 1.f),
                         4 * SIXTH + s * s * (0.5f * s - 1.f), SIXTH * t * t * t},
                        {-0.5f * density * s * s, density * t * (1.5f * t - 2.f),
                         density * s * (2.f - 1.5f * s), 0.5f * density * t * t}}};
    }
}

// The places of a column and of its derivatives by position, in what the next functions write.
constexpr int VALUE = 0, BY_DELAY = 1, BY_RATE = 2;

// A column that depends on the delay alone.
template <int KNOTS>
DEVICE void column_at(const float (&knots)[KNOTS][RANK], real delay, Vector (&column)[2]) {
    const auto taps = taps_at<DELAYED ? KNOTS - 3 : 0>(delay, DELAY_LIMIT);
    blend(column, knots, taps.first, [](int i) { return i; }, taps.weights);
}

DEVICE void member_at(const Sheet& sheet, real position, real delay, Vector (&member)[3]) {
    constexpr int ROWS = DELAYED ? 16 : 4;
    const auto across = taps_at<RATE_KNOTS - 3>(position, 1.f);
    const auto along = taps_at<DELAYED ? MEMBER_KNOTS / RATE_KNOTS - 3 : 0>(delay, DELAY_LIMIT);
    real weights[3][ROWS];
    UNROLL for (int i = 0; i < ROWS; ++i) {
        weights[VALUE][i] = along.weights[0][i / 4] * across.weights[0][i % 4];
        weights[BY_DELAY][i] = along.weights[1][i / 4] * across.weights[0][i % 4];
        weights[BY_RATE][i] = along.weights[0][i / 4] * across.weights[1][i % 4];
    }
    const auto offset = [](int i) { return (i >> 2) * RATE_KNOTS + (i & 3); };
    blend(member, sheet.member_knots, along.first * float(RATE_KNOTS) + across.first, offset, weights);
}

DEVICE real rate_at(const Sheet& sheet, real position) {
    return larger(exponential(sheet.centre + sheet.radius * position) - sheet.shift, splat(0.f));
}

// The amplitude of the true member that equals the stored one.
DEVICE real scale_at(const Sheet& sheet, real rate) { return sheet.member_scale * (rate + sheet.shift); }
