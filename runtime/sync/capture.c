/* What graph capture forbids on a timeline. */
#include "sync/internal.h"

gpumem_status capture_fail(capture_state state)
{
    static const char *const causes[] = {
        [IN_ARENA] = "the stream is in an arena, so nothing outside its capture can wait for it; "
                     "call gpumem_arena_leave first",
        [CAPTURING] = "the stream is capturing a graph outside an arena; call gpumem_arena_enter "
                      "before the capture begins, and gpumem_arena_leave after it ends",
        [DEFAULT_DURING_CAPTURE] = "the default stream cannot be waited for while another stream "
                                   "captures a graph or is in an arena; use a stream of your own",
        [DEVICE_DURING_CAPTURE] = "memory of a bare stream cannot be waited for while a stream is "
                                  "in an arena; call gpumem_arena_leave first",
        [MAY_BE_DESTROYED] = "the stream may have been destroyed, so it cannot be signalled",
        [UNSUBMITTED] = "the memory may be in commands that the application is still recording; "
                        "tell the stream that follows them when they are submitted"};
    return state ? FAIL(GPUMEM_ERROR_BAD_STATE, "%s", causes[state]) : GPUMEM_OK;
}

int timeline_asks_capturing(timeline *timeline)
{
    const gpumem_queues *queues = timeline->queues;
    return queues->is_capturing && timeline->source != OF_WHOLE_DEVICE &&
                   !health_is_lost(timeline->health)
               ? queues->is_capturing(timeline->queue)
               : 0;
}

bool timeline_is_default_stream(timeline *timeline)
{
    return timeline->queues->is_global && timeline->source != OF_WHOLE_DEVICE &&
           timeline->queues->is_global(timeline->queue);
}

capture_state capture_state_of(timeline *timeline)
{
    if (timeline_is_frozen(timeline) || timeline->source == OF_ARENA_END)
        return IN_ARENA;
    if (timeline_is_retired(timeline) || health_is_lost(timeline->health))
        return RUNNING;
    if (timeline->source == OF_SUBMISSIONS)
        return UNSUBMITTED;
    if (timeline->stand_in)
        return MAY_BE_DESTROYED;
    if (atomic_load(&timeline->set->frozen_count) && timeline->source == OF_WHOLE_DEVICE)
        return DEVICE_DURING_CAPTURE;
    if (atomic_load(&timeline->set->frozen_count) && timeline_is_default_stream(timeline))
        return DEFAULT_DURING_CAPTURE;
    int state = timeline_asks_capturing(timeline);
    return state > 0 ? CAPTURING : state < 0 ? DEFAULT_DURING_CAPTURE : RUNNING;
}

gpumem_status timeline_check_capture(timeline *timeline)
{
    return timeline_is_frozen(timeline) || timeline_asks_capturing(timeline) <= 0
               ? GPUMEM_OK
               : capture_fail(CAPTURING);
}

gpumem_status timeline_check_harmless(timeline *timeline)
{
    if (!timeline_is_default_stream(timeline) || timeline_asks_capturing(timeline) >= 0)
        return GPUMEM_OK;
    return FAIL(GPUMEM_ERROR_BAD_STATE,
                "work on the default stream would invalidate the graph that a blocking stream is "
                "capturing; use a stream of your own, or capture on a non-blocking one");
}

gpumem_status timeline_check_running(timeline *timeline)
{
    return capture_fail(capture_state_of(timeline));
}

gpumem_status timeline_fail_capturing(void)
{
    return capture_fail(CAPTURING);
}

/* The default stream cannot capture. */
bool timeline_could_capture(const timeline *timeline)
{
    return timeline->queues->is_capturing && !timeline->needs_attending;
}

gpumem_status timeline_queue_outside_capture(timeline *timeline,
                                             gpumem_status (*queue_work)(void *), void *context)
{
    HOLD_LOCK(&timeline->signal_lock);
    return capture_state_of(timeline) ? GPUMEM_OK : queue_work(context);
}

/* The signal lock keeps the stream's last release out, after which its handle is not to be used. */
static uint64_t find_capture(timeline *timeline)
{
    const gpumem_queues *queues = timeline->queues;
    gpumem_stream_facts facts = {.struct_size = sizeof facts};
    return queues->watch_graph && capture_state_of(timeline) == CAPTURING &&
                   !queues->inspect(timeline->set->device, queues->native(timeline->queue), true,
                                    &facts)
               ? facts.capture
               : 0;
}

uint64_t timeline_capture(timeline *timeline, const timeline_set *set)
{
    HOLD_LOCK(&timeline->signal_lock);
    return timeline->set == set ? find_capture(timeline) : 0;
}

gpumem_status timeline_watch_graph(timeline *timeline, uint64_t capture, void (*gone)(void *),
                                   void *context)
{
    const gpumem_queues *queues = timeline->queues;
    HOLD_LOCK(&timeline->signal_lock);
    return find_capture(timeline) == capture
               ? queues->watch_graph(timeline->set->device, queues->native(timeline->queue), gone,
                                     context)
               : FAIL(GPUMEM_ERROR_BAD_STATE, "the stream's capture has ended");
}

gpumem_status timeline_join(timeline *follower, timeline *leader)
{
    uint64_t capture = timeline_capture(follower, leader->set);
    HOLD_LOCK(&leader->signal_lock);
    if (capture && leader->queues->join && find_capture(leader) == capture)
        return health_note(leader->health, leader->queues->join(follower->queue, leader->queue));
    return FAIL(GPUMEM_ERROR_BAD_STATE,
                "the buffer belongs to a graph that is being captured; let the stream join that "
                "capture before it uses the buffer, or wait until the capture has ended");
}

timeline *timeline_pin_arena_end(timeline *timeline)
{
    if (LIKELY(!timeline_is_frozen(timeline)))
        return NULL;
    HOLD_LOCK(&timeline->signal_lock);
    return timeline->frozen_by ? timeline_pin(timeline->frozen_by) : NULL;
}
