/* Stream capture: which streams capture, what they record, and what invalidates a capture.
 *
 * Where the vendors' manuals leave a call's fate open, it invalidates the capture. */
#include "capture.h"

#include <stdlib.h>

struct fake_capture {
    uint64_t id;
    int mode;
    pthread_t thread;
    bool invalidated;
    struct fake_stream *branches[FAKE_MAX_BRANCHES]; /* the first is the origin */
    struct fake_clock clocks[FAKE_MAX_BRANCHES];
    struct fake_graph graph;
    struct fake_capture *next;
};

static struct fake_capture *captures;
static _Thread_local int thread_mode = FAKE_MODE_GLOBAL;

static enum fake_error invalidate(struct fake_capture *capture, enum fake_error error,
                                  const char *reason)
{
    capture->invalidated = true;
    return fake_reject(error, "a capture is invalidated: %s", reason);
}

static bool is_own(const struct fake_capture *capture)
{
    return pthread_equal(capture->thread, pthread_self());
}

static enum fake_error check_mode(int mode)
{
    if (mode < FAKE_MODE_GLOBAL || mode > FAKE_MODE_RELAXED)
        return fake_reject(FAKE_INVALID_VALUE, "%d is no capture mode", mode);
    return FAKE_OK;
}

enum fake_error fake_capture_exchange_mode(int *mode)
{
    enum fake_error error = check_mode(*mode);
    if (error)
        return error;
    int previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return FAKE_OK;
}

static bool forbids_unsafe_calls(const struct fake_capture *capture)
{
    if (is_own(capture))
        return thread_mode != FAKE_MODE_RELAXED && capture->mode != FAKE_MODE_RELAXED;
    return thread_mode == FAKE_MODE_GLOBAL && capture->mode == FAKE_MODE_GLOBAL;
}

enum fake_error fake_capture_check_unsafe(void)
{
    enum fake_error error = FAKE_OK;
    for (struct fake_capture *capture = captures; capture; capture = capture->next)
        if (forbids_unsafe_calls(capture))
            error = invalidate(capture, FAKE_CAPTURE_UNSUPPORTED,
                               "the thread's capture mode forbids this call");
    return error;
}

/* Whether the legacy stream would depend on `other`, which captures. */
static bool is_entangled(const struct fake_stream *stream, const struct fake_stream *other)
{
    return stream->kind == FAKE_LEGACY && other->capture && other->kind == FAKE_BLOCKING &&
           other->context == stream->context;
}

enum fake_error fake_capture_check_use(const struct fake_stream *stream)
{
    enum fake_error error = FAKE_OK;
    if (stream->capture && stream->capture->invalidated)
        return FAKE_CAPTURE_INVALIDATED;
    for (struct fake_stream *other = fake_streams; captures && other; other = other->next)
        if (is_entangled(stream, other))
            error = invalidate(other->capture, FAKE_CAPTURE_IMPLICIT,
                               "the legacy stream was used while a blocking stream captures");
    return error;
}

enum fake_error fake_capture_forbid(const struct fake_stream *stream, const char *reason)
{
    return stream->capture ? invalidate(stream->capture, FAKE_CAPTURE_UNSUPPORTED, reason)
                           : FAKE_OK;
}

enum fake_error fake_capture_status(const struct fake_stream *stream, int *status)
{
    for (struct fake_stream *other = fake_streams; captures && other; other = other->next)
        if (is_entangled(stream, other))
            return FAKE_CAPTURE_IMPLICIT;
    *status = FAKE_STATUS_NONE;
    if (stream->capture)
        *status = stream->capture->invalidated ? FAKE_STATUS_INVALIDATED : FAKE_STATUS_ACTIVE;
    return FAKE_OK;
}

void fake_capture_describe(const struct fake_stream *stream, uint64_t *number, void **graph)
{
    if (stream->capture && !stream->capture->invalidated) {
        *number = stream->capture->id;
        *graph = &stream->capture->graph;
    }
}

static enum fake_error add_branch(struct fake_capture *capture, struct fake_stream *stream)
{
    if (stream->kind == FAKE_LEGACY)
        return invalidate(capture, FAKE_CAPTURE_IMPLICIT, "the legacy stream cannot join it");
    if (capture->graph.branch_count == FAKE_MAX_BRANCHES)
        return invalidate(capture, FAKE_NOT_SUPPORTED, "so many streams are not modelled");
    stream->capture = capture;
    stream->branch = capture->graph.branch_count++;
    stream->references++;
    capture->branches[stream->branch] = stream;
    return FAKE_OK;
}

enum fake_error fake_capture_begin(uint64_t handle, int mode)
{
    struct fake_stream *stream = NULL;
    enum fake_error error = check_mode(mode);
    if (!error)
        error = fake_stream_look_up(handle, &stream);
    if (error)
        return error;
    if (stream->kind == FAKE_LEGACY)
        return fake_reject(FAKE_CAPTURE_UNSUPPORTED, "the legacy stream cannot capture");
    if (stream->capture)
        return fake_reject(FAKE_ILLEGAL_STATE, "the stream is capturing already");
    struct fake_capture *capture = fake_checked(malloc(sizeof *capture));
    *capture = (struct fake_capture){
        .id = fake_graph_next_number(), .mode = mode, .thread = pthread_self(), .next = captures};
    capture->graph.number = capture->id;
    captures = capture;
    return add_branch(capture, stream);
}

static bool is_joined(const struct fake_capture *capture)
{
    for (size_t i = 1; i < capture->graph.branch_count; i++)
        if (capture->clocks[0].after[i] < capture->clocks[i].after[i])
            return false;
    return true;
}

static void dissolve(struct fake_capture *capture)
{
    struct fake_capture **link = &captures;
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    for (size_t i = 0; i < capture->graph.branch_count; i++) {
        capture->branches[i]->capture = NULL;
        fake_stream_drop(capture->branches[i]);
    }
    fake_user_objects_release(capture->graph.objects);
    free(capture->graph.nodes);
    free(capture);
}

enum fake_error fake_capture_end(uint64_t handle, uint64_t *graph)
{
    struct fake_stream *stream = NULL;
    enum fake_error error = fake_stream_look_up(handle, &stream);
    if (error)
        return error;
    struct fake_capture *capture = stream->capture;
    if (!capture)
        return fake_reject(FAKE_ILLEGAL_STATE, "the stream is not capturing");
    if (stream->branch != 0)
        return invalidate(capture, FAKE_CAPTURE_UNMATCHED, "it began on another stream");
    if (capture->mode != FAKE_MODE_RELAXED && !is_own(capture))
        error = invalidate(capture, FAKE_CAPTURE_WRONG_THREAD, "it began on another thread");
    else if (capture->invalidated)
        error = FAKE_CAPTURE_INVALIDATED;
    else if (!is_joined(capture))
        error = invalidate(capture, FAKE_CAPTURE_UNJOINED, "a forked stream was not joined");
    else
        *graph = fake_graph_add(&capture->graph);
    dissolve(capture);
    return error;
}

void fake_capture_work(const struct fake_stream *stream, const struct fake_work *work)
{
    struct fake_graph *graph = &stream->capture->graph;
    struct fake_clock *clock = &stream->capture->clocks[stream->branch];
    graph->nodes = fake_checked(realloc(graph->nodes, (graph->count + 1) * sizeof *graph->nodes));
    graph->nodes[graph->count] = (struct fake_node){*work, stream->branch, *clock};
    graph->nodes[graph->count].work.epoch = fake_epoch();
    clock->after[stream->branch] = ++graph->count;
}

struct fake_mark fake_capture_mark(const struct fake_stream *stream)
{
    const struct fake_capture *capture = stream->capture;
    return capture ? (struct fake_mark){capture->id, capture->clocks[stream->branch]}
                   : (struct fake_mark){0};
}

static struct fake_capture *capture_of(const struct fake_mark *mark)
{
    struct fake_capture *capture = captures;
    while (capture && capture->id != mark->capture)
        capture = capture->next;
    return capture;
}

enum fake_error fake_capture_check_mark(const struct fake_mark *mark)
{
    if (!mark->capture)
        return FAKE_OK;
    struct fake_capture *capture = capture_of(mark);
    if (capture)
        return invalidate(capture, FAKE_CAPTURED_EVENT, "the host asked about one of its events");
    return fake_reject(FAKE_INVALID_VALUE, "the event was last recorded in a finished capture");
}

enum fake_error fake_capture_wait(struct fake_stream *stream, const struct fake_mark *mark)
{
    if (!mark->capture)
        return invalidate(stream->capture, FAKE_CAPTURE_ISOLATION,
                          "it waited for an event from outside");
    struct fake_capture *capture = capture_of(mark);
    if (!capture) {
        if (stream->capture)
            stream->capture->invalidated = true;
        return fake_capture_check_mark(mark);
    }
    if (capture->invalidated)
        return FAKE_CAPTURE_INVALIDATED;
    if (stream->capture && stream->capture != capture) {
        stream->capture->invalidated = true;
        return invalidate(capture, FAKE_CAPTURE_MERGE, "another capture waited for its event");
    }
    enum fake_error error = stream->capture ? FAKE_OK : add_branch(capture, stream);
    for (size_t i = 0; !error && i < FAKE_MAX_BRANCHES; i++) {
        size_t *after = &capture->clocks[stream->branch].after[i];
        if (*after < mark->clock.after[i])
            *after = mark->clock.after[i];
    }
    return error;
}
