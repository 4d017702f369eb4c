/* Releasing what a stream of gpumem's allocated in a capture outside an arena.
 *
 * A stream takes no signal while it captures, and gpumem may never meet it at any other time. So
 * the release waits for the graph's end instead of for such a stream. If an earlier graph allocated
 * the buffer, work from before the capture may use it too, and the whole device covers that. */
#include "pool/internal.h"

/* The end of the graph that `user` is capturing, pinned, and in *earlier what covers its earlier
 * work on the buffer, or NULL if there is none. Without such a graph this returns NULL. */
static timeline *pin_graph_end(range *buffer, timeline *user, timeline **earlier)
{
    gpumem_device *device = buffer_device(buffer);
    uint64_t capture = timeline_capture(user, &device->manager->timelines);
    gpumem_arena *arena = NULL;
    *earlier = NULL;
    if (!capture || graphs_hold_arena_of(device, user, capture, &arena))
        return NULL;
    bool is_own = owner_of(lane_lock(buffer->lane))->arena_end == arena->end;
    lane_unlock(buffer->lane);
    arena_drop(arena);
    return is_own || !device_timeline(device, earlier) ? graphs_pin_end(device, capture) : NULL;
}

/* Where the driver or the host fails, the buffer waits for the stream after all. */
bool captured_prepare_release(range *buffer)
{
    KEEP_ERROR();
    timeline *earlier = NULL;
    for (use *each = uses_of(buffer); each; each = each->next) {
        timeline *end = pin_graph_end(buffer, each->timeline, &earlier);
        HOLD_LANE(buffer->lane);
        if (end)
            extras_replace_user(lane_records(buffer->lane), each, end, earlier);
        timeline_unpin(end);
    }
    timeline *end = pin_graph_end(buffer, buffer_timeline(buffer), &earlier);
    HOLD_LANE(buffer->lane);
    bool is_covered = end && (!earlier || !buffer_note_use(buffer, earlier, end, &(use *){NULL}));
    timeline_unpin(end);
    return is_covered;
}

/* Releases in the capture leave no `ready_at`, so any of them may have been the previous tenant. */
gpumem_status captured_follow_tenant(range *root, timeline *user)
{
    timeline *own = buffer_timeline(root);
    timeline *earlier = NULL;
    timeline *end = lane_has_had_release(root->lane) ? pin_graph_end(root, own, &earlier) : NULL;
    timeline_unpin(end);
    return end && !earlier ? timeline_join(user, own) : GPUMEM_OK;
}
