/* What an application asks of CUDA or HIP itself to capture and launch graphs. The two drivers
 * agree on these functions' types and on their errors' values. */
#ifndef HAZARDS_GRAPH_H
#define HAZARDS_GRAPH_H

#include "api/support.h"

enum {
    MODE_GLOBAL,
    MODE_THREAD_LOCAL,
    MODE_RELAXED,
    MODE_COUNT
};

#define PER_THREAD_STREAM ((void *)2)

/* The member, the names in CUDA and in HIP, and the parameters. */
#define GRAPH_FUNCTIONS(X)                                                                         \
    X(begin, cuStreamBeginCapture_v2, hipStreamBeginCapture, void *, int)                          \
    X(end, cuStreamEndCapture, hipStreamEndCapture, void *, void **)                               \
    X(is_capturing, cuStreamIsCapturing, hipStreamIsCapturing, void *, int *)                      \
    X(exchange_mode, cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode, int *) \
    X(instantiate, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, void **, void *,     \
      unsigned long long)                                                                          \
    X(launch, cuGraphLaunch, hipGraphLaunch, void *, void *)                                       \
    X(destroy_graph, cuGraphDestroy, hipGraphDestroy, void *)                                      \
    X(destroy_executable, cuGraphExecDestroy, hipGraphExecDestroy, void *)                         \
    X(create_stream, cuStreamCreate, hipStreamCreateWithFlags, void **, unsigned)                  \
    X(query_stream, cuStreamQuery, hipStreamQuery, void *)                                         \
    X(sync_stream, cuStreamSynchronize, hipStreamSynchronize, void *)                              \
    X(wait, cuStreamWaitEvent, hipStreamWaitEvent, void *, void *, unsigned)                       \
    X(create_event, cuEventCreate, hipEventCreateWithFlags, void **, unsigned)                     \
    X(destroy_event, cuEventDestroy_v2, hipEventDestroy, void *)                                   \
    X(record, cuEventRecord, hipEventRecord, void *, void *)                                       \
    X(query_event, cuEventQuery, hipEventQuery, void *)                                            \
    X(allocate, cuMemAlloc_v2, hipMalloc, uint64_t *, size_t)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member */
#define GRAPH_MEMBER(member, cuda, hip, ...) int (*member)(__VA_ARGS__);
extern struct graph_driver {
    GRAPH_FUNCTIONS(GRAPH_MEMBER)
} driver;

#define DRIVER(member, ...) EQUAL((uint64_t)driver.member(__VA_ARGS__), 0)

/* Skips the test on other backends. Otherwise it fills `driver`, whose calls need
 * native_context_enter. */
void need_cuda_or_hip(void);

/* Stands in for a kernel: work on addresses, of which gpumem learns nothing. */
void kernel_copy(void *native, uint64_t to, uint64_t from, uint64_t size);

/* `waiter` goes on behind what `native` has queued, through an event of the application's own. */
void order_behind(void *waiter, void *native);

/* Trims until the pools are empty, since a driver tells of a graph's end some time after it. */
void await_no_memory(const rig *rig);

/* Ends a capture that must be valid, and gives the graph ready to launch. */
void *finish_capture(void *native);

#endif
