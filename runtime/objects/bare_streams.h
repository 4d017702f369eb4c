/* A device's bare streams: native streams that it knows by what the plugin tells of them.
 *
 * Each client has a record for each slot that it allocates on, which is a stream that gpumem
 * signals only within calls on it. Its storage's tags are on the device timeline. Records are never
 * freed while the device is open, so the warm path can search for one without a lock. Instead they
 * are reused. */
#ifndef GPUMEM_OBJECTS_BARE_STREAMS_H
#define GPUMEM_OBJECTS_BARE_STREAMS_H

#include "objects/stream.h"

/* What a record stands for changes under both the manager's lock and its storage lane's. */
typedef struct bare_stream {
    gpumem_stream stream; /* first, because the manager frees it */
    struct bare_stream *_Atomic next;
    _Atomic uint64_t slot;
    uint64_t serial;
    atomic_bool is_current; /* no later stream has been seen in its slot */
} bare_stream;

static inline bare_stream *_Atomic *bare_bucket(gpumem_device *device, uint64_t slot)
{
    return &device->bare_streams[slot * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BARE_BUCKET_BITS)];
}

static inline bool bare_stream_is(const bare_stream *bare, uint64_t client, uint64_t slot)
{
    return bare->slot == slot && bare->stream.member.client == client && bare->is_current;
}

/* The client's current record for a slot, with its storage lane locked. It may miss one that
 * another thread is changing. */
static inline bare_stream *bare_streams_lock(gpumem_device *device, uint64_t client, uint64_t slot)
{
    bare_stream *found = *bare_bucket(device, slot);
    while (found && !bare_stream_is(found, client, slot))
        found = found->next;
    if (UNLIKELY(!found || !lane_lock_unless_inherited(stream_storage(&found->stream))))
        return NULL;
    if (LIKELY(bare_stream_is(found, client, slot)))
        return found;
    spin_release(&stream_storage(&found->stream)->lock);
    return NULL;
}

/* The record of a live stream, made if need be. It goes on standing for that stream until the
 * caller unpins its timeline. Holds no lock. */
gpumem_status bare_streams_pin(gpumem_device *device, uint64_t client, void *native,
                               const gpumem_stream_facts *facts, gpumem_stream **out);

/* Has each of their lanes that has buffers hold the device until it has none. False if none
 * began to. Holds the manager's lock. */
bool bare_streams_hold_device(gpumem_device *device);

#endif
