/* Finding out about the work that released memory waits for. */
#include "pool/pending.h"

enum {
    POLL_NS = 500000
};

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
        if (lane->is_private)
            continue;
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

static bool is_worth_waiting_for(timeline *timeline, uint64_t value)
{
    return !timeline_reached(timeline, value) && timeline_can_reach(timeline, value);
}

/* A stream that has begun to capture since is passed over. */
gpumem_status pending_wait_for(manager *manager, timeline *timeline, uint64_t value,
                               uint64_t timeout_ns)
{
    timeline_pin(timeline);
    pthread_mutex_unlock(&manager->lock);
    gpumem_status status = timeline_wait(timeline, value, timeout_ns);
    pthread_mutex_lock(&manager->lock);
    timeline_unpin(timeline);
    return status == GPUMEM_ERROR_BAD_STATE ? health_check(timeline->health) : status;
}

/* All signals go out before the first wait, and the values are kept aside, because other threads
 * change what is wanted while the lock is released. */
gpumem_status pending_wait(manager *manager)
{
    pending_probe(manager);
    for (member *each = manager->members; each; each = each->next)
        each->timeline.awaited = most(each->timeline.awaited, each->timeline.wanted);

    gpumem_status status = GPUMEM_OK;
    for (member *each = manager->members; each && !status; each = each->next)
        if (is_worth_waiting_for(&each->timeline, each->timeline.awaited))
            status =
                pending_wait_for(manager, &each->timeline, each->timeline.awaited, GPUMEM_FOREVER);
    return status;
}

uint64_t pending_progress(const manager *manager)
{
    uint64_t sum = 0;
    for (member *each = manager->members; each; each = each->next)
        sum += atomic_load(&each->timeline.completed);
    return sum;
}

size_t pending_count(pool *pool)
{
    size_t count = 0;
    pending_forget(pool->manager);
    pending_want_pool(pool);
    for (member *each = pool->manager->members; each; each = each->next)
        count += !timeline_reached(&each->timeline, each->timeline.wanted);
    return count;
}

static member *first_pending(manager *manager, const member *only)
{
    for (member *each = manager->members; each; each = each->next)
        if ((!only || each == only) && is_worth_waiting_for(&each->timeline, each->timeline.wanted))
            return each;
    return NULL;
}

member *pending_first(manager *manager)
{
    return first_pending(manager, NULL);
}

/* No driver waits for any one of several queues, so this waits for one at a time and polls. */
gpumem_status pending_wait_for_some(pool *pool, const member *own, uint64_t deadline_ns,
                                    bool *waited)
{
    manager *manager = pool->manager;
    uint64_t progress = pending_progress(manager);
    pending_forget(manager);
    pending_want_pool(pool);
    for (member *pending;
         (pending = first_pending(manager, clock_ns() < deadline_ns ? NULL : own));) {
        *waited = true;
        pending_probe(manager);
        if (pending_progress(manager) != progress)
            break;
        gpumem_status status =
            pending_wait_for(manager, &pending->timeline, pending->timeline.wanted, POLL_NS);
        if (status != GPUMEM_ERROR_TIMEOUT)
            return status;
    }
    return GPUMEM_OK;
}
