/* Timelines: how far the work on a plugin's queue has got, as a number that only rises.
 *
 * timeline_now names all work that is queued so far, without calling the driver. That value is
 * signalled, which puts a marker in the queue, only when somebody has to know that the work is
 * over. A value is reached once the host has seen that marker complete.
 *
 * While its stream is in an arena a timeline is frozen: a graph may be capturing there, so the
 * driver is asked nothing about it, and what needs an answer fails with BAD_STATE.
 *
 * A timeline is freed with its last pin, so whoever keeps a pointer to one pins it. That may be
 * another device, and once the timeline's own has closed, every value counts as reached. No call
 * here that may reach the driver is made under a lane's lock. */
#ifndef GPUMEM_SYNC_TIMELINE_H
#define GPUMEM_SYNC_TIMELINE_H

#include "base/list.h"
#include "base/lock.h"
#include "base/tuning.h"
#include "sync/health.h"

#include <gpumem/plugin.h>

typedef struct timeline timeline;

/* A device's timelines, and what they have in common. */
typedef struct timeline_set {
    const gpumem_queues *queues;
    void *device; /* the plugin's */
    health *health;
    timeline *_Atomic whole_device; /* made when it is first needed */
    atomic_uint frozen_count;
    atomic_uint arena_count; /* that have not ended */
    lock lock;
    list open;
    list closed; /* that still have a queue to destroy */
} timeline_set;

typedef enum timeline_source {
    OF_OWN_STREAM,     /* gpumem made the native stream, so nobody else destroys it */
    OF_WRAPPED_STREAM, /* the application's, which exists until the timeline is closed */
    /* The application may destroy the stream at any time, so it is signalled only within a call
     * that was given it. Otherwise the whole device's timeline stands in for it. */
    OF_BARE_STREAM,
    /* Its queue stands for all streams. Where the plugin cannot signal it, its values are reached
     * only when the host waits for the device. */
    OF_WHOLE_DEVICE,
    /* Its queue stands for the submissions that the application makes itself, beside a stream that
     * follows them. Only timeline_submit signals it, so a value also covers the commands that the
     * application is still recording. */
    OF_SUBMISSIONS,
    /* It has no queue, and reaches its one value when an arena is released. */
    OF_ARENA_END
} timeline_source;

/* What a timeline leaves to its stand-in. */
typedef struct reliance {
    /* Once the stand-in has reached the first, the timeline has reached the second. */
    uint64_t stand_in_value;
    uint64_t covered;
    /* The released bytes that a bare stream used and that no signal of its own covers yet, and the
     * stand-in's completed value while they were counted. These two need no lock. */
    _Atomic uint64_t unsignalled_bytes;
    _Atomic uint64_t unsignalled_since;
} reliance;

struct timeline {
    /* Rises before the driver is asked to signal it, so whoever has read a value queued their work
     * ahead of that signal. It stops at the final signal. */
    _Atomic uint64_t next;
    _Atomic uint64_t signalled;
    _Atomic uint64_t completed;
    const gpumem_queues *queues;
    void *queue;
    health *health;
    timeline_set *set;
    timeline_source source;
    uint64_t number; /* of its stream, counted from 1; or 0 */
    bool needs_attending;
    atomic_bool closed;
    atomic_bool cannot_signal;   /* the plugin has refused to signal the whole device, for good */
    _Atomic uint64_t promised;   /* the latest value that was marked while frozen */
    _Atomic uint64_t stalled_at; /* where timeline_wait_unless_stalled last gave up */
    atomic_size_t pins;
    atomic_uint queue_users;   /* calls that have the queue with the driver now */
    list link;                 /* on a list of the set */
    struct gate *_Atomic gate; /* made when it first follows or leads another device */

    lock signal_lock;            /* guards the rest */
    timeline *_Atomic frozen_by; /* the end of the arena that its stream is in */
    bool has_queue;
    bool owes_final_signal;
    /* The whole device's timeline, pinned, for a stream that cannot be signalled on demand. */
    timeline *_Atomic stand_in;
    reliance reliance;
};

/* ---- Looking, which asks the driver nothing (timeline.h) ---- */

static inline uint64_t timeline_now(timeline *timeline)
{
    return atomic_load(&timeline->next);
}

/* For a wait: the work that has reached the driver, without what the application is recording. */
static inline uint64_t timeline_queued(timeline *timeline)
{
    return atomic_load(timeline->source == OF_SUBMISSIONS ? &timeline->signalled : &timeline->next);
}

/* Whether the value covers commands that the application may still be recording. */
static inline bool timeline_is_unsubmitted(timeline *timeline, uint64_t value)
{
    return timeline->source == OF_SUBMISSIONS && value > atomic_load(&timeline->signalled);
}

/* Nothing runs on a lost device, so there every value is reached. */
static inline uint64_t timeline_completed(timeline *timeline)
{
    return health_is_lost(timeline->health) ? UINT64_MAX : atomic_load(&timeline->completed);
}

static inline bool timeline_reached(timeline *timeline, uint64_t value)
{
    return value <= timeline_completed(timeline);
}

static inline bool timelines_are_frozen(timeline_set *set)
{
    return atomic_load(&set->frozen_count);
}

static inline bool timeline_is_frozen(timeline *timeline)
{
    return atomic_load(&timeline->frozen_by);
}

/* Whether its plugin gathers work into batches, which a signal ends. */
static inline bool timeline_batches(const timeline *timeline)
{
    return timeline->queues->signal_later;
}

static inline void *timeline_queue(const timeline *timeline)
{
    return timeline->queue;
}

static inline timeline *timeline_pin(timeline *timeline)
{
    atomic_fetch_add(&timeline->pins, 1);
    return timeline;
}

static inline size_t timeline_pins(timeline *timeline)
{
    return atomic_load(&timeline->pins);
}

/* Takes NULL too. It may be called under any lock. */
void timeline_unpin(timeline *timeline);

/* The number of its stream, or 0 for the whole device and an arena's end. */
uint64_t timeline_number(const timeline *timeline);

/* Whether a signal that covers `value` has been made, or promised by timeline_mark. */
bool timeline_is_marked(timeline *timeline, uint64_t value);

/* Whether it is closed, and known to have run all its work. */
bool timeline_is_finished(timeline *timeline);

/* The whole device's timeline if that stands in for it, and else NULL. */
static inline timeline *timeline_stand_in(timeline *timeline)
{
    return atomic_load(&timeline->stand_in);
}

/* Whether it is the whole device's timeline, or has that as its stand-in. */
bool timeline_needs_device(timeline *timeline);
bool timeline_needs_attending(const timeline *timeline);

/* The whole device's timeline if the plugin cannot signal it, and else NULL. */
timeline *timelines_unsignalled_device(timeline_set *set);

static inline timeline *timelines_device(timeline_set *set)
{
    return atomic_load(&set->whole_device);
}

static inline bool timelines_are_closing(timeline_set *set)
{
    return health_is_closed(set->health);
}

static inline bool timelines_have_arenas(timeline_set *set)
{
    return atomic_load(&set->arena_count);
}

/* Whether it belongs to the device that has this health. */
static inline bool timeline_is_of(const timeline *timeline, const health *health)
{
    return timeline->health == health;
}

static inline bool timeline_is_arena_end(const timeline *timeline)
{
    return timeline->source == OF_ARENA_END;
}

/* ---- Signalling and waiting (timeline.c, follow.c) ---- */

/* Sees to it that `value`, once read from timeline_now, will be reached. */
gpumem_status timeline_signal(timeline *timeline, uint64_t value);

/* The same for a fence. On a frozen timeline the signal is left to whoever waits for it later. */
gpumem_status timeline_mark(timeline *timeline, uint64_t value);

/* The same, but the plugin may hold the work back until somebody asks about it. */
gpumem_status timeline_mark_later(timeline *timeline, uint64_t value);

/* Signals the application's submissions, which are over when its counter reaches `count`. */
gpumem_status timeline_submit(timeline *submissions, uint64_t count);

/* Signals if need be and looks, without waiting. A failure counts as not reached. */
bool timeline_probe(timeline *timeline, uint64_t value);

/* False if a capture keeps the host from waiting for `value`. Sets no error. */
bool timeline_can_reach(timeline *timeline, uint64_t value);

/* The same for a wait on the device, which needs a signal of the timeline's own. The application's
 * counter may be destroyed with its stream, so other streams never wait for that. */
bool timeline_can_be_followed(timeline *timeline, uint64_t value);

/* The host waits. For a whole device that cannot be signalled, the timeout does not apply. */
gpumem_status timeline_wait(timeline *timeline, uint64_t value, uint64_t timeout_ns);

/* Waits for all work so far. After a timeout it fails at once, until that work has completed. */
gpumem_status timeline_wait_unless_stalled(timeline *timeline, uint64_t timeout_ns);

/* The device holds back the follower's later work until `leader` reaches `value`; that may be
 * another device's. A graph cannot wait for work outside it, so for a frozen follower the host may
 * have to wait instead. So it does for the default stream, where a wait would spoil another
 * stream's capture. */
gpumem_status timeline_follow(timeline *follower, timeline *leader, uint64_t value);

/* Waits until no other device's stream is held for this timeline. It comes before a freeze, during
 * which nobody could find out that such a stream may go on. */
gpumem_status timeline_await_gates(timeline *timeline);

/* The default stream's handle can name another stream on the calling thread, and the plugin then
 * orders the two. Call this wherever the application's work meets gpumem's on the stream. */
static inline void timeline_attend(timeline *timeline)
{
    if (UNLIKELY(timeline->needs_attending) && !health_is_lost(timeline->health) &&
        !atomic_load(&timeline->closed))
        timeline->queues->attend(timeline->queue);
}

/* ---- Bare streams (bare.c) ---- */

/* Signals all that is queued so far on a bare stream, which the caller knows to exist and not to
 * capture. It returns the value, or 0 after a failure, which costs only time since the stand-in
 * remains. */
uint64_t timeline_signal_bare(timeline *bare, void *native);

/* For a stream whose work is over, when a later one takes its timeline. The queue may know more of
 * its stream than the handle, such as whose per-thread stream that is, so the next signal wraps the
 * handle anew. */
void timeline_drop_queue(timeline *bare);

/* Notes the release of bytes that the timeline's stream used, if that is bare. They are stamped
 * already. It takes no lock. */
void timeline_note_release(timeline *user, uint64_t bytes);

/* Whether any were noted since the last call, so that the caller should signal. `bytes` leaves out
 * those from before the whole device was last seen to advance. */
bool timeline_take_unsignalled(timeline *bare, uint64_t *bytes);

/* ---- Graph capture (capture.c). The caller holds a handle of the stream. ---- */

/* Whether the application could begin a capture there, once it has the native handle. */
bool timeline_could_capture(const timeline *timeline);

/* For a timeline that could: false if it captures, or its device is lost and cannot be asked. */
static inline bool timeline_is_running(timeline *timeline)
{
    return !health_is_lost(timeline->health) &&
           timeline->queues->is_capturing(timeline->queue) <= 0;
}

/* The failure of a call that needs an arena because its stream captures. */
gpumem_status timeline_fail_capturing(void);

/* Fails if the stream captures and is not frozen. */
gpumem_status timeline_check_capture(timeline *timeline);

/* Fails if work on the stream would invalidate another stream's capture. */
gpumem_status timeline_check_harmless(timeline *timeline);

/* Fails if it is frozen or captures, for a caller that is about to wait on the host. */
gpumem_status timeline_check_running(timeline *timeline);

/* Calls queue_work(context) unless a capture could take the work in or be spoiled by it. The
 * stream cannot enter an arena meanwhile. */
gpumem_status timeline_queue_outside_capture(timeline *timeline,
                                             gpumem_status (*queue_work)(void *), void *context);

/* The number of the capture that a stream of that set has under way outside an arena, or 0. */
uint64_t timeline_capture(timeline *timeline, const timeline_set *set);

/* Makes an edge in the graph that both capture outside an arena. Otherwise it is BAD_STATE. */
gpumem_status timeline_join(timeline *follower, timeline *leader);

/* The plugin's watch_graph, for that capture. It needs no handle. */
gpumem_status timeline_watch_graph(timeline *timeline, uint64_t capture, void (*gone)(void *),
                                   void *context);

/* The end of the arena that the stream is in, pinned; or NULL. It needs no handle. */
timeline *timeline_pin_arena_end(timeline *timeline);

/* ---- A timeline's life (timeline_set.c) ---- */

void timelines_init(timeline_set *set, const gpumem_queues *queues, void *device, health *health);

/* Takes the queue over, or destroys it on failure. The one pin goes with timeline_close. */
gpumem_status timeline_open(timeline_set *set, timeline_source source, void *queue, uint64_t number,
                            timeline **out);

/* Gives the whole device's timeline, made if need be. */
gpumem_status timelines_make_device(timeline_set *set, timeline **out);

/* Makes the final signal, after which the application's stream is left alone. An arena's end is
 * reached by this. */
void timeline_close(timeline *timeline);

/* Undoes timeline_open, for a stream that nobody has seen. */
void timeline_discard(timeline *timeline);

/* Freezes the timeline until `arena_end`'s arena is left, which NULL stands for. */
void timeline_freeze(timeline *timeline, struct timeline *arena_end);

/* Waits for all of its work by every means, while nobody queues more. False if the driver refuses
 * them all. */
bool timeline_finish(timeline *timeline);

/* Destroys the queues of closed timelines whose work is over. It gives up after `looks` others. */
void timelines_sweep(timeline_set *set, size_t looks);

/* For a device with no handle left: whether all work has completed, after waiting if `wait`. */
bool timelines_are_finished(timeline_set *set, bool wait);
void timelines_destroy(timeline_set *set);

#endif
