/* What the files of sync/ share. The caller holds the timeline's signal lock, or for the first
 * three a handle of its stream. */
#ifndef GPUMEM_SYNC_INTERNAL_H
#define GPUMEM_SYNC_INTERNAL_H

#include "base/error.h"
#include "sync/timeline.h"

/* Why a timeline cannot be signalled now. */
typedef enum capture_state {
    RUNNING,
    IN_ARENA,
    CAPTURING,
    DEFAULT_DURING_CAPTURE,
    DEVICE_DURING_CAPTURE,
    MAY_BE_DESTROYED,
    UNSUBMITTED
} capture_state;

capture_state capture_state_of(timeline *timeline);

/* The plugin's is_capturing and is_global, which are 0 where it has none. */
int timeline_asks_capturing(timeline *timeline);
bool timeline_is_default_stream(timeline *timeline);

/* BAD_STATE with the cure, unless the state is RUNNING. */
gpumem_status capture_fail(capture_state state);

static inline void raise_to(_Atomic uint64_t *field, uint64_t value)
{
    uint64_t known = atomic_load(field);
    while (known < value && !atomic_compare_exchange_weak(field, &known, value))
        continue;
}

/* Closed, with no signal left to make. */
static inline bool timeline_is_retired(timeline *timeline)
{
    return atomic_load(&timeline->closed) && !timeline->owes_final_signal;
}

gpumem_status timeline_send_signal(timeline *timeline, uint64_t value);
gpumem_status timeline_send_next_signal(timeline *timeline);

/* Tells the plugin that the native stream must not be named again. */
void timeline_retire(timeline *timeline);

/* For a queue that is about to be destroyed, and whose signals have all been reached. */
void timeline_await_queue_users(timeline *timeline);

/* The callers of the rest hold no signal lock. */

/* A closed timeline's queue is destroyed once its last value is reached and it has no users. So a
 * user counts itself first, and may then pass the queue to the driver if `value` is not reached. */
bool timeline_begin_queue_use(timeline *timeline, uint64_t value);
gpumem_status timeline_end_queue_use(timeline *timeline, gpumem_status status);

/* Asks the driver how far the queue is, if any signal is outstanding. */
gpumem_status timeline_poll(timeline *timeline);

/* The last value that the timeline can be known to reach, and that anybody may ask about. */
uint64_t timeline_last_value(timeline *timeline);

/* gate.c: timeline_follow for a leader of another device, whose `value` has been signalled. */
gpumem_status gate_follow(timeline *follower, timeline *leader, uint64_t value);

#endif
