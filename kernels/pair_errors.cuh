// The directions of error of a fit by two members of a family.
//
// The members and their derivatives are four columns, which Gram-Schmidt makes orthogonal. The same
// subtractions, applied to each column's step in the coefficients, give independent directions.

struct alignas(16) Tangents {
    float tangents[TERMS][COLUMN_PAIR];  // series of a unit member's first coordinates, then their derivatives
    float idle_position;
};

// A term of amplitude 0 has no rate of its own, and its absence hides what the curve cannot rule
// out. So it is put at the idle position, where only its amplitude is uncertain. If `pinned`, the
// first rate is known.
template <class OfPair>
DEVICE void linearise_pair(const Family& family, const Tangents& tables, const real (&positions)[2],
                           bool pinned, OfPair& solution) {
    constexpr int KEPT = COLUMN_PAIR / 2;
    real columns[4][KEPT];
    UNROLL for (int k = 0; k < 2; ++k) {
        const bool held = pinned && k == 0;
        const real amplitude = solution.coefficient[1 + 2 * k];
        const mask idle = held ? !all_lanes() : !(amplitude > 0.f);
        const real position = select(idle, splat(tables.idle_position), positions[k]);
        real& rate = solution.coefficient[2 + 2 * k];
        rate = select(idle, rate_at(family, splat(tables.idle_position)), rate);

        real polynomials[TERMS], tangent[COLUMN_PAIR];
        chebyshev(position, polynomials);
        project(tables.tangents, polynomials, tangent);
        Member member;
        scale_member(family, polynomials, member);
        linearise_term(family, k, member, trend_at(family, position), position,
                       amplitude / member.inverse_length, solution);
        const mask still = held ? all_lanes() : idle;
        keep(solution.direction[2 * k + 1], still, Direction{});
        UNROLL for (int j = 0; j < KEPT; ++j) {
            columns[2 * k][j] = tangent[j];
            columns[2 * k + 1][j] = select(still, splat(0.f), tangent[KEPT + j]);
        }
    }
    // The amplitudes come first, so that they adjust to either rate. The slower rate comes last.
    constexpr int ORDER[4] = {0, 2, 3, 1};
    UNROLL for (int k = 0; k < 4; ++k) {
        Direction& own = solution.direction[ORDER[k]];
        UNROLL for (int i = 0; i < k; ++i) {
            const Direction& earlier = solution.direction[ORDER[i]];
            subtract(own.step, remove_part(columns[ORDER[k]], columns[ORDER[i]], earlier.gain), earlier.step);
        }
        own.gain = 1.f / (dot(columns[ORDER[k]], columns[ORDER[k]]) + LEAST_SQUARES);
    }
}
