/* Making queues over new and existing streams, and telling streams apart. */
#include "queue.h"

#include "gates.h"
#include "peers.h"

#include <stdlib.h>

/* Thread identifiers come round again, and a new thread's stream is not the dead one's. */
uint64_t gpu_thread_serial(void)
{
    static _Atomic uint64_t last;
    static _Thread_local uint64_t serial;
    if (serial == 0)
        serial = atomic_fetch_add(&last, 1) + 1;
    return serial;
}

static bool is_foreign(const struct gpu_queue *queue)
{
    return queue->thread != 0 && queue->thread != gpu_thread_serial();
}

/* No handle names another thread's default stream. Work on the legacy stream runs behind that
 * stream's earlier work and ahead of its later work, which is all that a queue promises. */
void *gpu_queue_peek(const struct gpu_queue *queue)
{
    return is_foreign(queue) ? queue->device->driver->legacy_stream : queue->stream;
}

void *gpu_queue_stream(struct gpu_queue *queue)
{
    if (is_foreign(queue))
        atomic_store(&queue->detoured, true);
    return gpu_queue_peek(queue);
}

/* A query orders nothing, so neither of those two streams answers for the other. The legacy one is
 * not asked as well, since that would invalidate a blocking stream's capture. */
struct gpu_result gpu_queue_query(struct gpu_queue *queue, bool *idle)
{
    *idle = false;
    if (queue->covers_device || is_foreign(queue) || atomic_load(&queue->detoured))
        return (struct gpu_result){0};
    return queue->device->driver->query_stream(queue->stream, idle);
}

/* Another GPU's streams may use this one's memory, and no fence covers those. */
struct gpu_result gpu_queue_record(struct gpu_queue *queue, void *event)
{
    const struct gpu_device *device = queue->device;
    if (!queue->covers_device)
        return device->driver->record_event(event, gpu_queue_stream(queue));
    if (!device->driver->record_device || gpu_peers_are_in_use(device))
        return (struct gpu_result){GPU_UNAVAILABLE, NULL};
    return device->driver->record_device(device, event);
}

static struct gpu_queue *new_queue(const struct gpu_device *device)
{
    struct gpu_queue *queue = calloc(1, sizeof *queue);
    if (queue) {
        queue->device = device;
        gpu_timeline_init(&queue->timeline);
    }
    return queue;
}

static gpumem_status no_memory(const struct gpu_device *device)
{
    return device->services->fail(GPUMEM_ERROR_OUT_OF_MEMORY, "no host memory for a queue");
}

static void drop_stream(struct gpu_queue *queue)
{
    if (!queue->owns_stream)
        return;
    queue->owns_stream = false;
    struct gpu_scope scope = gpu_enter(queue->device);
    if (gpu_ok(&scope))
        scope.result = queue->device->driver->destroy_stream(queue->stream);
    gpu_leave_with_warning(&scope);
}

static void queue_retire(void *state)
{
    struct gpu_queue *queue = state;
    if (queue->device->driver->destroys_busy_streams)
        drop_stream(queue);
}

static gpumem_status queue_finish(void *state)
{
    struct gpu_queue *queue = state;
    struct gpu_scope scope = gpu_enter(queue->device);
    if (gpu_ok(&scope))
        scope.result = queue->covers_device
                           ? gpu_wait_for_device(queue->device)
                           : queue->device->driver->synchronize_stream(gpu_queue_stream(queue));
    return gpu_leave(&scope);
}

static void queue_destroy(void *state)
{
    struct gpu_queue *queue = state;
    drop_stream(queue);
    gpu_queue_drop_joint(queue);
    gpu_queue_drop_gate(queue);
    gpu_timeline_destroy(&queue->timeline, queue->device);
    free(queue);
}

static gpumem_status queue_create(void *state, void **out)
{
    const struct gpu_device *device = state;
    struct gpu_queue *queue = new_queue(device);
    if (!queue)
        return no_memory(device);

    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->create_stream(&queue->stream);
    gpumem_status status = gpu_leave(&scope);
    if (status != GPUMEM_OK) {
        queue_destroy(queue);
        return status;
    }
    queue->owns_stream = true;
    *out = queue;
    return GPUMEM_OK;
}

static gpumem_status queue_create_for_device(void *state, void **out)
{
    struct gpu_queue *queue = *out = new_queue(state);
    if (!queue)
        return no_memory(state);
    queue->covers_device = true;
    return GPUMEM_OK;
}

static gpumem_status check_owner(const struct gpu_device *device, void *native)
{
    if ((uintptr_t)native <= PER_THREAD_HANDLE || !device->driver->owns_stream)
        return GPUMEM_OK;
    bool owns = false;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->owns_stream(device, native, &owns);
    gpumem_status status = gpu_leave(&scope);
    if (status == GPUMEM_OK && !owns)
        return device->services->fail(GPUMEM_ERROR_INVALID_ARGUMENT,
                                      "stream %p belongs to another context or device: gpumem uses "
                                      "device %d here",
                                      native, device->ordinal);
    return status;
}

static gpumem_status queue_wrap(void *state, void *native, void **out)
{
    const struct gpu_device *device = state;
    gpumem_status status = check_owner(device, native);
    if (status != GPUMEM_OK)
        return status;
    struct gpu_queue *queue = new_queue(device);
    if (!queue)
        return no_memory(device);
    queue->stream = (uintptr_t)native <= LEGACY_HANDLE ? device->driver->legacy_stream : native;
    queue->thread = (uintptr_t)native == PER_THREAD_HANDLE ? gpu_thread_serial() : 0;
    *out = queue;
    return GPUMEM_OK;
}

/* Default streams get odd keys, which no pointer to a stream is. */
static gpumem_status queue_identify(void *state, void *native, uint64_t *key)
{
    uintptr_t handle = (uintptr_t)native;
    (void)state;
    if (handle <= LEGACY_HANDLE)
        *key = 1;
    else if (handle == PER_THREAD_HANDLE)
        *key = 2 * gpu_thread_serial() + 1;
    else
        *key = handle;
    return GPUMEM_OK;
}

/* Has the default stream of the device's context and that of the thread's part of it each wait for
 * the other. An event of either context can be recorded and waited for in the other. */
static struct gpu_result tie_default_streams(const struct gpu_device *device)
{
    const struct gpu_driver *driver = device->driver;
    void *legacy = driver->legacy_stream;
    void *event = NULL;
    struct gpu_result result = driver->create_event(&event);
    if (result.code != 0)
        return result;
    result = driver->record_event(event, legacy);
    if (result.code == 0) {
        struct gpu_scope scope = gpu_enter(device);
        if (gpu_ok(&scope))
            scope.result = driver->wait_event(legacy, event);
        if (gpu_ok(&scope))
            scope.result = driver->record_event(event, legacy);
        result = scope.result;
        scope.result.code = 0;
        gpu_leave_with_warning(&scope);
    }
    if (result.code == 0)
        result = driver->wait_event(legacy, event);
    gpu_warn(device, driver->destroy_event(event));
    return result;
}

/* This cannot report a failure, so then the host waits, which orders the two as well. */
static void queue_attend(void *state)
{
    struct gpu_queue *queue = state;
    const struct gpu_device *device = queue->device;
    if (!device->driver->current_part || !device->driver->current_part(device))
        return;
    atomic_store(&queue->detoured, true);
    if (tie_default_streams(device).code == 0)
        return;
    gpu_warn(device, device->driver->synchronize_stream(device->driver->legacy_stream));
    (void)queue_finish(queue);
}

static void *queue_native(void *state)
{
    return gpu_queue_stream(state);
}

/* clang-format off */
#define SHARED_ENTRIES \
    .struct_size = sizeof(gpumem_queues), \
    .create = queue_create, \
    .destroy = queue_destroy, \
    .signal = gpu_queue_signal, \
    .poll = gpu_queue_poll, \
    .wait = gpu_queue_wait, \
    .wait_queue = gpu_queue_wait_queue, \
    .copy = gpu_queue_copy, \
    .fill = gpu_queue_fill, \
    .copy_2d = gpu_queue_copy_2d, \
    .native = queue_native, \
    .wrap = queue_wrap, \
    .identify = queue_identify, \
    .retire = queue_retire, \
    .reaches = gpu_queue_reaches, \
    .is_capturing = gpu_queue_is_capturing, \
    .is_global = gpu_queue_is_global, \
    .join = gpu_queue_join, \
    .finish = queue_finish, \
    .create_device_queue = queue_create_for_device, \
    .inspect = gpu_queue_inspect, \
    .watch_graph = gpu_queue_watch_graph, \
    .attend = queue_attend, \
    .wait_gate = gpu_queue_wait_gate, \
    .open_gate = gpu_queue_open_gate
/* clang-format on */

const gpumem_queues gpu_queues = {SHARED_ENTRIES, .write = gpu_queue_write, .read = gpu_queue_read};
const gpumem_queues gpu_staged_queues = {SHARED_ENTRIES};
