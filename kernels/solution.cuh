// What every solver returns. A solver defines `struct Design`, its shared tables, and
//     Solution solve(design, gathered, curve)  which may overwrite the curve
//     void fitted(design, solution, curve)     which writes the model's value in each weighted frame
// `gathered` holds the same tables as `design`, where each item can read a row of its own choice.

// A line in the space of the coefficients. Their errors along different ones are independent.
// The variance along it, in steps, is gain * (the variance of a weighted frame), or `least` if that
// is larger. `least` stands for what noise does not show, such as a rate that is held at its bound.
struct Direction {
    real step[COEFFICIENTS];
    real gain, least;
};

// The variance, in its own squares, of a rate at its bound, whose best value may lie far beyond.
constexpr float BEYOND = BEYOND_BOUND * BEYOND_BOUND;

struct Solution {
    real coefficient[COEFFICIENTS];
    real rss;      // weighted residual sum of squares
    real status;   // a status code, whatever the errors: a real, so that lanes can select it
    mask bounded;  // whether a coefficient is at a limit, which is then blamed for a large error
    Direction direction[DIRECTIONS];  // needed only if LINEARISE
};

DEVICE void flag(Solution& solution, mask condition, int status) {
    solution.status = select(condition, splat(status), solution.status);
}

// A residual sum, raised to the level below which float32 cannot tell it from zero.
DEVICE real resolved(real rss, real total) { return larger(rss, RESOLUTION * total); }
