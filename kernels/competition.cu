// Two ligands that compete for one kind of site, by fourth-order Runge-Kutta steps:
//     bound' = on (sites - bound / specific - rival) free - off bound
//     stuck' = stick free - unstick stuck
//     free'  = flow(t) (inflow plasma(t) - outflow free) - bound' - stuck'
//     rival' = rival_on (sites - bound / specific - rival) (basal + rise shape(t)) - rival_off rival
// An item is inflow, outflow, sites and rise. Results: each frame's mean of free + bound + stuck.

struct alignas(16) Shared {
    float on, off, inverse_specific, rival_on, rival_off, basal, stick, unstick;
    float steps;
};

struct alignas(16) Step {
    float plasma[3], shape[3];  // at its start, middle and end
    float length, flow;
    float share;                // of its frame; 0 between frames
    float ends;                 // the frame that it ends, or -1
};

KERNEL competition(index_t count, const float* __restrict__ items, index_t items_row,
                   index_t items_item, TABLES(Shared) shared, const Step* __restrict__ steps,
                   float* __restrict__ means, index_t means_row) {
    FOR_EACH_ITEM(item, count) {
        real own[4];
        load(own, items + item * items_item, items_row, items_item, count - item);
        const real inflow = own[0], outflow = own[1], sites = own[2], rise = own[3];
        const float rival_binding = shared.rival_on * shared.basal;
        const float occupancy = rival_binding / (rival_binding + shared.rival_off);  // at equilibrium
        real state[4] = {splat(0.f), splat(0.f), sites * occupancy, splat(0.f)};
        real mean = splat(0.f);
        UNROLL_BY(1) for (int s = 0; s < int(shared.steps); ++s) {
            const Step& step = steps[s];
            real slope[4] = {}, change[4] = {};
            UNROLL for (int stage = 0; stage < 4; ++stage) {
                const int at = (stage + 1) / 2;
                const float weight = at == 1 ? 1.f / 3 : 1.f / 6;
                const float ahead = 0.5f * at * step.length;
                const real free = state[0] + ahead * slope[0];
                const real bound = state[1] + ahead * slope[1];
                const real rival = state[2] + ahead * slope[2];
                const real stuck = state[3] + ahead * slope[3];
                const real vacant = sites - bound * shared.inverse_specific - rival;
                slope[1] = shared.on * vacant * free - shared.off * bound;
                slope[3] = shared.stick * free - shared.unstick * stuck;
                slope[0] = step.flow * (inflow * step.plasma[at] - outflow * free) - slope[1] -
                           slope[3];
                slope[2] = shared.rival_on * vacant * (shared.basal + rise * step.shape[at]) -
                           shared.rival_off * rival;
                UNROLL for (int j = 0; j < 4; ++j) change[j] += weight * slope[j];
                mean += weight * step.share * (free + bound + stuck);
            }
            UNROLL for (int j = 0; j < 4; ++j) state[j] += step.length * change[j];
            if (step.ends >= 0.f) {
                store(means + int(step.ends) * means_row + item, mean, count - item);
                mean = splat(0.f);
            }
        }
    }
}
