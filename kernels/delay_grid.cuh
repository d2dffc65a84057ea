// The best non-negative fit by up to MEMBERS of a grid of members, at each of a grid of delays.
//
// Every item tries the same NODES delays, so nothing is gathered. Fits are ranked by the sum of
// squares that they explain, as in pairs.cuh, which is precise enough to choose where to start. So are
// the first SWEPT coordinates.

struct alignas(16) DelayGrid {
    float units[NODES][SWEPT][COLUMNS]; // POINTS unit members, and then the unit fixed column
    float delays[NODES];                // their positions
    float fixed_length[NODES];
    float overlap[NODES][POINTS];       // the cosine between a member and the fixed column
    float stretch[NODES][POINTS];       // 1 / that sine
    // Between a slower and a faster member: as they are, and then without the fixed column.
    float cosine[NODES][2][SLOWER][POINTS];
    float cosecant[NODES][2][SLOWER][POINTS];  // 0 unless it is faster
};

// A fit at one delay. A single member is both the slower and the faster one.
struct Candidate {
    real explained, slower, faster;  // the last two are numbers in the grid
};

// With the fixed column FREE to take any positive amplitude, or else held at the amplitude `fixed`.
template <bool FREE>
DEVICE void improve(const DelayGrid& grid, int node, const real (&scores)[COLUMNS], real fixed, Candidate& best) {
    const real base = fixed * (2.f * scores[POINTS] - fixed);
    real rest[POINTS];
    float component[POINTS];
    UNROLL for (int j = 0; j < POINTS; ++j) {
        rest[j] = scores[j] - fixed * grid.overlap[node][j];
        if (FREE) rest[j] *= grid.stretch[node][j];
        component[j] = grid.overlap[node][j] * grid.stretch[node][j];
    }
    real most = splat(0.f), number = splat(POINTS - 1);
    UNROLL for (int j = 0; j < POINTS; ++j) {
        const real part = FREE ? select(fixed > component[j] * rest[j], rest[j], splat(0.f)) : rest[j];
        number = select(part > most, splat(j), number);
        most = larger_size(most, part);
    }
    const real alone = select(fixed >= 0.f, base + most * most, splat(-HUGE_VALUE));
    keep(best, alone > best.explained, Candidate{alone, number, number});

    if (MEMBERS == 2) UNROLL_BY(1) for (int i = 0; i < SLOWER; ++i) {
        const real first = rest[i], spare = fixed - component[i] * first;
        most = splat(0.f);
        UNROLL_BY(2) for (int j = i + 1; j < POINTS; ++j) {
            const float cosine = grid.cosine[node][FREE][i][j], cosecant = grid.cosecant[node][FREE][i][j];
            real part = cosecant * (rest[j] - cosine * first);
            mask allowed = first > cosine * rest[j];
            if (FREE) allowed = allowed & (spare > cosecant * (component[j] - cosine * component[i]) * part);
            part = select(allowed, part, splat(0.f));
            number = select(part > most, splat(j), number);
            most = larger_size(most, part);
        }
        const real explained = base + first * first + most * most;
        keep(best, (most > 0.f) & (explained > best.explained), Candidate{explained, splat(i), number});
    }
}

// `known` is the amplitude of the stored fixed column: the lowest, if that is FIXED.
DEVICE void sweep_delays(const DelayGrid& grid, const Unit& curve, real known, Candidate (&profile)[NODES]) {
    UNROLL_BY(1) for (int node = 0; node < NODES; ++node) {
        real scores[COLUMNS];
        project<true>(grid.units[node], curve.z, scores);
        Candidate best{splat(-HUGE_VALUE)};
        improve<false>(grid, node, scores, known * grid.fixed_length[node], best);
        if constexpr (FIXED) improve<true>(grid, node, scores, scores[POINTS], best);
        profile[node] = best;
    }
}

// Ranks the delays: first the peaks of the profile, and then the rest, each by what it explains.
DEVICE void rank_delays(const Candidate (&profile)[NODES], real (&merit)[NODES]) {
    UNROLL_BY(1) for (int node = 0; node < NODES; ++node) {
        const real own = profile[node].explained;
        const mask peak = (own >= profile[node ? node - 1 : 0].explained) &
                          (own >= profile[node + 1 < NODES ? node + 1 : node].explained);
        merit[node] = -(1.f - own) * select(peak, splat(1.f), splat(OFF_PEAK));
    }
}

// The position of the best delay that is left, and its candidate. It and its neighbours are then struck out.
DEVICE real take_best(const DelayGrid& grid, const Candidate (&profile)[NODES], real (&merit)[NODES], Candidate& chosen) {
    real most = splat(-HUGE_VALUE), number = splat(0.f), delay = splat(0.f);
    chosen = profile[0];
    UNROLL_BY(1) for (int node = 0; node < NODES; ++node) {
        const mask better = merit[node] > most;
        keep(chosen, better, profile[node]);
        number = select(better, splat(node), number);
        delay = select(better, splat(grid.delays[node]), delay);
        most = larger(merit[node], most);
    }
    UNROLL_BY(1) for (int node = 0; node < NODES; ++node) {
        merit[node] = select(magnitude(number - float(node)) <= float(NEIGHBOURS), splat(-HUGE_VALUE), merit[node]);
    }
    return delay;
}
