/* Released memory that nobody can have until the host has waited for the whole device. */
#include "pool/stranded.h"

#include "pool/handover.h"
#include "pool/pending.h"

/* A pool may have this much, or a quarter of its live peak if that is more. */
#define ALLOWANCE (256 * MIB)
/* A lane with such holes counts for at least this much, since each slows every miss. */
#define LEAST_A_LANE (4 * MIB)

static bool uses_wait_for(const range *buffer, timeline *device)
{
    for (const use *each = buffer->details ? buffer->details->uses : NULL; each; each = each->next)
        if (each->timeline == device && !timeline_reached(device, each->value))
            return true;
    return false;
}

/* `home_too` if the buffers wait for the lane's own timeline as well. Holds the lane's lock. */
static uint64_t stranded_on(const lane *lane, const range_queue *queue, bool home_too,
                            timeline *device)
{
    uint64_t bytes = 0;
    for (const range *buffer = queue->first; buffer; buffer = buffer->chain)
        if (uses_wait_for(buffer, device) ||
            (home_too && lane->timeline == device && !timeline_reached(device, buffer->tag)))
            bytes += round_up(buffer->size, lane->alignment);
    return bytes;
}

static uint64_t stranded_in(lane *lane, timeline *device)
{
    bool holes_too = (lane->timeline == device || lane->timeline->stand_in) && !lane->is_cache &&
                     !timeline_reached(lane->timeline, pending_latest_hole(lane));
    uint64_t holes = 0;
    spin_acquire(&lane->lock);
    for (int i = 0; i < SHELF_COUNT; i++)
        holes += lane->shelves[i].free_bytes;
    uint64_t bytes = stranded_on(lane, &lane->deferred, !lane->stream_ordered, device) +
                     stranded_on(lane, &lane->foreign, true, device);
    spin_release(&lane->lock);
    return bytes + (holes_too ? most(holes, LEAST_A_LANE) : 0);
}

gpumem_status stranded_limit(lane *taker)
{
    pool *pool = taker->pool;
    manager *manager = pool->manager;
    timeline *device = atomic_load(&manager->device_timeline);
    if (!device || !atomic_load(&device->cannot_signal))
        return GPUMEM_OK;
    uint64_t bytes = 0;
    for (lane *lane = pool_first_lane(pool); lane; lane = pool_next_lane(lane))
        bytes += lane->is_private ? 0 : stranded_in(lane, device);
    if (bytes < most(ALLOWANCE, atomic_load(&pool->peak.bytes) / 4))
        return GPUMEM_OK;
    gpumem_status status = pending_wait_for(manager, device, timeline_now(device), GPUMEM_FOREVER);
    handover_settle(taker);
    return status;
}
