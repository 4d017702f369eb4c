/* Making a stream's lanes when they are first used, and freeing them. */
#include "pool/internal.h"

#include <stdlib.h>
#include <string.h>

gpumem_status stream_make_lane(stream_state *state, gpumem_arena *arena, gpumem_pool *pool,
                               lane_purpose purpose, pool_lane **out)
{
    gpumem_device *device = state->stream.device;
    pool_lane *added = *out = aligned_alloc(_Alignof(pool_lane), sizeof *added);
    if (!added)
        return FAIL_NO_HOST_MEMORY("a stream's lane");
    memset(added, 0, sizeof *added);
    bool by_device = state->bare && pool->facts.limits->kind == GPUMEM_KIND_STORAGE;
    lane_owner owner = {.timeline = by_device ? timelines_device(&device->manager->timelines)
                                              : state->stream.timeline,
                        .stream_number = timeline_number(state->stream.timeline),
                        .submissions = purpose == FOR_TRANSFERS ? NULL : state->stream.submissions,
                        .purpose = purpose,
                        .bare = state->bare,
                        .is_for_graphs = arena && arena->graphs_served,
                        .arena_end = arena ? arena->end : NULL};
    HOLD_LOCK(&pool->lock);
    lane_init(
        &added->lane, &pool->setup, owner,
        (pool->is_over_budget ? SLOW_OVER_BUDGET : 0) | (pool_is_resident(pool) ? 0 : SLOW_ASLEEP) |
            (state->arena ? SLOW_IN_ARENA : 0) |
            (device->checker || device->recorder ? SLOW_OBSERVED : 0) |
            (device->driver.info.capabilities & GPUMEM_DEVICE_ADDRESSES ? 0 : LACKS_ADDRESSES));
    list_put_before(&pool->lanes, &added->of_pool);
    return GPUMEM_OK;
}

static bool grow_table(stream_state *state, size_t count)
{
    lane_table *old = state->table;
    lane_table *grown = calloc(1, sizeof *grown + count * sizeof grown->lanes[0]);
    if (!grown)
        return false;
    grown->outgrown = old;
    grown->count = count;
    for (size_t slot = 0; old && slot < old->count; slot++)
        grown->lanes[slot] = old->lanes[slot];
    state->table = grown;
    return true;
}

gpumem_status stream_add_lane(stream_state *state, gpumem_pool *pool, lane_purpose purpose,
                              lane **out)
{
    ASSERT_HELD(RANK_MANAGER);
    size_t slot = pool->first_slot + purpose;
    if ((!state->table || slot >= state->table->count) &&
        !grow_table(state, (size_t)most(2 * slot, (size_t)KIND_COUNT * PURPOSE_COUNT)))
        return FAIL_NO_HOST_MEMORY("a stream's lane");
    pool_lane *added = (pool_lane *)state->table->lanes[slot];
    gpumem_status status = added ? GPUMEM_OK : stream_make_lane(state, NULL, pool, purpose, &added);
    state->table->lanes[slot] = *out = (lane *)added;
    return status;
}

/* A lane that buffers outlive keeps only its own struct. */
bool lane_free_if_done(pool_lane *closed)
{
    ASSERT_HELD(RANK_POOL);
    lane *lane = &closed->lane;
    if (!lane_is(lane, SLOW_CLOSED) || closed->pins)
        return false;
    lane_figures figures = lane_look(lane);
    if (figures.is_empty)
        lane_shed(lane);
    if (!figures.is_empty || figures.has_handles || !heap_forget_lane(lane))
        return false;
    address_search *addresses = &setup_of(lane)->device->manager->addresses;
    lock_take(&addresses->lock);
    list_remove(&closed->of_addresses);
    lock_release(&addresses->lock);
    if (owner_of(lane)->bare)
        owner_of(lane)->bare->users--;
    list_remove(&closed->of_pool);
    lane_destroy(lane);
    free(closed);
    return true;
}
