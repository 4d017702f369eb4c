/* Streams that have no queue: telling them apart, and waiting for all of them. */
#include "queue.h"

/* The driver's call that waits for the device would spoil any capture. Freeing memory waits as
 * well, which the frameworks rely on, and spoils none. Host memory can be had when the device is
 * full. */
struct gpu_result gpu_wait_for_device(const struct gpu_device *device)
{
    void *pointer = NULL;
    struct gpu_result result = device->driver->allocate_host(1, &pointer);
    return result.code != 0 ? result : device->driver->free_host(pointer);
}

/* A capture that has failed may have no number, and must not pass for none. */
static gpumem_status read_capture(const struct gpu_device *device, void *native, uint64_t *out)
{
    void *graph = NULL;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->find_capture(native, out, &graph);
    *out = graph ? *out + 1 : UINT64_MAX;
    return gpu_leave(&scope);
}

/* Where destroying a stream waits for its work, a later one may as well be taken for it. */
static gpumem_status read_serial(const struct gpu_device *device, void *native, uint64_t *out)
{
    *out = 1;
    if (!device->driver->destroys_busy_streams)
        return GPUMEM_OK;
    struct gpu_result result = device->driver->stream_serial(native, out);
    if (result.code == 0)
        return GPUMEM_OK;
    if (result.code != GPU_UNAVAILABLE)
        return gpu_check(device->services, device->driver, result);
    return device->services->fail(GPUMEM_ERROR_UNSUPPORTED,
                                  "this driver has no %s, so it cannot tell a stream from one that "
                                  "was destroyed; upgrade it, or use gpumem_stream_wrap",
                                  result.call);
}

/* A slot is the address of something that lives as long as the stream does. */
__attribute__((noinline)) static gpumem_status
inspect(const struct gpu_device *device, void *native, int is_alive, gpumem_stream_facts *out)
{
    static _Thread_local char this_thread;
    uintptr_t handle = (uintptr_t)native;
    if (handle <= LEGACY_HANDLE) {
        void *part = device->driver->current_part ? device->driver->current_part(device) : NULL;
        out->slot = part ? (uintptr_t)part : (uintptr_t)device;
        out->serial = 1;
        return part && is_alive ? read_serial(device, native, &out->serial) : GPUMEM_OK;
    }
    out->slot = handle == PER_THREAD_HANDLE ? (uintptr_t)&this_thread : handle;
    if (!is_alive)
        return GPUMEM_OK;
    if (gpu_is_capturing(device, native) > 0)
        return read_capture(device, native, &out->capture);
    if (handle != PER_THREAD_HANDLE)
        return read_serial(device, native, &out->serial);
    out->serial = gpu_thread_serial();
    return GPUMEM_OK;
}

gpumem_status gpu_queue_inspect(void *state, void *native, int is_alive, gpumem_stream_facts *out)
{
    const struct gpu_device *device = state;
    out->slot = (uintptr_t)native;
    return is_alive && gpu_is_seen_running(device, native) &&
                   device->driver->stream_serial(native, &out->serial).code == 0
               ? GPUMEM_OK
               : inspect(device, native, is_alive, out);
}
