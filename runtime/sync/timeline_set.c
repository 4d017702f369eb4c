/* A timeline's life, from its creation to the destruction of its queue. */
#include "sync/internal.h"

#include <stdlib.h>

enum {
    TRIES = 3 /* of a call that ends a stream's life, and so cannot be left to the application */
};

void timelines_init(timeline_set *set, const gpumem_queues *queues, void *device, health *health)
{
    *set = (timeline_set){
        .queues = queues, .device = device, .health = health, .lock = LOCK_OF_RANK(RANK_TIMELINES)};
    list_init(&set->open);
    list_init(&set->closed);
}

static gpumem_status add(timeline_set *set, timeline_source source, void *queue, uint64_t number,
                         timeline **out)
{
    bool has_queue = source != OF_BARE_STREAM && source != OF_ARENA_END;
    timeline *added = *out = aligned_alloc(CACHE_LINE, round_up(sizeof *added, CACHE_LINE));
    if (!added && has_queue)
        set->queues->destroy(queue);
    if (!added)
        return FAIL_NO_HOST_MEMORY("a timeline");
    *added = (timeline){.next = 1,
                        .queues = set->queues,
                        .queue = queue,
                        .health = health_pin(set->health),
                        .set = set,
                        .source = source,
                        .number = number,
                        .pins = 1,
                        .signal_lock = LOCK_OF_RANK(RANK_SIGNAL),
                        .has_queue = has_queue};
    if (source == OF_BARE_STREAM)
        added->stand_in = timeline_pin(timelines_device(set));
    added->needs_attending =
        source == OF_WRAPPED_STREAM && set->queues->attend && timeline_is_default_stream(added);
    if (source == OF_ARENA_END)
        atomic_fetch_add(&set->arena_count, 1);
    else
        list_put_before(&set->open, &added->link);
    return GPUMEM_OK;
}

gpumem_status timeline_open(timeline_set *set, timeline_source source, void *queue, uint64_t number,
                            timeline **out)
{
    HOLD_LOCK(&set->lock);
    return add(set, source, queue, number, out);
}

gpumem_status timelines_make_device(timeline_set *set, timeline **out)
{
    gpumem_status status = health_check(set->health);
    if ((*out = timelines_device(set)) || status)
        return status;
    HOLD_LOCK(&set->lock);
    void *queue = NULL;
    if (!(*out = timelines_device(set)) &&
        !(status = set->queues->create_device_queue(set->device, &queue)) &&
        !(status = add(set, OF_WHOLE_DEVICE, queue, 0, out)))
        atomic_store(&set->whole_device, *out);
    return health_note(set->health, status);
}

/* The stream, the default stream and the whole device cannot be signalled while one stream is
 * frozen, so all that was queued before gets its signal now. Only the plugin knows which stream is
 * the default one, hence all of them. */
void timeline_freeze(timeline *timeline, struct timeline *arena_end)
{
    timeline_set *set = timeline->set;
    HOLD_LOCK(&set->lock);
    if (arena_end) {
        FOR_EACH (timeline, each, &set->open, link)
            timeline_probe(each, timeline_now(each));
        FOR_EACH (timeline, each, &set->closed, link)
            timeline_probe(each, timeline_now(each));
    }
    lock_take(&timeline->signal_lock);
    atomic_store(&timeline->frozen_by, arena_end);
    atomic_fetch_add(&set->frozen_count, arena_end ? 1 : -1U);
    lock_release(&timeline->signal_lock);
    /* Once its lock has been free, a timeline has no signal under way that began before this. */
    FOR_EACH (timeline, each, &set->open, link)
        lock_release(lock_take(&each->signal_lock));
    FOR_EACH (timeline, each, &set->closed, link)
        lock_release(lock_take(&each->signal_lock));
}

static bool send_final_signal(timeline *timeline)
{
    for (int tries = 0; tries < TRIES; tries++)
        if (timeline_send_signal(timeline, timeline_now(timeline)) == GPUMEM_OK)
            return true;
    return false;
}

/* The plugin is never asked about the value, since it is known to be reached. */
static void finish_without_signal(timeline *timeline)
{
    const gpumem_queues *queues = timeline->queues;
    if (!queues->finish || health_is_lost(timeline->health) ||
        health_note(timeline->health, queues->finish(timeline->queue)))
        return;
    atomic_store(&timeline->completed, timeline_now(timeline));
    atomic_store(&timeline->signalled, timeline_now(timeline));
}

/* A stream that outlives its handles can have its final signal later: gpumem's own after a failure,
 * and the default one after a capture. A capture on the stream itself would take the signal in, so
 * then the whole device stands in. Memory that no signal covers is never reused. */
static void end_signals(timeline *timeline)
{
    struct timeline *device = timelines_device(timeline->set);
    HOLD_LOCK(&timeline->signal_lock);
    capture_state state = capture_state_of(timeline);
    bool failed = (!state || state == UNSUBMITTED) && !send_final_signal(timeline) &&
                  !health_is_lost(timeline->health);
    timeline->owes_final_signal =
        failed ? timeline->source == OF_OWN_STREAM
               : state == DEFAULT_DURING_CAPTURE && timeline_is_default_stream(timeline);
    if (failed && !timeline->owes_final_signal)
        finish_without_signal(timeline);
    if (!timeline->owes_final_signal)
        timeline_retire(timeline);
    if (device && (state == CAPTURING || state == MAY_BE_DESTROYED)) {
        timeline->reliance.covered = timeline_now(timeline);
        timeline->reliance.stand_in_value = timeline_now(device);
        if (!timeline->stand_in)
            timeline->stand_in = timeline_pin(device);
    }
    atomic_store(&timeline->closed, true);
}

void timeline_close(timeline *timeline)
{
    timeline_set *set = timeline->set;
    if (timeline->source == OF_ARENA_END) {
        atomic_store(&timeline->completed, timeline_now(timeline));
        atomic_store(&timeline->closed, true);
        atomic_fetch_sub(&set->arena_count, 1);
        timeline_unpin(timeline);
        return;
    }
    end_signals(timeline);
    HOLD_LOCK(&set->lock);
    list_put_before(set->closed.next, &timeline->link);
}

/* A stand-in may never advance, so it is not awaited for a timeline that only the set pins. A
 * stream of gpumem's own is the exception: it goes with its queue, and may still be capturing. */
uint64_t timeline_last_value(timeline *timeline)
{
    HOLD_LOCK(&timeline->signal_lock);
    bool awaits_stand_in =
        timeline->stand_in && (timeline->source == OF_OWN_STREAM || timeline_pins(timeline) > 1);
    return timeline_is_retired(timeline) && !awaits_stand_in ? atomic_load(&timeline->signalled)
                                                             : timeline_now(timeline);
}

bool timeline_finish(timeline *timeline)
{
    uint64_t last = timeline_last_value(timeline);
    for (int tries = 0; tries < TRIES && !timeline_reached(timeline, last); tries++)
        if (timeline_wait(timeline, last, GPUMEM_FOREVER))
            (void)timeline_wait(timeline, atomic_load(&timeline->signalled), GPUMEM_FOREVER);
    HOLD_LOCK(&timeline->signal_lock);
    if (!timeline_reached(timeline, last) && !timeline_is_retired(timeline) &&
        !capture_state_of(timeline)) {
        finish_without_signal(timeline);
        if (!atomic_load(&timeline->closed))
            atomic_fetch_add(&timeline->next, 1);
    }
    return timeline_reached(timeline, last);
}

/* The signal lock is free only once a signal that another thread was making has returned. At a
 * device's closing, another device's thread may still be on its way out of a call on the queue. */
static void destroy_queue(timeline *timeline)
{
    timeline_await_queue_users(timeline);
    lock_release(lock_take(&timeline->signal_lock));
    if (timeline->has_queue)
        timeline->queues->destroy(timeline->queue);
    list_remove(&timeline->link);
    timeline_unpin(timeline);
}

void timeline_discard(timeline *timeline)
{
    HOLD_LOCK(&timeline->set->lock);
    destroy_queue(timeline);
}

/* timeline_attend is on the warm path and does not count itself as a user of the queue. So a queue
 * that needs attending stays until nothing else pins its timeline. */
void timelines_sweep(timeline_set *set, size_t looks)
{
    HOLD_LOCK(&set->lock);
    const timeline *first_kept = NULL;
    for (timeline *each; looks && (each = FIRST(timeline, &set->closed, link)) != first_kept;) {
        if (timeline_probe(each, timeline_last_value(each)) && !atomic_load(&each->queue_users) &&
            (!each->needs_attending || atomic_load(&each->pins) == 1)) {
            destroy_queue(each);
            continue;
        }
        list_put_before(&set->closed, &each->link);
        first_kept = first_kept ? first_kept : each;
        looks--;
    }
}

bool timelines_are_finished(timeline_set *set, bool wait)
{
    bool finished = true;
    list *lists[] = {&set->open, &set->closed};
    for (size_t i = 0; i < 2; i++)
        FOR_EACH (timeline, each, lists[i], link)
            finished &=
                wait ? timeline_finish(each) : timeline_probe(each, timeline_last_value(each));
    return finished;
}

void timelines_destroy(timeline_set *set)
{
    FOR_EACH (timeline, each, &set->closed, link)
        destroy_queue(each);
    FOR_EACH (timeline, each, &set->open, link)
        destroy_queue(each);
}
