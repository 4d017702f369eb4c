/* The public calls on bare streams. */
#include "base/error.h"
#include "objects/address.h"
#include "objects/allocate.h"
#include "objects/arena.h"
#include "objects/bare_streams.h"
#include "objects/graphs.h"
#include "objects/mapping.h"
#include "pool/details.h"
#include "pool/foreign.h"

#include <gpumem/bare.h>

static inline gpumem_status inspect(gpumem_device *device, void *native, bool is_alive,
                                    gpumem_stream_facts *out)
{
    *out = (gpumem_stream_facts){.struct_size = sizeof *out};
    return device->driver.queues.inspect(device->driver.device, native, is_alive, out);
}

/* Whether the device has had a call on a bare stream, and its driver may be asked about one. */
static inline bool is_warm(gpumem_device *device)
{
    return device && atomic_load(&device->manager.device_timeline) &&
           !health_is_lost(&device->manager.health);
}

/* The stream's storage lane, locked, if the request could be served on the warm path. */
static inline lane *lock_warm(gpumem_device *device, uint64_t client, void *native, uint64_t size,
                              uint64_t alignment)
{
    gpumem_stream_facts facts;
    if (UNLIKELY(!is_warm(device) || size - 1 >= LARGEST_EXTENT ||
                 alignment > device->manager.pools[GPUMEM_KIND_STORAGE].alignment ||
                 (alignment & (alignment - 1)) || inspect(device, native, true, &facts) ||
                 facts.capture))
        return NULL;
    bare_stream *bare = bare_streams_lock(device, client, facts.slot);
    if (UNLIKELY(!bare))
        return NULL;
    if (LIKELY(bare->serial == facts.serial))
        return stream_storage(&bare->stream);
    spin_release(&stream_storage(&bare->stream)->lock);
    return NULL;
}

/* The record of a stream that exists, until the caller unpins its timeline. */
static gpumem_status pin(gpumem_device *device, uint64_t client, void *native,
                         gpumem_stream_facts *facts, gpumem_stream **out)
{
    gpumem_status status = manager_device_timeline(&device->manager, &(timeline *){NULL});
    if (status ||
        (status = health_note(&device->manager.health, inspect(device, native, true, facts))))
        return status;
    return bare_streams_pin(device, client, native, facts, out);
}

/* The host may not have a released buffer before its stream's work is over, and only now is it safe
 * to ask the stream. A buffer that was released since the last time has a tag above that signal. */
static void signal_for_releases(gpumem_stream *stream, void *native, lane *lane)
{
    spin_acquire(&lane->lock);
    uint64_t latest = lane->deferred.last ? lane->deferred.last->tag : 0;
    spin_release(&lane->lock);
    if (latest > atomic_load(&lane->timeline->signalled))
        timeline_signal_bare(lane->timeline, stream->device->driver.device, native);
}

static gpumem_status allocate_on(gpumem_device *device, void *native, uint64_t size,
                                 const gpumem_alloc_options *options, range **out)
{
    gpumem_stream_facts facts;
    gpumem_stream *stream = NULL;
    gpumem_status status = allocate_check(device, size, options);
    if (status || (status = pin(device, options->client, native, &facts, &stream)))
        return status;
    member *held = &stream->member;
    if (options->kind != GPUMEM_KIND_STORAGE && !facts.capture)
        signal_for_releases(stream, native, &held->lanes[options->kind]);
    if (size && options->arena)
        status = arena_hold_annex(options->arena, stream, &held);
    else if (size && facts.capture)
        status = graphs_hold_annex(stream, native, &held);
    if (!status) {
        status = allocate_in(held, size, options, out);
        arena_drop(held);
    }
    timeline_unpin(stream_timeline(stream));
    return status;
}

gpumem_status gpumem_alloc_on(gpumem_device *device, void *native_stream, uint64_t size,
                              const gpumem_alloc_options *options, gpumem_buffer **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return FAIL_NULL(device ? "out" : "device");
    gpumem_alloc_options checked;
    gpumem_status status = allocate_read_options(options, &checked);
    if (status)
        return status;
    bool zeroed = checked.flags & GPUMEM_ALLOC_ZEROED;
    if (checked.kind == GPUMEM_KIND_STORAGE && zeroed)
        return FAIL(GPUMEM_ERROR_UNSUPPORTED,
                    "gpumem queues no work on a bare stream, so it cannot zero storage there");
    lane *lane =
        checked.kind != GPUMEM_KIND_STORAGE || checked.flags || checked.tag || checked.arena
            ? NULL
            : lock_warm(device, checked.client, native_stream, size, checked.alignment);
    if (lane) {
        *out = lane_take_warm(lane, size);
        spin_release(&lane->lock);
    }
    if (!*out)
        status = allocate_on(device, native_stream, size, &checked, out);
    return status || !size || !zeroed ? status : allocate_finish(out, mapping_store(*out, NULL));
}

__attribute__((noinline)) static gpumem_status
malloc_slowly(gpumem_device *device, void *native, uint64_t size, uint64_t alignment, void **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "gpumem_malloc_on: %s is NULL",
                    device ? "out" : "device");
    gpumem_alloc_options options;
    range *buffer = NULL;
    gpumem_status status = address_check(device, "gpumem_malloc_on");
    if (!status)
        status = allocate_read_options(&(gpumem_alloc_options){.alignment = alignment}, &options);
    if (status || !size || (status = allocate_on(device, native, size, &options, &buffer)))
        return status;
    return address_give(buffer, out);
}

gpumem_status gpumem_malloc_on(gpumem_device *device, void *native_stream, uint64_t size,
                               uint64_t alignment, void **out)
{
    lane *lane = LIKELY(out) ? lock_warm(device, 0, native_stream, size, alignment) : NULL;
    if (LIKELY(lane)) {
        void *pointer = address_take_warm(lane, size);
        spin_release(&lane->lock);
        if (LIKELY(pointer)) {
            *out = pointer;
            return GPUMEM_OK;
        }
    }
    return malloc_slowly(device, native_stream, size, alignment, out);
}

/* Holds the lock of the buffer's lane. */
static gpumem_status add_use(range *root, timeline *user)
{
    return details_add_use(root->lane, root, user)
               ? GPUMEM_OK
               : FAIL_NO_HOST_MEMORY("the record of a buffer's use");
}

/* Ends the registry's reference, after a use if `user` is not NULL. Holds the lane's lock, and
 * releases it. */
static gpumem_status end_pointer(range *root, timeline *user)
{
    gpumem_status status = user ? add_use(root, user) : GPUMEM_OK;
    if (!status)
        registry_remove(&root->lane->registry, root);
    spin_release(&root->lane->lock);
    if (!status)
        gpumem_buffer_release(root);
    return status;
}

/* As with cudaFreeAsync, the memory waits for that stream, which has to exist. */
static gpumem_status free_on_other_stream(gpumem_device *device, void *native, void *pointer)
{
    gpumem_stream_facts facts;
    gpumem_stream *stream = NULL;
    range *root = NULL;
    gpumem_status status = pin(device, 0, native, &facts, &stream);
    if (status)
        return status;
    if (!(status = address_lock(device, pointer, &root)))
        status = end_pointer(root, stream_timeline(stream));
    if (!status && !facts.capture)
        timeline_signal_bare(stream_timeline(stream), device->driver.device, native);
    timeline_unpin(stream_timeline(stream));
    return status;
}

/* In a forked child a free succeeds, as a release does, and on a lost device it needs no order. The
 * handle of the allocation's stream may name a later stream by now, or none. */
__attribute__((noinline)) static gpumem_status free_elsewhere(gpumem_device *device, void *native,
                                                              void *pointer)
{
    if (!device)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "gpumem_free_on: device is NULL");
    health *health = &device->manager.health;
    if (health_is_inherited(health))
        return GPUMEM_OK;
    timeline *everything = NULL;
    gpumem_stream_facts facts = {0};
    range *root = NULL;
    gpumem_status status = address_check(device, "gpumem_free_on");
    if (!status && !health_is_lost(health) &&
        !(status = manager_device_timeline(&device->manager, &everything)))
        status = inspect(device, native, false, &facts);
    if (status || (status = address_lock(device, pointer, &root)))
        return status;
    if (!everything)
        return end_pointer(root, NULL);
    const member *home = member_stream(root->lane->member);
    const bare_stream *bare = home->device_timeline ? (const bare_stream *)home : NULL;
    if (bare && bare->slot == facts.slot)
        return end_pointer(root, bare->is_current ? NULL : everything);
    spin_release(&root->lane->lock);
    return free_on_other_stream(device, native, pointer);
}

gpumem_status gpumem_free_on(gpumem_device *device, void *native_stream, void *pointer)
{
    if (!pointer)
        return GPUMEM_OK;
    gpumem_stream_facts facts;
    bare_stream *bare =
        LIKELY(device) ? bare_streams_lock(device, 0, (uintptr_t)native_stream) : NULL;
    if (!bare && is_warm(device) && !inspect(device, native_stream, false, &facts))
        bare = bare_streams_lock(device, 0, facts.slot);
    if (LIKELY(bare && address_free_at_home(stream_storage(&bare->stream), pointer)))
        return GPUMEM_OK;
    return free_elsewhere(device, native_stream, pointer);
}

gpumem_status gpumem_buffer_record_use_anywhere(gpumem_buffer *buffer)
{
    if (!buffer)
        return FAIL_NULL("buffer");
    timeline *everything = NULL;
    gpumem_status status = buffer_check_alive(buffer);
    if (status ||
        (status = manager_device_timeline(&device_of(buffer->lane)->manager, &everything)))
        return status;
    range *root = buffer_root(buffer);
    if (root->state == RANGE_EMPTY)
        return GPUMEM_OK;
    spin_acquire(&root->lane->lock);
    status = add_use(root, everything);
    spin_release(&root->lane->lock);
    return status;
}

/* While a stream is in an arena the timeline must stay where it is, but the host can still wait. */
gpumem_status gpumem_device_sync(gpumem_device *device)
{
    if (!device)
        return FAIL_NULL("device");
    timeline *everything = NULL;
    gpumem_status status = manager_device_timeline(&device->manager, &everything);
    if (status)
        return status;
    status = timeline_wait(everything, timeline_now(everything), GPUMEM_FOREVER);
    if (status == GPUMEM_ERROR_BAD_STATE && !health_is_lost(everything->health))
        status = health_note(everything->health, everything->queues->finish(everything->queue));
    if (!status)
        foreign_collect(&device->manager, COLLECT_READY);
    return status;
}
