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

/* The number that the driver gives a new graph, or 0 if it cannot be had. Before CUDA 13.1 only a
 * graph's drawing shows it, as in `label="graph_7"`. */
static unsigned long next_graph_number(void)
{
    static const char label[] = "\"graph_";
    char path[32];
    char drawing[128] = "";
    CUgraph graph = NULL;
    int file = memfd_create("gpumem-graph", MFD_CLOEXEC);
    if (file < 0)
        return 0;
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    bool drawn = cuda_library.cuGraphCreate(&graph, 0) == CUDA_SUCCESS &&
                 cuda_library.cuGraphDebugDotPrint(graph, path, 0) == CUDA_SUCCESS &&
                 pread(file, drawing, sizeof drawing - 1, 0) > 0;
    if (graph)
        cuda_library.cuGraphDestroy(graph);
    close(file);
    const char *found = drawn ? strstr(drawing, label) : NULL;
    return found ? strtoul(found + strlen(label), NULL, 10) : 0;
}

/* cuCtxRecordEvent spoils every capture that is under way, and no call tells whether there is one.
 * But the driver numbers the process's graphs from 1, and a capture makes its graph as it begins.
 * So there has been none for as long as every number has gone to a graph that was made here. */
static bool process_has_made_graphs(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static unsigned long made_here;
    static bool found;
    pthread_mutex_lock(&lock);
    bool answer = found = found || next_graph_number() != ++made_here;
    pthread_mutex_unlock(&lock);
    return answer;
}

struct gpu_result cuda_record_device(const struct gpu_device *device, void *event)
{
    struct gpu_result result = {GPU_UNAVAILABLE, NULL};
    if (cuda_library.cuCtxRecordEvent && !process_has_made_graphs())
        result = CUDA_CALL(cuCtxRecordEvent, context_of(device), event);
    if (result.code == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
        result.code = GPU_UNAVAILABLE;
    return result;
}
