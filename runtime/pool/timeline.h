/* A plugin's queue with the values that were signalled on it and that it has reached.
 *
 * timeline_now names all work queued so far without calling the driver. That value is signalled
 * only when somebody has to know that the work is over.
 *
 * While its stream is in an arena a timeline is frozen: the driver is asked nothing about it, and
 * what needs an answer fails with BAD_STATE.
 *
 * The device timeline is the one whose queue stands for all streams of the device. Memory that is
 * freed on a bare stream waits for it. Where the plugin cannot signal it, its values are reached
 * only when the host waits for the whole device. */
#ifndef GPUMEM_POOL_TIMELINE_H
#define GPUMEM_POOL_TIMELINE_H

#include "base/arithmetic.h"
#include "pool/health.h"
#include "pool/record.h"

#include <gpumem/plugin.h>

#include <pthread.h>

struct timeline {
    /* Rises before the driver is asked to signal it, so whoever has read a value queued their work
     * ahead of that signal. It stops at the final signal. */
    _Atomic uint64_t next;
    _Atomic uint64_t signalled;
    _Atomic uint64_t completed;
    const gpumem_queues *queues;
    void *queue;
    health *health;
    gpumem_arena *_Atomic frozen_by; /* changes under signal_lock */
    const atomic_uint *frozen_count; /* among all of the device's streams */
    _Atomic uint64_t promised;       /* the latest value that was marked while frozen */
    _Atomic uint64_t stalled_at;     /* where the checking mode last gave up waiting */
    atomic_bool closed;
    bool owns_stream;          /* gpumem made the native stream, so nobody else destroys it */
    bool owes_final_signal;    /* guarded by signal_lock */
    bool needs_attending;      /* see timeline_attend */
    bool covers_device;        /* it is the device timeline */
    atomic_bool cannot_signal; /* the plugin has refused to signal the device timeline, for good */
    atomic_size_t pins;        /* keep the timeline's stream from being freed */
    /* For a stream that cannot be signalled when somebody asks, the device timeline: a bare stream,
     * or one that was released while it captured. Once that has reached `stand_in_value`, this one
     * has reached `covered`. signal_lock guards those two. */
    timeline *_Atomic stand_in;
    uint64_t stand_in_value;
    uint64_t covered;
    /* The values that the slow path looks for and waits for; guarded by the manager's lock. */
    uint64_t wanted;
    uint64_t awaited;
    pthread_mutex_t signal_lock;
};

void timeline_init(timeline *timeline, const gpumem_queues *queues, void *queue, health *health,
                   const atomic_uint *frozen_count);

/* A bare stream's. It has no queue until timeline_signal_bare needs one. */
void timeline_init_bare(timeline *bare, timeline *device);

/* Signals all that is queued so far. The caller knows that the stream exists and is not capturing.
 * A failure costs only time, since the stand-in remains. */
void timeline_signal_bare(timeline *bare, void *device, void *native);

/* Destroys the queue, so that the timeline can serve another stream. False while it has signals
 * outstanding. Nobody else may be using the timeline. */
bool timeline_forget_queue(timeline *bare);

/* A gate is a timeline without a queue. It is frozen below its one value until it opens. */
void timeline_init_gate(timeline *gate, gpumem_arena *arena, health *health);
void timeline_open_gate(timeline *gate);

/* NULL thaws it. On return no signal is under way. */
void timeline_freeze(timeline *timeline, gpumem_arena *arena);

/* Returns once no signal that began earlier is under way. */
void timeline_await_signals(timeline *timeline);

static inline bool timeline_is_frozen(timeline *timeline)
{
    return atomic_load(&timeline->frozen_by);
}

/* False if a capture keeps others from waiting for `value`. Sets no error. */
bool timeline_can_reach(timeline *timeline, uint64_t value);

/* The same for a wait on the device, which needs a signal. */
static inline bool timeline_can_be_followed(timeline *timeline, uint64_t value)
{
    return !timeline->covers_device && !timeline->stand_in && timeline_can_reach(timeline, value);
}

/* The default stream's handle can name another stream on the calling thread, and the plugin then
 * orders the two. Call this wherever the application's work meets gpumem's on the stream. */
static inline void timeline_attend(timeline *timeline)
{
    if (UNLIKELY(timeline->needs_attending) && !health_is_lost(timeline->health) &&
        !atomic_load(&timeline->closed))
        timeline->queues->attend(timeline->queue);
}

/* Makes the final signal, after which the application's stream is left alone. `device` is the
 * device timeline, or NULL. */
void timeline_close(timeline *timeline, struct timeline *device);

/* The last value that a timeline can be known to reach. */
uint64_t timeline_last_value(timeline *timeline);

/* Waits for that value by every means, while nobody queues work. False if the driver refuses them
 * all. */
bool timeline_finish(timeline *timeline);

/* Destroys the queue, which has finished. */
void timeline_destroy(timeline *timeline);

static inline uint64_t timeline_now(timeline *timeline)
{
    return atomic_load(&timeline->next);
}

/* By what is known already. Nothing runs on a lost device, so there every value is reached. */
static inline bool timeline_reached(timeline *timeline, uint64_t value)
{
    return value <= atomic_load(&timeline->completed) || health_is_lost(timeline->health);
}

/* Closed, with no signal left to make. Holds signal_lock, or a handle of the stream. */
static inline bool timeline_is_retired(timeline *timeline)
{
    return atomic_load(&timeline->closed) && !timeline->owes_final_signal;
}

/* Closed, and known to have run all its work. */
static inline bool timeline_finished(timeline *timeline)
{
    return atomic_load(&timeline->closed) && timeline_reached(timeline, timeline_now(timeline));
}

static inline void timeline_pin(timeline *timeline)
{
    atomic_fetch_add(&timeline->pins, 1);
}

static inline void timeline_unpin(timeline *timeline)
{
    atomic_fetch_sub(&timeline->pins, 1);
}

/* Sees to it that `value`, once read from timeline_now, will be reached. */
gpumem_status timeline_signal(timeline *timeline, uint64_t value);

/* The same for a fence. On a frozen timeline the signal is left to whoever waits for it later. */
gpumem_status timeline_mark(timeline *timeline, uint64_t value);

/* Asks the driver how far the queue is, if any signal is outstanding. */
gpumem_status timeline_poll(timeline *timeline);

/* Signals if need be and looks, without waiting. A failure counts as not reached. */
bool timeline_probe(timeline *timeline, uint64_t value);

/* The host waits. For a device timeline that cannot be signalled, the timeout does not apply. */
gpumem_status timeline_wait(timeline *timeline, uint64_t value, uint64_t timeout_ns);

/* The device holds back the follower's later work until `leader` reaches `value`. A graph cannot
 * wait for work outside it, so for a frozen follower the host may have to. So it does for a global
 * follower whose use would invalidate a capture. */
gpumem_status timeline_follow(timeline *follower, timeline *leader, uint64_t value);

#endif
