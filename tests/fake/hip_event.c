/* The fake libamdhip64: events, which in ROCm have a lock and remember their stream. */
#include "capture.h"
#include "hip_front.h"

#include <stdlib.h>

struct event {
    uint64_t model;             /* its handle in the shared model */
    struct fake_stream *stream; /* of its last record; NULL for the null stream, or once orphaned */
    bool orphaned;              /* that stream was destroyed */
    bool captured;              /* that record was part of a capture */
    unsigned waiters;           /* in hipEventSynchronize, which holds its lock */
};

static struct fake_handles events = {.base = UINT64_C(0x3800000000), .repeats = true};

void fake_hip_orphan_events(const struct fake_stream *stream)
{
    for (size_t i = 0; stream && i < events.count; i++) {
        struct event *event = events.objects[i];
        if (event && event->stream == stream) {
            event->stream = NULL;
            event->orphaned = true;
        }
    }
}

/* A thread's default stream is destroyed when the thread ends. The key holds the last one that the
 * thread recorded an event on. */
static pthread_key_t thread_stream;

static void end_thread(void *stream)
{
    pthread_mutex_lock(&fake.lock);
    fake_hip_orphan_events(stream);
    pthread_mutex_unlock(&fake.lock);
}

__attribute__((constructor)) static void watch_threads(void)
{
    if (pthread_key_create(&thread_stream, end_thread) != 0)
        abort();
}

static enum fake_error find_event(hipEvent_t handle, struct event **out)
{
    *out = fake_handle_find(&events, (uintptr_t)handle);
    if (*out)
        return FAKE_OK;
    fake_reject(FAKE_INVALID_HANDLE, "event %p is dead", (void *)handle);
    return FAKE_INVALID_HANDLE;
}

/* For a call that is not meant to block. A violation shows the stall without a clock. */
static enum fake_error lock_event(hipEvent_t handle, struct event **out)
{
    enum fake_error error = find_event(handle, out);
    if (!error && (*out)->waiters > 0)
        return fake_reject(FAKE_UNKNOWN, "it would stall behind hipEventSynchronize");
    return error;
}

/* Whether the event's stream has begun a capture since the record. */
static bool is_overtaken(const struct event *event)
{
    return event->stream && event->stream->capture && !event->captured;
}

static enum fake_error read_stream(const struct event *event)
{
    return event->orphaned ? fake_reject(FAKE_INVALID_HANDLE, "the event's stream was destroyed")
                           : FAKE_OK;
}

static enum fake_error check_host_use(const struct event *event)
{
    if (fake_hip_release < HIP_RELEASE(6, 2))
        return FAKE_OK;
    if (!is_overtaken(event))
        return read_stream(event);
    fake_capture_forbid(event->stream, "the host asked about an earlier event of its stream");
    return FAKE_CAPTURED_EVENT;
}

static enum fake_error check_stream_use(const struct event *event)
{
    if (fake_hip_release < HIP_RELEASE(5, 6))
        return FAKE_OK;
    return is_overtaken(event) ? FAKE_CAPTURE_ISOLATION : read_stream(event);
}

hipError_t hipEventCreateWithFlags(hipEvent_t *out, unsigned flags)
{
    (void)flags;
    uint64_t model = 0;
    enum fake_error error = fake_begin("hipEventCreateWithFlags", FAKE_NEEDS_CONTEXT);
    if (!error)
        error = fake_event_create(&model);
    *out = NULL;
    if (!error) {
        struct event *event = fake_checked(calloc(1, sizeof *event));
        event->model = model;
        *out = fake_pointer(fake_handle_add(&events, event));
    }
    return fake_hip_end(error);
}

hipError_t hipEventDestroy(hipEvent_t handle)
{
    struct event *event = NULL;
    enum fake_error error = fake_begin("hipEventDestroy", FAKE_RELEASES);
    if (!error)
        error = lock_event(handle, &event);
    if (!error)
        error = fake_event_destroy(event->model);
    if (!error) {
        fake_handle_remove(&events, (uintptr_t)handle);
        free(event);
    }
    return fake_hip_end(error);
}

hipError_t hipEventRecord(hipEvent_t handle, hipStream_t stream)
{
    struct event *event = NULL;
    enum fake_error error = fake_hip_begin_on("hipEventRecord", stream);
    if (!error)
        error = lock_event(handle, &event);
    if (!error)
        error = fake_event_record(event->model, (uintptr_t)stream);
    if (!error) {
        event->stream = stream ? fake_stream_find(fake_current(), (uintptr_t)stream) : NULL;
        event->orphaned = false;
        event->captured = event->stream && event->stream->capture;
        if (stream == hipStreamPerThread)
            pthread_setspecific(thread_stream, event->stream);
    }
    return fake_hip_end(error);
}

hipError_t hipEventQuery(hipEvent_t handle)
{
    struct event *event = NULL;
    enum fake_error error = fake_begin("hipEventQuery", FAKE_NEEDS_CONTEXT | FAKE_UNSAFE);
    if (!error)
        error = lock_event(handle, &event);
    if (!error)
        error = check_host_use(event);
    return fake_hip_end(error ? error : fake_event_query(event->model));
}

hipError_t hipEventSynchronize(hipEvent_t handle)
{
    struct event *event = NULL;
    enum fake_error error = fake_begin("hipEventSynchronize", FAKE_NEEDS_CONTEXT | FAKE_UNSAFE);
    if (!error)
        error = find_event(handle, &event);
    if (!error)
        error = check_host_use(event);
    if (!error && event->stream)
        error = fake_hip_check_global_captures();
    if (!error) {
        event->waiters++;
        error = fake_event_synchronize(event->model);
        event->waiters--;
    }
    return fake_hip_end(error);
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t handle, unsigned flags)
{
    struct event *event = NULL;
    enum fake_error error = fake_hip_begin_on("hipStreamWaitEvent", stream);
    if (!error && flags != 0)
        error = fake_reject(FAKE_INVALID_VALUE, "the flags must be 0");
    if (!error)
        error = lock_event(handle, &event);
    if (!error)
        error = check_stream_use(event);
    return fake_hip_end(error ? error : fake_stream_wait((uintptr_t)stream, event->model));
}
