/* Writes, reads, copies and fills. */
#include "base/error.h"
#include "objects/buffer.h"

#include <gpumem/transfer.h>

static gpumem_status check(gpumem_stream *stream, range *buffer, uint64_t offset, uint64_t size,
                           const char *what)
{
    if (!stream || !buffer)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "%s has NULL for its %s", what,
                    stream ? "buffer" : "stream");
    gpumem_status status = buffer_check_device(buffer, stream);
    return status ? status : buffer_check_range(buffer, offset, size, what);
}

gpumem_status gpumem_write(gpumem_stream *stream, gpumem_buffer *buffer, uint64_t offset,
                           const void *source, uint64_t size)
{
    gpumem_status status = check(stream, buffer, offset, size, "the write");
    if (status || !size)
        return status;
    if (!source)
        return FAIL_NULL("source");
    if ((status = buffer_use(buffer, stream, true)))
        return status;
    timeline *timeline = stream_timeline(stream);
    return health_note(timeline->health,
                       timeline->queues->write(timeline->queue, &buffer_block(buffer)->native,
                                               buffer_offset(buffer) + offset, source, size));
}

gpumem_status gpumem_read(gpumem_stream *stream, void *destination, gpumem_buffer *buffer,
                          uint64_t offset, uint64_t size)
{
    gpumem_status status = check(stream, buffer, offset, size, "the read");
    if (status || !size)
        return status;
    if (!destination)
        return FAIL_NULL("destination");
    if ((status = buffer_use(buffer, stream, true)))
        return status;
    timeline *timeline = stream_timeline(stream);
    return health_note(timeline->health,
                       timeline->queues->read(timeline->queue, destination,
                                              &buffer_block(buffer)->native,
                                              buffer_offset(buffer) + offset, size));
}

/* Imports can name the same memory as other buffers, which only their addresses show. */
static bool overlap(const range *to, uint64_t to_offset, const range *from, uint64_t from_offset,
                    uint64_t size)
{
    uint64_t one = to->address + to_offset;
    uint64_t other = from->address + from_offset;
    bool comparable = to->lane->has_addresses || buffer_block(to) == buffer_block(from) ||
                      (buffer_block(to)->native.handle &&
                       buffer_block(to)->native.handle == buffer_block(from)->native.handle);
    return comparable && most(one, other) - least(one, other) < size;
}

gpumem_status gpumem_copy(gpumem_stream *stream, gpumem_buffer *to, uint64_t to_offset,
                          gpumem_buffer *from, uint64_t from_offset, uint64_t size)
{
    gpumem_status status = check(stream, to, to_offset, size, "the copy's destination");
    if (status || (status = check(stream, from, from_offset, size, "the copy's source")) || !size)
        return status;
    if (overlap(to, to_offset, from, from_offset, size))
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT,
                    "the copy's source and destination overlap; go through another buffer");
    if ((status = buffer_use(to, stream, true)) || (status = buffer_use(from, stream, true)))
        return status;
    timeline *timeline = stream_timeline(stream);
    return health_note(timeline->health,
                       timeline->queues->copy(timeline->queue, &buffer_block(to)->native,
                                              buffer_offset(to) + to_offset,
                                              &buffer_block(from)->native,
                                              buffer_offset(from) + from_offset, size));
}

gpumem_status gpumem_fill(gpumem_stream *stream, gpumem_buffer *buffer, uint64_t offset,
                          uint8_t byte, uint64_t size)
{
    gpumem_status status = check(stream, buffer, offset, size, "the fill");
    if (status || !size || (status = buffer_use(buffer, stream, true)))
        return status;
    timeline *timeline = stream_timeline(stream);
    return health_note(timeline->health,
                       timeline->queues->fill(timeline->queue, &buffer_block(buffer)->native,
                                              buffer_offset(buffer) + offset, byte, size));
}
