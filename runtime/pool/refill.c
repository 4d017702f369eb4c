/* The way into the slow path, for a request that its lane has no hole for. That is called
 * a miss. */
#include "pool/internal.h"

gpumem_status pool_take(lane *lane, const request *request, range **out)
{
    *out = NULL;
    if (request->own_block || lane_is(lane, SLOW_OVER_BUDGET))
        return GPUMEM_OK;
    gpumem_status status = lane_take(lane, request, WARM_LOOKS, out);
    if (*out)
        tally_settle(lane);
    return status;
}

/* Where the whole device cannot be signalled, nothing tells when the work of a destroyed bare
 * stream is over, or a use "anywhere". A program that goes on making such memory would fill the
 * device, so the host waits once there is much of it. */
static gpumem_status limit_stranded(gpumem_pool *pool, lane *lane)
{
    timeline *device = timelines_unsignalled_device(pool->setup.timelines);
    tally *tally = &pool->kind->tally;
    uint64_t stranded = device ? tally_stranded(tally, timeline_completed(device)) : 0;
    if (stranded < STRANDED_ALLOWANCE || stranded < tally_sample(tally, &pool->totals).all_peak / 4)
        return GPUMEM_OK;
    gpumem_status status =
        wait_for_point(&(wait_point){device, timeline_now(device)}, GPUMEM_FOREVER);
    tally_stranded(tally, timeline_completed(device));
    lane_settle(lane, true);
    return status;
}

/* Once waits for the device have set much memory free, every lane is asked. A miss asks only a few,
 * and would go on finding newer ones that have to wait again. The caller holds the pool's lock. */
static void collect_unstranded(gpumem_pool *pool, const pool_lane *taker)
{
    uint64_t unstranded = pool->kind->tally.unstranded;
    if (unstranded - pool->last_taking.unstranded < STRANDED_ALLOWANCE / 2)
        return;
    pool->last_taking.unstranded = unstranded;
    share_take_idle(pool, taker, (asking){.band = BAND_COUNT, .thorough = true});
}

/* While a kind holds more than its budget, as after that was lowered, every request comes here. */
static gpumem_status enforce_budget(gpumem_pool *pool, const request *request)
{
    FOR_EACH_POOL (each, pool->facts.device, pool->facts.limits->kind) {
        balance now = ledger_balance(&pool->ledger);
        HOLD_LOCK(&each->lock);
        if (now.all.reserved > now.budget)
            trim_completed(each, TRIM_FULLY);
    }
    HOLD_LOCK(&pool->lock);
    pool_sample(pool);
    pool_note_budget(pool);
    return pool->is_over_budget && pool->load.counted.all.padded + request->extent >
                                       ledger_balance(&pool->ledger).budget
               ? ledger_fail_limit(&pool->ledger)
               : GPUMEM_OK;
}

/* The lane's own pending releases come first, since they need no lock but the lane's. A request for
 * no memory has nothing to search for. */
static gpumem_status serve(miss *miss, uint64_t began_ns)
{
    gpumem_pool *pool = miss->pool;
    lane *lane = &miss->taker->lane;
    bool is_over_budget = lane_is(lane, SLOW_OVER_BUDGET);
    gpumem_status status = GPUMEM_OK;
    if (miss->supply && !miss->request.extent) {
        HOLD_LOCK(&pool->lock);
        return miss->supply(miss);
    }
    if (!miss->request.own_block && !is_over_budget && lane_settle(lane, false) &&
        ((status = lane_take(lane, &miss->request, HOLES_A_MISS, miss->out)) || *miss->out))
        return status;
    if ((status = limit_stranded(pool, lane)) ||
        (is_over_budget && (status = enforce_budget(pool, &miss->request))))
        return status;
    lock_take(&pool->lock);
    share_note_miss(miss->taker, began_ns);
    collect_unstranded(pool, miss->taker);
    pool_sample(pool);
    status = supply_search(miss);
    pool_validate(pool, false);
    lock_release(&pool->lock);
    return is_lack_of_room(status) &&
                   !(miss->request.has_alternative && status == GPUMEM_ERROR_OUT_OF_MEMORY)
               ? pressure_serve(miss)
               : status;
}

gpumem_status miss_serve(miss *miss)
{
    unpooled_collect(miss->pool->facts.device, COLLECT_SOME);
    miss->pool->misses++;
    miss->pool->kind->misses++;
    atomic_store(&miss->taker->missing, miss->request.extent);
    gpumem_status status = serve(miss, clock_ns());
    atomic_store(&miss->taker->missing, 0);
    return status;
}

gpumem_status pool_refill(gpumem_stream *stream, lane *lane, const request *request, range **out)
{
    miss miss = {pool_of(lane), (pool_lane *)lane,
                 stream,        *request,
                 out,           request->own_block ? own_supply : NULL,
                 NULL};
    *out = NULL;
    gpumem_status status = miss_serve(&miss);
    if (!status)
        tally_settle(lane);
    return status;
}

/* Every piece of a transfer asks, so this must not look at all that are pending. They wait for one
 * stream, and finish in order. */
uint64_t pool_held_bytes(lane *lane, uint64_t *oldest)
{
    lane_drain(lane_lock(lane), false);
    lane_unlock(lane);
    lane_figures figures = lane_look(lane);
    *oldest = figures.oldest_release;
    return figures.held_bytes;
}

void pool_signal_releases(lane *lane, uint64_t bytes)
{
    timeline *own = owner_of(lane)->timeline;
    if (lane_owes_signal(lane, 0, bytes))
        timeline_probe(own, timeline_now(own));
}
