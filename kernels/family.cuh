// A smooth family of columns with one parameter, a rate, beside one fixed column.
//
// Such a family spans few dimensions whatever the number of frames. So a curve is reduced once to
// its RANK coordinates in that span, and every search works on those. Members have the fixed
// column projected out and unit length. They are Chebyshev series in a position from -1 to 1,
// which gives any member, and its derivative, without a gather.

struct alignas(16) Family {
    float leading[FRAMES][LEADING];  // orthonormal: the fixed column, then the main directions
    float minor[FRAMES][MINOR];      // the other directions
    float series[TERMS][RANK];       // a member's coordinates
    float slopes[TERMS][RANK];       // their derivatives by position
    float scales[TERMS][2];          // log of its length; its part along the fixed column
    float root_weight[FRAMES];
    float offset[FRAMES];            // a known part of every curve, weighted
    float inverse_length;            // of the fixed column
    float centre, radius, shift;     // rate = exp(centre + radius * position) - shift
    float freedom;
};

struct Reduced {
    real fixed;     // the coordinate along the fixed column
    real z[RANK];   // the coordinates in the family's span
    real outside;   // the sum of squares that no member can explain
    real total;
};

struct Member {
    real unit[RANK];
    real inverse_length;
    real lean;  // along the fixed column, per unit of `unit`
};

// The leading directions hold nearly all of a curve, so they are subtracted explicitly. What
// remains is small enough for its sums of squares to be subtracted without cancellation.
DEVICE Reduced reduce(const Family& family, real (&curve)[FRAMES]) {
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        curve[f] = family.root_weight[f] * curve[f] - family.offset[f];
    }
    real leading[LEADING], minor[MINOR];
    project_out(family.leading, curve, leading);
    project(family.minor, curve, minor);
    const real remainder = dot_curves(curve, curve);

    Reduced reduced;
    reduced.fixed = leading[0];
    UNROLL for (int j = 1; j < LEADING; ++j) reduced.z[j - 1] = leading[j];
    UNROLL for (int j = 0; j < MINOR; ++j) reduced.z[LEADING - 1 + j] = minor[j];
    reduced.outside = remainder - dot(minor, minor);
    reduced.total = remainder + dot(leading, leading);
    return reduced;
}

DEVICE real rate_at(const Family& family, real position) {
    return exponential(family.centre + family.radius * position) - family.shift;
}

DEVICE Member member_at(const Family& family, real position) {
    Member member{};
    real log_length = splat(0.f), previous = position, chebyshev = splat(1.f);
    UNROLL_BY(2) for (int t = 0; t < TERMS; ++t) {
        UNROLL for (int j = 0; j < RANK; ++j) member.unit[j] += family.series[t][j] * chebyshev;
        log_length += family.scales[t][0] * chebyshev;
        member.lean += family.scales[t][1] * chebyshev;
        const real next = 2.f * position * chebyshev - previous;
        previous = chebyshev;
        chebyshev = next;
    }
    member.inverse_length = exponential(-log_length);
    return member;
}
