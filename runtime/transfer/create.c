/* Transfers into a buffer that they allocate. */
#include "base/error.h"
#include "objects/allocate.h"
#include "objects/failures.h"
#include "objects/mapping.h"
#include "transfer/region.h"

#include <gpumem/transfer.h>

#include <string.h>

enum {
    PREFETCHED_BYTES = 1024
};

static gpumem_status check_source(gpumem_stream *stream, const void *source, uint64_t size,
                                  gpumem_buffer **out, const char *caller)
{
    if (out)
        *out = NULL;
    if (stream && out && (source || !size))
        return GPUMEM_OK;
    const char *missing = stream ? "source" : "stream";
    return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "%s: %s is NULL", caller, out ? missing : "out");
}

static gpumem_status allocate_kind(gpumem_stream *stream, gpumem_kind kind, uint64_t size,
                                   gpumem_buffer **out)
{
    return allocate(stream, size, &(gpumem_alloc_options){.kind = kind}, out);
}

gpumem_status gpumem_upload(gpumem_stream *stream, const void *source, uint64_t size,
                            gpumem_buffer **out)
{
    gpumem_status status = check_source(stream, source, size, out, __func__);
    if (status || (status = gpumem_alloc(stream, size, out)))
        return status;
    return allocate_finish(out, gpumem_write(stream, *out, 0, source, size));
}

/* NULL leaves it to the general path. */
static range *uniform_warm(lane *lane, const void *source, uint64_t size)
{
    if ((lane->pool->properties->flags & GPUMEM_MEMORY_NONCOHERENT) ||
        !lane_lock_unless_inherited(lane))
        return NULL;
    const range *oldest = lane->deferred.first;
    if (oldest && timeline_reached(lane->timeline, oldest->tag))
        lane_drain(lane, false);
    range *taken = lane_take_warm(lane, size);
    spin_release(&lane->lock);
    if (!taken)
        return NULL;
    char *host = (char *)buffer_block(taken)->host + buffer_offset(taken);
    memcpy(host, source, (size_t)size);
    /* The next lock would otherwise wait for the next uniform's lines to arrive. */
    for (uint64_t line = 0; line < least(size, PREFETCHED_BYTES); line += CACHE_LINE)
        __builtin_prefetch(host + PREFETCHED_BYTES + line, 1);
    return taken;
}

gpumem_status gpumem_uniform(gpumem_stream *stream, const void *source, uint64_t size,
                             gpumem_buffer **out)
{
    if (LIKELY(stream && source && out && size - 1 < LARGEST_EXTENT) && stream_is_running(stream) &&
        (*out = uniform_warm(&stream->member.lanes[GPUMEM_KIND_UNIFORM], source, size)))
        return GPUMEM_OK;
    gpumem_status status = check_source(stream, source, size, out, __func__);
    if (status || (status = allocate_kind(stream, GPUMEM_KIND_UNIFORM, size, out)) || !size)
        return status;
    return allocate_finish(out, mapping_store(*out, source));
}

static gpumem_status copy_to_new(const region *from, gpumem_kind kind, gpumem_buffer **out)
{
    uint64_t size = region_size(from);
    gpumem_status status = allocate_kind(from->stream, kind, size, out);
    if (status)
        return status;
    return allocate_finish(out,
                           gpumem_copy(from->stream, *out, 0, from->buffer, from->offset, size));
}

gpumem_status gpumem_clone(gpumem_stream *stream, gpumem_buffer *buffer, gpumem_buffer **out)
{
    if (!out)
        return FAIL_NULL("out");
    *out = NULL;
    region from = region_of_bytes(stream, buffer, 0, gpumem_buffer_size(buffer));
    gpumem_status status = region_check(&from, "the clone");
    return status ? status : copy_to_new(&from, gpumem_buffer_kind(buffer), out);
}

gpumem_status gpumem_read_staged(gpumem_stream *stream, gpumem_buffer *buffer, uint64_t offset,
                                 uint64_t size, gpumem_buffer **out)
{
    if (!out)
        return FAIL_NULL("out");
    *out = NULL;
    region from = region_of_bytes(stream, buffer, offset, size);
    gpumem_status status = region_check(&from, "the staged read");
    if (status || (status = failures_check(buffer, offset, from.rows)))
        return status;
    return copy_to_new(&from, GPUMEM_KIND_STAGING, out);
}
