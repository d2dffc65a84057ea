// The best non-negative fit by one or two members of a family, among a grid of them.
//
// Every pair is ranked by the sum of squares that it explains, which takes a few operations. But
// float32 cannot tell the best few apart that way, so those are decided by explicit residuals.

struct alignas(16) Grid {
    float across[RANK][POINTS];      // the unit members, by coordinate
    float members[POINTS][RANK];
    float places[POINTS][1];         // their positions, ascending
    float inverse_lengths[POINTS][1];
    float leans[POINTS][1];
    float cosine[SLOWER][POINTS];    // of the angle to a faster member
    float cosecant[SLOWER][POINTS];  // 0 unless it is faster
};

struct Choice {
    real position[2], amplitude[2];  // the slower first
    real rss;                        // within the family's span
};

// The curve's part along a second member beyond a first, or 0 if a coefficient would be negative.
template <class T>
DEVICE real beyond(T cosine, T cosecant, real first, real second, T first_lean, float second_lean,
                   real fixed) {
    const real part = cosecant * (second - cosine * first);
    mask allowed = first > cosine * second;
    if (FIXED) {
        const T lean = cosecant * (second_lean - cosine * first_lean);
        allowed = allowed & (fixed - first_lean * first > lean * part);
    }
    return select(allowed, part, splat(0.f));
}

DEVICE Choice regress_on(const Grid& grid, const Reduced& curve, real i, real j) {
    real first[RANK], second[RANK], residual[RANK];
    gather(first, grid.members, i);
    gather(second, grid.members, j);
    UNROLL for (int r = 0; r < RANK; ++r) residual[r] = curve.z[r];
    const real overlap = remove_part(second, first, splat(1.f));
    const real along = remove_part(residual, first, splat(1.f));
    const real b = remove_part(residual, second, select(i < j, 1.f / dot(second, second), splat(0.f)));
    const real a = along - overlap * b;
    return {{look_up(grid.places, i), look_up(grid.places, j)},
            {a * look_up(grid.inverse_lengths, i), b * look_up(grid.inverse_lengths, j)},
            select((a > 0.f) & (b >= 0.f), dot(residual, residual), splat(3e38f))};
}

// The slower member is among the first SLOWER of the grid, each of which heads a row of pairs.
DEVICE Choice best_pair(const Grid& grid, const Grid& gathered, const Reduced& curve) {
    real scores[POINTS], row_best[SLOWER], best = splat(0.f);
    project(grid.across, curve.z, scores);
    UNROLL_ROWS(SLOWER) for (int i = 0; i < SLOWER; ++i) {
        real most = splat(0.f);
        UNROLL_ROWS(POINTS) for (int j = i + 1; j < POINTS; ++j) {
            most = larger_size(most, beyond(grid.cosine[i][j], grid.cosecant[i][j], scores[i], scores[j],
                                            grid.leans[i][0], grid.leans[j][0], curve.fixed));
        }
        row_best[i] = select((scores[i] > 0.f) | (most > 0.f), scores[i] * scores[i] + most * most, most);
        best = larger_size(best, row_best[i]);
    }

    Choice choice{{splat(-1.f), splat(-1.f)}, {}, dot(curve.z, curve.z)};
    const real shortlist = best * (1.f - 6e-7f);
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

        real cosine[POINTS], cosecant[POINTS], most[2] = {}, partner[2] = {row, row};
        gather(cosine, gathered.cosine, row);
        gather(cosecant, gathered.cosecant, row);
        const real lean = FIXED ? look_up(gathered.leans, row) : row;
        UNROLL_ROWS(POINTS) for (int j = 1; j < POINTS; ++j) {
            const real part = beyond(cosine[j], cosecant[j], first, scores[j], lean, grid.leans[j][0], curve.fixed);
            partner[1] = select(part > most[0], partner[0], select(part > most[1], splat(j), partner[1]));
            partner[0] = select(part > most[0], splat(j), partner[0]);
            most[1] = larger(most[1], smaller(part, most[0]));
            most[0] = larger(most[0], part);
        }
        const mask close = listed & (first * first + most[1] * most[1] > shortlist);
        UNROLL_BY(1) for (int k = 0; k < 1 + any_lane(close); ++k) {
            const Choice candidate = regress_on(gathered, curve, row, k ? partner[1] : partner[0]);
            keep(choice, (k ? close : listed) & (candidate.rss < choice.rss), candidate);
        }
    }
}
