// Gaussian noise about a shared curve. An item is its number, below 2^24.
// Counter-based, so a value depends only on the key, the stream, the item's number and the frame.

struct alignas(16) Shared {
    float mean[FRAMES], spread[FRAMES];
    float key[4];  // 16 bits each, which a float holds exactly
    float stream;  // below 2^22
};

constexpr int PAIRS = 3;

// Threefry-2x32 with 13 rounds (Salmon et al. 2011), which needs no wide multiplication.
DEVICE void threefry(const unsigned (&key)[3], word (&a)[PAIRS], word (&b)[PAIRS]) {
    constexpr int ROTATIONS[] = {13, 15, 26, 6, 17, 29, 16, 24};
    UNROLL for (unsigned round = 0; round < 13; ++round) {
        const unsigned injection = round / 4;
        const unsigned rotation = ROTATIONS[round % 8];
        UNROLL for (int k = 0; k < PAIRS; ++k) {
            if (round % 4 == 0) {
                a[k] += key[injection % 3];
                b[k] += key[(injection + 1) % 3] + injection;
            }
            a[k] += b[k];
            b[k] = (b[k] << rotation | b[k] >> (32 - rotation)) ^ a[k];
        }
    }
}

// Two independent normal values (Box and Muller). The angle's sine and cosine are Taylor series
// over half a turn, and one more bit picks the half.
DEVICE void normals(word a, word b, real (&values)[2]) {
    const real radius =
        square_root(larger(-2.f * logarithm((to_real(a >> 1) + 0.5f) * 0x1p-31f), splat(0.f)));
    const real angle = (to_real(b >> 8) * 0x1p-24f - 0.5f) * 3.14159265f;
    const real square = angle * angle;
    real sine = splat(1.f), cosine = splat(1.f);
    UNROLL for (int k = 5; k > 0; --k) {
        sine = 1.f - sine * (square * (1.f / (2 * k * (2 * k + 1))));
        cosine = 1.f - cosine * (square * (1.f / (2 * k * (2 * k - 1))));
    }
    values[0] = radius * angle * sine;
    values[1] = radius * cosine * (1.f - 2.f * to_real(b & 1u));
}

KERNEL noise(index_t count, const float* __restrict__ numbers, index_t numbers_row,
             index_t numbers_item, TABLES(Shared) shared, float* __restrict__ curves,
             index_t curves_row) {
    const unsigned low = unsigned(shared.key[0]) | unsigned(shared.key[1]) << 16;
    const unsigned high = unsigned(shared.key[2]) | unsigned(shared.key[3]) << 16;
    const unsigned key[] = {low, high, low ^ high ^ 0x1BD11BDAu};  // Threefry's parity constant
    const unsigned stream = unsigned(shared.stream) << 10;         // the low bits count pairs of frames
    FOR_EACH_ITEM(item, count) {
        real number[1];
        load(number, numbers + item * numbers_item, numbers_row, numbers_item, count - item);
        // Several pairs at once: one alone is a single long chain of dependent steps.
        UNROLL_BY(1) for (int first = 0; first < FRAMES; first += 2 * PAIRS) {
            word a[PAIRS], b[PAIRS];
            UNROLL for (int k = 0; k < PAIRS; ++k) {
                a[k] = to_word(number[0]);
                b[k] = word{} + (stream + first / 2 + k);
            }
            threefry(key, a, b);
            UNROLL for (int k = 0; k < PAIRS; ++k) {
                real values[2];
                normals(a[k], b[k], values);
                UNROLL for (int j = 0; j < 2; ++j) {
                    const int f = first + 2 * k + j;
                    if (f >= FRAMES) break;
                    const real value = shared.mean[f] + shared.spread[f] * values[j];
                    store(curves + f * curves_row + item, value, count - item);
                }
            }
        }
    }
}
