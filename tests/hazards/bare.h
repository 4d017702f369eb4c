/* What the tests of bare streams share. */
#ifndef HAZARDS_BARE_H
#define HAZARDS_BARE_H

#include "hazards/graph.h"

#include <unistd.h>

#define SIZE (16 * MIB)

static inline void *take_on(const rig *rig, void *native, uint64_t size)
{
    void *pointer = NULL;
    MUST(gpumem_malloc_on(rig->device, native, size, 0, &pointer));
    return pointer;
}

/* Allocates and frees, and tells where the memory was. */
static inline uint64_t cycle(const rig *rig, void *native, uint64_t size)
{
    void *pointer = take_on(rig, native, size);
    MUST(gpumem_free_on(rig->device, native, pointer));
    return (uintptr_t)pointer;
}

static inline void *take_wrapped(gpumem_stream *stream)
{
    void *pointer = NULL;
    MUST(gpumem_malloc(stream, SIZE, &pointer));
    return pointer;
}

static inline uint64_t cycle_wrapped(gpumem_stream *stream)
{
    void *pointer = take_wrapped(stream);
    MUST(gpumem_free(stream, pointer));
    return (uintptr_t)pointer;
}

static inline bool are_apart(uint64_t one, uint64_t other)
{
    return one + SIZE <= other || other + SIZE <= one;
}

/* Each is a stream of gpumem's only so that a test can make and hold it on any backend. */
typedef struct streams {
    gpumem_stream *home, *reader, *taker;
} streams;

static inline streams open_streams(const rig *rig)
{
    if (backend_wraps_device())
        cr_skip_test("needs native streams, and %s has none", backend_name());
    return (streams){new_stream(rig), new_stream(rig), new_stream(rig)};
}

static inline void close_streams(streams *made)
{
    gpumem_stream_release(made->home);
    gpumem_stream_release(made->reader);
    gpumem_stream_release(made->taker);
}

/* The application's own graph, of which gpumem is told nothing. */
static inline void make_a_graph(void)
{
    void *native = native_stream_create();
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    DRIVER(destroy_executable, finish_capture(native));
    native_context_leave(0);
    native_stream_destroy(native);
}

/* A real driver tells of a graph's end from a thread of its own, a little later. */
static inline void await_notice(void)
{
    if (!fake)
        usleep(20000);
}

/* Captures a graph with a temporary and an output, destroys it, and gives the output. */
static inline void *capture_output(const rig *rig, void *native, uint64_t size)
{
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    cycle(rig, native, KIB);
    void *output = take_on(rig, native, size);
    DRIVER(destroy_executable, finish_capture(native));
    native_context_leave(0);
    return output;
}

static inline gpumem_buffer *take_for(const rig *rig, void *native, gpumem_kind kind,
                                      uint64_t client)
{
    gpumem_buffer *buffer = NULL;
    gpumem_alloc_options options = {.struct_size = sizeof options, .kind = kind, .client = client};
    MUST(gpumem_alloc_on(rig->device, native, SIZE, &options, &buffer));
    return buffer;
}

/* Allocates and releases through a handle, and tells where the memory was. */
static inline uint64_t cycle_for(const rig *rig, void *native, gpumem_kind kind, uint64_t client)
{
    gpumem_buffer *buffer = take_for(rig, native, kind, client);
    uint64_t address = gpumem_buffer_address(buffer);
    gpumem_buffer_release(buffer);
    return address;
}

static inline void end_with_notice(const rig *rig, void *native)
{
    MUST(gpumem_device_end_stream(rig->device, native));
    native_stream_destroy(native);
}

static inline size_t count_distinct(void *const *handles, size_t count)
{
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        size_t first = 0;
        while (handles[first] != handles[i])
            first++;
        distinct += first == i;
    }
    return distinct;
}

static inline void need_busy_destruction(void)
{
    if (strcmp(backend_name(), "cuda") != 0)
        cr_skip_test("needs CUDA, the one driver that destroys a stream before its work is over");
    need_cuda_or_hip();
}

/* Holds a stream that gpumem keeps no handle of, so that it can be destroyed meanwhile. */
static inline gate *hold_bare(const rig *rig, void *native)
{
    gpumem_stream *wrapped = NULL;
    MUST(gpumem_stream_wrap(rig->device, native, &wrapped));
    gate *gate = HOLD(wrapped);
    gpumem_stream_release(wrapped);
    return gate;
}

#endif
