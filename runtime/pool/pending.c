/* Finding out about the work that released memory waits for. */
#include "pool/pending.h"

static void want(timeline *timeline, uint64_t value)
{
    timeline->wanted = most(timeline->wanted, value);
}

bool pending_want_queue(lane *lane, const range_queue *queue, bool home_too)
{
    spin_acquire(&lane->lock);
    bool any = queue->first;
    for (const range *buffer = queue->first; buffer; buffer = buffer->chain) {
        if (home_too)
            want(lane->timeline, buffer->tag);
        for (use *each = buffer->details ? buffer->details->uses : NULL; each; each = each->next)
            want(each->timeline, each->value);
    }
    spin_release(&lane->lock);
    return any;
}

uint64_t pending_latest_hole(lane *lane)
{
    uint64_t latest = 0;
    spin_acquire(&lane->lock);
    for (int i = 0; i < SHELF_COUNT; i++)
        latest = most(latest, shelf_latest_tag(&lane->shelves[i]));
    spin_release(&lane->lock);
    return latest;
}

void pending_want_pool(pool *pool)
{
    for (lane *lane = pool_first_lane(pool); lane; lane = pool_next_lane(lane)) {
        pending_want_queue(lane, &lane->deferred, true);
        pending_want_queue(lane, &lane->foreign, true);
        want(lane->timeline, pending_latest_hole(lane));
    }
}

void pending_forget(manager *manager)
{
    for (member *each = manager->members; each; each = each->next)
        each->timeline.wanted = 0;
}

void pending_probe(manager *manager)
{
    for (member *each = manager->members; each; each = each->next)
        timeline_probe(&each->timeline, each->timeline.wanted);
}

/* All signals go out before the first wait, and the values are kept aside, because other threads
 * change what is wanted while the lock is released. */
gpumem_status pending_wait(manager *manager, const member *only)
{
    pending_probe(manager);
    for (member *each = manager->members; each; each = each->next)
        if (!only || each == only)
            each->timeline.awaited = most(each->timeline.awaited, each->timeline.wanted);

    gpumem_status status = GPUMEM_OK;
    for (member *each = manager->members; each && !status; each = each->next) {
        timeline *timeline = &each->timeline;
        uint64_t value = timeline->awaited;
        if ((only && each != only) || timeline_reached(timeline, value))
            continue;
        timeline_pin(timeline);
        pthread_mutex_unlock(&manager->lock);
        status = timeline_wait(timeline, value, GPUMEM_FOREVER);
        pthread_mutex_lock(&manager->lock);
        timeline_unpin(timeline);
    }
    return status;
}
