/* The fake libamdhip64: stream capture and graphs. */
#include "capture.h"
#include "hip_front.h"

FAKE_EXPORT hipError_t hipStreamIsCapturing(hipStream_t stream, int *status);
FAKE_EXPORT hipError_t hipThreadExchangeStreamCaptureMode(int *mode);
FAKE_EXPORT hipError_t hipStreamBeginCapture(hipStream_t stream, int mode);
FAKE_EXPORT hipError_t hipStreamEndCapture(hipStream_t stream, void **out);
FAKE_EXPORT hipError_t hipGraphInstantiateWithFlags(void **out, void *graph,
                                                    unsigned long long flags);
FAKE_EXPORT hipError_t hipGraphLaunch(void *executable, hipStream_t stream);
FAKE_EXPORT hipError_t hipGraphDestroy(void *graph);
FAKE_EXPORT hipError_t hipGraphExecDestroy(void *executable);

#define MAX_GLOBAL_CAPTURES 64

/* The streams on which a global capture began and has not ended. NULL is a free place. */
static const struct fake_stream *global_captures[MAX_GLOBAL_CAPTURES];

static bool replace_global_capture(const struct fake_stream *from, const struct fake_stream *to)
{
    for (size_t i = 0; i < MAX_GLOBAL_CAPTURES; i++)
        if (global_captures[i] == from) {
            global_captures[i] = to;
            return true;
        }
    return false;
}

enum fake_error fake_hip_check_global_captures(void)
{
    if (fake_hip_is_between(HIP_RELEASE(5, 6), HIP_RELEASE(6, 0)))
        for (size_t i = 0; i < MAX_GLOBAL_CAPTURES; i++)
            if (global_captures[i])
                return FAKE_CAPTURE_UNSUPPORTED;
    return FAKE_OK;
}

hipError_t hipStreamIsCapturing(hipStream_t stream, int *status)
{
    enum fake_error error = fake_begin("hipStreamIsCapturing", FAKE_NEEDS_CONTEXT | FAKE_RELIABLE);
    struct fake_stream *found = NULL;
    if (!error && !(error = fake_stream_look_up((uintptr_t)stream, &found)))
        error = fake_capture_status(found, status);
    return fake_hip_end(error);
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t stream, int *status, unsigned long long *id,
                                      void **graph, const void **nodes, size_t *count)
{
    (void)nodes, (void)count;
    enum fake_error error = fake_begin("hipStreamGetCaptureInfo", FAKE_NEEDS_CONTEXT);
    struct fake_stream *found = NULL;
    uint64_t number = 0;
    if (!error && !(error = fake_stream_look_up((uintptr_t)stream, &found)) &&
        !(error = fake_capture_status(found, status)))
        fake_capture_describe(found, &number, graph);
    *id = number;
    return fake_hip_end(error);
}

hipError_t hipUserObjectCreate(void **out, void *context, void (*end)(void *), unsigned count,
                               unsigned flags)
{
    (void)count, (void)flags;
    enum fake_error error = fake_begin("hipUserObjectCreate", FAKE_NEEDS_INIT);
    *out = error ? NULL : fake_user_object_new(end, context);
    return fake_hip_end(error);
}

hipError_t hipGraphRetainUserObject(void *graph, void *object, unsigned count, unsigned flags)
{
    (void)count, (void)flags;
    enum fake_error error = fake_begin("hipGraphRetainUserObject", FAKE_NEEDS_INIT | FAKE_RELIABLE);
    if (!error)
        fake_user_object_give(object, graph);
    return fake_hip_end(error);
}

hipError_t hipThreadExchangeStreamCaptureMode(int *mode)
{
    enum fake_error error =
        fake_begin("hipThreadExchangeStreamCaptureMode", FAKE_NEEDS_INIT | FAKE_RELIABLE);
    return fake_hip_end(error ? error : fake_capture_exchange_mode(mode));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, int mode)
{
    enum fake_error error = fake_begin("hipStreamBeginCapture", FAKE_NEEDS_CONTEXT);
    if (!error)
        error = fake_capture_begin((uintptr_t)stream, mode);
    if (!error && mode == FAKE_MODE_GLOBAL &&
        !replace_global_capture(NULL, fake_stream_find(fake_current(), (uintptr_t)stream)))
        error = fake_reject(FAKE_NOT_SUPPORTED, "so many captures are not modelled");
    return fake_hip_end(error);
}

hipError_t hipStreamEndCapture(hipStream_t stream, void **out)
{
    uint64_t made = 0;
    enum fake_error error = fake_begin("hipStreamEndCapture", FAKE_RELEASES);
    if (!error)
        error = fake_capture_end((uintptr_t)stream, &made);
    const struct fake_stream *origin = fake_stream_find(fake_current(), (uintptr_t)stream);
    if (origin && !origin->capture)
        replace_global_capture(origin, NULL);
    *out = fake_pointer(made);
    return fake_hip_end(error);
}

hipError_t hipGraphInstantiateWithFlags(void **out, void *graph, unsigned long long flags)
{
    (void)flags;
    uint64_t made = 0;
    enum fake_error error = fake_begin("hipGraphInstantiateWithFlags", FAKE_NEEDS_CONTEXT);
    if (!error)
        error = fake_graph_instantiate((uintptr_t)graph, &made);
    *out = fake_pointer(made);
    return fake_hip_end(error);
}

hipError_t hipGraphLaunch(void *executable, hipStream_t stream)
{
    enum fake_error error = fake_begin("hipGraphLaunch", FAKE_NEEDS_CONTEXT);
    return fake_hip_end(error ? error
                              : fake_graph_launch((uintptr_t)executable, (uintptr_t)stream));
}

hipError_t hipGraphDestroy(void *graph)
{
    enum fake_error error = fake_begin("hipGraphDestroy", FAKE_RELEASES);
    return fake_hip_end(error ? error : fake_graph_destroy((uintptr_t)graph, false));
}

hipError_t hipGraphExecDestroy(void *executable)
{
    enum fake_error error = fake_begin("hipGraphExecDestroy", FAKE_RELEASES);
    return fake_hip_end(error ? error : fake_graph_destroy((uintptr_t)executable, true));
}
