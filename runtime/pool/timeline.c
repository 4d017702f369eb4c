/* A plugin's queue with the values that were signalled on it and that it has reached. */
#include "pool/timeline.h"

#include "base/error.h"
#include "pool/obstacle.h"

#include <inttypes.h>

enum {
    TRIES = 3 /* of what ends a stream's life */
};

void timeline_init(timeline *timeline, const gpumem_queues *queues, void *queue, health *health,
                   const atomic_uint *frozen_count)
{
    *timeline = (struct timeline){.next = 1,
                                  .queues = queues,
                                  .queue = queue,
                                  .health = health,
                                  .frozen_count = frozen_count,
                                  .signal_lock = PTHREAD_MUTEX_INITIALIZER};
}

void timeline_init_bare(timeline *bare, timeline *device)
{
    timeline_init(bare, device->queues, NULL, device->health, device->frozen_count);
    bare->stand_in = device;
}

void timeline_init_gate(timeline *gate, gpumem_arena *arena, health *health)
{
    timeline_init(gate, NULL, NULL, health, NULL);
    atomic_store(&gate->frozen_by, arena);
}

void timeline_open_gate(timeline *gate)
{
    atomic_store(&gate->completed, timeline_now(gate));
    atomic_store(&gate->closed, true);
}

void timeline_freeze(timeline *timeline, gpumem_arena *arena)
{
    pthread_mutex_lock(&timeline->signal_lock);
    atomic_store(&timeline->frozen_by, arena);
    pthread_mutex_unlock(&timeline->signal_lock);
}

void timeline_await_signals(timeline *timeline)
{
    pthread_mutex_lock(&timeline->signal_lock);
    pthread_mutex_unlock(&timeline->signal_lock);
}

/* Turns a value that only a stand-in can show to be reached into the stand-in's own. */
static timeline *witness_of(timeline *timeline, uint64_t *value)
{
    struct timeline *stand_in = timeline->stand_in;
    if (!stand_in || *value <= atomic_load(&timeline->signalled))
        return timeline;
    pthread_mutex_lock(&timeline->signal_lock);
    if (*value > timeline->covered) {
        timeline->covered = atomic_fetch_add(&timeline->next, 1);
        timeline->stand_in_value = timeline_now(stand_in);
    }
    *value = timeline->stand_in_value;
    pthread_mutex_unlock(&timeline->signal_lock);
    return stand_in;
}

bool timeline_can_reach(timeline *timeline, uint64_t value)
{
    if (timeline_reached(timeline, value))
        return true;
    timeline = witness_of(timeline, &value);
    pthread_mutex_lock(&timeline->signal_lock);
    bool can = value <= atomic_load(&timeline->signalled)
                   ? !timeline_is_frozen(timeline)
                   : !timeline_is_retired(timeline) && !obstacle_find(timeline);
    pthread_mutex_unlock(&timeline->signal_lock);
    return can;
}

/* The next five hold signal_lock. */

static gpumem_status send_signal(timeline *timeline, uint64_t value)
{
    gpumem_status status = health_check(timeline->health);
    if (!status)
        status = health_note(timeline->health, timeline->queues->signal(timeline->queue, value));
    if (!status)
        atomic_store(&timeline->signalled, value);
    else if (status == GPUMEM_ERROR_UNSUPPORTED && timeline->covers_device)
        atomic_store(&timeline->cannot_signal, true);
    return status;
}

static void retire(timeline *timeline)
{
    timeline->owes_final_signal = false;
    if (timeline->queues->retire)
        timeline->queues->retire(timeline->queue);
}

static gpumem_status send_next_signal(timeline *timeline)
{
    if (atomic_load(&timeline->cannot_signal))
        return GPUMEM_ERROR_UNSUPPORTED;
    if (!atomic_load(&timeline->closed))
        return send_signal(timeline, atomic_fetch_add(&timeline->next, 1));
    if (!timeline->owes_final_signal)
        return FAIL(GPUMEM_ERROR_DRIVER, "a released stream's final signal could not be made, so "
                                         "its work cannot be waited for");
    gpumem_status status = send_signal(timeline, timeline_now(timeline));
    if (!status)
        retire(timeline);
    return status;
}

static bool send_final_signal(timeline *timeline)
{
    for (int tries = 0; tries < TRIES; tries++)
        if (send_signal(timeline, timeline_now(timeline)) == GPUMEM_OK)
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
 * and a global one after a capture. What no signal covers is never reused. */
void timeline_close(timeline *timeline, struct timeline *device)
{
    pthread_mutex_lock(&timeline->signal_lock);
    obstacle obstacle = obstacle_find(timeline);
    bool failed = !obstacle && !send_final_signal(timeline) && !health_is_lost(timeline->health);
    timeline->owes_final_signal =
        failed ? timeline->owns_stream
               : obstacle == GLOBAL_DURING_CAPTURE && timeline_is_global(timeline);
    if (failed && !timeline->owes_final_signal)
        finish_without_signal(timeline);
    if (!timeline->owes_final_signal)
        retire(timeline);
    if (device && obstacle == CAPTURING) {
        timeline->covered = timeline_now(timeline);
        timeline->stand_in_value = timeline_now(device);
        timeline->stand_in = device;
    }
    atomic_store(&timeline->closed, true);
    pthread_mutex_unlock(&timeline->signal_lock);
}

uint64_t timeline_last_value(timeline *timeline)
{
    pthread_mutex_lock(&timeline->signal_lock);
    uint64_t last = timeline_is_retired(timeline) && !timeline->stand_in
                        ? atomic_load(&timeline->signalled)
                        : timeline_now(timeline);
    pthread_mutex_unlock(&timeline->signal_lock);
    return last;
}

bool timeline_finish(timeline *timeline)
{
    uint64_t last = timeline_last_value(timeline);
    for (int tries = 0; tries < TRIES && !timeline_reached(timeline, last); tries++)
        if (timeline_wait(timeline, last, GPUMEM_FOREVER))
            (void)timeline_wait(timeline, atomic_load(&timeline->signalled), GPUMEM_FOREVER);
    pthread_mutex_lock(&timeline->signal_lock);
    if (!timeline_reached(timeline, last) && !timeline_is_retired(timeline) &&
        !obstacle_find(timeline)) {
        finish_without_signal(timeline);
        if (!atomic_load(&timeline->closed))
            atomic_fetch_add(&timeline->next, 1);
    }
    pthread_mutex_unlock(&timeline->signal_lock);
    return timeline_reached(timeline, last);
}

void timeline_destroy(timeline *timeline)
{
    if (timeline->queues && (timeline->queue || !timeline->stand_in))
        timeline->queues->destroy(timeline->queue);
    pthread_mutex_destroy(&timeline->signal_lock);
}

/* Leaves the error message alone if it finds an obstacle. */
static gpumem_status try_signal(timeline *timeline, uint64_t value, obstacle *found)
{
    *found = NO_OBSTACLE;
    if (value <= atomic_load(&timeline->signalled))
        return GPUMEM_OK;
    if (health_is_lost(timeline->health))
        return health_check(timeline->health);
    gpumem_status status = GPUMEM_OK;
    pthread_mutex_lock(&timeline->signal_lock);
    if (value > atomic_load(&timeline->signalled))
        status = (*found = obstacle_find(timeline)) ? GPUMEM_ERROR_BAD_STATE
                                                    : send_next_signal(timeline);
    pthread_mutex_unlock(&timeline->signal_lock);
    return status;
}

gpumem_status timeline_signal(timeline *timeline, uint64_t value)
{
    obstacle found;
    gpumem_status status = try_signal(timeline, value, &found);
    return found ? obstacle_fail(found) : status;
}

static void raise_to(_Atomic uint64_t *field, uint64_t value)
{
    uint64_t known = atomic_load(field);
    while (known < value && !atomic_compare_exchange_weak(field, &known, value))
        continue;
}

gpumem_status timeline_mark(timeline *timeline, uint64_t value)
{
    obstacle found;
    gpumem_status status = try_signal(timeline, value, &found);
    if (found != IN_ARENA)
        return found ? obstacle_fail(found) : status;
    raise_to(&timeline->promised, value);
    return GPUMEM_OK;
}

gpumem_status timeline_poll(timeline *timeline)
{
    if (timeline_reached(timeline, atomic_load(&timeline->signalled)) ||
        timeline_is_frozen(timeline))
        return GPUMEM_OK;
    uint64_t value = 0;
    gpumem_status status =
        health_note(timeline->health, timeline->queues->poll(timeline->queue, &value));
    if (!status)
        raise_to(&timeline->completed, value);
    return status;
}

bool timeline_probe(timeline *timeline, uint64_t value)
{
    if (timeline_reached(timeline, value))
        return true;
    obstacle found;
    uint64_t shown = value;
    struct timeline *witness = witness_of(timeline, &shown);
    if (!timeline_reached(witness, shown) && try_signal(witness, shown, &found) == GPUMEM_OK)
        (void)timeline_poll(witness);
    if (witness != timeline && timeline_reached(witness, shown))
        raise_to(&timeline->completed, value);
    return timeline_reached(timeline, value);
}

/* The default stream takes no signal while that could spoil another stream's capture. */
void timeline_signal_bare(timeline *bare, void *device, void *native)
{
    const gpumem_queues *queues = bare->queues;
    pthread_mutex_lock(&bare->signal_lock);
    if (bare->queue || queues->wrap(device, native, &bare->queue) == GPUMEM_OK) {
        bool is_global = queues->is_global && queues->is_global(bare->queue);
        if (!is_global || (!atomic_load(bare->frozen_count) &&
                           !(queues->is_capturing && queues->is_capturing(bare->queue)))) {
            if (is_global && queues->attend)
                queues->attend(bare->queue);
            (void)send_signal(bare, atomic_fetch_add(&bare->next, 1));
        }
    }
    pthread_mutex_unlock(&bare->signal_lock);
}

bool timeline_forget_queue(timeline *bare)
{
    if (!timeline_probe(bare, atomic_load(&bare->signalled)))
        return false;
    if (bare->queue)
        bare->queues->destroy(bare->queue);
    bare->queue = NULL;
    return true;
}

/* Takes the place of a signal and its wait. It holds no lock, so that other threads can go on
 * allocating. `completed` rises first, so that nobody asks the plugin about the value. */
static gpumem_status wait_for_device(timeline *timeline)
{
    uint64_t value = atomic_fetch_add(&timeline->next, 1);
    gpumem_status status = health_note(timeline->health, timeline->queues->finish(timeline->queue));
    if (!status) {
        raise_to(&timeline->completed, value);
        raise_to(&timeline->signalled, value);
    }
    return status;
}

static gpumem_status wait_for(timeline *timeline, uint64_t value, uint64_t timeout_ns)
{
    if (timeline_reached(timeline, value))
        return health_check(timeline->health);
    if (timeline_is_frozen(timeline))
        return obstacle_fail(IN_ARENA);
    gpumem_status status = timeline_signal(timeline, value);
    if (status)
        return status == GPUMEM_ERROR_UNSUPPORTED && timeline->covers_device
                   ? wait_for_device(timeline)
                   : status;
    if (timeline_reached(timeline, value))
        return health_check(timeline->health);
    status = timeline->queues->wait(timeline->queue, value, timeout_ns);
    if (status == GPUMEM_ERROR_TIMEOUT)
        return FAIL(GPUMEM_ERROR_TIMEOUT, "the stream's work did not complete in %" PRIu64 " ns",
                    timeout_ns);
    if (!status)
        raise_to(&timeline->completed, value);
    return health_note(timeline->health, status);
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

/* Holds the leader's signal_lock. Where nothing can capture, a signal does no harm. */
static gpumem_status join(timeline *follower, timeline *leader, uint64_t value)
{
    const gpumem_queues *queues = follower->queues;
    if (queues->join)
        return queues->join(follower->queue, leader->queue);
    gpumem_status status =
        value > atomic_load(&leader->signalled) ? send_next_signal(leader) : GPUMEM_OK;
    return status ? status : queues->wait_queue(follower->queue, leader->queue, value);
}

static gpumem_status follow_in_arena(timeline *follower, timeline *leader, uint64_t value,
                                     const gpumem_arena *arena)
{
    pthread_mutex_lock(&leader->signal_lock);
    bool together = atomic_load(&leader->frozen_by) == arena;
    gpumem_status status = together ? join(follower, leader, value) : GPUMEM_OK;
    pthread_mutex_unlock(&leader->signal_lock);
    return together ? health_note(follower->health, status)
                    : timeline_wait(leader, value, GPUMEM_FOREVER);
}

gpumem_status timeline_follow(timeline *follower, timeline *leader, uint64_t value)
{
    if (follower == leader || timeline_reached(leader, value))
        return health_check(follower->health);
    const gpumem_arena *arena = atomic_load(&follower->frozen_by);
    if (arena)
        return follow_in_arena(follower, leader, value, arena);
    gpumem_status status = timeline_signal(leader, value);
    if (status && (atomic_load(&leader->cannot_signal) || leader->stand_in))
        return timeline_wait(leader, value, GPUMEM_FOREVER);
    if (!status)
        status = timeline_poll(leader);
    if (status || timeline_reached(leader, value))
        return status;
    int state = timeline_capture_state(follower);
    if (state)
        return state > 0 ? obstacle_fail(CAPTURING) : timeline_wait(leader, value, GPUMEM_FOREVER);
    return health_note(follower->health,
                       follower->queues->wait_queue(follower->queue, leader->queue, value));
}
