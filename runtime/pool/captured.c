/* What streams of gpumem's do to memory that was allocated in a capture outside an arena.
 *
 * A stream takes no signal while it captures, and gpumem may never meet it at any other time. So
 * the release waits for the graph's end instead of for such a stream. If an earlier graph allocated
 * the buffer, work from before the capture may use it too, and the whole device covers that. */
#include "pool/internal.h"

/* The end of the graph that `user` is capturing, pinned, and in *earlier what covers its earlier
 * work on the buffer, or NULL if there is none. Without such a graph this returns NULL. */
static timeline *pin_graph_end(range *buffer, timeline *user, timeline **earlier)
{
    gpumem_device *device = setup_of(buffer->lane)->device;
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
    timeline *end = pin_graph_end(buffer, owner_of(buffer->lane)->timeline, &earlier);
    HOLD_LANE(buffer->lane);
    bool is_covered = end && (!earlier || !lane_note_use(buffer, earlier, end, &(use *){NULL}));
    timeline_unpin(end);
    return is_covered;
}

/* Outside a capture the stream is signalled now, since it may be capturing when the memory is
 * wanted. */
gpumem_status captured_free_again(gpumem_device *device, uint64_t address, timeline *user)
{
    uint64_t capture = timeline_capture(user, &device->manager->timelines);
    gpumem_arena *arena = NULL;
    gpumem_status status = graphs_free_again(device, address, NULL);
    if (status || (capture && (status = graphs_hold_arena_of(device, user, capture, &arena))))
        return status;
    arena_drop(arena);
    if (capture)
        return graphs_free_again_in(device, address, capture);
    timeline *arena_end = timeline_pin_arena_end(user);
    if (!(status = graphs_free_again(device, address, user)) && arena_end)
        status = graphs_free_again(device, address, arena_end);
    timeline_unpin(arena_end);
    if (!status)
        timeline_probe(user, timeline_now(user));
    return status;
}

/* Releases in the capture leave no `ready_at`, so any of them may have been the previous tenant. */
gpumem_status captured_follow_tenant(range *root, timeline *user, uint64_t tenant)
{
    timeline *own = owner_of(root->lane)->timeline;
    timeline *earlier = NULL;
    bool had_tenant = !timeline_reached(own, tenant) || lane_has_had_release(root->lane);
    timeline *end = had_tenant ? pin_graph_end(root, own, &earlier) : NULL;
    timeline_unpin(end);
    return end && !earlier ? timeline_join(user, own) : timeline_follow(user, own, tenant);
}
