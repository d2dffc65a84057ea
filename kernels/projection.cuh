// Variable projection: the best amplitudes of a few columns, and the derivatives of what they leave.
//
// Column 0 is the fixed one. If FIXED its amplitude lies between 0 and a limit, and otherwise it is
// not used. The other AMPLITUDES columns, at most two, take no negative amplitude. Gram-Schmidt
// turns the problem into one of SPAN rows, in which trying the bounds costs next to nothing.

constexpr int SPAN = 1 + AMPLITUDES, FIRST_COLUMN = FIXED ? 0 : 1;
// Columns at an angle whose squared sine is smaller than this cannot be told apart in float32.
constexpr float MIN_SINE_SQUARED = 1e-6f;
constexpr float TINY = 1e-30f;  // keeps a divisor from being 0

// The small problem. A column whose amplitude is at a bound is left out, by an inverse_square of 0.
struct Small {
    real columns[SPAN][SPAN];  // orthogonal
    real inverse_square[SPAN];
    real residual[SPAN];
    real amplitude[SPAN];
    real held;                 // 1 if the fixed column's amplitude is not free, else 0
};

// A free fixed column fits row 0 exactly, so that row counts only if the column is `held`.
DEVICE Small fit_small(const real (&columns)[SPAN][SPAN], const real (&target)[SPAN], real held) {
    Small fit{};
    fit.held = held;
    real along[SPAN], square[SPAN];
    UNROLL for (int i = 0; i < SPAN; ++i) fit.residual[i] = i ? target[i] : held * target[i];
    UNROLL for (int k = 1; k < SPAN; ++k) {
        UNROLL for (int i = 0; i < SPAN; ++i) fit.columns[k][i] = i ? columns[k][i] : held * columns[k][i];
        along[k] = dot(fit.columns[k], fit.residual);
        square[k] = dot(fit.columns[k], fit.columns[k]) + TINY;
        fit.inverse_square[k] = select(along[k] > 0.f, 1.f / square[k], splat(0.f));
    }
    real overlap = splat(0.f);
    constexpr int LAST = AMPLITUDES;
    if constexpr (AMPLITUDES == 2) {
        real other[SPAN], rest[SPAN];
        UNROLL for (int i = 0; i < SPAN; ++i) other[i] = fit.columns[LAST][i], rest[i] = fit.residual[i];
        const real inverse = 1.f / square[1];
        overlap = remove_part(other, fit.columns[1], inverse);
        const real alone = remove_part(rest, fit.columns[1], inverse);
        const real apart = dot(other, other), second = dot(other, rest) / apart;
        const mask both = (second > 0.f) & (alone > overlap * second) & (apart > MIN_SINE_SQUARED * square[LAST]);
        const mask first = along[1] * along[1] * fit.inverse_square[1] >= along[LAST] * along[LAST] * fit.inverse_square[LAST];
        UNROLL for (int i = 0; i < SPAN; ++i) fit.columns[LAST][i] = select(both, other[i], fit.columns[LAST][i]);
        fit.inverse_square[1] = select(both, inverse, select(first, fit.inverse_square[1], splat(0.f)));
        fit.inverse_square[LAST] = select(both, 1.f / apart, select(first, splat(0.f), fit.inverse_square[LAST]));
        overlap = select(both, overlap, splat(0.f));
    }
    UNROLL for (int k = 1; k < SPAN; ++k) {
        fit.amplitude[k] = remove_part(fit.residual, fit.columns[k], fit.inverse_square[k]);
    }
    if constexpr (AMPLITUDES == 2) fit.amplitude[1] = larger(fit.amplitude[1] - overlap * fit.amplitude[LAST], splat(0.f));
    return fit;
}

struct Projection {
    Vector* columns[SPAN];  // the caller's, which are left orthogonal
    real inverse_square[SPAN], length[SPAN];
    Small small;
};

// Takes from a vector its part in the span of the first `count` columns, and gives its coordinates.
DEVICE void split(const Projection& projection, int count, Vector& vector, real (&coordinates)[SPAN]) {
    UNROLL for (int i = 0; i < SPAN; ++i) {
        coordinates[i] = splat(0.f);
        if (i < FIRST_COLUMN || i >= count) continue;
        coordinates[i] = projection.length[i] * remove_along(vector, *projection.columns[i], projection.inverse_square[i]);
    }
}

// Fits the `columns` to a target, in which it leaves what lies outside their span.
DEVICE void regress(Projection& projection, Vector& target, real fixed_limit) {
    real columns[SPAN][SPAN] = {}, inside[SPAN];
    UNROLL for (int k = FIRST_COLUMN; k < SPAN; ++k) {
        Vector& column = *projection.columns[k];
        split(projection, k, column, columns[k]);
        const real square = inner(column, column) + TINY;
        projection.inverse_square[k] = 1.f / square;
        columns[k][k] = projection.length[k] = square_root(square);
    }
    split(projection, SPAN, target, inside);
    real fixed = splat(0.f), held = splat(1.f);
    if constexpr (FIXED) {
        // The rss is convex in the fixed column's amplitude, so the best one is the free one, clamped.
        const Small free = fit_small(columns, inside, splat(0.f));
        real unbounded = inside[0];
        UNROLL for (int k = 1; k < SPAN; ++k) unbounded -= free.amplitude[k] * columns[k][0];
        unbounded /= projection.length[0];
        fixed = smaller(larger(unbounded, splat(0.f)), fixed_limit);
        held = select(fixed == unbounded, splat(0.f), held);
        inside[0] -= fixed * projection.length[0];
    }
    projection.small = fit_small(columns, inside, held);
    projection.small.amplitude[0] = fixed;
}

// The fit at given positions of its PARAMETERS.
struct Point {
    real position[PARAMETERS];
    real amplitude[SPAN];
    real in_use;                           // a bit for each column whose amplitude is at no bound
    real rss;
    real negative_gradient[PARAMETERS];    // this and the next are those of rss / 2
    real hessian[PARAMETERS][PARAMETERS];  // its Gauss-Newton part, at first
    real unconverged;                      // 1 if the search ran out of steps, else 0
};

// `slopes` are the model's derivatives by each position, at the amplitudes that `regress` found.
// Since those are optimal, their own change only removes what the columns in use can explain.
DEVICE void differentiate(const Projection& projection, const Vector& outside,
                          Vector (&slopes)[PARAMETERS], Point& point) {
    const Small& small = projection.small;
    real inside[PARAMETERS][SPAN];
    UNROLL for (int p = 0; p < PARAMETERS; ++p) {
        split(projection, SPAN, slopes[p], inside[p]);
        inside[p][0] *= small.held;
        UNROLL for (int k = 1; k < SPAN; ++k) remove_part(inside[p], small.columns[k], small.inverse_square[k]);
        point.negative_gradient[p] = inner(slopes[p], outside) + dot(inside[p], small.residual);
        UNROLL for (int q = 0; q <= p; ++q) {
            point.hessian[p][q] = point.hessian[q][p] = inner(slopes[p], slopes[q]) + dot(inside[p], inside[q]);
        }
    }
    point.rss = inner(outside, outside) + dot(small.residual, small.residual);
    point.in_use = 1.f - small.held;
    UNROLL for (int k = 0; k < SPAN; ++k) {
        point.amplitude[k] = small.amplitude[k];
        if (k) point.in_use += select(small.inverse_square[k] > 0.f, splat(1 << k), splat(0.f));
    }
}
