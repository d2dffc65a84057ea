// What every solver returns. A solver defines `struct Design`, its shared tables, and
//     Solution solve(design, gathered, curve)  which may overwrite the curve
//     void fitted(design, solution, curve)     which writes the model's value in each weighted frame
// `gathered` holds the same tables as `design`, where each item can read a row of its own choice.

struct Solution {
    real coefficient[COEFFICIENTS];
    real rss;     // weighted residual sum of squares
    real status;  // a status code: a real, so that lanes can select it
};

DEVICE void flag(Solution& solution, mask condition, int status) {
    solution.status = select(condition, splat(status), solution.status);
}

// A residual sum, raised to the level below which float32 cannot tell it from zero.
DEVICE real resolved(real rss, real total) { return larger(rss, RESOLUTION * total); }

// Whether a term that explains this sum of squares could be noise.
DEVICE mask insignificant(real explained, real rss, float freedom) {
    return !(explained * freedom > SIGNIFICANCE * rss);
}
