/* Stream and event handles, and the calls on them. */
#include "capture.h"

#include <inttypes.h>
#include <stdlib.h>

#define PER_THREAD_HANDLE 2

struct fake_event {
    struct fake_context *context;
    struct fake_point point;
    struct fake_mark mark;
};

static struct fake_handles streams = {.base = UINT64_C(0x2000000000), .repeats = true};
static struct fake_handles events = {.base = UINT64_C(0x3000000000)};

static struct fake_usage *current_usage(void)
{
    return &fake.devices[fake_current()->device].usage;
}

static struct fake_stream *default_stream(struct fake_context *context, bool per_thread)
{
    static uint64_t threads;
    static _Thread_local uint64_t thread;
    if (thread == 0)
        thread = ++threads;

    for (struct fake_stream *stream = fake_streams; stream; stream = stream->next)
        if (stream->context == context &&
            (per_thread ? stream->thread == thread : stream->kind == FAKE_LEGACY))
            return stream;
    struct fake_stream *stream = fake_stream_new(context);
    stream->kind = per_thread ? FAKE_BLOCKING : FAKE_LEGACY;
    stream->thread = per_thread ? thread : 0;
    return stream;
}

/* As on an H100, a green context has no per-thread stream. */
struct fake_stream *fake_stream_find(struct fake_context *context, uint64_t handle)
{
    if (handle == PER_THREAD_HANDLE && context->primary)
        return NULL;
    if (handle <= PER_THREAD_HANDLE)
        return default_stream(context, handle == PER_THREAD_HANDLE);
    return fake_handle_find(&streams, handle);
}

enum fake_error fake_stream_look_up(uint64_t handle, struct fake_stream **out)
{
    *out = fake_stream_find(fake_current(), handle);
    if (*out && fake_family((*out)->context) == fake_family(fake_current()))
        return FAKE_OK;
    fake_reject(FAKE_INVALID_HANDLE, "stream %#" PRIx64 " is %s", handle,
                *out ? "not of the current context" : "dead");
    return FAKE_INVALID_HANDLE;
}

enum fake_error fake_stream_use(uint64_t handle, struct fake_stream **out)
{
    enum fake_error error = fake_stream_look_up(handle, out);
    return error ? error : fake_capture_check_use(*out);
}

static enum fake_error observe_stream(uint64_t handle, struct fake_stream **out)
{
    enum fake_error error = fake_stream_use(handle, out);
    if (!error)
        error = fake_capture_forbid(*out, "the host asked about one of its streams");
    return error ? error : fake_capture_check_unsafe();
}

enum fake_error fake_stream_create(bool blocking, uint64_t *handle)
{
    struct fake_stream *stream = fake_stream_new(fake_current());
    stream->kind = blocking ? FAKE_BLOCKING : FAKE_NON_BLOCKING;
    *handle = fake_handle_add(&streams, stream);
    current_usage()->streams++;
    return FAKE_OK;
}

enum fake_error fake_stream_destroy(uint64_t handle)
{
    if (handle <= PER_THREAD_HANDLE)
        return fake_reject(FAKE_INVALID_HANDLE, "a default stream cannot be destroyed");
    struct fake_stream *stream = NULL;
    enum fake_error error = fake_stream_look_up(handle, &stream);
    if (error)
        return error;
    error = fake_capture_forbid(stream, "one of its streams was destroyed");
    fake_handle_remove(&streams, handle);
    fake_stream_drop(stream);
    current_usage()->streams--;
    return error;
}

/* A query answers for the stream's own work alone, the least that a driver may do. */
enum fake_error fake_stream_query(uint64_t handle)
{
    struct fake_stream *stream = NULL;
    enum fake_error error = observe_stream(handle, &stream);
    return error ? error : fake_poll((struct fake_point){stream, stream->submitted});
}

enum fake_error fake_stream_synchronize(uint64_t handle)
{
    struct fake_stream *stream = NULL;
    enum fake_error error = observe_stream(handle, &stream);
    return error ? error : fake_await((struct fake_point){stream, stream->submitted});
}

static enum fake_error use_event(uint64_t handle, bool any_context, struct fake_event **out)
{
    *out = fake_handle_find(&events, handle);
    if (*out && (any_context || (*out)->context == fake_family(fake_current())))
        return FAKE_OK;
    fake_reject(FAKE_INVALID_HANDLE, "event %#" PRIx64 " is %s", handle,
                *out ? "not of the current context" : "dead");
    return FAKE_INVALID_HANDLE;
}

enum fake_error fake_stream_wait(uint64_t stream_handle, uint64_t event_handle)
{
    struct fake_stream *stream = NULL;
    struct fake_event *event = NULL;
    enum fake_error error = fake_stream_use(stream_handle, &stream);
    if (!error)
        error = use_event(event_handle, true, &event);
    if (error)
        return error;
    if (event->mark.capture || (stream->capture && event->point.stream))
        return fake_capture_wait(stream, &event->mark);
    if (event->point.stream)
        fake_submit(stream, &(struct fake_work){.action = FAKE_WAIT, .awaited = event->point});
    return FAKE_OK;
}

enum fake_error fake_event_create(uint64_t *handle)
{
    struct fake_event *event = fake_checked(calloc(1, sizeof *event));
    event->context = fake_family(fake_current());
    *handle = fake_handle_add(&events, event);
    current_usage()->events++;
    return FAKE_OK;
}

enum fake_error fake_event_destroy(uint64_t handle)
{
    struct fake_event *event = NULL;
    enum fake_error error = use_event(handle, false, &event);
    if (error)
        return error;
    fake_handle_remove(&events, handle);
    fake_stream_drop(event->point.stream);
    free(event);
    current_usage()->events--;
    return FAKE_OK;
}

enum fake_error fake_event_record(uint64_t event_handle, uint64_t stream_handle)
{
    struct fake_stream *stream = NULL;
    struct fake_event *event = NULL;
    enum fake_error error = fake_stream_use(stream_handle, &stream);
    if (!error)
        error = use_event(event_handle, false, &event);
    if (error)
        return error;
    struct fake_stream *previous = event->point.stream;
    event->mark = fake_capture_mark(stream);
    event->point = stream->capture ? (struct fake_point){0} : fake_order(stream);
    if (event->point.stream)
        stream->references++;
    fake_stream_drop(previous);
    return FAKE_OK;
}

enum fake_error fake_event_record_context(uint64_t handle, struct fake_context *context)
{
    struct fake_event *event = NULL;
    enum fake_error error = use_event(handle, false, &event);
    for (struct fake_stream *each = fake_streams; each && event; each = each->next)
        if (fake_family(each->context) == context && each->capture)
            error = fake_capture_forbid(each, "its whole context was recorded");
    if (error)
        return error;
    struct fake_stream *gathering = fake_stream_new(context);
    for (struct fake_stream *each = gathering->next; each; each = each->next)
        if (fake_family(each->context) == context && each->first && !each->only_gathers)
            fake_submit(gathering, &(struct fake_work){.action = FAKE_WAIT,
                                                       .awaited = {each, each->submitted}});
    gathering->only_gathers = true;
    fake_stream_drop(event->point.stream);
    event->mark = (struct fake_mark){0};
    event->point = (struct fake_point){gathering, gathering->submitted};
    return FAKE_OK;
}

enum fake_error fake_event_query(uint64_t handle)
{
    struct fake_event *event = NULL;
    enum fake_error error = use_event(handle, false, &event);
    if (!error)
        error = fake_capture_check_mark(&event->mark);
    return error ? error : fake_poll(event->point);
}

enum fake_error fake_event_synchronize(uint64_t handle)
{
    struct fake_event *event = NULL;
    enum fake_error error = use_event(handle, false, &event);
    if (!error)
        error = fake_capture_check_mark(&event->mark);
    if (error)
        return error;
    struct fake_point awaited = event->point;
    error = fake_await(awaited);

    /* The real driver does not say which of the two recordings such a waiter gets. */
    event = fake_handle_find(&events, handle);
    if (!event || event->point.stream != awaited.stream ||
        event->point.position != awaited.position)
        return fake_reject(FAKE_INVALID_HANDLE, "the event was reused under a waiter");
    return error;
}
