// Non-local means: for each item, the mean of all the other items' curves, weighted by
// exp(-squared distance) between their features. The N x N weights are never stored.
// An item is its features, then its own number among the neighbours.

struct alignas(16) Neighbours {
    float features[BATCH][FEATURES];
    float curves[BATCH][VALUES];  // the last value is 1, and so sums the weights
    float first, last_batch;      // the number of the first neighbour; 1 if no batch follows
};

constexpr float DISTANT = 1e30f;  // a squared distance that gives no weight

KERNEL means(index_t count, const float* __restrict__ items, index_t items_row, index_t items_item,
             const Neighbours* __restrict__ neighbours, float* __restrict__ means, index_t means_row) {
    FOR_EACH_ITEM(item, count) {
        real own[FEATURES + 1], sums[VALUES] = {}, nearest = splat(DISTANT);
        load(own, items + item * items_item, items_row, items_item, count - item);
        for (int number = 0;; ++number) {
            const Neighbours& batch = aligned(neighbours)[number];
            // Distances count from the nearest so far, or an outlier's weights would all underflow.
            real weights[BATCH], part[VALUES];
            const real before = nearest;
            const real self = own[FEATURES] - batch.first;
            UNROLL_ROWS(BATCH) for (int i = 0; i < BATCH; ++i) {
                real distance = select(self == splat(i), splat(DISTANT), splat(0.f));
                UNROLL for (int j = 0; j < FEATURES; ++j) {
                    distance += (own[j] - batch.features[i][j]) * (own[j] - batch.features[i][j]);
                }
                weights[i] = distance;
                nearest = smaller(distance, nearest);
            }
            UNROLL_ROWS(BATCH) for (int i = 0; i < BATCH; ++i) weights[i] = exponential(nearest - weights[i]);
            project(batch.curves, weights, part);
            const real kept = exponential(nearest - before);
            UNROLL_ROWS(VALUES) for (int j = 0; j < VALUES; ++j) sums[j] = kept * sums[j] + part[j];
            if (batch.last_batch != 0.f) break;
        }
        UNROLL_ROWS(VALUES) for (int j = 0; j < VALUES - 1; ++j) {
            store(means + j * means_row + item, sums[j] / sums[VALUES - 1], count - item);
        }
    }
}
