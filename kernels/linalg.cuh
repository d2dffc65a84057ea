// Small linear algebra on arrays of reals, whose sizes are known when compiling.

// Of a shared vector, or of an item's own, with an item's vector.
template <int N, class T>
DEVICE real dot(const T (&a)[N], const real (&b)[N]) {
    real sum = splat(0.f);
    UNROLL for (int i = 0; i < N; ++i) sum += a[i] * b[i];
    return sum;
}

// The first N columns of a table with a row per frame, each dotted with a curve.
template <int N, int COLUMNS_>
DEVICE void project(const float (&table)[FRAMES][COLUMNS_], const real (&curve)[FRAMES],
                    real (&out)[N]) {
    UNROLL for (int j = 0; j < N; ++j) out[j] = splat(0.f);
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        UNROLL for (int j = 0; j < N; ++j) out[j] += table[f][j] * curve[f];
    }
}

// Splits a curve into its coordinates in an orthonormal basis and a remainder, left in `curve`.
template <int N>
DEVICE void project_out(const float (&basis)[FRAMES][N], real (&curve)[FRAMES], real (&out)[N]) {
    project(basis, curve, out);
    UNROLL_FRAMES for (int f = 0; f < FRAMES; ++f) {
        UNROLL for (int j = 0; j < N; ++j) curve[f] -= basis[f][j] * out[j];
    }
}

// Of two curves. Three partial sums keep the multiplier busy.
DEVICE real dot_curves(const real (&a)[FRAMES], const real (&b)[FRAMES]) {
    real sums[3] = {};
    UNROLL_FRAMES for (int f = 0; f < FRAMES; f += 3) {
        UNROLL for (int j = 0; j < 3; ++j) {
            if (f + j < FRAMES) sums[j] += a[f + j] * b[f + j];
        }
    }
    return sums[0] + sums[1] + sums[2];
}
