/* A device's bare streams: finding, making and reusing their records.
 *
 * gpumem knows a bare stream by what the plugin tells of it: its slot, which a later stream may
 * take over, and its serial number. Each client has a record for each slot that it allocates on. */
#include "pool/warm.h"

#include <stdlib.h>

/* The callers of everything down to find_or_add hold the manager's lock. */

static void unlink_record(manager *manager, bare_stream *bare)
{
    bare_stream *_Atomic *link = bare_bucket(manager, bare->identity.slot);
    while (*link != bare)
        link = &(*link)->next;
    *link = bare->next;
}

/* Makes an unlinked record stand for the stream. */
static void assign(manager *manager, bare_stream *bare, uint64_t client,
                   const gpumem_stream_facts *facts)
{
    bool is_still_counted =
        !timeline_reached(timelines_device(&manager->timelines), bare->ended_by);
    FOR_EACH_LANE_OF (each, &bare->state)
        lane_take_over(each, is_still_counted);
    timeline_drop_queue(bare->state.stream.timeline);
    lane_lock(bare->state.storage);
    bare->identity.client = client;
    bare->identity.slot = facts->slot;
    bare->identity.is_current = true;
    bare->identity.is_orphaned = false;
    bare->identity.serial = facts->serial;
    bare->ended_by = bare->final_signal = 0;
    lane_unlock(bare->state.storage);
    bare->next = *bare_bucket(manager, facts->slot);
    *bare_bucket(manager, facts->slot) = bare;
}

/* A driver gives a destroyed stream's handle to the next while the first's work is still queued. So
 * the newcomer cannot simply take the memory over. */
static void retire(manager *manager, bare_stream *bare)
{
    lane_lock(bare->state.storage);
    bare->identity.is_current = false;
    lane_unlock(bare->state.storage);
    bare->ended_by = timeline_now(timelines_device(&manager->timelines));
}

static void orphan(bare_stream *bare)
{
    if (atomic_exchange(&bare->identity.is_orphaned, true))
        return;
    FOR_EACH_LANE_OF (each, &bare->state)
        lane_abandon(each, SLOW_ORPHANED, false);
    graphs_note_event();
}

/* The client's first record for the slot from `from` on. Later streams come first. */
static bare_stream *next_in_slot(bare_stream *from, uint64_t client, uint64_t slot)
{
    while (from && (from->identity.slot != slot || from->identity.client != client))
        from = from->next;
    return from;
}

/* Passes the record's completed memory on. False if some has to stay. */
static bool give_all(bare_stream *bare)
{
    bool empty = true;
    FOR_EACH_LANE_OF (each, &bare->state) {
        HOLD_LOCK(&pool_of(each)->lock);
        empty &= share_give_all((pool_lane *)each);
    }
    return empty;
}

/* A stream whose work is over leaves its record to a later one in its slot, with the buffers that
 * are still live. In another slot that would be too bold: the frameworks would not give it those
 * when they are freed. What was freed since the stream ended may have later readers, so that must
 * go. The driver is asked only until one record's work is found to be running.
 *
 * A final signal needs no other stream to make progress. It says nothing of their reads, so the
 * free memory then stays in the record, as it does in the frameworks' caches for that handle. Only
 * the newest and the oldest few are asked about. */
static bare_stream *find_ended(manager *manager, bare_stream *newest)
{
    timeline *device = timelines_device(&manager->timelines);
    uint64_t client = newest->identity.client;
    uint64_t slot = newest->identity.slot;
    size_t left = 0;
    for (bare_stream *each = newest; each; each = next_in_slot(each->next, client, slot))
        left += each->final_signal != 0;
    bool asks = true;
    for (bare_stream *each = newest; each; each = next_in_slot(each->next, client, slot))
        if ((each->final_signal && (left-- <= RECENT_LOOKS || each == newest) &&
             timeline_probe(each->state.stream.timeline, each->final_signal)) ||
            ((timeline_reached(device, each->ended_by) ||
              (asks && (asks = timeline_probe(device, each->ended_by)))) &&
             give_all(each)))
            return each;
    return NULL;
}

/* A call leaves its buffer in a lane, or pins the timeline for its use, before it stops being a
 * user. So the users are read first. The record and its lanes pin the timeline too. */
static bool holds_anything(bare_stream *bare)
{
    if (bare->identity.users)
        return true;
    timeline *own = bare->state.stream.timeline;
    size_t own_pins = 1;
    FOR_EACH_LANE_OF (each, &bare->state) {
        own_pins += owner_of(each)->timeline == own;
        lane_figures figures = lane_look(each);
        if (figures.has_handles || (lane_keeps_memory(each) && !figures.is_empty))
            return true;
    }
    return timeline_pins(own) > own_pins;
}

/* Frees the record for another stream, if it holds nothing. While it is not current, nobody can
 * begin to allocate through it. Its timeline is replaced, since that knows the old handle. */
static bool vacate(manager *manager, bare_stream *bare)
{
    if (holds_anything(bare))
        return false;
    gpumem_stream *stream = &bare->state.stream;
    lane_lock(bare->state.storage);
    bool was_current = atomic_exchange(&bare->identity.is_current, false);
    lane_unlock(bare->state.storage);
    timeline *fresh = NULL;
    KEEP_ERROR();
    if (holds_anything(bare) || !give_all(bare) ||
        timeline_open(&manager->timelines, OF_BARE_STREAM, NULL, timeline_number(stream->timeline),
                      &fresh)) {
        bare->identity.is_current = was_current;
        return false;
    }
    stream_close_lanes(&bare->state, NULL);
    timeline_close(stream->timeline);
    stream->timeline = fresh;
    timelines_sweep(&manager->timelines, CLEANINGS_A_CALL);
    return true;
}

/* The records that it looks at go to the back, so that the next call looks at others. */
static bare_stream *find_vacant(manager *manager)
{
    for (int looks = 0; manager->bare_count >= MANY_BARE_STREAMS && looks < RECENT_LOOKS; looks++) {
        stream_state *first = FIRST(stream_state, &manager->bare_streams, link);
        list_put_before(&manager->bare_streams, &first->link);
        if (vacate(manager, (bare_stream *)first))
            return (bare_stream *)first;
    }
    return NULL;
}

static gpumem_status add_record(gpumem_device *device, bare_stream **out)
{
    bare_stream *added = calloc(1, sizeof *added);
    if (!added)
        return FAIL_NO_HOST_MEMORY("a stream's record");
    added->state.bare = &added->identity;
    gpumem_status status = stream_init(&added->state, device, OF_BARE_STREAM, NULL);
    device->manager->bare_count += !status;
    *out = status ? NULL : added;
    return status;
}

/* A stream that captures has no serial, but then it allocates only in an arena. The record takes
 * the first serial that follows, which may be a later stream's. */
static gpumem_status find_or_add(gpumem_device *device, uint64_t client,
                                 const gpumem_stream_facts *facts, bool is_optional,
                                 bare_stream **out)
{
    manager *manager = device->manager;
    bare_stream *found = *out = bare_lock(device, client, facts->slot);
    if (found) {
        if (!found->identity.serial)
            found->identity.serial = facts->serial;
        lane_unlock(found->state.storage);
        if (!facts->serial || found->identity.serial == facts->serial)
            return GPUMEM_OK;
        retire(manager, found);
        orphan(found);
    }
    gpumem_status status = GPUMEM_OK;
    bare_stream *newest = next_in_slot(*bare_bucket(manager, facts->slot), client, facts->slot);
    *out = newest ? find_ended(manager, newest) : NULL;
    for (bare_stream *each = *out ? NULL : newest; each;
         each = next_in_slot(each->next, client, facts->slot))
        orphan(each);
    if (!*out && is_optional && newest && !newest->final_signal)
        return GPUMEM_OK;
    if (*out || (*out = find_vacant(manager)))
        unlink_record(manager, *out);
    else
        status = add_record(device, out);
    if (!status)
        assign(manager, *out, client, facts);
    return status;
}

/* The whole device's timeline would not cover a stream of another device. The plugin refuses to
 * wrap such a stream, which is how it is found out. */
gpumem_status bare_begin_use(gpumem_device *device, uint64_t client, void *native, bool is_optional,
                             gpumem_stream_facts *facts, gpumem_stream **out)
{
    const driver *driver = &device->driver;
    *facts = (gpumem_stream_facts){.struct_size = sizeof *facts};
    gpumem_status status = device_timeline(device, &(timeline *){NULL});
    if (status || (status = driver->queues.inspect(driver->device, native, true, facts)))
        return health_note(device->health, status);
    bare_stream *found = bare_lock(device, client, facts->slot);
    if (found) {
        bool is_known = found->identity.serial == facts->serial;
        found->identity.users += is_known;
        lane_unlock(found->state.storage);
        *out = &found->state.stream;
        if (is_known)
            return GPUMEM_OK;
    }
    void *queue = NULL;
    if ((status = driver->queues.wrap(driver->device, native, &queue)))
        return health_note(device->health, status);
    driver->queues.destroy(queue);
    HOLD_LOCK(&device->manager->lock);
    *out = NULL;
    if ((status = find_or_add(device, client, facts, is_optional, &found)) || !found)
        return status;
    found->identity.users++;
    *out = &found->state.stream;
    return GPUMEM_OK;
}

void bare_end_use(gpumem_stream *stream)
{
    if (stream)
        ((stream_state *)stream)->bare->users--;
}

/* Every client's record gets the signal. A stream that captures has no serial, and gets none. */
gpumem_status bare_end_stream(gpumem_device *device, void *native)
{
    manager *manager = device->manager;
    gpumem_stream_facts facts = {.struct_size = sizeof facts};
    gpumem_status status = health_check(device->health);
    if (status || !timelines_device(&manager->timelines))
        return status;
    status = device->driver.queues.inspect(device->driver.device, native, true, &facts);
    if (status || !facts.serial)
        return health_note(device->health, status);
    HOLD_LOCK(&manager->lock);
    for (bare_stream *each = *bare_bucket(manager, facts.slot); each; each = each->next) {
        if (each->identity.slot != facts.slot || !each->identity.is_current ||
            each->identity.serial != facts.serial)
            continue;
        bare_signal_uses(&each->state.stream, GPUMEM_KIND_STORAGE, native);
        if ((each->final_signal = timeline_signal_bare(each->state.stream.timeline, native)))
            retire(manager, each);
    }
    return GPUMEM_OK;
}

void bare_signal_uses(gpumem_stream *stream, gpumem_kind kind, void *native)
{
    uint64_t bytes = 0;
    if (timeline_take_unsignalled(stream->timeline, &bytes) &&
        timeline_signal_bare(stream->timeline, native))
        tally_unstrand(&stream->device->manager->kinds[kind].tally, bytes);
}

/* The host may not have a released buffer before its stream's work is over, and only within a call
 * that names a bare stream is it safe to ask that stream. */
void bare_signal_releases(gpumem_stream *stream, gpumem_pool *pool, void *native)
{
    for (lane_purpose purpose = 0; purpose < PURPOSE_COUNT; purpose++) {
        lane *lane = stream_find_lane(stream, pool, purpose);
        if (lane && !timeline_is_marked(stream->timeline, lane_latest_release(lane)))
            timeline_signal_bare(stream->timeline, native);
    }
}
