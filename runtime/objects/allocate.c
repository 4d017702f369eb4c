/* Allocating and importing buffers. */
#include "objects/allocate.h"

#include "base/bytes_text.h"
#include "base/error.h"
#include "base/sized.h"
#include "checking/census.h"
#include "checking/guards.h"
#include "objects/arena.h"
#include "objects/graphs.h"
#include "objects/mapping.h"
#include "pool/foreign.h"
#include "pool/miss.h"
#include "recording/recorder.h"
#include "report/explain.h"

#include <gpumem/stream.h>
#include <gpumem/transfer.h>

#include <inttypes.h>

enum {
    KNOWN_FLAGS = GPUMEM_ALLOC_ZEROED | GPUMEM_ALLOC_PERSISTENT | GPUMEM_ALLOC_DEDICATED,
    MOST_CALLBACK_ATTEMPTS = 1024
};

static _Thread_local bool in_oom_callback;

bool allocate_wants_retry(lane *lane, uint64_t size, uint32_t attempt)
{
    gpumem_device *device = device_of(lane);
    pthread_mutex_lock(&device->manager.lock);
    gpumem_oom_callback callback = device->oom_callback;
    void *context = device->oom_context;
    pthread_mutex_unlock(&device->manager.lock);
    if (!callback || in_oom_callback || foreign_callbacks_are_postponed() ||
        attempt > MOST_CALLBACK_ATTEMPTS)
        return false;

    saved_error cause;
    error_save(&cause);
    in_oom_callback = true;
    bool retry = callback(context, lane->pool->kind, size, attempt);
    in_oom_callback = false;
    error_restore(&cause);
    return retry;
}

static gpumem_status serve(lane *lane, const request *request, range **out)
{
    gpumem_status status = GPUMEM_OK;
    if (!request->dedicated && !lane_is_over_budget(lane))
        status = lane_take(lane, request, WARM_LOOKS, out);
    if (!status && !*out) {
        uint32_t attempt = 0;
        graphs_collect(device_of(lane), (trim_reach){TRIM_NO_CACHE, 0});
        do
            status = miss_serve(lane, request, out);
        while (is_lack_of_room(status) && (graphs_collect(device_of(lane), TRIM_FULLY) ||
                                           allocate_wants_retry(lane, request->size, ++attempt)));
    }
    if (status) {
        explain_failed_allocation(lane->pool, request->size, status);
        log_message(device_of(lane)->log, GPUMEM_LOG_INFO, "%s", gpumem_last_error());
        return status;
    }
    peak_settle(lane);
    if (UNLIKELY(device_of(lane)->recorder))
        recorder_note_allocation(*out, request->tag);
    return GPUMEM_OK;
}

gpumem_status allocate_check_size(const pool *pool, uint64_t size, bool dedicated)
{
    uint64_t largest = dedicated ? pool->largest_block : pool->largest_allocation;
    if (size <= largest)
        return GPUMEM_OK;
    const gpumem_device_info *info = &pool->manager->driver->info;
    return FAIL(GPUMEM_ERROR_TOO_BIG,
                "cannot allocate %" PRIu64
                " bytes (%s) of %s on %s:%u: its largest %sallocation is "
                "%" PRIu64 " bytes (%s)",
                size, BYTES(size), gpumem_kind_name(pool->kind), info->backend, info->index,
                dedicated ? "dedicated " : "", largest, BYTES(largest));
}

gpumem_status allocate_finish(gpumem_buffer **buffer, gpumem_status status)
{
    if (!status) {
        buffer_count_work_as_tenant(*buffer);
        return GPUMEM_OK;
    }
    gpumem_buffer_release(*buffer);
    *buffer = NULL;
    return status;
}

static gpumem_status serve_checked(lane *lane, request *request, range **out)
{
    guards_plan(lane, request);
    gpumem_status status = serve(lane, request, out);
    if (status)
        return status;
    if (!(status = census_add(*out)))
        status = guards_set(*out, request);
    return allocate_finish(out, status);
}

/* All that an arena holds lives equally long, so there nothing is persistent. */
gpumem_status allocate_in(member *held, uint64_t size, const gpumem_alloc_options *options,
                          range **out)
{
    lane *lane = &held->lanes[options->kind];
    if (!size)
        return lane_make_handle(lane, RANGE_EMPTY, 0, out);
    request request = {.size = size,
                       .extent = round_up(size, lane->alignment),
                       .alignment = most(options->alignment, lane->alignment),
                       .persistent = (options->flags & GPUMEM_ALLOC_PERSISTENT) && lane->splits &&
                                     !held->origin,
                       .dedicated = options->flags & GPUMEM_ALLOC_DEDICATED,
                       .tag = options->tag && *options->tag ? options->tag : NULL};
    return device_of(lane)->checker ? serve_checked(lane, &request, out)
                                    : serve(lane, &request, out);
}

gpumem_status allocate_check(gpumem_device *device, uint64_t size,
                             const gpumem_alloc_options *options)
{
    gpumem_status status = health_check(&device->manager.health);
    return status ? status
                  : allocate_check_size(&device->manager.pools[options->kind], size,
                                        options->flags & GPUMEM_ALLOC_DEDICATED);
}

/* The member that the stream allocates from, until arena_drop. */
static gpumem_status hold_member(gpumem_stream *stream, gpumem_arena *arena, member **out)
{
    timeline *own = stream_timeline(stream);
    if (arena)
        return arena_hold_annex(arena, stream, out);
    if (timeline_is_frozen(own) || stream_is_running(stream)) {
        *out = arena_hold(stream);
        return GPUMEM_OK;
    }
    gpumem_status status = health_check(own->health);
    return status ? status : graphs_hold_annex(stream, gpumem_stream_native(stream), out);
}

gpumem_status allocate(gpumem_stream *stream, uint64_t size, const gpumem_alloc_options *options,
                       gpumem_buffer **out)
{
    *out = NULL;
    member *held = &stream->member;
    gpumem_status status = allocate_check(stream->device, size, options);
    if (status || (size && (status = hold_member(stream, options->arena, &held))))
        return status;
    status = allocate_in(held, size, options, out);
    arena_drop(held);
    timeline_attend(stream_timeline(stream));
    if (status || !size || !(options->flags & GPUMEM_ALLOC_ZEROED))
        return status;
    return allocate_finish(out, options->kind == GPUMEM_KIND_STORAGE
                                    ? gpumem_fill(stream, *out, 0, 0, size)
                                    : mapping_store(*out, NULL));
}

__attribute__((noinline)) static gpumem_status allocate_plainly(gpumem_stream *stream,
                                                                uint64_t size, gpumem_buffer **out)
{
    if (out)
        *out = NULL;
    if (!stream || !out)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "gpumem_alloc: %s is NULL",
                    stream ? "out" : "stream");
    return allocate(stream, size, &(gpumem_alloc_options){0}, out);
}

gpumem_status gpumem_alloc(gpumem_stream *stream, uint64_t size, gpumem_buffer **out)
{
    if (LIKELY(stream && out && size - 1 < LARGEST_EXTENT && stream_is_running(stream))) {
        lane *lane = stream_storage(stream);
        if (LIKELY(spin_try_acquire(&lane->lock))) {
            range *taken = lane_take_warm(lane, size);
            spin_release(&lane->lock);
            if (LIKELY(taken)) {
                *out = taken;
                timeline_attend(stream_timeline(stream));
                return GPUMEM_OK;
            }
        }
    }
    return allocate_plainly(stream, size, out);
}

gpumem_status allocate_read_options(const gpumem_alloc_options *theirs, gpumem_alloc_options *ours)
{
    gpumem_status status =
        sized_read(ours, sizeof *ours, theirs, SIZE_THROUGH(gpumem_alloc_options, tag),
                   "gpumem_alloc_options");
    if (status)
        return status;
    if ((unsigned)ours->kind >= KIND_COUNT)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "%d is not a gpumem_kind", (int)ours->kind);
    if (ours->flags & ~(uint32_t)KNOWN_FLAGS)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "gpumem %s has no allocation flag 0x%x",
                    gpumem_version(), ours->flags & ~(uint32_t)KNOWN_FLAGS);
    if (ours->alignment &&
        (!is_power_of_two(ours->alignment) || ours->alignment > LARGEST_ALIGNMENT))
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT,
                    "an alignment must be a power of two of at most 1 GiB, and %" PRIu64 " is not",
                    ours->alignment);
    return GPUMEM_OK;
}

gpumem_status gpumem_alloc_with(gpumem_stream *stream, uint64_t size,
                                const gpumem_alloc_options *options, gpumem_buffer **out)
{
    if (out)
        *out = NULL;
    if (!stream || !out)
        return FAIL_NULL(stream ? "out" : "stream");
    gpumem_alloc_options checked;
    gpumem_status status = allocate_read_options(options, &checked);
    return status ? status : allocate(stream, size, &checked, out);
}

gpumem_status gpumem_buffer_import(gpumem_stream *stream, uint64_t handle, uint64_t offset,
                                   uint64_t size, void (*release)(void *), void *context,
                                   gpumem_buffer **out)
{
    if (out)
        *out = NULL;
    if (!stream || !out)
        return FAIL_NULL(stream ? "out" : "stream");
    lane *lane = stream_storage(stream);
    if (!lane->pool->controller->import)
        return FAIL(GPUMEM_ERROR_UNSUPPORTED, "the %s backend cannot import memory",
                    stream->device->driver.info.backend);
    if (offset > LARGEST_EXTENT || size > LARGEST_EXTENT)
        return FAIL(GPUMEM_ERROR_TOO_BIG,
                    "cannot import %" PRIu64 " bytes at offset %" PRIu64 ": each is limited to %s",
                    size, offset, BYTES(LARGEST_EXTENT));
    if (size && !handle)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "cannot import %" PRIu64 " bytes from handle 0",
                    size);
    gpumem_status status = health_check(lane->health);
    if (status)
        return status;
    if (size) {
        timeline_attend(stream_timeline(stream));
        member *held = arena_hold(stream);
        status = foreign_import(&held->lanes[GPUMEM_KIND_STORAGE], handle, offset, size, release,
                                context, out);
        arena_drop(held);
        return status;
    }
    /* No work can touch an empty buffer, so its owner has the memory back at once. */
    status = lane_make_handle(lane, RANGE_EMPTY, 0, out);
    if (!status && release)
        release(context);
    return status;
}
