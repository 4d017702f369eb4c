/* The warm paths, inline so that the public calls pay for no second call. Only api/warm.c includes
 * this. Each gives NULL or false where the slow path has to do the job, and has then changed
 * nothing. */
#ifndef GPUMEM_POOL_WARM_H
#define GPUMEM_POOL_WARM_H

#include "pool/internal.h"

#include <gpumem/buffer.h>

#include <string.h>

/* Whether a request of that size may take the warm path on the stream. Where a capture may have
 * begun, finding that out is the warm path's one call to the driver. */
static inline bool warm_may_serve(gpumem_stream *stream, uint64_t size)
{
    return size - 1 < LARGEST_EXTENT &&
           (!atomic_load_explicit(&((stream_state *)stream)->may_capture, memory_order_relaxed) ||
            timeline_is_running(stream->timeline));
}

static inline void warm_attend(lane *lane)
{
    if (UNLIKELY(lane_is(lane, NEEDS_ATTENDING)))
        timeline_attend(owner_of(lane)->timeline);
}

ALWAYS_INLINE range *warm_take_in(lane *lane, uint64_t size)
{
    if (UNLIKELY(!lane_try_lock(lane)))
        return NULL;
    range *taken = lane_take_warm(lane, size);
    lane_unlock(lane);
    if (LIKELY(taken))
        warm_attend(lane);
    return taken;
}

ALWAYS_INLINE range *warm_take(gpumem_stream *stream, uint64_t size)
{
    return warm_may_serve(stream, size) ? warm_take_in(((stream_state *)stream)->storage, size)
                                        : NULL;
}

ALWAYS_INLINE range *warm_take_from_pool(gpumem_pool *pool, gpumem_stream *stream, uint64_t size)
{
    lane *lane = pool->facts.device == stream->device && warm_may_serve(stream, size)
                     ? stream_find_lane(stream, pool, FOR_BUFFERS)
                     : NULL;
    return LIKELY(lane) ? warm_take_in(lane, size) : NULL;
}

/* Releases a handle whose last reference is gone. */
ALWAYS_INLINE bool warm_put(range *buffer)
{
    lane *lane = buffer->lane;
    warm_attend(lane);
    if (UNLIKELY(buffer->state != RANGE_LIVE || !lane_try_lock(lane)))
        return false;
    bool done = LIKELY(lane_put_warm(lane, buffer)) ||
                (buffer->extras ? lane_put_resource(lane, buffer) : lane_put_uniform(lane, buffer));
    lane_unlock(lane);
    return done;
}

/* Whether giving out the buffer's address needs no check and no note. */
static inline bool warm_has_plain_address(const range *buffer)
{
    return buffer->state == RANGE_LIVE && !lane_is(buffer->lane, SLOW_DEFERS | LACKS_ADDRESSES);
}

static inline range *warm_uniform(gpumem_stream *stream, const void *source, uint64_t size)
{
    gpumem_pool *pool = stream->device->manager->kinds[GPUMEM_KIND_UNIFORM].first;
    lane *lane = stream_find_lane(stream, pool, FOR_BUFFERS);
    if (!lane || !pool->facts.limits->is_coherent || !warm_may_serve(stream, size) ||
        !lane_lock_unless_inherited(lane))
        return NULL;
    lane_drain_if_due(lane);
    range *taken = lane_take_warm(lane, size);
    lane_unlock(lane);
    if (!taken)
        return NULL;
    const block *block = block_of(&pool->ledger, taken);
    char *host = (char *)block->host + (taken->address - block->native.address);
    memcpy(host, source, (size_t)size);
    /* The next lock would otherwise wait for the next uniform's lines to arrive. */
    for (uint64_t line = 0; line < least(size, PREFETCHED_BYTES); line += CACHE_LINE)
        __builtin_prefetch(host + PREFETCHED_BYTES + line, 1);
    return taken;
}

/* ---- By address. These two take a lane that is locked, or NULL, and unlock it. ---- */

/* On a backend without addresses the table never has room, so this always gives NULL. */
ALWAYS_INLINE range *warm_malloc_in(lane *lane, uint64_t size)
{
    if (UNLIKELY(!lane))
        return NULL;
    range *taken = address_table_has_room(lane_addresses(lane)) ? lane_take_warm(lane, size) : NULL;
    if (LIKELY(taken))
        address_table_add(lane_addresses(lane), taken);
    lane_unlock(lane);
    if (LIKELY(taken))
        warm_attend(lane);
    return taken;
}

/* True if the lane had the address. The caller then releases `left`, unless that is NULL. An arena
 * must record the free as a use, since another reference may outlast the capture. */
ALWAYS_INLINE bool warm_free_in(lane *lane, void *pointer, range **left)
{
    if (UNLIKELY(!lane))
        return false;
    range *root = lane_is(lane, SLOW_IN_ARENA)
                      ? NULL
                      : address_table_take(lane_addresses(lane), (uintptr_t)pointer);
    bool done = root && atomic_load_explicit(&root->references, memory_order_acquire) == 1 &&
                lane_put_warm(lane, root);
    lane_unlock(lane);
    *left = done ? NULL : root;
    return root;
}

static inline lane *warm_lock_storage(gpumem_stream *stream)
{
    lane *storage = ((stream_state *)stream)->storage;
    return lane_lock_unless_inherited(storage) ? storage : NULL;
}

/* ---- On bare streams ---- */

static inline bare_stream *_Atomic *bare_bucket(manager *manager, uint64_t slot)
{
    return &manager->bare_buckets[slot * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BARE_BUCKET_BITS)];
}

static inline bool bare_stream_is(const bare_stream *bare, uint64_t client, uint64_t slot)
{
    return bare->identity.slot == slot && bare->identity.client == client &&
           bare->identity.is_current;
}

/* The client's current record for a slot, with its storage lane locked. It may miss one that
 * another thread is changing. */
ALWAYS_INLINE bare_stream *bare_lock(gpumem_device *device, uint64_t client, uint64_t slot)
{
    bare_stream *found = *bare_bucket(device->manager, slot);
    while (found && !bare_stream_is(found, client, slot))
        found = found->next;
    if (UNLIKELY(!found || !lane_lock_unless_inherited(found->state.storage)))
        return NULL;
    if (LIKELY(bare_stream_is(found, client, slot)))
        return found;
    lane_unlock(found->state.storage);
    return NULL;
}

/* Asks the plugin about a stream, if the device has had a call on a bare one and is in use. */
static inline bool warm_inspect(gpumem_device *device, void *native, bool is_alive,
                                gpumem_stream_facts *out)
{
    *out = (gpumem_stream_facts){.struct_size = sizeof *out};
    return timelines_device(&device->manager->timelines) && !health_is_lost(device->health) &&
           !device->driver.queues.inspect(device->driver.device, native, is_alive, out);
}

/* A bare stream's storage lane, locked, if the request may take the warm path. */
ALWAYS_INLINE lane *warm_lock_bare(gpumem_device *device, uint64_t client, void *native,
                                   uint64_t size, uint64_t alignment)
{
    gpumem_stream_facts facts;
    if (UNLIKELY(size - 1 >= LARGEST_EXTENT || alignment > device->driver.info.alignment ||
                 (alignment & (alignment - 1)) || !warm_inspect(device, native, true, &facts) ||
                 facts.capture))
        return NULL;
    bare_stream *bare = bare_lock(device, client, facts.slot);
    if (LIKELY(!bare || bare->identity.serial == facts.serial))
        return bare ? bare->state.storage : NULL;
    lane_unlock(bare->state.storage);
    return NULL;
}

static inline range *warm_take_on(gpumem_device *device, const gpumem_alloc_options *options,
                                  void *native, uint64_t size)
{
    lane *lane = options->pool->facts.is_default
                     ? warm_lock_bare(device, options->client, native, size, options->alignment)
                     : NULL;
    range *taken = lane ? lane_take_warm(lane, size) : NULL;
    if (lane)
        lane_unlock(lane);
    return taken;
}

/* A bare stream's storage lane, locked, for a free. A handle is mostly its own slot, which saves
 * asking the plugin. */
ALWAYS_INLINE lane *warm_lock_bare_to_free(gpumem_device *device, void *native)
{
    gpumem_stream_facts facts;
    bare_stream *bare = bare_lock(device, 0, (uintptr_t)native);
    if (!bare && warm_inspect(device, native, false, &facts))
        bare = bare_lock(device, 0, facts.slot);
    if (LIKELY(!bare || bare->identity.serial))
        return bare ? bare->state.storage : NULL;
    lane_unlock(bare->state.storage);
    return NULL;
}

#endif
