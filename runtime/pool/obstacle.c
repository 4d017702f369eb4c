/* What graph capture forbids on a timeline. */
#include "pool/obstacle.h"

#include "base/error.h"

gpumem_status obstacle_fail(obstacle obstacle)
{
    static const char *const causes[] = {
        [IN_ARENA] = "the stream is in an arena, so nothing outside its capture can wait for it; "
                     "call gpumem_arena_leave first",
        [CAPTURING] = "the stream is capturing a graph outside an arena; call gpumem_arena_enter "
                      "before the capture begins, and gpumem_arena_leave after it ends",
        [GLOBAL_DURING_CAPTURE] = "the default stream cannot be waited for while another stream "
                                  "captures a graph or is in an arena; use a stream of your own",
        [DEVICE_DURING_CAPTURE] = "memory of a bare stream cannot be waited for while a stream is "
                                  "in an arena; call gpumem_arena_leave first",
        [MAY_BE_DESTROYED] = "the stream may have been destroyed, so it cannot be signalled"};
    return obstacle ? FAIL(GPUMEM_ERROR_BAD_STATE, "%s", causes[obstacle]) : GPUMEM_OK;
}

int timeline_capture_state(timeline *timeline)
{
    const gpumem_queues *queues = timeline->queues;
    return queues->is_capturing && !timeline->covers_device && !health_is_lost(timeline->health)
               ? queues->is_capturing(timeline->queue)
               : 0;
}

bool timeline_is_global(timeline *timeline)
{
    return timeline->queues->is_global && !timeline->covers_device &&
           timeline->queues->is_global(timeline->queue);
}

obstacle obstacle_find(timeline *timeline)
{
    if (timeline_is_frozen(timeline))
        return IN_ARENA;
    if (timeline_is_retired(timeline) || health_is_lost(timeline->health))
        return NO_OBSTACLE;
    if (timeline->stand_in)
        return MAY_BE_DESTROYED;
    if (atomic_load(timeline->frozen_count) && timeline->covers_device)
        return DEVICE_DURING_CAPTURE;
    if (atomic_load(timeline->frozen_count) && timeline_is_global(timeline))
        return GLOBAL_DURING_CAPTURE;
    int state = timeline_capture_state(timeline);
    return state > 0 ? CAPTURING : state < 0 ? GLOBAL_DURING_CAPTURE : NO_OBSTACLE;
}

gpumem_status timeline_check_capture(timeline *timeline)
{
    return timeline_is_frozen(timeline) || timeline_capture_state(timeline) <= 0
               ? GPUMEM_OK
               : obstacle_fail(CAPTURING);
}

gpumem_status timeline_check_harmless(timeline *timeline)
{
    if (!timeline_is_global(timeline) || timeline_capture_state(timeline) >= 0)
        return GPUMEM_OK;
    return FAIL(GPUMEM_ERROR_BAD_STATE,
                "work on the default stream would invalidate the graph that a blocking stream is "
                "capturing; use a stream of your own, or capture on a non-blocking one");
}

gpumem_status timeline_check_running(timeline *timeline)
{
    return obstacle_fail(obstacle_find(timeline));
}
