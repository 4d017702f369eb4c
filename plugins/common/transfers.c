/* A queue's copies and fills. */
#include "queue.h"
#include "sources.h"

/* Some drivers copy rows with a kernel, and a launch is limited to this height. */
#define MAX_ROWS UINT64_C(65535)

/* The largest writes that are copied so that they need not wait for the stream. The runtime brings
 * larger ones here only if the stream is idle, or if it has no staging memory. */
#define MOST_COPIED (UINT64_C(64) << 10)

static gpumem_status copy_bytes(struct gpu_queue *queue, uint64_t to, uint64_t from, uint64_t size,
                                bool synchronize)
{
    const struct gpu_driver *driver = queue->device->driver;
    void *stream = gpu_queue_stream(queue);
    struct gpu_scope scope = gpu_enter(queue->device);
    if (gpu_ok(&scope))
        scope.result = driver->copy(stream, to, from, size);
    if (gpu_ok(&scope) && synchronize)
        scope.result = driver->synchronize_stream(stream);
    return gpu_leave(&scope);
}

gpumem_status gpu_queue_copy(void *state, const gpumem_block *to, uint64_t to_offset,
                             const gpumem_block *from, uint64_t from_offset, uint64_t size)
{
    return copy_bytes(state, to->address + to_offset, from->address + from_offset, size, false);
}

gpumem_status gpu_queue_read(void *state, void *destination, const gpumem_block *block,
                             uint64_t offset, uint64_t size)
{
    return copy_bytes(state, (uintptr_t)destination, block->address + offset, size, true);
}

gpumem_status gpu_queue_write(void *state, const gpumem_block *block, uint64_t offset,
                              const void *source, uint64_t size)
{
    struct gpu_queue *queue = state;
    const struct gpu_device *device = queue->device;
    struct gpu_location location = {.memory = GPU_PAGEABLE};
    uint64_t to = block->address + offset;

    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->locate((uintptr_t)source, &location);
    bool is_done = gpu_ok(&scope) && location.memory != GPU_DEVICE_MEMORY && size <= MOST_COPIED &&
                   gpu_sources_write(&scope, queue, to, source, size);
    gpumem_status status = gpu_leave(&scope);
    if (status != GPUMEM_OK || is_done)
        return status;
    return copy_bytes(queue, to, (uintptr_t)source, size, true);
}

int gpu_queue_reaches(void *device, const void *memory, uint64_t size)
{
    struct gpu_location first = {.memory = GPU_PAGEABLE};
    struct gpu_location last = first;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = scope.device->driver->locate((uintptr_t)memory, &first);
    if (gpu_ok(&scope) && first.memory == GPU_PAGE_LOCKED)
        scope.result = scope.device->driver->locate((uintptr_t)memory + size - 1, &last);
    gpu_leave_with_warning(&scope);
    return first.memory == GPU_DEVICE_MEMORY ? -1 : last.memory == GPU_PAGE_LOCKED;
}

gpumem_status gpu_queue_fill(void *state, const gpumem_block *block, uint64_t offset, uint8_t byte,
                             uint64_t size)
{
    struct gpu_queue *queue = state;
    struct gpu_scope scope = gpu_enter(queue->device);
    if (gpu_ok(&scope))
        scope.result = queue->device->driver->fill(gpu_queue_stream(queue), block->address + offset,
                                                   byte, size);
    return gpu_leave(&scope);
}

static bool takes_pitch(const struct gpu_device *device, uint64_t pitch, uint64_t width)
{
    return pitch >= width && pitch <= device->max_pitch;
}

static struct gpu_result copy_band(const struct gpu_device *device, void *stream,
                                   const struct gpu_rows *rows)
{
    const struct gpu_driver *driver = device->driver;
    if (takes_pitch(device, rows->to_pitch, rows->width) &&
        takes_pitch(device, rows->from_pitch, rows->width)) {
        /* Within a device the driver may refuse a pitch that it did not choose itself. */
        struct gpu_result result = driver->copy_rows(stream, rows);
        if (result.code == 0 || driver->classify(result.code) != GPUMEM_ERROR_INVALID_ARGUMENT)
            return result;
    }
    struct gpu_result result = {0};
    for (uint64_t row = 0; result.code == 0 && row < rows->height; row++)
        result = driver->copy(stream, rows->to + row * rows->to_pitch,
                              rows->from + row * rows->from_pitch, rows->width);
    return result;
}

gpumem_status gpu_queue_copy_2d(void *state, const gpumem_copy_2d *copy)
{
    struct gpu_queue *queue = state;
    if (copy->to_pitch == copy->width && copy->from_pitch == copy->width)
        return gpu_queue_copy(queue, copy->to, copy->to_offset, copy->from, copy->from_offset,
                              copy->width * copy->height);

    struct gpu_scope scope = gpu_enter(queue->device);
    for (uint64_t row = 0; gpu_ok(&scope) && row < copy->height; row += MAX_ROWS) {
        struct gpu_rows band = {
            .to = copy->to->address + copy->to_offset + row * copy->to_pitch,
            .to_pitch = copy->to_pitch,
            .from = copy->from->address + copy->from_offset + row * copy->from_pitch,
            .from_pitch = copy->from_pitch,
            .width = copy->width,
            .height = copy->height - row < MAX_ROWS ? copy->height - row : MAX_ROWS,
        };
        scope.result = copy_band(queue->device, gpu_queue_stream(queue), &band);
    }
    return gpu_leave(&scope);
}
