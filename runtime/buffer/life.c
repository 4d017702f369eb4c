/* A buffer's life after its allocation: checks, uses by other streams, and its end. */
#include "buffer/backup.h"

#include "base/process.h"

#include <inttypes.h>
#include <stdlib.h>

/* True if the caller has a hold on the device to drop. */
static bool end(gpumem_device *device, range *handle)
{
    if (buffer_may_have_maps_or_marks(handle)) {
        mapping_forget(handle);
        marks_forget(handle);
    }
    if (LIKELY(!device->checker && !buffer_end_calls_driver(handle)))
        return buffer_end(handle);
    DELAY_EXIT(handle);
    return buffer_end(device->checker ? checker_note_release(handle) : handle);
}

/* An empty buffer of no stream is either in the checking mode's quarantine, or has a hold of its
 * own on the device. */
static void end_streamless(gpumem_device *device, range *buffer)
{
    KEEP_ERROR();
    if (quarantine_check(buffer, "released again"))
        return;
    free(buffer);
    device_drop(device);
}

void buffer_end_handle(range *buffer)
{
    gpumem_device *device = buffer_device(buffer);
    if (health_is_inherited(device->health))
        return;
    if (!buffer_timeline(buffer)) {
        end_streamless(device, buffer);
        return;
    }
    /* A slice shares its root's lane, so it is never the last handle there. */
    if (buffer->state == RANGE_SLICE) {
        range *root = buffer_root(buffer);
        end(device, buffer);
        if (!buffer_drop_reference(root))
            return;
        buffer = root;
    }
    if (UNLIKELY(device->recorder))
        recorder_note_release(buffer);
    /* The device may close with the buffer, so it is held for what follows. */
    gpumem_pool *asleep = pool_is_asleep(buffer_pool(buffer)) ? buffer_pool(buffer) : NULL;
    if (UNLIKELY(asleep))
        device_hold(device);
    if (end(device, buffer))
        device_drop(device);
    if (LIKELY(!asleep))
        return;
    backup_prune(asleep, false);
    device_drop(device);
}

void buffer_release(range *buffer)
{
    if (!buffer || !buffer_drop_reference(buffer))
        return;
    if (buffer_timeline(buffer))
        timeline_attend(buffer_timeline(buffer));
    buffer_end_handle(buffer);
}

bool buffer_has_address(const range *buffer)
{
    return (buffer_device(buffer)->driver.info.capabilities & GPUMEM_DEVICE_ADDRESSES) &&
           !facts_of(buffer_pool(buffer))->limits->holds_resources &&
           (buffer->state == RANGE_LIVE || buffer->state == RANGE_EMPTY ||
            buffer_block(buffer)->native.address);
}

gpumem_status buffer_fail_range(uint64_t buffer_size, uint64_t offset, uint64_t size,
                                const char *what)
{
    return FAIL(GPUMEM_ERROR_OUT_OF_BOUNDS,
                "%s, %" PRIu64 " bytes at offset %" PRIu64 ", does not fit a buffer of %" PRIu64
                " bytes",
                what, size, offset, buffer_size);
}

gpumem_status buffer_check_range(const range *buffer, uint64_t offset, uint64_t size,
                                 const char *what)
{
    gpumem_status status = buffer_check_alive(buffer);
    if (status || (offset <= buffer->size && size <= buffer->size - offset))
        return status;
    return buffer_fail_range(buffer->size, offset, size, what);
}

gpumem_status buffer_check_device(const range *buffer, const gpumem_stream *stream)
{
    const gpumem_device *own = buffer_device(buffer);
    if (own != stream->device)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT,
                    "the buffer is on %s:%u but the stream is on another device, %s:%u",
                    own->driver.info.backend, own->driver.info.index,
                    stream->device->driver.info.backend, stream->device->driver.info.index);
    gpumem_status status = buffer_check_alive(buffer);
    return status ? status : health_check(own->health);
}

gpumem_status buffer_check_resident(const range *buffer, uint64_t offset, uint64_t size)
{
    block_role role = buffer_block(buffer)->role;
    gpumem_status status =
        role_is_counted(role) ? pool_await_awake(buffer_pool(buffer)) : GPUMEM_OK;
    return status || role != BLOCK_GROWING ? status : buffer_check_committed(buffer, offset, size);
}

gpumem_status buffer_add_submissions(range *root, gpumem_stream *stream)
{
    return LIKELY(!stream->submissions) ? GPUMEM_OK
                                        : buffer_add_use(root, stream->submissions, false);
}

gpumem_status buffer_use(range *buffer, gpumem_stream *stream, bool order)
{
    range *root = buffer_root(buffer);
    if ((stream->timeline == buffer_timeline(root) && !timeline_is_frozen(stream->timeline)) ||
        root->state == RANGE_EMPTY)
        return GPUMEM_OK;
    gpumem_status status = buffer_add_submissions(root, stream);
    if (!status)
        status = buffer_add_use(root, stream->timeline, order);
    if (!status && UNLIKELY(stream->device->recorder) && stream->device == buffer_device(root))
        recorder_note_use(root, stream);
    return status;
}

gpumem_status buffer_use_on_device(range *buffer)
{
    timeline *everything = NULL;
    gpumem_status status = device_timeline(buffer_device(buffer), &everything);
    return status || buffer->state == RANGE_EMPTY
               ? status
               : buffer_add_use(buffer_root(buffer), everything, false);
}

gpumem_status buffer_use_anywhere(range *buffer)
{
    gpumem_status status = buffer_use_on_device(buffer);
    if (status || buffer->state == RANGE_EMPTY)
        return status;
    range *root = buffer_root(buffer);
    return buffer_keep_until(root, buffer_pin_capture_end(root));
}
