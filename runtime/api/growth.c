/* The public calls for buffers that grow in place. */
#include "api/api.h"
#include "buffer/backup.h"

gpumem_status gpumem_buffer_reserve(gpumem_pool *pool, gpumem_stream *stream, uint64_t size,
                                    gpumem_buffer **out)
{
    gpumem_alloc_options options;
    gpumem_status status = CHECK_POINTERS(__func__, pool, out);
    if (status || (status = CHECK_POINTERS(__func__, stream, out)) ||
        (status = options_read(stream->device,
                               &(gpumem_alloc_options){.struct_size = sizeof options, .pool = pool},
                               &options)))
        return status;
    options.flags = ALLOC_GROWING;
    return allocate(stream, size, &options, out);
}

static gpumem_status check(const range *buffer, uint64_t offset, uint64_t size, const char *what)
{
    gpumem_status status = buffer_check_range(buffer, offset, size, what);
    if (status || (status = health_check(buffer_device(buffer)->health)) ||
        buffer->state == RANGE_EMPTY || buffer_block(buffer)->role == BLOCK_GROWING)
        return status;
    return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT,
                "%s is in a buffer that did not come from gpumem_buffer_reserve", what);
}

static void note_change(range *buffer, uint64_t change)
{
    if (change && buffer_device(buffer)->recorder)
        recorder_note_commitment(buffer_root(buffer), change);
}

gpumem_status gpumem_buffer_commit(gpumem_buffer *buffer, uint64_t offset, uint64_t size)
{
    gpumem_status status =
        buffer ? check(buffer, offset, size, "the range to commit") : FAIL_NULL("buffer");
    if (status || !size)
        return status;
    gpumem_pool *pool = buffer_pool(buffer);
    uint64_t change = 0;
    retries so_far = retries_begin(pool);
    do
        status = buffer_commit(buffer, offset, size, &change);
    while (allocate_should_repeat(pool, size, status, &so_far));
    if (status)
        explain_failed_allocation(pool, size, status);
    else
        note_change(buffer, change);
    return status;
}

/* Marks of failed writes end with the bytes that they are on. */
gpumem_status gpumem_buffer_decommit(gpumem_buffer *buffer, uint64_t offset, uint64_t size)
{
    uint64_t change = 0;
    gpumem_status status =
        buffer ? check(buffer, offset, size, "the range to decommit") : FAIL_NULL("buffer");
    if (status || !size || (status = buffer_decommit(buffer, offset, size, &change)))
        return status;
    note_change(buffer, change);
    backup_prune(buffer_pool(buffer), false);
    KEEP_ERROR();
    (void)marks_set(buffer, offset, size, NULL);
    return GPUMEM_OK;
}
