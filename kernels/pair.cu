// The best non-negative pair of a grid of members.

struct alignas(16) Design {
    Family family;
    Grid grid;
};

DEVICE Solution solve(const Design& design, const Design& gathered, real (&curve)[FRAMES]) {
    const Reduced reduced = reduce(design.family, curve);
    const Choice choice = best_pair(design.grid, gathered.grid, reduced);
    Solution solution{};
    solution.rss = resolved(reduced.outside + choice.rss, reduced.total);
    UNROLL for (int k = 0; k < 2; ++k) {
        solution.coefficient[1 + 2 * k] = choice.amplitude[k];
        solution.coefficient[2 + 2 * k] = rate_at(design.family, choice.position[k]);
        flag(solution, (magnitude(choice.position[k]) >= 1.f) | !(choice.amplitude[k] > 0.f), AT_BOUND);
    }
    flag(solution, insignificant(reduced.total - solution.rss, solution.rss, design.family.freedom),
         ILL_CONDITIONED);
    return solution;
}
