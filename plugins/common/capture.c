/* A queue's part in graph capture. */
#include "queue.h"

/* If the driver cannot tell, the call that follows will fail and say why. */
__attribute__((noinline)) int gpu_is_capturing(const struct gpu_device *device, void *stream)
{
    bool capturing = false;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->is_capturing(stream, &capturing);
    int answer = scope.result.code == GPU_CAPTURE_IMPLICIT ? -1 : gpu_ok(&scope) && capturing;
    if (answer < 0)
        scope.result.code = 0;
    gpu_leave_with_warning(&scope);
    return answer;
}

int gpu_queue_is_capturing(void *state)
{
    const struct gpu_queue *queue = state;
    if (gpu_is_seen_running(queue->device, queue->stream))
        return 0;
    return gpu_is_capturing(queue->device, gpu_queue_peek(queue));
}

gpumem_status gpu_queue_watch_graph(void *state, void *native, void (*gone)(void *), void *context)
{
    const struct gpu_device *device = state;
    void *graph = NULL;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->find_capture(native, &(uint64_t){0}, &graph);
    if (gpu_ok(&scope) && graph)
        scope.result = device->driver->watch_graph(graph, gone, context);
    bool unavailable = scope.result.code == GPU_UNAVAILABLE;
    scope.result.code = unavailable ? 0 : scope.result.code;
    gpumem_status status = gpu_leave(&scope);
    if (status != GPUMEM_OK || (graph && !unavailable))
        return status;
    return device->services->fail(
        GPUMEM_ERROR_BAD_STATE, "%s",
        unavailable
            ? "the stream is capturing a graph, and this driver cannot tell when a graph is "
              "gone; allocate from an arena, as after gpumem_arena_enter"
            : "the stream's capture has failed; end it before allocating");
}

int gpu_queue_is_global(void *state)
{
    struct gpu_queue *queue = state;
    return gpu_queue_peek(queue) == queue->device->driver->legacy_stream;
}

/* A capture refuses to wait for an event from outside it. */
gpumem_status gpu_queue_join(void *state, void *other_state)
{
    struct gpu_queue *queue = state;
    struct gpu_queue *other = other_state;
    const struct gpu_driver *driver = queue->device->driver;
    bool on_host = gpu_queue_is_capturing(queue) > 0 && gpu_queue_is_capturing(other) <= 0;

    struct gpu_scope scope = gpu_enter(queue->device);
    if (gpu_ok(&scope) && !other->joint)
        scope.result = driver->create_event(&other->joint);
    if (gpu_ok(&scope))
        scope.result = driver->record_event(other->joint, gpu_queue_stream(other));
    if (gpu_ok(&scope))
        scope.result = on_host ? driver->synchronize_event(other->joint)
                               : driver->wait_event(gpu_queue_stream(queue), other->joint);
    return gpu_leave(&scope);
}

void gpu_queue_drop_joint(struct gpu_queue *queue)
{
    if (!queue->joint)
        return;
    struct gpu_scope scope = gpu_enter(queue->device);
    if (gpu_ok(&scope))
        scope.result = queue->device->driver->destroy_event(queue->joint);
    gpu_leave_with_warning(&scope);
}
