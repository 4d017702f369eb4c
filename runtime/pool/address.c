/* Finding a buffer by its address when its lane is not known.
 *
 * Each lane has a table of its own, so that a free on the same stream is warm. A search looks in a
 * few lanes' tables, and in one table for the rest. A lane's addresses move there when the search
 * finds the lane behind those few, so the cost does not grow with the number of streams. */
#include "pool/internal.h"

#include <inttypes.h>

/* A table has room only while its lane is on the list. The caller holds both locks. */
static bool enter(address_search *search, range *root)
{
    if (!address_table_grow(lane_addresses(root->lane)))
        return false;
    list *link = &((pool_lane *)root->lane)->of_addresses;
    list_remove(link);
    list_put_before(search->lanes.next, link);
    address_table_add(lane_addresses(root->lane), root);
    return true;
}

gpumem_status address_enter(range *root)
{
    address_table *table = lane_addresses(lane_lock(root->lane));
    bool has_room = address_table_has_room(table);
    if (has_room)
        address_table_add(table, root);
    lane_unlock(root->lane);
    if (has_room)
        return GPUMEM_OK;
    address_search *search = &buffer_device(root)->manager->addresses;
    HOLD_LOCK(&search->lock);
    HOLD_LANE(root->lane);
    return enter(search, root) ? GPUMEM_OK : FAIL_NO_HOST_MEMORY("the table of addresses");
}

/* False if the host is out of memory. */
static bool look_in(address_table *table, uint64_t address, bool inner, range **out)
{
    return inner ? address_table_find_around(table, address, out)
                 : (*out = address_table_find(table, address), true);
}

/* Returns with the lane of *out locked, and the buffer in that lane's table, unless *out is NULL or
 * the host is out of memory, for which this is false. */
static bool search_and_lock(address_search *search, uint64_t address, bool inner, range **out)
{
    size_t looks = 0;
    HOLD_LOCK(&search->lock);
    FOR_EACH (pool_lane, each, &search->lanes, of_addresses) {
        address_table *table = lane_addresses(lane_lock(&each->lane));
        bool searched = look_in(table, address, inner, out);
        if (*out) {
            list_remove(&each->of_addresses);
            list_put_before(search->lanes.next, &each->of_addresses);
            return true;
        }
        if (++looks > LANES_A_LOOKUP && address_table_move_all(table, &search->others))
            list_remove(&each->of_addresses);
        lane_unlock(&each->lane);
        if (!searched)
            return false;
    }
    if (!look_in(&search->others, address, inner, out))
        return false;
    if (!*out)
        return true;
    lane_lock((*out)->lane);
    if (!enter(search, *out)) {
        lane_unlock((*out)->lane);
        return false;
    }
    address_table_remove(&search->others, *out);
    return true;
}

static gpumem_status find_and_lock(gpumem_device *device, uint64_t address, bool inner, range **out)
{
    *out = NULL;
    if (!search_and_lock(&device->manager->addresses, address, inner, out))
        return FAIL_NO_HOST_MEMORY("the table of addresses");
    if (*out)
        return GPUMEM_OK;
    return FAIL(GPUMEM_ERROR_NOT_FOUND,
                "0x%" PRIx64 " is not %s a leaked or malloc'd allocation of %s:%u; it may have "
                "been freed or adopted already",
                address, inner ? "within" : "the start of", device->driver.info.backend,
                device->driver.info.index);
}

gpumem_status address_find(gpumem_device *device, uint64_t address, range **out)
{
    range *root = NULL;
    gpumem_status status = find_and_lock(device, address, true, &root);
    if (status)
        return status;
    atomic_fetch_add(&root->references, 1);
    lane_unlock((*out = root)->lane);
    return GPUMEM_OK;
}

/* Takes a locked root out of its lane's table, unless `status` is a failure, and unlocks
 * the lane. */
static gpumem_status finish_taking(range *root, gpumem_status status)
{
    if (!status)
        address_table_remove(lane_addresses(root->lane), root);
    lane_unlock(root->lane);
    return status;
}

/* An allocation's size never changes, so a smaller buffer is a slice of it. */
gpumem_status address_adopt(gpumem_device *device, uint64_t address, uint64_t size, range **out,
                            uint64_t *too_small)
{
    range *root = NULL;
    gpumem_status status = find_and_lock(device, address, false, &root);
    if (status)
        return status;
    *too_small = root->size;
    if (size > root->size)
        status = GPUMEM_ERROR_OUT_OF_BOUNDS;
    else if (size < root->size)
        status = lane_make_slice(root, address, size, out);
    else
        *out = root;
    return finish_taking(root, status);
}

/* A graph's output stays pending while the graph lives, so that it can be freed again. */
gpumem_status address_take(gpumem_device *device, uint64_t address, timeline *user, range **out)
{
    timeline *arena_end = user ? timeline_pin_arena_end(user) : NULL;
    gpumem_status status = find_and_lock(device, address, false, out);
    if (!status)
        status = finish_taking(*out, user ? lane_note_use(*out, user, arena_end, &(use *){NULL})
                                          : GPUMEM_OK);
    timeline_unpin(arena_end);
    if (!status && user && owner_of((*out)->lane)->is_for_graphs &&
        !timeline_capture(user, &device->manager->timelines))
        (void)buffer_keep_until(*out, graphs_pin_end_of(*out));
    return status;
}

/* The handle of the allocation's stream may name a later stream by now, whose work on the buffer
 * only the whole device's timeline covers. That also goes for a stream without a serial, which a
 * later one could be taken for; but the application's arena must be able to reuse its memory. */
gpumem_status address_take_in_slot(gpumem_device *device, uint64_t address, uint64_t slot,
                                   range **out)
{
    gpumem_status status = find_and_lock(device, address, false, out);
    if (status)
        return status;
    range *root = *out;
    const bare_identity *bare = owner_of(root->lane)->bare;
    if (bare && bare->slot == slot && !owner_of(root->lane)->is_for_graphs)
        return finish_taking(
            root, bare->is_current && (bare->serial || owner_of(root->lane)->arena_end)
                      ? GPUMEM_OK
                      : lane_note_use(root, timelines_device(&device->manager->timelines), NULL,
                                      &(use *){NULL}));
    lane_unlock(root->lane);
    *out = NULL;
    return GPUMEM_OK;
}

/* Only the stream's own memory in this graph can serve again in the graph's order. Other memory is
 * in use until the graph is gone, and the whole device covers what was queued outside the graph. */
gpumem_status address_take_in_capture(gpumem_stream *stream, void *native, uint64_t capture,
                                      uint64_t address, range **out)
{
    gpumem_device *device = stream->device;
    gpumem_arena *arena = NULL;
    gpumem_status status = graphs_hold_arena(device, native, stream, &arena);
    /* A driver that cannot tell of a graph's end must still be able to free. */
    if (status && status != GPUMEM_ERROR_BAD_STATE)
        return status;
    timeline *end = graphs_pin_end(device, capture);
    if (!(status = find_and_lock(device, address, false, out))) {
        const lane_owner *owner = owner_of((*out)->lane);
        if (!arena || owner->arena_end != arena->end || !owner->bare ||
            owner->bare->slot != ((stream_state *)stream)->bare->slot)
            status = lane_note_use(*out, timeline_stand_in(stream->timeline), end, &(use *){NULL});
        status = finish_taking(*out, status);
    }
    timeline_unpin(end);
    arena_drop(arena);
    return status;
}
