// The best non-negative pair of a grid of members.

struct alignas(16) Design {
    Family family;
    Grid grid;
    Idle idle;
    float tangents[POINTS][TANGENT];
};

DEVICE Solution solve(const Design& design, const Design& gathered, real (&curve)[FRAMES]) {
    const Reduced reduced = reduce(design.family, curve);
    const Choice choice = best_pair(design.grid, gathered.grid, reduced);
    Solution solution{};
    solution.rss = resolved(reduced.outside + choice.rss, reduced.total);
    UNROLL for (int k = 0; k < 2; ++k) {
        solution.coefficient[1 + 2 * k] = choice.amplitude[k];
        solution.coefficient[2 + 2 * k] = rate_at(design.family, choice.position[k]);
        solution.bounded = solution.bounded | (magnitude(choice.position[k]) >= 1.f);
    }
    if (LINEARISE) {
        real tangents[2][TANGENT];
        UNROLL for (int k = 0; k < 2; ++k) gather(tangents[k], gathered.tangents, choice.number[k]);
        linearise_pair(design.family, design.idle, choice.position, tangents, false, solution);
    }
    return solution;
}
