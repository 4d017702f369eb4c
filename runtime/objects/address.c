/* Owning memory through a bare address: leak, adopt, find, malloc and free. */
#include "objects/address.h"

#include "base/error.h"
#include "checking/checker.h"
#include "objects/allocate.h"
#include "objects/arena.h"
#include "recording/recorder.h"

#include <inttypes.h>

gpumem_status address_check(gpumem_device *device, const char *caller)
{
    if (device_has_addresses(device))
        return device_check(device, caller);
    return FAIL(GPUMEM_ERROR_UNSUPPORTED,
                "%s: buffers of the %s backend have no addresses; hold them by their handles",
                caller, device->driver.info.backend);
}

/* Passes one reference to the registry. */
static gpumem_status enter(range *root)
{
    lane *lane = root->lane;
    spin_acquire(&lane->lock);
    bool has_room = registry_grow(&lane->registry);
    if (has_room)
        registry_add(&lane->registry, root);
    spin_release(&lane->lock);
    return has_room ? GPUMEM_OK : FAIL_NO_HOST_MEMORY("the table of addresses");
}

gpumem_status gpumem_buffer_leak(gpumem_buffer *buffer, uint64_t *address)
{
    if (address)
        *address = 0;
    if (!buffer || !address)
        return FAIL_NULL(buffer ? "address" : "buffer");
    gpumem_status status = address_check(device_of(buffer->lane), __func__);
    if (status || (status = buffer_check_alive(buffer)))
        return status;
    if (!buffer_has_address(buffer))
        return FAIL(GPUMEM_ERROR_UNSUPPORTED,
                    "cannot leak an imported buffer whose address the backend does not know");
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
    if (root->state == RANGE_EMPTY) {
        gpumem_buffer_release(buffer);
        return GPUMEM_OK;
    }
    range *slice = buffer == root ? NULL : buffer;
    buffer_expose(root);
    if ((status = enter(slice ? gpumem_buffer_retain(root) : root))) {
        gpumem_buffer_release(slice ? root : NULL);
        return status;
    }
    gpumem_buffer_release(slice);
    *address = start;
    return GPUMEM_OK;
}

/* Finds a registered buffer in any lane of the device, and returns with that lane locked. */
static gpumem_status lock_registered(gpumem_device *device, uint64_t address, bool inner,
                                     range **out)
{
    bool searched = true;
    *out = NULL;
    pthread_mutex_lock(&device->manager.lock);
    for (int kind = 0; kind < KIND_COUNT && searched && !*out; kind++) {
        for (lane *lane = pool_first_lane(&device->manager.pools[kind]); lane && searched && !*out;
             lane = pool_next_lane(lane)) {
            spin_acquire(&lane->lock);
            if (inner)
                searched = registry_find_around(&lane->registry, address, out);
            else
                *out = registry_find(&lane->registry, address);
            if (!*out)
                spin_release(&lane->lock);
        }
    }
    pthread_mutex_unlock(&device->manager.lock);
    if (*out)
        return GPUMEM_OK;
    if (!searched)
        return FAIL_NO_HOST_MEMORY("the table of addresses");
    return FAIL(GPUMEM_ERROR_NOT_FOUND,
                "0x%" PRIx64 " is not %s a leaked or malloc'd allocation of %s:%u; it may have "
                "been freed or adopted already",
                address, inner ? "within" : "the start of", device->driver.info.backend,
                device->driver.info.index);
}

static gpumem_status check_lookup(gpumem_device *device, gpumem_buffer **out, const char *caller)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "%s: %s is NULL", caller,
                    device ? "out" : "device");
    return address_check(device, caller);
}

gpumem_status gpumem_buffer_adopt(gpumem_device *device, uint64_t address, uint64_t size,
                                  gpumem_buffer **out)
{
    gpumem_status status = check_lookup(device, out, __func__);
    if (status)
        return status;
    if (!address && !size)
        return buffer_make_homeless(device, out);
    range *root;
    if ((status = lock_registered(device, address, false, &root)))
        return status;

    /* An allocation's size never changes, so a smaller one is a slice of it. */
    lane *lane = root->lane;
    status = buffer_check_range(root, 0, size, "the size to adopt");
    if (!status && size < root->size)
        status = lane_make_slice(lane, root, address, size, out);
    else if (!status)
        *out = root;
    if (!status)
        registry_remove(&lane->registry, root);
    spin_release(&lane->lock);
    return status;
}

gpumem_status gpumem_buffer_find(gpumem_device *device, uint64_t address, gpumem_buffer **out)
{
    gpumem_status status = check_lookup(device, out, __func__);
    if (status || (status = lock_registered(device, address, true, out)))
        return status;
    spin_release(&gpumem_buffer_retain(*out)->lane->lock);
    return GPUMEM_OK;
}

gpumem_status address_give(range *buffer, void **out)
{
    void *pointer = address_pointer(buffer);
    gpumem_status status = enter(buffer);
    if (status)
        gpumem_buffer_release(buffer);
    else
        *out = pointer;
    return status;
}

gpumem_status address_lock(gpumem_device *device, void *pointer, range **out)
{
    gpumem_status status = lock_registered(device, (uintptr_t)pointer, false, out);
    return status == GPUMEM_ERROR_NOT_FOUND ? checker_find(device, status) : status;
}

__attribute__((noinline)) static gpumem_status malloc_slowly(gpumem_stream *stream, uint64_t size,
                                                             void **out)
{
    if (out)
        *out = NULL;
    if (!stream || !out)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "gpumem_malloc: %s is NULL",
                    stream ? "out" : "stream");
    range *buffer = NULL;
    gpumem_status status = address_check(stream->device, "gpumem_malloc");
    if (status || !size || (status = allocate(stream, size, &(gpumem_alloc_options){0}, &buffer)))
        return status;
    return address_give(buffer, out);
}

gpumem_status gpumem_malloc(gpumem_stream *stream, uint64_t size, void **out)
{
    if (LIKELY(stream && out && size - 1 < LARGEST_EXTENT && stream_is_running(stream) &&
               lane_lock_unless_inherited(stream_storage(stream)))) {
        void *pointer = address_take_warm(stream_storage(stream), size);
        spin_release(&stream_storage(stream)->lock);
        if (LIKELY(pointer)) {
            *out = pointer;
            timeline_attend(stream_timeline(stream));
            return GPUMEM_OK;
        }
    }
    return malloc_slowly(stream, size, out);
}

/* In a forked child a free succeeds, as a release does. */
__attribute__((noinline)) static gpumem_status free_elsewhere(gpumem_stream *stream, void *pointer)
{
    if (health_is_inherited(&stream->device->manager.health))
        return GPUMEM_OK;
    gpumem_status status = address_check(stream->device, "gpumem_free");
    if (status)
        return status;
    range *root;
    member *held = arena_hold(stream);
    if (!(status = address_lock(stream->device, pointer, &root))) {
        if (!(status = buffer_add_use(root, held, &(use *){NULL})))
            registry_remove(&root->lane->registry, root);
        spin_release(&root->lane->lock);
    }
    arena_drop(held);
    if (!status && UNLIKELY(stream->device->recorder))
        recorder_note_use(root, stream);
    if (!status)
        gpumem_buffer_release(root);
    return status;
}

gpumem_status gpumem_free(gpumem_stream *stream, void *pointer)
{
    if (!pointer)
        return GPUMEM_OK;
    if (!stream)
        return FAIL_NULL("stream");
    timeline_attend(stream_timeline(stream));
    lane *lane = stream_storage(stream);
    if (!lane_lock_unless_inherited(lane) || LIKELY(address_free_at_home(lane, pointer)))
        return GPUMEM_OK;
    return free_elsewhere(stream, pointer);
}
