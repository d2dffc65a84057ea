// A curve's running integral, for a fit that may begin at a later frame.

struct alignas(16) Quadrature {
    float own[FRAMES];      // a value's share in the integral at its own frame
    float carried[FRAMES];  // and at every later frame
    float lag[FRAMES];      // the previous value's further share at this frame alone, if LAGGED
    float before[FRAMES];   // `carried` ahead of the first fitted frame, then 0
};

// Turns a drive into the curve = drive - rate * integral(curve), from the first fitted frame on.
DEVICE void invert(const Quadrature& rule, real rate, real area, real (&curve)[FRAMES]) {
    real previous = splat(0.f);
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        if (rule.before[f] == 0.f) {
            const real known = area + rule.lag[f] * previous;
            curve[f] = (curve[f] - rate * known) / (1.f + rate * rule.own[f]);
            previous = curve[f];
            area += rule.carried[f] * curve[f];
        }
    }
}
