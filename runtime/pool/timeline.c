/* A plugin's queue with the values that were signalled on it and that it has reached. */
#include "pool/timeline.h"

#include "base/error.h"

#include <inttypes.h>

enum {
    FINAL_SIGNAL_TRIES = 3
};

void timeline_init(timeline *timeline, const gpumem_queues *queues, void *queue, health *health)
{
    *timeline = (struct timeline){.next = 1,
                                  .queues = queues,
                                  .queue = queue,
                                  .health = health,
                                  .signal_lock = PTHREAD_MUTEX_INITIALIZER};
}

/* Holds signal_lock. */
static gpumem_status send_signal(timeline *timeline, uint64_t value)
{
    gpumem_status status = health_check(timeline->health);
    if (!status)
        status = health_note(timeline->health, timeline->queues->signal(timeline->queue, value));
    if (!status)
        atomic_store(&timeline->signalled, value);
    return status;
}

/* If the final signal cannot be made, what it would have covered is never reused. */
void timeline_close(timeline *timeline)
{
    pthread_mutex_lock(&timeline->signal_lock);
    for (int tries = 0; tries < FINAL_SIGNAL_TRIES; tries++)
        if (send_signal(timeline, timeline_now(timeline)) == GPUMEM_OK)
            break;
    if (timeline->queues->retire)
        timeline->queues->retire(timeline->queue);
    atomic_store(&timeline->closed, true);
    pthread_mutex_unlock(&timeline->signal_lock);
}

void timeline_destroy(timeline *timeline)
{
    timeline->queues->destroy(timeline->queue);
    pthread_mutex_destroy(&timeline->signal_lock);
}

gpumem_status timeline_signal(timeline *timeline, uint64_t value)
{
    if (value <= atomic_load(&timeline->signalled))
        return GPUMEM_OK;
    gpumem_status status = GPUMEM_OK;
    pthread_mutex_lock(&timeline->signal_lock);
    if (value > atomic_load(&timeline->signalled)) {
        if (atomic_load(&timeline->closed))
            status = FAIL(GPUMEM_ERROR_DRIVER, "the driver refused a released stream's final "
                                               "signal, so its work cannot be waited for");
        else
            status = send_signal(timeline, atomic_fetch_add(&timeline->next, 1));
    }
    pthread_mutex_unlock(&timeline->signal_lock);
    return status;
}

static void note_completed(timeline *timeline, uint64_t value)
{
    uint64_t known = atomic_load(&timeline->completed);
    while (known < value && !atomic_compare_exchange_weak(&timeline->completed, &known, value))
        continue;
}

gpumem_status timeline_poll(timeline *timeline)
{
    if (timeline_reached(timeline, atomic_load(&timeline->signalled)))
        return GPUMEM_OK;
    uint64_t value = 0;
    gpumem_status status =
        health_note(timeline->health, timeline->queues->poll(timeline->queue, &value));
    if (!status)
        note_completed(timeline, value);
    return status;
}

bool timeline_probe(timeline *timeline, uint64_t value)
{
    if (!timeline_reached(timeline, value) && timeline_signal(timeline, value) == GPUMEM_OK)
        (void)timeline_poll(timeline);
    return timeline_reached(timeline, value);
}

gpumem_status timeline_wait(timeline *timeline, uint64_t value, uint64_t timeout_ns)
{
    if (timeline_reached(timeline, value))
        return health_check(timeline->health);
    gpumem_status status = timeline_signal(timeline, value);
    if (status)
        return status;
    status = timeline->queues->wait(timeline->queue, value, timeout_ns);
    if (status == GPUMEM_ERROR_TIMEOUT)
        return FAIL(GPUMEM_ERROR_TIMEOUT, "the stream's work did not complete in %" PRIu64 " ns",
                    timeout_ns);
    if (!status)
        note_completed(timeline, value);
    return health_note(timeline->health, status);
}

gpumem_status timeline_follow(timeline *follower, timeline *leader, uint64_t value)
{
    if (follower == leader || timeline_reached(leader, value))
        return health_check(follower->health);
    gpumem_status status = timeline_signal(leader, value);
    if (!status)
        status = timeline_poll(leader);
    if (status || timeline_reached(leader, value))
        return status;
    return health_note(follower->health,
                       follower->queues->wait_queue(follower->queue, leader->queue, value));
}
