/* The public calls on bare streams, off their warm paths. */
#include "api/api.h"

/* `may_cache` is whether the stream's later graphs may have the memory without a wait for the whole
 * device, if it is allocated in a capture. */
static gpumem_status allocate_on(gpumem_device *device, void *native, uint64_t size,
                                 const gpumem_alloc_options *options, bool may_cache, range **out)
{
    bool visible = options->kind != GPUMEM_KIND_STORAGE;
    bool zeroed = options->flags & GPUMEM_ALLOC_ZEROED;
    if (zeroed && !visible)
        return FAIL(GPUMEM_ERROR_UNSUPPORTED,
                    "gpumem queues no work on a bare stream, so it cannot zero storage there");
    gpumem_stream_facts facts;
    gpumem_stream *stream = NULL;
    gpumem_status status = allocate_check(options->pool, size, options->flags);
    if (status ||
        (status = bare_begin_use(device, options->client, native, false, &facts, &stream)))
        return status;
    if (visible && !facts.capture)
        bare_signal_releases(stream, options->pool, native);
    gpumem_arena *arena = size && options->arena ? arena_hold(options->arena) : NULL;
    bool is_pooled_storage =
        !visible && !(options->flags & (GPUMEM_ALLOC_DEDICATED | GPUMEM_ALLOC_SHAREABLE));
    if (size && !arena && facts.capture) {
        status = graphs_hold_arena(device, native, is_pooled_storage ? stream : NULL, &arena);
        if (!status && is_pooled_storage && !may_cache)
            graphs_withhold(arena);
    }
    if (!status)
        status = allocate_in(stream, arena, size, options, out);
    arena_drop(arena);
    bare_end_use(stream);
    return status || !size || !zeroed ? status : allocate_finish(out, mapping_store(*out, NULL));
}

/* A handle's release cannot ask the stream about its work, and a later graph may run on any stream.
 * Only a library's own cache, which a client number stands for, ignores that. */
gpumem_status alloc_on_slowly(gpumem_device *device, void *native, uint64_t size,
                              const gpumem_alloc_options *options, range **out)
{
    return allocate_on(device, native, size, options, options->client, out);
}

gpumem_status malloc_on_slowly(gpumem_device *device, void *native, uint64_t size,
                               uint64_t alignment, void **out)
{
    gpumem_alloc_options options;
    range *buffer = NULL;
    gpumem_status status = CHECK_POINTERS("gpumem_malloc_on", device, out);
    if (status || (status = address_check(device, "gpumem_malloc_on")) ||
        (status =
             options_read(device, &(gpumem_alloc_options){.alignment = alignment}, &options)) ||
        !size || (status = allocate_on(device, native, size, &options, true, &buffer)))
        return status;
    return address_give(buffer, out);
}

/* As with cudaFreeAsync, the memory waits for that stream, which has to exist. */
static gpumem_status free_on_live_stream(gpumem_device *device, void *native, uint64_t address)
{
    gpumem_stream_facts facts;
    gpumem_stream *stream = NULL;
    range *root = NULL;
    gpumem_status status = bare_begin_use(device, 0, native, false, &facts, &stream);
    if (status)
        return status;
    status = facts.capture ? address_take_in_capture(stream, native, facts.capture, address, &root)
                           : address_take(device, address, stream->timeline, &root);
    if (status == GPUMEM_ERROR_NOT_FOUND)
        status = facts.capture ? graphs_free_again_in(device, address, facts.capture)
                               : graphs_free_again(device, address, stream->timeline);
    if (!status) {
        gpumem_kind kind = root ? gpumem_buffer_kind(root) : GPUMEM_KIND_STORAGE;
        buffer_release(root);
        if (!facts.capture)
            bare_signal_uses(stream, kind, native);
    }
    bare_end_use(stream);
    return status;
}

/* On a lost device a free needs no order. */
static gpumem_status free_by_address(gpumem_device *device, void *native, uint64_t address)
{
    gpumem_stream_facts facts = {.struct_size = sizeof facts};
    range *root = NULL;
    gpumem_status status = GPUMEM_OK;
    if (health_is_lost(device->health))
        status = address_take(device, address, NULL, &root);
    else if (!(status = device_timeline(device, &(timeline *){NULL})) &&
             !(status =
                   device->driver.queues.inspect(device->driver.device, native, false, &facts)))
        status = address_take_in_slot(device, address, facts.slot, &root);
    if (status == GPUMEM_ERROR_NOT_FOUND)
        status = graphs_free_again(device, address, NULL);
    if (status || !root)
        return status ? status : free_on_live_stream(device, native, address);
    buffer_release(root);
    return GPUMEM_OK;
}

/* In a forked child a free succeeds, as a release does. */
gpumem_status free_on_slowly(gpumem_device *device, void *native, void *pointer)
{
    if (!pointer || (device && health_is_inherited(device->health)))
        return GPUMEM_OK;
    if (!device)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "gpumem_free_on: device is NULL");
    gpumem_status status = address_check(device, "gpumem_free_on");
    if (!status)
        status = free_by_address(device, native, (uintptr_t)pointer);
    return status == GPUMEM_ERROR_NOT_FOUND ? checker_find(device, status) : status;
}

gpumem_status gpumem_device_end_stream(gpumem_device *device, void *native_stream)
{
    return device ? bare_end_stream(device, native_stream) : FAIL_NULL("device");
}

/* A wait for the device says nothing of work that is only captured. While a stream is in an arena
 * there is no such wait, and the graph needs no record for this. */
static gpumem_status use_in_graph(range *root, void *native, gpumem_stream *stream,
                                  uint64_t capture)
{
    gpumem_device *device = buffer_device(root);
    gpumem_arena *arena = NULL;
    gpumem_status status =
        device_is_frozen(device) ? GPUMEM_OK : graphs_hold_arena(device, native, stream, &arena);
    arena_drop(arena);
    /* A driver that cannot tell of a graph's end captures only within arenas. */
    if (status == GPUMEM_ERROR_BAD_STATE)
        return buffer_keep_until(root, buffer_pin_capture_end(root));
    return status ? status : buffer_keep_until(root, graphs_pin_end(device, capture));
}

/* The stream may be gone by the buffer's release, so each call signals for the earlier ones. */
gpumem_status gpumem_buffer_record_use_on(gpumem_buffer *buffer, void *native_stream)
{
    gpumem_stream_facts facts;
    gpumem_stream *stream = NULL;
    gpumem_status status = buffer ? buffer_check_alive(buffer) : FAIL_NULL("buffer");
    if (status ||
        (status = bare_begin_use(buffer_device(buffer), 0, native_stream, true, &facts, &stream)))
        return status;
    if (!stream || facts.capture || gpumem_buffer_kind(buffer) != GPUMEM_KIND_STORAGE) {
        status = buffer_use_on_device(buffer);
        if (!status && facts.capture && buffer->state != RANGE_EMPTY)
            status = use_in_graph(buffer_root(buffer), native_stream, stream, facts.capture);
    } else {
        bare_signal_uses(stream, GPUMEM_KIND_STORAGE, native_stream);
        status = buffer_use(buffer, stream, false);
    }
    bare_end_use(stream);
    return status;
}

gpumem_status gpumem_buffer_record_use_anywhere(gpumem_buffer *buffer)
{
    gpumem_status status = buffer ? buffer_check_alive(buffer) : FAIL_NULL("buffer");
    return status ? status : buffer_use_anywhere(buffer);
}

/* While a stream is in an arena the timeline must stay where it is, but the host can still wait. */
gpumem_status gpumem_device_sync(gpumem_device *device)
{
    timeline *everything = NULL;
    gpumem_status status = device ? device_timeline(device, &everything) : FAIL_NULL("device");
    if (status)
        return status;
    status = timeline_wait(everything, timeline_now(everything), GPUMEM_FOREVER);
    if (status == GPUMEM_ERROR_BAD_STATE && !health_is_lost(device->health))
        status =
            health_note(device->health, device->driver.queues.finish(timeline_queue(everything)));
    if (!status)
        unpooled_collect(device, COLLECT_READY);
    return status;
}
