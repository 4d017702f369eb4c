/* Signalling a timeline, and finding out or waiting until it has reached a value. */
#include "sync/internal.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

void timeline_unpin(timeline *timeline)
{
    while (timeline && atomic_fetch_sub(&timeline->pins, 1) == 1) {
        struct timeline *stand_in = timeline->stand_in;
        ASSERT(!timeline->link.next);
        health_unpin(timeline->health);
        free(timeline->gate);
        free(timeline);
        timeline = stand_in;
    }
}

uint64_t timeline_number(const timeline *timeline)
{
    return timeline->number;
}

bool timeline_is_marked(timeline *timeline, uint64_t value)
{
    return value <= most(atomic_load(&timeline->signalled), atomic_load(&timeline->promised));
}

bool timeline_is_finished(timeline *timeline)
{
    return atomic_load(&timeline->closed) && timeline_reached(timeline, timeline_now(timeline));
}

bool timeline_needs_attending(const timeline *timeline)
{
    return timeline->needs_attending;
}

bool timeline_needs_device(timeline *timeline)
{
    return timeline->source == OF_WHOLE_DEVICE || timeline->stand_in;
}

timeline *timelines_unsignalled_device(timeline_set *set)
{
    timeline *device = timelines_device(set);
    return device && atomic_load(&device->cannot_signal) ? device : NULL;
}

/* Turns a value that only a stand-in can show to be reached into the stand-in's own. */
static timeline *witness_of(timeline *timeline, uint64_t *value)
{
    struct timeline *stand_in = timeline->stand_in;
    if (!stand_in || *value <= atomic_load(&timeline->signalled))
        return timeline;
    HOLD_LOCK(&timeline->signal_lock);
    if (*value > timeline->reliance.covered) {
        timeline->reliance.covered = atomic_fetch_add(&timeline->next, 1);
        timeline->reliance.stand_in_value = timeline_now(stand_in);
    }
    *value = timeline->reliance.stand_in_value;
    return stand_in;
}

bool timeline_can_reach(timeline *timeline, uint64_t value)
{
    if (timeline_reached(timeline, value))
        return true;
    timeline = witness_of(timeline, &value);
    HOLD_LOCK(&timeline->signal_lock);
    return value <= atomic_load(&timeline->signalled)
               ? !timeline_is_frozen(timeline)
               : !timeline_is_retired(timeline) && !capture_state_of(timeline);
}

bool timeline_can_be_followed(timeline *timeline, uint64_t value)
{
    return !timeline_needs_device(timeline) && timeline->source != OF_SUBMISSIONS &&
           timeline_can_reach(timeline, value);
}

gpumem_status timeline_send_signal(timeline *timeline, uint64_t value)
{
    ASSERT_HELD(RANK_SIGNAL);
    gpumem_status status = health_check(timeline->health);
    if (!status)
        status = health_note(timeline->health, timeline->queues->signal(timeline->queue, value));
    if (!status)
        atomic_store(&timeline->signalled, value);
    else if (status == GPUMEM_ERROR_UNSUPPORTED && timeline->source == OF_WHOLE_DEVICE)
        atomic_store(&timeline->cannot_signal, true);
    return status;
}

void timeline_retire(timeline *timeline)
{
    timeline->owes_final_signal = false;
    if (timeline->queues->retire && timeline->has_queue)
        timeline->queues->retire(timeline->queue);
}

gpumem_status timeline_send_next_signal(timeline *timeline)
{
    if (atomic_load(&timeline->cannot_signal))
        return GPUMEM_ERROR_UNSUPPORTED;
    if (!atomic_load(&timeline->closed))
        return timeline_send_signal(timeline, atomic_fetch_add(&timeline->next, 1));
    if (!timeline->owes_final_signal)
        return FAIL(GPUMEM_ERROR_DRIVER, "a released stream's final signal could not be made, so "
                                         "its work cannot be waited for");
    gpumem_status status = timeline_send_signal(timeline, timeline_now(timeline));
    if (!status)
        timeline_retire(timeline);
    return status;
}

/* Where a capture is in the way, this says so in `found` and leaves the error message alone. */
static gpumem_status try_signal(timeline *timeline, uint64_t value, capture_state *found)
{
    *found = RUNNING;
    if (value <= atomic_load(&timeline->signalled))
        return GPUMEM_OK;
    if (health_is_lost(timeline->health))
        return health_check(timeline->health);
    HOLD_LOCK(&timeline->signal_lock);
    if (value <= atomic_load(&timeline->signalled))
        return GPUMEM_OK;
    *found = capture_state_of(timeline);
    return *found ? GPUMEM_ERROR_BAD_STATE : timeline_send_next_signal(timeline);
}

gpumem_status timeline_signal(timeline *timeline, uint64_t value)
{
    capture_state found;
    gpumem_status status = try_signal(timeline, value, &found);
    return found ? capture_fail(found) : status;
}

gpumem_status timeline_mark(timeline *timeline, uint64_t value)
{
    capture_state found;
    gpumem_status status = try_signal(timeline, value, &found);
    if (found != IN_ARENA)
        return found ? capture_fail(found) : status;
    raise_to(&timeline->promised, value);
    return GPUMEM_OK;
}

gpumem_status timeline_mark_later(timeline *timeline, uint64_t value)
{
    if (!timeline->queues->signal_later)
        return timeline_mark(timeline, value);
    HOLD_LOCK(&timeline->signal_lock);
    gpumem_status status = health_check(timeline->health);
    if (status || value <= atomic_load(&timeline->signalled) || capture_state_of(timeline))
        return status;
    value = atomic_fetch_add(&timeline->next, 1);
    if (!(status = timeline->queues->signal_later(timeline->queue, value)))
        atomic_store(&timeline->signalled, value);
    return health_note(timeline->health, status);
}

gpumem_status timeline_submit(timeline *submissions, uint64_t count)
{
    HOLD_LOCK(&submissions->signal_lock);
    gpumem_status status = health_check(submissions->health);
    if (!status)
        status = health_note(submissions->health,
                             submissions->queues->announce(submissions->queue, count));
    return status ? status : timeline_send_next_signal(submissions);
}

bool timeline_begin_queue_use(timeline *timeline, uint64_t value)
{
    ASSERT_NOT_HELD(RANK_LANE);
    atomic_fetch_add(&timeline->queue_users, 1);
    return !timeline_reached(timeline, value);
}

gpumem_status timeline_end_queue_use(timeline *timeline, gpumem_status status)
{
    atomic_fetch_sub(&timeline->queue_users, 1);
    return health_note(timeline->health, status);
}

void timeline_await_queue_users(timeline *timeline)
{
    while (atomic_load(&timeline->queue_users))
        sched_yield();
}

gpumem_status timeline_poll(timeline *timeline)
{
    uint64_t value = 0;
    gpumem_status status = GPUMEM_OK;
    if (timeline_begin_queue_use(timeline, atomic_load(&timeline->signalled)) &&
        !timeline_is_frozen(timeline) &&
        !(status = timeline->queues->poll(timeline->queue, &value)))
        raise_to(&timeline->completed, value);
    return timeline_end_queue_use(timeline, status);
}

bool timeline_probe(timeline *timeline, uint64_t value)
{
    if (timeline_reached(timeline, value))
        return true;
    capture_state found;
    uint64_t shown = value;
    struct timeline *witness = witness_of(timeline, &shown);
    if (!timeline_reached(witness, shown) && try_signal(witness, shown, &found) == GPUMEM_OK)
        (void)timeline_poll(witness);
    if (witness != timeline && timeline_reached(witness, shown))
        raise_to(&timeline->completed, value);
    else if (witness != timeline)
        (void)timeline_poll(timeline); /* its own signals may cover earlier values */
    return timeline_reached(timeline, value);
}

/* Takes the place of a signal and its wait. It holds no lock, so that other threads can go on
 * allocating. `completed` rises first, so that nobody asks the plugin about the value. */
static gpumem_status wait_for_device(timeline *timeline)
{
    uint64_t value = atomic_fetch_add(&timeline->next, 1);
    gpumem_status status = timeline_begin_queue_use(timeline, value)
                               ? timeline->queues->finish(timeline->queue)
                               : health_check(timeline->health);
    if (!status) {
        raise_to(&timeline->completed, value);
        raise_to(&timeline->signalled, value);
    }
    return timeline_end_queue_use(timeline, status);
}

static gpumem_status wait_for(timeline *timeline, uint64_t value, uint64_t timeout_ns)
{
    if (timeline_reached(timeline, value))
        return health_check(timeline->health);
    if (timeline_is_frozen(timeline))
        return capture_fail(IN_ARENA);
    gpumem_status status = timeline_signal(timeline, value);
    if (status)
        return status == GPUMEM_ERROR_UNSUPPORTED && timeline->source == OF_WHOLE_DEVICE
                   ? wait_for_device(timeline)
                   : status;
    if (!timeline_begin_queue_use(timeline, value))
        status = health_check(timeline->health);
    else if (!(status = timeline->queues->wait(timeline->queue, value, timeout_ns)))
        raise_to(&timeline->completed, value);
    if (timeline_end_queue_use(timeline, status) != GPUMEM_ERROR_TIMEOUT)
        return status;
    return FAIL(status, "the stream's work did not complete in %" PRIu64 " ns", timeout_ns);
}

gpumem_status timeline_wait(timeline *timeline, uint64_t value, uint64_t timeout_ns)
{
    uint64_t shown = value;
    struct timeline *witness =
        timeline_reached(timeline, value) ? timeline : witness_of(timeline, &shown);
    gpumem_status status = wait_for(witness, shown, timeout_ns);
    if (!status && witness != timeline)
        raise_to(&timeline->completed, value);
    return status;
}

gpumem_status timeline_wait_unless_stalled(timeline *timeline, uint64_t timeout_ns)
{
    if (!timeline_probe(timeline, atomic_load(&timeline->stalled_at)))
        return GPUMEM_ERROR_BAD_STATE;
    uint64_t value = timeline_now(timeline);
    gpumem_status status = timeline_wait(timeline, value, timeout_ns);
    if (status == GPUMEM_ERROR_TIMEOUT)
        atomic_store(&timeline->stalled_at, value);
    return status;
}
