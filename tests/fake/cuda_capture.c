/* The fake libcuda: stream capture and graphs. */
#include "capture.h"
#include "cuda_front.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

FAKE_EXPORT CUresult cuStreamIsCapturing(CUstream stream, int *status);
FAKE_EXPORT CUresult cuThreadExchangeStreamCaptureMode(int *mode);
FAKE_EXPORT CUresult cuStreamBeginCapture_v2(CUstream stream, int mode);
FAKE_EXPORT CUresult cuStreamEndCapture(CUstream stream, void **out);
FAKE_EXPORT CUresult cuGraphInstantiateWithFlags(void **out, void *graph, unsigned long long flags);
FAKE_EXPORT CUresult cuGraphLaunch(void *executable, CUstream stream);
FAKE_EXPORT CUresult cuGraphExecDestroy(void *executable);

CUresult cuStreamIsCapturing(CUstream handle, int *status)
{
    struct fake_stream *stream = NULL;
    enum fake_error error = fake_cuda_begin_question("cuStreamIsCapturing", handle, &stream);
    return fake_cuda_end(error ? error : fake_capture_status(stream, status));
}

CUresult cuStreamGetCaptureInfo_v2(CUstream handle, int *status, uint64_t *number, CUgraph *graph,
                                   const void **nodes, size_t *count)
{
    (void)nodes, (void)count;
    struct fake_stream *stream = NULL;
    enum fake_error error = fake_cuda_begin_question("cuStreamGetCaptureInfo", handle, &stream);
    if (!error && !(error = fake_capture_status(stream, status)))
        fake_capture_describe(stream, number, (void **)graph);
    return fake_cuda_end(error);
}

CUresult cuUserObjectCreate(CUuserObject *out, void *context, CUhostFn end, unsigned count,
                            unsigned flags)
{
    enum fake_error error = fake_begin("cuUserObjectCreate", FAKE_NEEDS_INIT);
    if (!error && (count != 1 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC))
        error = fake_reject(FAKE_INVALID_VALUE, "only one reference is modelled");
    *out = error ? NULL : (CUuserObject)fake_user_object_new(end, context);
    return fake_cuda_end(error);
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    enum fake_error error = fake_begin("cuGraphRetainUserObject", FAKE_NEEDS_INIT | FAKE_RELIABLE);
    if (!error && (count != 1 || flags != CU_GRAPH_USER_OBJECT_MOVE))
        error = fake_reject(FAKE_INVALID_VALUE, "only moving one reference is modelled");
    if (!error)
        fake_user_object_give((struct fake_user_object *)object, (struct fake_graph *)graph);
    return fake_cuda_end(error);
}

CUresult cuGraphCreate(CUgraph *out, unsigned flags)
{
    (void)flags;
    enum fake_error error = fake_begin("cuGraphCreate", FAKE_NEEDS_INIT);
    if (!error)
        *out =
            fake_pointer(fake_graph_add(&(struct fake_graph){.number = fake_graph_next_number()}));
    return fake_cuda_end(error);
}

CUresult cuGraphDebugDotPrint(CUgraph graph, const char *path, unsigned flags)
{
    (void)flags;
    enum fake_error error = fake_begin("cuGraphDebugDotPrint", FAKE_NEEDS_INIT);
    int file = error ? -1 : open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (file < 0)
        return fake_cuda_end(error ? error : FAKE_UNKNOWN);
    uint64_t number = fake_graph_number((uintptr_t)graph);
    dprintf(file,
            "digraph dot {\nsubgraph cluster_%" PRIu64 " {\nlabel=\"graph_%" PRIu64 "\";\n}\n}\n",
            number, number);
    close(file);
    return fake_cuda_end(FAKE_OK);
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode)
{
    enum fake_error error =
        fake_begin("cuThreadExchangeStreamCaptureMode", FAKE_NEEDS_INIT | FAKE_RELIABLE);
    return fake_cuda_end(error ? error : fake_capture_exchange_mode(mode));
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode)
{
    enum fake_error error = fake_begin("cuStreamBeginCapture", FAKE_NEEDS_CONTEXT);
    return fake_cuda_end(error ? error : fake_capture_begin((uintptr_t)stream, mode));
}

CUresult cuStreamEndCapture(CUstream stream, void **out)
{
    uint64_t made = 0;
    enum fake_error error = fake_begin("cuStreamEndCapture", FAKE_RELEASES);
    if (!error)
        error = fake_capture_end((uintptr_t)stream, &made);
    *out = fake_pointer(made);
    return fake_cuda_end(error);
}

CUresult cuGraphInstantiateWithFlags(void **out, void *graph, unsigned long long flags)
{
    (void)flags;
    uint64_t made = 0;
    enum fake_error error = fake_begin("cuGraphInstantiateWithFlags", FAKE_NEEDS_CONTEXT);
    if (!error)
        error = fake_graph_instantiate((uintptr_t)graph, &made);
    *out = fake_pointer(made);
    return fake_cuda_end(error);
}

CUresult cuGraphLaunch(void *executable, CUstream stream)
{
    enum fake_error error = fake_begin("cuGraphLaunch", FAKE_NEEDS_CONTEXT);
    return fake_cuda_end(error ? error
                               : fake_graph_launch((uintptr_t)executable, (uintptr_t)stream));
}

CUresult cuGraphDestroy(CUgraph graph)
{
    enum fake_error error = fake_begin("cuGraphDestroy", FAKE_RELEASES);
    return fake_cuda_end(error ? error : fake_graph_destroy((uintptr_t)graph, false));
}

CUresult cuGraphExecDestroy(void *executable)
{
    enum fake_error error = fake_begin("cuGraphExecDestroy", FAKE_RELEASES);
    return fake_cuda_end(error ? error : fake_graph_destroy((uintptr_t)executable, true));
}
