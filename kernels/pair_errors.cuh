// The directions of error of a fit by two members of a family.
//
// The members and their derivatives are four columns, which Gram-Schmidt makes orthogonal. The same
// subtractions, applied to each column's step in the coefficients, give independent directions.

// A tangent is a unit member's first KEPT coordinates, their derivatives by position, the log of
// its length and its fixed component, and the derivatives of those two.
constexpr int KEPT = (TANGENT - 4) / 2;
constexpr float LEAST_SQUARES = 1e-9f;  // keeps a column that depends on the others from dividing by 0
constexpr float CLOSE = 0.2f;           // in position: two members this near act as one

struct alignas(16) Idle {
    float idle_tangent[TANGENT];
    float idle_rate;
};

// A term of amplitude 0 has no rate of its own, and its absence hides what the curve cannot rule
// out. So it is given the idle rate, where only its amplitude is uncertain. If `pinned`, the first
// rate is known. It is a template so that a kernel with one member need not compile it.
template <class OfPair>
DEVICE void linearise_pair(const Family& family, const Idle& tables, const real (&position)[2],
                           real (&tangents)[2][TANGENT], bool pinned, OfPair& solution) {
    real columns[4][KEPT];
    mask close = magnitude(position[1] - position[0]) < CLOSE;
    UNROLL for (int k = 0; k < 2; ++k) {
        const bool held = pinned && k == 0;
        const real amplitude = solution.coefficient[1 + 2 * k];
        const mask idle = held ? !all_lanes() : !(amplitude > 0.f);
        real& rate = solution.coefficient[2 + 2 * k];
        rate = select(idle, splat(tables.idle_rate), rate);
        real(&tangent)[TANGENT] = tangents[k];
        UNROLL for (int j = 0; j < TANGENT; ++j) tangent[j] = select(idle, splat(tables.idle_tangent[j]), tangent[j]);

        const real* scales = tangent + 2 * KEPT;
        const Member member{{}, exponential(-scales[0]), scales[1]};
        linearise_term(family, k, member, Trend{scales[2], scales[3]}, position[k], solution);
        const mask still = held ? all_lanes() : idle;
        close = close & !still;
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
    // No curve tells how two close members share their term, and a straight line would carry that
    // far past where an amplitude turns negative. So the last rate is uncertain by about their gap.
    Direction& last = solution.direction[1];
    const real gap = (solution.coefficient[4] - solution.coefficient[2]) / last.step[2];
    last.gain = select(close, splat(0.f), last.gain);
    last.least = select(close, larger(last.least, BEYOND * gap * gap), last.least);
}
