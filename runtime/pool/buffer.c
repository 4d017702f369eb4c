/* What the layers above do to a buffer under its lane's lock. */
#include "pool/internal.h"

#include <string.h>

gpumem_pool *buffer_pool(const range *buffer)
{
    return pool_of(buffer->lane);
}

timeline *buffer_timeline(const range *buffer)
{
    return owner_of(buffer->lane)->timeline;
}

gpumem_status buffer_make_empty(lane *lane, range **out)
{
    HOLD_LANE(lane);
    return lane_make_handle(lane, RANGE_EMPTY, 0, out);
}

gpumem_status buffer_make_slice(range *root, uint64_t address, uint64_t size, range **out)
{
    HOLD_LANE(root->lane);
    return lane_make_slice(root, address, size, out);
}

void buffer_make_streamless(gpumem_device *device, range *record, uint64_t number)
{
    *record = (range){.ready_at = number};
    lane_make_buffer(&pool_default(device, GPUMEM_KIND_STORAGE)->common, record, RANGE_EMPTY, 0);
}

uint64_t buffer_streamless_number(const range *buffer)
{
    return buffer->state == RANGE_EMPTY ? buffer->ready_at : 0;
}

range *buffer_move_record(range *handle)
{
    HOLD_LANE(handle->lane);
    if (!records_ensure(lane_records(handle->lane), 1))
        return NULL;
    range *heir = memcpy(record_take(lane_records(handle->lane)), handle, sizeof *heir);
    if (buffer_is_unpooled(heir) && !heir->extras->imported)
        buffer_block(heir)->ranges.first = heir;
    return heir;
}

void pool_return_record(gpumem_pool *pool, range *record)
{
    record_cache spent = EMPTY_RECORD_CACHE(&pool->records);
    record_put(&spent, record);
    records_return(&spent, 0, 1);
}

/* A wait within a graph does nothing for the stream's work after the capture, so it is
 * not noted. */
gpumem_status buffer_add_use(range *root, timeline *user, bool order)
{
    lane *lane = root->lane;
    timeline *arena_end = timeline_pin_arena_end(user);
    use *record = NULL;
    lane_lock(lane);
    gpumem_status status = lane_note_use(root, user, arena_end, &record);
    bool is_ordered = !record || record->ordered;
    uint64_t previous_tenant = root->ready_at;
    lane_unlock(lane);
    timeline_unpin(arena_end);
    if (status || is_ordered || !order || lane_is(lane, SLOW_DEFERS))
        return status;
    status = lane_is_graphs_memory(root) && !owner_of(lane)->bare
                 ? captured_follow_tenant(root, user, previous_tenant)
                 : timeline_follow(user, owner_of(lane)->timeline, previous_tenant);
    HOLD_LANE(lane);
    record->ordered |= !status && !arena_end;
    return status;
}

gpumem_status buffer_keep_until(range *root, timeline *end)
{
    gpumem_status status = end ? buffer_add_use(root, end, false) : GPUMEM_OK;
    timeline_unpin(end);
    return status;
}

timeline *buffer_pin_capture_end(const range *root)
{
    if (owner_of(root->lane)->is_for_graphs)
        return graphs_pin_end_of(root);
    if (device_is_frozen(buffer_device(root)))
        return NULL;
    HOLD_LANE(root->lane);
    timeline *end = owner_of(root->lane)->arena_end;
    return end ? timeline_pin(end) : NULL;
}

gpumem_status buffer_visit_timelines(const range *root, gpumem_status (*visit)(timeline *))
{
    gpumem_status status = visit(buffer_timeline(root));
    for (const use *each = uses_of(root); each && !status; each = each->next)
        if (each->timeline != buffer_timeline(root))
            status = visit(each->timeline);
    return status;
}

static void set_ready_at(range *root, uint64_t value)
{
    if (!lane_lock_unless_inherited(root->lane))
        return;
    root->ready_at = value;
    lane_unlock(root->lane);
}

void buffer_count_work_as_tenant(range *root)
{
    if (!lane_is(root->lane, SLOW_DEFERS) && root->state != RANGE_EMPTY)
        set_ready_at(root, timeline_now(buffer_timeline(root)));
}

void buffer_set_exposed(range *root, bool is_exposed)
{
    if (tracks_exposure(setup_of(root->lane)->limits) && root->state != RANGE_EMPTY)
        set_ready_at(root, is_exposed);
}

bool buffer_add_transfer(range *root, timeline *timeline, uint64_t value, uint64_t start,
                         uint64_t end)
{
    HOLD_LANE(root->lane);
    root->is_exposed = true;
    return extras_add_transfer(
        lane_records(root->lane), root,
        &(use){.timeline = timeline, .value = value, .start = start, .end = end});
}

timeline *buffer_pin_transfer(range *root, uint64_t start, uint64_t end, uint64_t *value)
{
    HOLD_LANE(root->lane);
    for (const use *each = root->extras ? root->extras->transfers : NULL; each; each = each->next) {
        *value = each->value;
        if (each->start < end && start < each->end && !timeline_reached(each->timeline, *value))
            return timeline_pin(each->timeline);
    }
    return NULL;
}

/* The maps of a uniform or pinned buffer add up until its release, so the counts stop at
 * their top. */
bool buffer_change_maps(range *buffer, int64_t change, map_counts *out)
{
    range *root = buffer_root(buffer);
    record_cache *records = lane_records(root->lane);
    HOLD_LANE(root->lane);
    *out = (map_counts){0};
    if (!root->extras && (change <= 0 || !records_ensure(records, 1)))
        return change <= 0;
    extras *extras = extras_of(records, root);
    uint32_t *own = buffer->state == RANGE_SLICE ? &buffer->maps : &extras->root_maps;
    uint32_t added =
        change > 0 ? extras->maps < UINT32_MAX : -(uint32_t)least((uint64_t)-change, *own);
    if (change > 0)
        root->is_exposed = true;
    *out = (map_counts){*own += added, extras->maps += added};
    return true;
}

struct mark *buffer_marks(range *root)
{
    HOLD_LANE(root->lane);
    return root->extras ? root->extras->marks : NULL;
}

bool buffer_set_marks(range *root, struct mark *marks)
{
    HOLD_LANE(root->lane);
    if (!root->extras && !records_ensure(lane_records(root->lane), 1))
        return false;
    extras_of(lane_records(root->lane), root)->marks = marks;
    return true;
}

size_t buffer_get_tag(const range *buffer, char tag[TAG_LIMIT + 1])
{
    return extras_get_text(buffer->extras, tag);
}

uint8_t *buffer_checker_notes(range *composite)
{
    return &composite->extras->checker_notes;
}

bool buffer_may_have_maps_or_marks(const range *buffer)
{
    return buffer->state == RANGE_SLICE
               ? buffer->maps
               : buffer->extras && (buffer->extras->marks ||
                                    (lane_is(buffer->lane, SLOW_DEFERS) && buffer->extras->maps));
}

bool buffer_end_calls_driver(const range *buffer)
{
    return lane_release_may_signal(buffer);
}

/* Once the lane is unlocked, another thread may release its last buffer and close the device. So
 * the lane's lock is the last thing that this touches. */
bool buffer_end(range *buffer)
{
    lane *lane = buffer->lane;
    unpooled *set = buffer_is_unpooled(buffer) ? &pool_of(lane)->unpooled : NULL;
    if (lane_is(lane, SLOW_COUNTED))
        tally_sample(setup_of(lane)->tally, setup_of(lane)->totals);
    bool is_left_to_graph = lane_is_graphs_memory(buffer) && captured_prepare_release(buffer);
    timeline *arena_end = lane_stamp(buffer);
    if (is_left_to_graph)
        buffer->ready_at = 0;
    if (set) {
        lock_take(&set->lock);
        atomic_fetch_add(&setup_of(lane)->device->manager->unpooled_count, 1);
    }
    HOLD_LANE(lane);
    bool held_device = lane_end_buffer(lane, buffer, arena_end, set ? &set->pending : NULL);
    if (set)
        lock_release(&set->lock);
    return held_device;
}
