/* Allocating a buffer off the warm path: choosing its lane, and what happens when there is
 * no room. */
#include "buffer/buffer.h"

#include "base/bytes_text.h"

#include <inttypes.h>

enum {
    MOST_CALLBACK_ATTEMPTS = 1024
};

static _Thread_local bool in_oom_callback;

void allocate_set_callback(gpumem_device *device, gpumem_oom_callback callback, void *context)
{
    HOLD_MUTEX(&device->buffers->callback_lock);
    device->buffers->oom_callback = callback;
    device->buffers->oom_context = context;
}

bool allocate_wants_retry(gpumem_pool *pool, uint64_t size, uint32_t attempt)
{
    buffer_state *state = facts_of(pool)->device->buffers;
    pthread_mutex_lock(&state->callback_lock);
    gpumem_oom_callback callback = state->oom_callback;
    void *context = state->oom_context;
    pthread_mutex_unlock(&state->callback_lock);
    if (!callback || in_oom_callback || callbacks_are_postponed() ||
        attempt > MOST_CALLBACK_ATTEMPTS)
        return false;

    KEEP_ERROR();
    in_oom_callback = true;
    bool retry = callback(context, facts_of(pool)->limits->kind, size, attempt);
    in_oom_callback = false;
    return retry;
}

/* Other threads may go on ending graphs for ever, and none of those need make room. */
static bool is_patient(retries *so_far)
{
    if (!so_far->contested++)
        so_far->deadline_ns = clock_ns() + GRAPH_CONTEST_NS;
    return so_far->contested <= LEAST_GRAPH_TRIES || clock_ns() < so_far->deadline_ns;
}

/* Another thread may have collected the graphs that this one waited for. */
bool allocate_may_retry(gpumem_pool *pool, uint64_t size, retries *so_far)
{
    gpumem_device *device = facts_of(pool)->device;
    bool may_fit = (graphs_collect(device, TRIM_FULLY) ||
                    graphs_have_changed(device, so_far->graph_changes)) &&
                   is_patient(so_far);
    so_far->graph_changes = graphs_count_changes(device);
    if (may_fit)
        return true;
    /* The callback may destroy a graph, which takes one more try to collect. */
    so_far->contested = (uint32_t)least(so_far->contested, LEAST_GRAPH_TRIES - 1);
    return allocate_wants_retry(pool, size, ++so_far->attempts);
}

/* A pool that is in use again by now was only being compacted, or has woken. */
bool allocate_should_repeat(gpumem_pool *pool, uint64_t size, gpumem_status status, retries *so_far)
{
    if (status == GPUMEM_ERROR_BAD_STATE)
        return !pool_await_awake(pool) && ++so_far->attempts < MOST_CALLBACK_ATTEMPTS;
    return is_lack_of_room(status) && allocate_may_retry(pool, size, so_far);
}

gpumem_status allocate_check_sharing(gpumem_pool *pool)
{
    const driver *driver = &facts_of(pool)->device->driver;
    gpumem_status status = pool_check_paging(pool, false, "be shared");
    return status || driver->paging.export_page
               ? status
               : FAIL(GPUMEM_ERROR_UNSUPPORTED, "the %s backend cannot share memory",
                      driver->info.backend);
}

static block_role own_block_for(uint32_t flags)
{
    return flags & ALLOC_GROWING            ? BLOCK_GROWING
           : flags & GPUMEM_ALLOC_SHAREABLE ? BLOCK_SHAREABLE
           : flags & GPUMEM_ALLOC_DEDICATED ? BLOCK_DEDICATED
                                            : BLOCK_PLAIN;
}

gpumem_status allocate_check(gpumem_pool *pool, uint64_t size, uint32_t flags)
{
    const pool_facts *facts = facts_of(pool);
    block_role own = own_block_for(flags);
    bool dedicated = own == BLOCK_DEDICATED;
    uint64_t range = round_down(least(facts->limits->largest_range, LARGEST_EXTENT), SMALLEST_PAGE);
    uint64_t largest = own == BLOCK_GROWING     ? range
                       : own == BLOCK_SHAREABLE ? least(range, facts->limits->capacity)
                                                : pool_largest(pool, dedicated);
    gpumem_status status = own == BLOCK_GROWING ? pool_check_paging(pool, false, "grow in place")
                           : own == BLOCK_SHAREABLE ? allocate_check_sharing(pool)
                                                    : health_check(facts->device->health);
    if (status || size <= largest)
        return status;
    const gpumem_device_info *info = &facts->device->driver.info;
    return FAIL(GPUMEM_ERROR_TOO_BIG,
                "cannot allocate %" PRIu64
                " bytes (%s) of %s on %s:%u: its largest %sallocation is "
                "%" PRIu64 " bytes (%s)",
                size, BYTES(size), gpumem_kind_name(facts->limits->kind), info->backend,
                info->index, dedicated ? "dedicated " : "", largest, BYTES(largest));
}

gpumem_status allocate_finish(range **buffer, gpumem_status status)
{
    if (!status) {
        buffer_count_work_as_tenant(*buffer);
        return GPUMEM_OK;
    }
    buffer_release(*buffer);
    *buffer = NULL;
    return status;
}

static gpumem_status serve(gpumem_stream *stream, gpumem_pool *pool, lane *lane,
                           const request *request, range **out)
{
    gpumem_status status = GPUMEM_OK;
    retries so_far = retries_begin(pool);
    do {
        if ((status = pool_take(lane, request, out)) || *out)
            continue;
        graphs_collect(stream->device, TRIM_SPARINGLY);
        status = pool_refill(stream, lane, request, out);
        if (request->has_alternative && status == GPUMEM_ERROR_OUT_OF_MEMORY)
            return status;
    } while (allocate_should_repeat(pool, request->size, status, &so_far));
    if (!status)
        return GPUMEM_OK;
    explain_failed_allocation(pool, request->size, status);
    log_message(stream->device->log, GPUMEM_LOG_INFO, "%s", gpumem_last_error());
    return status;
}

typedef struct zeroing {
    const gpumem_block *pages;
    gpumem_stream *stream;
    bool is_queued;
} zeroing;

static gpumem_status queue_zeros(void *context)
{
    zeroing *job = context;
    gpumem_device *device = job->stream->device;
    job->is_queued = true;
    return health_note(device->health,
                       device->driver.queues.fill(timeline_queue(job->stream->timeline), job->pages,
                                                  0, 0, job->pages->size));
}

/* A receiver sees whole pages, so all of them are zeroed. Where the buffer's stream is bare or
 * captures, the host does that on a stream of gpumem's own. */
static gpumem_status zero_pages(gpumem_stream *stream, range *shareable)
{
    KEEP_AWAKE(awake, buffer_pool(shareable), true);
    if (!awake)
        return FAIL_ASLEEP();
    zeroing job = {&buffer_block(shareable)->native, stream, false};
    gpumem_status status = timeline_queue_outside_capture(stream->timeline, queue_zeros, &job);
    if (job.is_queued || (status = stream_create(stream->device, NULL, &job.stream)))
        return status;
    timeline *own = job.stream->timeline;
    if (!(status = queue_zeros(&job)))
        status = timeline_wait(own, timeline_now(own), GPUMEM_FOREVER);
    KEEP_ERROR();
    if (status)
        (void)timeline_finish(own);
    stream_close(job.stream);
    device_drop(stream->device);
    return status;
}

/* The request has its size, and what a resource needs. In an exclusive heap every buffer has a
 * block to itself, so none needs keeping apart. */
static gpumem_status complete_and_serve(gpumem_stream *stream, gpumem_arena *arena, request request,
                                        const gpumem_alloc_options *options, range **out)
{
    const pool_facts *facts = facts_of(options->pool);
    bool persistent = (options->flags & GPUMEM_ALLOC_PERSISTENT) && facts->heap != HEAP_EXCLUSIVE;
    lane *lane = NULL;
    gpumem_status status =
        stream_lane(stream, arena, options->pool, persistent ? FOR_PERSISTENT : FOR_BUFFERS, &lane);
    if (status || !request.size)
        return status ? status : buffer_make_empty(lane, out);
    request.extent = options->flags & ALLOC_GROWING
                         ? 0
                         : round_up(most(request.size, request.extent), facts->limits->alignment);
    request.own_block = own_block_for(options->flags);
    request.alignment = most(request.alignment, options->alignment);
    /* A resource lies at the start of its own block, which has no address to align. */
    if (request.alignment < facts->limits->alignment || (request.resource && request.own_block))
        request.alignment = facts->limits->alignment;
    request.tag = options->tag && *options->tag ? options->tag : NULL;
    gpumem_device *device = stream->device;
    bool guarded = device->checker && checker_plan(options->pool, arena, &request);
    if ((status = serve(stream, options->pool, lane, &request, out)))
        return status;
    if (UNLIKELY(device->recorder))
        recorder_note_allocation(*out, stream, request.tag);
    if (device->checker)
        status = allocate_finish(out, checker_note_allocation(*out, &request, guarded));
    return status || request.own_block != BLOCK_SHAREABLE
               ? status
               : allocate_finish(out, zero_pages(stream, *out));
}

gpumem_status allocate_in(gpumem_stream *stream, gpumem_arena *arena, uint64_t size,
                          const gpumem_alloc_options *options, range **out)
{
    return complete_and_serve(stream, arena, (request){.size = size}, options, out);
}

gpumem_status allocate_at(gpumem_arena *arena, uint64_t address, uint64_t size, range **out)
{
    gpumem_device *device = arena_device(arena);
    uint64_t alignment = device->driver.info.alignment;
    request request = {.size = size,
                       .extent = round_up(size, alignment),
                       .alignment = alignment,
                       .address = address,
                       .is_composite = device->checker};
    gpumem_status status = arena_take_at(arena, &request, out);
    if (!status && UNLIKELY(device->recorder))
        recorder_note_allocation(*out, NULL, NULL);
    return status || !device->checker
               ? status
               : allocate_finish(out, checker_note_allocation(*out, &request, false));
}

/* The arena that the stream's allocations go to now, held; or NULL. */
static gpumem_status hold_arena(gpumem_stream *stream, gpumem_arena *asked, gpumem_arena **out)
{
    *out = asked ? arena_hold(asked) : arena_hold_entered(stream);
    if (*out || stream_is_running(stream))
        return GPUMEM_OK;
    gpumem_status status = health_check(stream->device->health);
    return status ? status : graphs_hold_arena(stream->device, stream_expose(stream), NULL, out);
}

static gpumem_status check_and_serve(gpumem_stream *stream, request request,
                                     const gpumem_alloc_options *options, range **out)
{
    *out = NULL;
    gpumem_arena *arena = NULL;
    gpumem_status status =
        allocate_check(options->pool, most(request.size, request.extent), options->flags);
    if (status || (request.size && (status = hold_arena(stream, options->arena, &arena))))
        return status;
    status = complete_and_serve(stream, arena, request, options, out);
    arena_drop(arena);
    timeline_attend(stream->timeline);
    return status;
}

gpumem_status allocate(gpumem_stream *stream, uint64_t size, const gpumem_alloc_options *options,
                       range **out)
{
    return check_and_serve(stream, (request){.size = size}, options, out);
}

gpumem_status allocate_for_resource(gpumem_stream *stream, const gpumem_resource *resource,
                                    bool has_alternative, const gpumem_alloc_options *options,
                                    range **out)
{
    request request = {.size = resource->size,
                       .extent = resource->extent,
                       .alignment = resource->alignment,
                       .resource = resource,
                       .has_alternative = has_alternative};
    return check_and_serve(stream, request, options, out);
}

gpumem_status allocate_lane_for_import(gpumem_stream *stream, gpumem_arena **arena, lane **out)
{
    timeline_attend(stream->timeline);
    *arena = arena_hold_entered(stream);
    return stream_lane(stream, *arena, pool_default(stream->device, GPUMEM_KIND_STORAGE),
                       FOR_BUFFERS, out);
}
