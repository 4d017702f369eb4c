/* Giving memory back to the driver. */
#include "pool/trim.h"

#include "pool/foreign.h"
#include "pool/handover.h"
#include "pool/paged.h"
#include "pool/pending.h"
#include "pool/plain.h"
#include "pool/view.h"

void trim_completed(pool *pool, trim_reach reach)
{
    bool spared = false;
    for (lane *lane = pool_first_lane(pool); lane; lane = pool_next_lane(lane)) {
        if (lane_keeps_memory(lane) && trim_spares(reach, lane))
            spared = true;
        else
            handover_surrender(lane);
    }
    views_drop_idle(pool, spared);
    paged_release_common(pool);
    plain_release_common(pool);
}

/* After a trim the pool is sized by what comes, not by what was. */
static void start_afresh(pool *pool)
{
    pool_sample(pool);
    for (lane *lane = pool_first_lane(pool); lane; lane = pool_next_lane(lane))
        lane->peak_live = 0;
    pool->demand = pool->padded_bytes;
    pool->views_built = 0;
    pool->view_debt = 0;
    pool->doublings = 0;
    pool->bytes_skipped = 0;
    pool->shared = false;
}

static void trim_records(pool *pool)
{
    for (lane *lane = pool_first_lane(pool); lane; lane = pool_next_lane(lane)) {
        spin_acquire(&lane->lock);
        stock spare = lane->stock;
        lane->stock.spare = NULL;
        registry_trim(&lane->registry);
        spin_release(&lane->lock);
        stock_return(&spare, SIZE_MAX);
    }
    stock_return(&pool->common.stock, SIZE_MAX);
    depot_trim(&pool->depot);
}

gpumem_status trim_everything(manager *manager, trim_reach reach)
{
    pthread_mutex_lock(&manager->lock);
    pending_forget(manager);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        pending_want_pool(&manager->pools[kind]);
    gpumem_status status = pending_wait(manager);
    pthread_mutex_unlock(&manager->lock);

    foreign_collect(manager, COLLECT_THOROUGHLY);

    pthread_mutex_lock(&manager->lock);
    manager_sweep(manager);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        trim_completed(&manager->pools[kind], reach);
        start_afresh(&manager->pools[kind]);
        trim_records(&manager->pools[kind]);
    }
    pthread_mutex_unlock(&manager->lock);
    return status ? status : health_check(&manager->health);
}

void trim_abandon(pool *pool)
{
    paged_abandon(pool);
    block *all = NULL;
    for (unsigned id = 0; id < pool->blocks.end; id++) {
        block *each = block_table_get(&pool->blocks, id);
        if (each) {
            each->next = all;
            all = each;
        }
    }
    block_free_all(pool, all);
}
