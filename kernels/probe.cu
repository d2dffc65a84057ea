// The smallest kernel: shows that a backend can compile, launch and return a result.

KERNEL probe(index_t count, const float* __restrict__ values, index_t values_row,
             index_t values_item, float* __restrict__ roots) {
    FOR_EACH_ITEM(item, count) {
        real value[1];
        load(value, values + item * values_item, values_row, values_item, count - item);
        store(roots + item, square_root(value[0]), count - item);
    }
}
