/* Giving memory back to the driver, at a trim or because of a budget. */
#include "pool/growth.h"

void trim_now(gpumem_pool *pool, trim_reach reach)
{
    ASSERT_HELD(RANK_POOL);
    growth_collect(pool, SIZE_MAX);
    bool spared = false;
    FOR_EACH (pool_lane, each, &pool->lanes, of_pool) {
        const lane_owner *owner = owner_of(&each->lane);
        if (owner->arena_end && owner->bare && !trim_spares(reach, owner->bare))
            share_give_parked(&each->lane);
        else if (lane_keeps_memory(&each->lane) && !owner->arena_end &&
                 trim_spares(reach, owner->bare))
            spared = true;
        else if (share_give_all(each))
            lane_free_if_done(each);
    }
    heap_drop_idle_views(pool->heap, spared);
    heap_trim(pool->heap, UINT64_MAX, NULL);
    pool_validate(pool, false);
}

/* What a sleeping pool keeps for graphs takes no memory, so taking it would make no room. */
void trim_completed(gpumem_pool *pool, trim_reach reach)
{
    if (!pool_is_being_copied(pool))
        trim_now(pool, pool->residence.is_asleep ? TRIM_SPARINGLY : reach);
}

void pool_list_waits(gpumem_pool *pool, waits *waits)
{
    HOLD_LOCK(&pool->lock);
    FOR_EACH (pool_lane, each, &pool->lanes, of_pool)
        lane_list_waits(&each->lane, waits);
    growth_list_waits(pool, waits);
    waits_add_others(waits, &pool->residence.stranded, NULL);
    lock_take(&pool->unpooled.lock);
    pending_list_waits(&pool->unpooled.pending, true, waits);
    lock_release(&pool->unpooled.lock);
}

/* After a trim the pool is sized by what comes, not by what was. */
static void start_afresh(gpumem_pool *pool, uint64_t given_back)
{
    tally_lower_demand(&pool->kind->tally, given_back);
    heap_forget_history(pool->heap);
    FOR_EACH (pool_lane, each, &pool->lanes, of_pool)
        lane_shed(&each->lane);
    lane_shed(&pool->common);
    record_pool_trim(&pool->records);
}

static bool is_among(const gpumem_pool *pool, const gpumem_pool *only, trim_reach reach)
{
    if (reach.caches == TRIM_CLIENTS_CACHES && pool->facts.limits->kind != GPUMEM_KIND_STORAGE)
        return false;
    if (!only || pool == only)
        return true;
    FOR_EACH_CHILD (child, only)
        if (pool == child)
            return true;
    return false;
}

gpumem_status pools_trim(gpumem_device *device, gpumem_pool *only, trim_reach reach)
{
    WAITS(waits);
    FOR_ALL_POOLS (each, device)
        if (is_among(each, only, reach))
            pool_list_waits(each, &waits);
    gpumem_status status = waits_finish(&waits);
    waits_clear(&waits);
    unpooled_collect(device, COLLECT_THOROUGHLY);
    FOR_ALL_POOLS (each, device) {
        if (!is_among(each, only, reach))
            continue;
        HOLD_LOCK(&each->lock);
        uint64_t before = ledger_balance(&each->ledger).own.reserved;
        if (!pool_is_being_copied(each))
            trim_now(each, reach);
        start_afresh(each, only ? excess(before, ledger_balance(&each->ledger).own.reserved)
                                : UINT64_MAX);
    }
    FOR_ALL_POOLS (each, device) {
        resources_destroy_finished(&each->ledger);
        resources_free_spare(&each->ledger);
    }
    timelines_sweep(&device->manager->timelines, SIZE_MAX);
    return status ? status : health_check(device->health);
}

void pool_note_budget(gpumem_pool *pool)
{
    balance now = ledger_balance(&pool->ledger);
    if (pool->is_over_budget == (now.all.reserved > now.budget))
        return;
    pool->is_over_budget = !pool->is_over_budget;
    FOR_EACH (pool_lane, each, &pool->lanes, of_pool)
        lane_set_flags(&each->lane, SLOW_OVER_BUDGET, pool->is_over_budget);
}

void pools_set_budget(gpumem_device *device, gpumem_kind kind, uint64_t bytes)
{
    account_set_budget(&device->manager->kinds[kind].account, bytes);
    FOR_EACH_POOL (each, device, kind) {
        HOLD_LOCK(&each->lock);
        if (ledger_balance(&each->ledger).all.reserved > bytes)
            trim_completed(each, TRIM_FULLY);
    }
    FOR_EACH_POOL (each, device, kind) {
        HOLD_LOCK(&each->lock);
        pool_note_budget(each);
    }
}
