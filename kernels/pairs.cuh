// The best non-negative fit by one or two members of a family, among a grid of them.
//
// Every pair is ranked by the sum of squares that it explains, which takes a few operations. But
// float32 cannot tell the best few apart that way, so those are decided by explicit residuals.

// Pairs that explain within this share of the best are near-ties: five times float32's epsilon.
constexpr float NEAR_TIE = 6e-7f;

struct alignas(16) Grid {
    float transposed[RANK][POINTS];     // the unit members, by coordinate
    float members[POINTS][RANK];
    float positions[POINTS][1];         // ascending
    float inverse_lengths[POINTS][1];
    float fixed_components[POINTS][1];
    float cosine[SLOWER][POINTS];       // of the angle to a faster member
    float cosecant[SLOWER][POINTS];     // 0 unless it is faster
};

struct Choice {
    real position[2], amplitude[2];  // the slower first
    real rss;                        // within the family's span
    real number[2];                  // of each member in the grid
};

// `first` and `second` are the curve's dot products with two unit members. Gives its coordinate
// along the second member, once that is made orthogonal to the first:
//     part = (second - cosine * first) / sine
// The pair explains first^2 + part^2, and its amplitudes are (first - cosine * second) / sine^2
// and part / sine. Gives 0 if the first of those, or the fixed column's, would be negative.
template <class T>
DEVICE real orthogonal_part(T cosine, T cosecant, real first, real second, T first_component,
                            float second_component, real fixed) {
    const real part = cosecant * (second - cosine * first);
    mask allowed = first > cosine * second;
    if (FIXED) {
        const T component = cosecant * (second_component - cosine * first_component);
        allowed = allowed & (fixed - first_component * first > component * part);
    }
    return select(allowed, part, splat(0.f));
}

// Least squares on members i and j, by modified Gram-Schmidt. If j is i, on that member alone.
DEVICE Choice regress_on(const Grid& grid, const Reduced& curve, real i, real j) {
    real first[RANK], second[RANK], residual[RANK];
    gather(first, grid.members, i);
    gather(second, grid.members, j);
    UNROLL for (int r = 0; r < RANK; ++r) residual[r] = curve.z[r];
    const real overlap = remove_part(second, first, splat(1.f));
    const real along = remove_part(residual, first, splat(1.f));
    const real b = remove_part(residual, second, select(i < j, 1.f / dot(second, second), splat(0.f)));
    const real a = along - overlap * b;
    return {{look_up(grid.positions, i), look_up(grid.positions, j)},
            {a * look_up(grid.inverse_lengths, i), b * look_up(grid.inverse_lengths, j)},
            select((a > 0.f) & (b >= 0.f), dot(residual, residual), splat(HUGE_VALUE)),
            {i, j}};
}

// The slower member is among the first SLOWER of the grid, each of which heads a row of pairs.
DEVICE Choice best_pair(const Grid& grid, const Grid& gathered, const Reduced& curve) {
    real scores[POINTS], row_best[SLOWER], best = splat(0.f);
    project(grid.transposed, curve.z, scores);
    UNROLL_ROWS(SLOWER) for (int i = 0; i < SLOWER; ++i) {
        real most = splat(0.f);
        UNROLL_ROWS(POINTS) for (int j = i + 1; j < POINTS; ++j) {
            const real part = orthogonal_part(grid.cosine[i][j], grid.cosecant[i][j], scores[i],
                                              scores[j], grid.fixed_components[i][0],
                                              grid.fixed_components[j][0], curve.fixed);
            most = larger_size(most, part);
        }
        row_best[i] = select((scores[i] > 0.f) | (most > 0.f), scores[i] * scores[i] + most * most, most);
        best = larger_size(best, row_best[i]);
    }

    // Visit in turn each row whose best is a near-tie with the best of all.
    Choice choice{{splat(-1.f), splat(-1.f)}, {}, dot(curve.z, curve.z)};
    const real shortlist = best * (1.f - NEAR_TIE);
    for (real done = splat(-1.f);;) {
        real row = splat(SLOWER), first = splat(0.f);
        UNROLL_ROWS(SLOWER) for (int i = SLOWER - 1; i >= 0; --i) {
            const mask next = (row_best[i] > shortlist) & (splat(i) > done);
            row = select(next, splat(i), row);
            first = select(next, scores[i], first);
        }
        const mask listed = row < float(SLOWER);
        if (!any_lane(listed)) return choice;
        done = row;
        row = select(listed, row, splat(0.f));

        // The row's best partner, and the runner-up.
        real cosine[POINTS], cosecant[POINTS];
        real most[2] = {}, partner[2] = {row, row};
        gather(cosine, gathered.cosine, row);
        gather(cosecant, gathered.cosecant, row);
        const real component = FIXED ? look_up(gathered.fixed_components, row) : splat(0.f);
        UNROLL_ROWS(POINTS) for (int j = 1; j < POINTS; ++j) {
            const real part = orthogonal_part(cosine[j], cosecant[j], first, scores[j], component,
                                              grid.fixed_components[j][0], curve.fixed);
            partner[1] = select(part > most[0], partner[0], select(part > most[1], splat(j), partner[1]));
            partner[0] = select(part > most[0], splat(j), partner[0]);
            most[1] = larger(most[1], smaller(part, most[0]));
            most[0] = larger(most[0], part);
        }
        const mask close = listed & (first * first + most[1] * most[1] > shortlist);
        // The runner-up takes a second turn only if it is a near-tie in some lane.
        UNROLL_BY(1) for (int k = 0; k < 1 + any_lane(close); ++k) {
            const Choice candidate = regress_on(gathered, curve, row, k ? partner[1] : partner[0]);
            keep(choice, (k ? close : listed) & (candidate.rss < choice.rss), candidate);
        }
    }
}
