/* Choosing the lane that serves a stream, which in an arena is one of the arena's. */
#include "pool/internal.h"

/* All that an arena holds lives equally long, so its lanes have one purpose. */
static gpumem_status find_or_add_in(gpumem_arena *arena, stream_state *state, gpumem_pool *pool,
                                    pool_lane **out)
{
    FOR_EACH (pool_lane, each, &arena->lanes, of_arena) {
        const lane *lane = &(*out = each)->lane;
        if (pool_of(lane) == pool &&
            (owner_of(lane)->stream_number == timeline_number(state->stream.timeline) ||
             inherit_passes_to(lane, state->bare)))
            return GPUMEM_OK;
    }
    gpumem_status status = stream_make_lane(state, arena, pool, FOR_BUFFERS, out);
    if (!status)
        list_put_before(&arena->lanes, &(*out)->of_arena);
    if (!status && state->bare)
        state->bare->users++;
    return status;
}

gpumem_status stream_lane(gpumem_stream *stream, gpumem_arena *arena, gpumem_pool *pool,
                          lane_purpose purpose, lane **out)
{
    stream_state *state = (stream_state *)stream;
    if (!arena && (*out = stream_find_lane(stream, pool, purpose)))
        return GPUMEM_OK;
    HOLD_LOCK(&stream->device->manager->lock);
    if (!arena)
        return stream_add_lane(state, pool, purpose, out);
    pool_lane *found = NULL;
    gpumem_status status = find_or_add_in(arena, state, pool, &found);
    if (!status && found->graphs_served != arena->graphs_served) {
        found->graphs_served = arena->graphs_served;
        graphs_bequeath(&found->lane);
    }
    *out = (lane *)found;
    return status;
}
