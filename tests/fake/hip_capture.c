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
    return fake_hip_end(error ? error : fake_capture_status((uintptr_t)stream, status));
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
