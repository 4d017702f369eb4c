/* A device's bare streams: finding, making and reusing their records. */
#include "objects/bare_streams.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Past this many records, one that holds nothing is taken from its slot for another. */
    MANY_RECORDS = 256
};

/* Everything down to find_or_add holds the manager's lock. */

static spin_lock *lock_of(bare_stream *bare)
{
    return &stream_storage(&bare->stream)->lock;
}

static void unlink_record(bare_stream *bare)
{
    bare_stream *_Atomic *link = bare_bucket(bare->stream.device, bare->slot);
    while (*link != bare)
        link = &(*link)->next;
    *link = bare->next;
}

/* Makes an unlinked record stand for the stream. */
static void seat(bare_stream *bare, uint64_t client, const gpumem_stream_facts *facts)
{
    spin_acquire(lock_of(bare));
    bare->stream.member.client = client;
    bare->slot = facts->slot;
    bare->serial = facts->serial;
    bare->stream.member.ended_by = 0;
    bare->is_current = stream_storage(&bare->stream)->is_cache = true;
    spin_release(lock_of(bare));
    bare_stream *_Atomic *bucket = bare_bucket(bare->stream.device, facts->slot);
    bare->next = *bucket;
    *bucket = bare;
}

/* A driver gives a destroyed stream's handle to the next while the first's work is still queued. So
 * the newcomer cannot simply take the memory over. */
static void retire(bare_stream *bare)
{
    spin_acquire(lock_of(bare));
    bare->is_current = stream_storage(&bare->stream)->is_cache = false;
    spin_release(lock_of(bare));
    bare->stream.member.ended_by = timeline_now(bare->stream.member.device_timeline);
}

/* A stream whose work is over leaves its record to a later one in its slot, with the buffers that
 * are still live. In another slot that would be too bold: the frameworks would not give it those
 * when they are freed. What was freed since the stream ended may have later readers, so that must
 * go. */
static bare_stream *find_ended(gpumem_device *device, uint64_t client, uint64_t slot)
{
    for (bare_stream *each = *bare_bucket(device, slot); each; each = each->next)
        if (each->slot == slot && each->stream.member.client == client &&
            timeline_probe(each->stream.member.device_timeline, each->stream.member.ended_by) &&
            member_empty(&each->stream.member))
            return each;
    return NULL;
}

static bool has_buffers(member *member)
{
    bool any = false;
    for (lane *lane = member->lanes; lane < member->lanes + KIND_COUNT && !any; lane++) {
        spin_acquire(&lane->lock);
        any = lane_has_handles(lane);
        spin_release(&lane->lock);
    }
    return any;
}

/* While the record is not current, nobody can begin to allocate through it. */
static bool vacate(bare_stream *bare)
{
    member *member = &bare->stream.member;
    lane *storage = stream_storage(&bare->stream);
    spin_acquire(&storage->lock);
    bool was_current = atomic_exchange(&bare->is_current, false);
    bool keeps = lane_keeps_memory(storage) && storage->shelves[SHELF_MAIN].free_bytes;
    spin_release(&storage->lock);
    if (!keeps && !atomic_load(&member->timeline.pins) && !has_buffers(member) &&
        member_empty(member) && timeline_forget_queue(&member->timeline))
        return true;
    bare->is_current = was_current;
    return false;
}

static bare_stream *find_vacant(gpumem_device *device)
{
    if (device->bare_count < MANY_RECORDS)
        return NULL;
    for (member *each = device->manager.members; each; each = each->next)
        if (each->device_timeline && vacate((bare_stream *)each))
            return (bare_stream *)each;
    return NULL;
}

static bare_stream *add_record(gpumem_device *device)
{
    bare_stream *added = aligned_alloc(_Alignof(bare_stream), sizeof *added);
    if (!added)
        return NULL;
    memset(added, 0, sizeof *added);
    member *member = &added->stream.member;
    added->stream.device = device;
    member->device_timeline = atomic_load(&device->manager.device_timeline);
    timeline_init_bare(&member->timeline, member->device_timeline);
    member->number = ++device->manager.members_ever;
    manager_list_member(&device->manager, member);
    device->bare_count++;
    return added;
}

/* A stream that captures has no serial, but then it allocates only in an arena. */
static bare_stream *find_or_add(gpumem_device *device, uint64_t client,
                                const gpumem_stream_facts *facts)
{
    bare_stream *found = bare_streams_lock(device, client, facts->slot);
    if (found) {
        found->serial = found->serial ? found->serial : facts->serial;
        spin_release(lock_of(found));
        if (!facts->serial || found->serial == facts->serial)
            return found;
        retire(found);
    }
    if ((found = find_ended(device, client, facts->slot)) || (found = find_vacant(device)))
        unlink_record(found);
    else
        found = add_record(device);
    if (found)
        seat(found, client, facts);
    return found;
}

/* The device timeline would not cover a stream of another device, which the plugin refuses to wrap.
 */
static gpumem_status check_stream(gpumem_device *device, void *native)
{
    const driver *driver = &device->driver;
    void *queue = NULL;
    gpumem_status status = driver->queues.wrap(driver->device, native, &queue);
    if (!status)
        driver->queues.destroy(queue);
    return health_note(&device->manager.health, status);
}

gpumem_status bare_streams_pin(gpumem_device *device, uint64_t client, void *native,
                               const gpumem_stream_facts *facts, gpumem_stream **out)
{
    *out = NULL;
    bare_stream *found = bare_streams_lock(device, client, facts->slot);
    if (found) {
        if (found->serial == facts->serial)
            timeline_pin(stream_timeline(*out = &found->stream));
        spin_release(lock_of(found));
    }
    gpumem_status status = *out ? GPUMEM_OK : check_stream(device, native);
    if (*out || status)
        return status;
    pthread_mutex_lock(&device->manager.lock);
    if ((found = find_or_add(device, client, facts)))
        timeline_pin(stream_timeline(*out = &found->stream));
    pthread_mutex_unlock(&device->manager.lock);
    return found ? GPUMEM_OK : FAIL_NO_HOST_MEMORY("a stream's record");
}

bool bare_streams_hold_device(gpumem_device *device)
{
    bool any = false;
    for (member *each = device->manager.members; each; each = each->next) {
        for (lane *lane = each->lanes; each->device_timeline && lane < each->lanes + KIND_COUNT;
             lane++) {
            spin_acquire(&lane->lock);
            if (lane_has_handles(lane) && !lane->holds_device) {
                any = lane->holds_device = true;
                lane_note_state(lane);
                device_hold(device);
            }
            spin_release(&lane->lock);
        }
    }
    return any;
}
