/* Adds up what the visitor shows of a pool, and checks that it agrees with the statistics. */
#ifndef API_CENSUS_H
#define API_CENSUS_H

#include "api/support.h"

typedef struct census {
    gpumem_pool_info info;
    gpumem_stats stats;
    uint64_t bytes[GPUMEM_RANGE_FREE + 1]; /* by state */
    uint64_t live_ranges;
    uint64_t tagged_bytes;
    uint64_t blocks;
} census;

/* Checks all four pools, and returns the one of this kind. No other thread may be allocating. */
census census_take(const rig *rig, gpumem_kind kind);

#endif
