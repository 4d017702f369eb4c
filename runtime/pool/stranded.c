/* Released memory that nobody can have until the host has waited for the whole device. */
#include "pool/stranded.h"

#include "pool/handover.h"
#include "pool/pending.h"

/* A pool may have this much, or a quarter of its live peak if that is more. */
#define ALLOWANCE GIB
/* What is left of a stream or a graph counts for at least this much, since each slows every miss.
 */
#define LEAST_A_LANE (4 * MIB)

static bool waits_for(const range *buffer, timeline *device)
{
    for (const use *each = buffer->details ? buffer->details->uses : NULL; each; each = each->next)
        if (each->timeline == device && !timeline_reached(device, each->value))
            return true;
    return false;
}

/* Holds the lane's lock. */
static uint64_t used_anywhere(const range_queue *queue, timeline *device)
{
    uint64_t bytes = 0;
    for (const range *buffer = queue->first; buffer; buffer = buffer->chain)
        bytes += waits_for(buffer, device) ? buffer->size : 0;
    return bytes;
}

/* Whether the lane's stream or graph is gone, and its work is not known to be over. */
static bool is_orphaned(lane *lane, timeline *device)
{
    member *owner = lane->member;
    if (owner->device_timeline)
        return !timeline_reached(device, owner->ended_by) ||
               (owner->ended_by && !timeline_reached(lane->timeline, pending_latest_hole(lane)));
    return (lane->timeline == device || lane->timeline->stand_in) &&
           !timeline_reached(lane->timeline, owner->last_value);
}

static uint64_t stranded_in(lane *lane, timeline *device)
{
    bool orphaned = is_orphaned(lane, device);
    spin_acquire(&lane->lock);
    uint64_t released = lane->deferred_bytes;
    for (int i = 0; i < SHELF_COUNT; i++)
        released += lane->shelves[i].free_bytes;
    uint64_t bytes = used_anywhere(&lane->deferred, device) + used_anywhere(&lane->foreign, device);
    spin_release(&lane->lock);
    return bytes + (orphaned ? most(released, LEAST_A_LANE) : 0);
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
