/* A context as a whole: its green contexts, and the fence over all of its streams. */
#include "context.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static CUcontext context_of(const struct gpu_device *device)
{
    return ((const struct cuda_device *)device)->context;
}

/* A green context is a share of a primary one's processors. It has streams of its own, and all of
 * the primary one's memory. */
static bool is_green_stream_of(const struct gpu_device *device, CUstream stream)
{
    CUcontext primary = NULL;
    CUgreenCtx green = NULL;
    return cuda_library.cuStreamGetCtx_v2 &&
           cuda_library.cuStreamGetCtx_v2(stream, &primary, &green) == CUDA_SUCCESS && green &&
           primary == context_of(device);
}

struct gpu_result cuda_owns_stream(const struct gpu_device *device, void *stream, bool *owns)
{
    CUcontext context = NULL;
    struct gpu_result result = CUDA_CALL(cuStreamGetCtx, stream, &context);
    *owns = result.code == CUDA_SUCCESS &&
            (context == context_of(device) || is_green_stream_of(device, stream));
    return result;
}

void *cuda_current_part(const struct gpu_device *device)
{
    CUcontext current = NULL;
    cuda_library.cuCtxGetCurrent(&current);
    return current && current != context_of(device) && is_green_stream_of(device, CU_STREAM_LEGACY)
               ? current
               : NULL;
}

/* The number that the driver gave the graph, or 0 if it cannot be had. Before CUDA 13.1 only a
 * graph's drawing shows it, as in `label="graph_7"`. */
static unsigned long number_of(CUgraph graph, int scratch_file)
{
    static const char label[] = "\"graph_";
    char path[32];
    char drawing[128] = "";
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", scratch_file);
    bool drawn = cuda_library.cuGraphDebugDotPrint(graph, path, 0) == CUDA_SUCCESS &&
                 pread(scratch_file, drawing, sizeof drawing - 1, 0) > 0;
    const char *found = drawn ? strstr(drawing, label) : NULL;
    return found ? strtoul(found + strlen(label), NULL, 10) : 0;
}

/* cuCtxRecordEvent spoils every capture that is under way, and no call tells whether there is one.
 * But the driver numbers the process's graphs from 1, and a capture makes its graph as it begins.
 * So there has been none for as long as every number has gone to a graph that was made here. A
 * capture could still begin between that graph and the fence, so nothing else is done in between.
 */
struct gpu_result cuda_record_device(const struct gpu_device *device, void *event)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static unsigned long graphs_made_here;
    static bool has_given_up;
    struct gpu_result result = {GPU_UNAVAILABLE, NULL};
    CUgraph graph = NULL;
    int file = memfd_create("gpumem-graph", MFD_CLOEXEC);
    pthread_mutex_lock(&lock);
    has_given_up = has_given_up || !cuda_library.cuCtxRecordEvent || file < 0 ||
                   cuda_library.cuGraphCreate(&graph, 0) != CUDA_SUCCESS ||
                   number_of(graph, file) != ++graphs_made_here;
    if (!has_given_up)
        result = CUDA_CALL(cuCtxRecordEvent, context_of(device), event);
    pthread_mutex_unlock(&lock);
    if (graph)
        cuda_library.cuGraphDestroy(graph);
    if (file >= 0)
        close(file);
    if (result.code == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
        result.code = GPU_UNAVAILABLE;
    return result;
}
