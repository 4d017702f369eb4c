/* Owning memory through a bare address: leak, adopt, find, malloc and free. */
#include "api/api.h"

#include <inttypes.h>
#include <stdlib.h>

gpumem_status address_check(gpumem_device *device, const char *caller)
{
    if (device->driver.info.capabilities & GPUMEM_DEVICE_ADDRESSES)
        return device_check(device, caller);
    return FAIL(GPUMEM_ERROR_UNSUPPORTED,
                "%s: buffers of the %s backend have no addresses; hold them by their handles",
                caller, device->driver.info.backend);
}

gpumem_status gpumem_buffer_leak(gpumem_buffer *buffer, uint64_t *address)
{
    if (address)
        *address = 0;
    if (!buffer || !address)
        return FAIL_NULL(buffer ? "address" : "buffer");
    gpumem_status status = address_check(buffer_device(buffer), __func__);
    if (status || (status = buffer_check_alive(buffer)))
        return status;
    if (!buffer_has_address(buffer))
        return FAIL(GPUMEM_ERROR_UNSUPPORTED, "cannot leak a resource, or an imported buffer whose "
                                              "address the backend does not know");
    if (!gpumem_buffer_is_unique(buffer))
        return FAIL(
            GPUMEM_ERROR_BAD_STATE,
            "cannot leak a buffer that other references or slices share; release them first");
    range *root = buffer_root(buffer);
    uint64_t start = root->address;
    if (buffer->address != start)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT,
                    "cannot leak a slice that starts %" PRIu64 " bytes into its allocation",
                    buffer->address - start);
    /* The table of addresses gets a reference of its own, and then the caller's goes. */
    buffer_set_exposed(root, true);
    if (root->state != RANGE_EMPTY && (status = address_enter(gpumem_buffer_retain(root)))) {
        buffer_release(root);
        return status;
    }
    buffer_release(buffer);
    *address = start;
    return GPUMEM_OK;
}

/* A handle's release names no stream, so memory that needs one waits for all of them. */
static gpumem_status find_for_handle(gpumem_device *device, uint64_t address, range **out)
{
    gpumem_status status = address_find(device, address, out);
    if (!status && graphs_need_freeing_stream(buffer_root(*out)) &&
        (status = buffer_use_anywhere(*out))) {
        buffer_release(*out);
        *out = NULL;
    }
    return status;
}

gpumem_status gpumem_buffer_adopt(gpumem_device *device, uint64_t address, uint64_t size,
                                  gpumem_buffer **out)
{
    gpumem_status status = CHECK_POINTERS(__func__, device, out);
    if (status || (status = address_check(device, __func__)))
        return status;
    if (!address && !size) {
        if (!(*out = malloc(sizeof **out)))
            return FAIL_NO_HOST_MEMORY("a buffer's record");
        buffer_make_streamless(device_hold(device), *out, 0);
        return GPUMEM_OK;
    }
    range *found = NULL;
    status = graphs_exist(device) ? find_for_handle(device, address, &found) : GPUMEM_OK;
    buffer_release(found);
    if (status && status != GPUMEM_ERROR_NOT_FOUND)
        return status;
    uint64_t allocated = 0;
    status = address_adopt(device, address, size, out, &allocated);
    return status == GPUMEM_ERROR_OUT_OF_BOUNDS
               ? buffer_fail_range(allocated, 0, size, "the size to adopt")
               : status;
}

gpumem_status gpumem_buffer_find(gpumem_device *device, uint64_t address, gpumem_buffer **out)
{
    gpumem_status status = CHECK_POINTERS(__func__, device, out);
    if (status || (status = address_check(device, __func__)))
        return status;
    return find_for_handle(device, address, out);
}

gpumem_status address_give(range *buffer, void **out)
{
    void *pointer = (void *)(uintptr_t)buffer->address;
    gpumem_status status = address_enter(buffer);
    if (status)
        buffer_release(buffer);
    else
        *out = pointer;
    return status;
}

gpumem_status malloc_slowly(gpumem_stream *stream, uint64_t size, void **out)
{
    range *buffer = NULL;
    gpumem_status status = CHECK_POINTERS("gpumem_malloc", stream, out);
    if (status || (status = address_check(stream->device, "gpumem_malloc")) || !size ||
        (status = alloc_slowly(stream, size, &buffer)))
        return status;
    return address_give(buffer, out);
}

static gpumem_status free_again(gpumem_stream *stream, void *pointer)
{
    gpumem_status status =
        captured_free_again(stream->device, (uintptr_t)pointer, stream->timeline);
    return status == GPUMEM_ERROR_NOT_FOUND ? checker_find(stream->device, status) : status;
}

/* In a forked child a free succeeds, as a release does. */
gpumem_status free_slowly(gpumem_stream *stream, void *pointer)
{
    if (!pointer || (stream && health_is_inherited(stream->device->health)))
        return GPUMEM_OK;
    if (!stream)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "gpumem_free: stream is NULL");
    range *root = NULL;
    gpumem_status status = address_check(stream->device, "gpumem_free");
    if (!status && UNLIKELY(stream->submissions) &&
        !address_find(stream->device, (uintptr_t)pointer, &root)) {
        status = buffer_add_submissions(root, stream);
        buffer_release(root);
    }
    if (status ||
        (status = address_take(stream->device, (uintptr_t)pointer, stream->timeline, &root)))
        return status == GPUMEM_ERROR_NOT_FOUND ? free_again(stream, pointer) : status;
    if (UNLIKELY(stream->device->recorder))
        recorder_note_use(root, stream);
    buffer_release(root);
    return GPUMEM_OK;
}
