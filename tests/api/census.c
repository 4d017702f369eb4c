/* Adds up what the visitor shows of a pool, and checks that it agrees with the statistics. */
#include "api/census.h"

typedef struct walk {
    census pools[KIND_COUNT];
    size_t pool_count;
    gpumem_block_info block;
    uint64_t end;     /* of the block's last range */
    uint64_t covered; /* by its ranges */
} walk;

static void visit_pool(void *context, const gpumem_pool_info *info, const gpumem_stats *stats)
{
    walk *walk = context;
    CHECK(walk->pool_count < KIND_COUNT && info->kind == walk->pool_count);
    walk->pools[walk->pool_count++] = (census){.info = *info, .stats = *stats};
}

static void visit_block(void *context, const gpumem_block_info *block)
{
    walk *walk = context;
    EQUAL(walk->covered, walk->block.reserved_bytes);
    AT_MOST(block->reserved_bytes, block->size);
    walk->pools[walk->pool_count - 1].blocks++;
    walk->block = *block;
    walk->end = walk->covered = 0;
}

static void visit_range(void *context, const gpumem_range_info *range)
{
    walk *walk = context;
    census *pool = &walk->pools[walk->pool_count - 1];
    BETWEEN(range->offset, walk->end, walk->block.size);
    BETWEEN(range->size, 1, walk->block.size - range->offset);
    EQUAL(range->offset % pool->info.alignment, 0);
    CHECK(range->state <= GPUMEM_RANGE_FREE && range->tag);
    walk->end = range->offset + range->size;
    walk->covered += range->size;
    pool->bytes[range->state] += range->size;
    pool->live_ranges += range->state == GPUMEM_RANGE_LIVE;
    pool->tagged_bytes += *range->tag ? range->size : 0;
}

census census_take(const rig *rig, gpumem_kind kind)
{
    walk walk = {0};
    gpumem_visitor visitor = {sizeof visitor, &walk, visit_pool, visit_block, visit_range};
    MUST(gpumem_device_visit(rig->device, &visitor));
    EQUAL(walk.covered, walk.block.reserved_bytes);
    EQUAL(walk.pool_count, KIND_COUNT);
    for (const census *pool = walk.pools; pool < walk.pools + KIND_COUNT; pool++) {
        const gpumem_stats *stats = &pool->stats;
        uint64_t live = pool->bytes[GPUMEM_RANGE_LIVE];
        EQUAL(live, stats->live_bytes + stats->padding_bytes);
        EQUAL(live + pool->bytes[GPUMEM_RANGE_PENDING] + pool->bytes[GPUMEM_RANGE_FREE],
              stats->reserved_bytes);
        AT_MOST(stats->live_count, pool->live_ranges);
        AT_MOST(stats->live_bytes, stats->peak_live_bytes);
        AT_MOST(stats->reserved_bytes, stats->peak_reserved_bytes);
        AT_MOST(stats->reserved_bytes, stats->address_bytes);
    }
    return walk.pools[kind];
}
