// Which results a curve determines. Preceded by the generated `scales` and `changes`.
//
// A solver gives directions along which its coefficients' errors are independent. A result's
// variance is the sum of its squared first-order changes along them.

struct alignas(16) Judgement {
    float tolerance[JUDGED];  // the largest variance, as a share of the squared scale
    float inverse_freedom;
    float least_variance;     // of a weighted frame
};

DEVICE void judge(const Judgement& judgement, const Solution& solution,
                  const float (&constants)[CONSTANTS], mask (&determined)[JUDGED]) {
    const real noise = larger(solution.rss * judgement.inverse_freedom, splat(judgement.least_variance));
    real variance[JUDGED], change[JUDGED], scale[JUDGED];
    UNROLL for (int k = 0; k < DIRECTIONS; ++k) {
        const Direction& direction = solution.direction[k];
        const real along = LINEARISE ? larger(direction.least, direction.gain * noise) : splat(0.f);
        changes(solution, constants, direction.step, change);
        UNROLL for (int j = 0; j < JUDGED; ++j) {
            const real part = along * change[j] * change[j];
            variance[j] = k ? variance[j] + part : part;
        }
    }
    scales(solution, constants, scale);
    UNROLL for (int j = 0; j < JUDGED; ++j) {
        determined[j] = variance[j] <= judgement.tolerance[j] * scale[j] * magnitude(scale[j]);
    }
}
