/* The fake libamdhip64: streams and transfers. */
#include "hip_front.h"

/* Handle 1 is hipStreamLegacy only in late releases. Earlier ones take it for a pointer. */
enum fake_error fake_hip_begin_on(const char *name, hipStream_t stream)
{
    enum fake_error error = fake_begin(name, FAKE_NEEDS_CONTEXT);
    if (!error && (uintptr_t)stream == 1)
        return fake_reject(FAKE_INVALID_HANDLE, "not every release has hipStreamLegacy");
    return error;
}

static hipError_t create_stream(const char *name, hipStream_t *out, unsigned flags)
{
    uint64_t made = 0;
    enum fake_error error = fake_begin(name, FAKE_NEEDS_CONTEXT);
    if (!error)
        error = fake_stream_create(!(flags & hipStreamNonBlocking), &made);
    *out = fake_pointer(made);
    return fake_hip_end(error);
}

hipError_t hipStreamCreateWithFlags(hipStream_t *out, unsigned flags)
{
    return create_stream("hipStreamCreateWithFlags", out, flags);
}

hipError_t hipStreamCreateWithPriority(hipStream_t *out, unsigned flags, int priority)
{
    (void)priority;
    return create_stream("hipStreamCreateWithPriority", out, flags);
}

/* ROCm waits for the stream's work. This does not, which shows that wrapped streams have no need of
 * that. Bare streams do need it. */
hipError_t hipStreamDestroy(hipStream_t stream)
{
    enum fake_error error = fake_begin("hipStreamDestroy", FAKE_RELEASES);
    if (!error)
        fake_hip_orphan_events(fake_stream_find(fake_current(), (uintptr_t)stream));
    return fake_hip_end(error ? error : fake_stream_destroy((uintptr_t)stream));
}

int hipGetStreamDeviceId(hipStream_t handle)
{
    enum fake_error error = fake_begin("hipGetStreamDeviceId", FAKE_NEEDS_INIT | FAKE_RELIABLE);
    const struct fake_stream *stream = fake_stream_find(fake_current(), (uintptr_t)handle);
    int device = stream && !error ? stream->context->device : -1;
    fake_end(error);
    return device;
}

hipError_t hipStreamQuery(hipStream_t stream)
{
    enum fake_error error = fake_hip_begin_on("hipStreamQuery", stream);
    if (!error && stream)
        error = fake_hip_check_global_captures();
    return fake_hip_end(error ? error : fake_stream_query((uintptr_t)stream));
}

hipError_t hipStreamSynchronize(hipStream_t stream)
{
    enum fake_error error = fake_hip_begin_on("hipStreamSynchronize", stream);
    if (!error && stream)
        error = fake_hip_check_global_captures();
    return fake_hip_end(error ? error : fake_stream_synchronize((uintptr_t)stream));
}

hipError_t hipStreamWaitValue64(hipStream_t stream, void *word, uint64_t value, unsigned flags,
                                uint64_t mask)
{
    enum fake_error error = fake_hip_begin_on("hipStreamWaitValue64", stream);
    if (!error && (flags != hipStreamWaitValueGte || mask != UINT64_MAX))
        error = fake_reject(FAKE_INVALID_VALUE, "only a wait for at least the value is modelled");
    return fake_hip_end(error ? error : fake_wait_word((uintptr_t)stream, (uintptr_t)word, value));
}

/* A pageable source makes it wait for the stream, as ROCm may. */
hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind,
                          hipStream_t stream)
{
    enum fake_error error = fake_hip_begin_on("hipMemcpyAsync", stream);
    if (!error && kind != hipMemcpyDefault)
        error = fake_reject(FAKE_INVALID_VALUE, "only unified addresses are modelled");
    if (!error)
        error = fake_copy((uintptr_t)stream, (uintptr_t)to, (uintptr_t)from, size);
    if (!error && fake_is_pageable((uintptr_t)from))
        error = fake_stream_synchronize((uintptr_t)stream);
    return fake_hip_end(error);
}

hipError_t hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                            size_t width, size_t height, hipMemcpyKind kind, hipStream_t stream)
{
    struct fake_rows rows = {(uintptr_t)to, to_pitch, (uintptr_t)from, from_pitch, width, height};
    enum fake_error error = fake_hip_begin_on("hipMemcpy2DAsync", stream);
    if (!error && kind != hipMemcpyDefault)
        error = fake_reject(FAKE_INVALID_VALUE, "only unified addresses are modelled");
    return fake_hip_end(error ? error : fake_copy_rows((uintptr_t)stream, &rows));
}

hipError_t hipMemsetAsync(void *to, int byte, size_t size, hipStream_t stream)
{
    enum fake_error error = fake_hip_begin_on("hipMemsetAsync", stream);
    const struct fake_region *first = fake_region_find((uintptr_t)to, 1);
    if (!error && fake_hip_is_between(HIP_RELEASE(6, 2), HIP_RELEASE(6, 3)) && first &&
        (uintptr_t)to + size > first->address + first->size)
        error = fake_reject(FAKE_INVALID_VALUE, "this release fills within one page only");
    return fake_hip_end(error ? error
                              : fake_fill((uintptr_t)stream, (uintptr_t)to, (uint8_t)byte, size));
}
