/* Streams and fences. */
#include "objects/stream.h"

#include "base/error.h"
#include "objects/counted.h"
#include "objects/process.h"
#include "pool/foreign.h"
#include "recording/recorder.h"

#include <gpumem/stream.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* From here on the application can begin a capture without gpumem's knowing. The default stream
 * cannot capture. */
static void expose(gpumem_stream *stream)
{
    timeline *own = stream_timeline(stream);
    if (own->queues->is_capturing && !own->needs_attending &&
        !atomic_load_explicit(&stream->may_capture, memory_order_relaxed))
        atomic_store(&stream->may_capture, true);
}

/* Takes the queue over, or destroys it. Holds the manager's lock. */
static gpumem_status add_stream(gpumem_device *device, void *queue, const uint64_t *key, bool owned,
                                gpumem_stream **out)
{
    manager_sweep(&device->manager);
    gpumem_stream *stream = aligned_alloc(_Alignof(gpumem_stream), sizeof *stream);
    if (!stream) {
        device->driver.queues.destroy(queue);
        return FAIL_NO_HOST_MEMORY("a stream");
    }
    memset(stream, 0, sizeof *stream);
    stream->device = device_hold(device);
    atomic_init(&stream->references, 1);
    stream->has_key = key;
    stream->key = key ? *key : 0;
    atomic_fetch_add(&device->users, 1);
    manager_add_member(&device->manager, &stream->member, queue, owned);
    *out = stream;
    return GPUMEM_OK;
}

static gpumem_status check_opening(gpumem_device *device, gpumem_stream **out, const char *caller)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "%s: %s is NULL", caller,
                    device ? "out" : "device");
    return health_check(&device->manager.health);
}

gpumem_status gpumem_stream_create(gpumem_device *device, gpumem_stream **out)
{
    gpumem_status status = check_opening(device, out, __func__);
    if (status)
        return status;
    const driver *driver = &device->driver;
    void *queue = NULL;
    uint64_t key = 0;
    bool has_key = driver->queues.identify && driver->queues.native;
    status = driver->queues.create(driver->device, &queue);
    if (!status && has_key &&
        (status = driver->queues.identify(driver->device, driver->queues.native(queue), &key)))
        driver->queues.destroy(queue);
    if (status)
        return health_note(&device->manager.health, status);
    pthread_mutex_lock(&device->manager.lock);
    status = add_stream(device, queue, has_key ? &key : NULL, true, out);
    pthread_mutex_unlock(&device->manager.lock);
    return status;
}

static gpumem_stream *retain_known(gpumem_device *device, uint64_t key)
{
    for (member *each = device->manager.members; each; each = each->next) {
        /* An arena's annex and the device timeline's member are part of no stream. */
        if (each->origin || each->timeline.covers_device)
            continue;
        gpumem_stream *stream = (gpumem_stream *)each;
        if (stream->has_key && stream->key == key && count_up_unless_zero(&stream->references))
            return stream;
    }
    return NULL;
}

gpumem_status gpumem_stream_wrap(gpumem_device *device, void *native, gpumem_stream **out)
{
    gpumem_status status = check_opening(device, out, __func__);
    if (status)
        return status;
    const driver *driver = &device->driver;
    if (!driver->queues.wrap)
        return FAIL(GPUMEM_ERROR_UNSUPPORTED,
                    "the %s backend has no native streams to wrap; use gpumem_stream_create",
                    driver->info.backend);
    uint64_t key = 0;
    if ((status = driver->queues.identify(driver->device, native, &key)))
        return health_note(&device->manager.health, status);

    void *queue = NULL;
    pthread_mutex_lock(&device->manager.lock);
    *out = retain_known(device, key);
    if (!*out && !(status = driver->queues.wrap(driver->device, native, &queue)))
        status = add_stream(device, queue, &key, false, out);
    pthread_mutex_unlock(&device->manager.lock);
    if (!status)
        expose(*out);
    return health_note(&device->manager.health, status);
}

gpumem_stream *gpumem_stream_retain(gpumem_stream *stream)
{
    if (stream)
        atomic_fetch_add(&stream->references, 1);
    return stream;
}

/* Once its holds are gone a member may be freed at any moment. */
void stream_drop_hold(gpumem_device *device, member *closed)
{
    if (atomic_fetch_sub(&closed->holds, 1) != 1)
        return;
    pthread_mutex_lock(&device->manager.lock);
    manager_sweep(&device->manager);
    pthread_mutex_unlock(&device->manager.lock);
    device_release_without_waiting(device);
}

void gpumem_stream_release(gpumem_stream *stream)
{
    DELAY_EXIT(stream);
    if (!stream || atomic_fetch_sub(&stream->references, 1) != 1 ||
        health_is_cut_off(&stream->device->manager.health))
        return;
    saved_error saved;
    error_save(&saved);
    if (stream->device->recorder)
        recorder_forget_stream(stream);
    timeline_attend(stream_timeline(stream));
    /* A capture would take in the final signal, so then the device timeline stands in for it. */
    if (!stream_is_running(stream))
        (void)manager_device_timeline(&stream->device->manager, &(timeline *){NULL});
    member_close(&stream->member);
    device_drop_user(stream->device);
    stream_drop_hold(stream->device, &stream->member);
    error_restore(&saved);
}

void stream_lane_emptied(lane *lane)
{
    gpumem_device *device = device_of(lane);
    if (lane->member->device_timeline || atomic_fetch_sub(&lane->member->holds, 1) == 1)
        device_release_without_waiting(device);
}

gpumem_device *gpumem_stream_device(const gpumem_stream *stream)
{
    return stream ? stream->device : NULL;
}

void *gpumem_stream_native(const gpumem_stream *stream)
{
    if (!stream || !stream->device->driver.queues.native ||
        health_is_cut_off(&stream->device->manager.health))
        return NULL;
    expose((gpumem_stream *)stream);
    return stream->device->driver.queues.native(stream->member.timeline.queue);
}

void *gpumem_stream_state(const gpumem_stream *stream)
{
    return stream ? stream->member.timeline.queue : NULL;
}

gpumem_status gpumem_stream_mark(gpumem_stream *stream, gpumem_fence *out)
{
    if (out)
        *out = (gpumem_fence){0};
    if (!stream || !out)
        return FAIL_NULL(stream ? "out" : "stream");
    timeline_attend(stream_timeline(stream));
    uint64_t value = timeline_now(stream_timeline(stream));
    gpumem_status status = timeline_mark(stream_timeline(stream), value);
    if (!status)
        *out = (gpumem_fence){stream, value};
    return status;
}

/* Waiting for a value that nobody has marked would never end. */
static gpumem_status check_fence(gpumem_fence fence)
{
    timeline *marked = fence.stream ? stream_timeline(fence.stream) : NULL;
    if (!fence.value || (marked && fence.value <= most(atomic_load(&marked->signalled),
                                                       atomic_load(&marked->promised))))
        return GPUMEM_OK;
    return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT,
                "no fence with the value %" PRIu64 " came from gpumem_stream_mark on that stream",
                fence.value);
}

gpumem_status gpumem_stream_wait(gpumem_stream *stream, gpumem_fence fence)
{
    if (!stream)
        return FAIL_NULL("stream");
    gpumem_status status = check_fence(fence);
    if (status || !fence.stream)
        return status;
    if (fence.stream->device != stream->device)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT,
                    "the fence is on another device; wait for it with gpumem_fence_wait");
    status = timeline_follow(stream_timeline(stream), stream_timeline(fence.stream), fence.value);
    timeline_attend(stream_timeline(stream));
    return status;
}

gpumem_status gpumem_fence_wait(gpumem_fence fence, uint64_t timeout_ns)
{
    gpumem_status status = check_fence(fence);
    if (status || !fence.stream)
        return status;
    timeline *timeline = stream_timeline(fence.stream);
    status = timeline_wait(timeline, fence.value, timeout_ns);
    if (status != GPUMEM_ERROR_TIMEOUT && !health_is_cut_off(timeline->health))
        foreign_collect(&fence.stream->device->manager, COLLECT_IMPORTS);
    return status;
}

gpumem_status gpumem_stream_sync(gpumem_stream *stream)
{
    if (!stream)
        return FAIL_NULL("stream");
    timeline *timeline = stream_timeline(stream);
    timeline_attend(timeline);
    gpumem_status status = timeline_wait(timeline, timeline_now(timeline), GPUMEM_FOREVER);
    if (!status && stream->device->recorder && !health_is_inherited(timeline->health))
        recorder_note_sync(stream);
    if (!health_is_cut_off(timeline->health))
        foreign_collect(&stream->device->manager, COLLECT_READY);
    return status == GPUMEM_ERROR_DEVICE_LOST ? health_check(timeline->health) : status;
}
