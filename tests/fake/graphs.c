/* Captured graphs. A launch keeps only the order that was captured, and its memory must be what it
 * was at the capture. */
#include "capture.h"

#include <inttypes.h>
#include <stdlib.h>

static struct fake_handles graphs = {.base = UINT64_C(0x5000000000)};
static struct fake_handles executables = {.base = UINT64_C(0x6000000000)};

uint64_t fake_graph_next_number(void)
{
    static uint64_t last;
    return ++last;
}

uint64_t fake_graph_number(uint64_t handle)
{
    const struct fake_graph *graph = fake_handle_find(&graphs, handle);
    return graph ? graph->number : 0;
}

struct fake_user_object *fake_user_object_new(void (*end)(void *), void *context)
{
    struct fake_user_object *object = fake_checked(malloc(sizeof *object));
    *object = (struct fake_user_object){.references = 1, .end = end, .context = context};
    return object;
}

void fake_user_object_give(struct fake_user_object *object, struct fake_graph *graph)
{
    object->older = graph->objects;
    graph->objects = object;
}

static struct fake_user_object *retain(struct fake_user_object *newest)
{
    if (newest)
        newest->references++;
    return newest;
}

/* The lock is held, so an `end` that called the driver would hang, as it must not. */
void fake_user_objects_release(struct fake_user_object *newest)
{
    while (newest && --newest->references == 0) {
        struct fake_user_object *ended = newest;
        newest = ended->older;
        ended->end(ended->context);
        free(ended);
    }
}

static uint64_t add_copy(struct fake_handles *handles, const struct fake_graph *graph)
{
    struct fake_graph *copy = fake_checked(malloc(sizeof *copy));
    *copy = *graph;
    retain(copy->objects);
    copy->nodes = fake_checked(calloc(graph->count + 1, sizeof *copy->nodes));
    for (size_t i = 0; i < graph->count; i++)
        copy->nodes[i] = graph->nodes[i];
    return fake_handle_add(handles, copy);
}

static struct fake_graph *use_graph(const struct fake_handles *handles, uint64_t handle)
{
    struct fake_graph *graph = fake_handle_find(handles, handle);
    if (!graph)
        fake_reject(FAKE_INVALID_VALUE, "%#" PRIx64 " is not a live graph of this kind", handle);
    return graph;
}

uint64_t fake_graph_add(const struct fake_graph *graph)
{
    return add_copy(&graphs, graph);
}

enum fake_error fake_graph_instantiate(uint64_t handle, uint64_t *executable)
{
    const struct fake_graph *graph = use_graph(&graphs, handle);
    if (!graph)
        return FAKE_INVALID_VALUE;
    fake_graph_next_number();
    *executable = add_copy(&executables, graph);
    return FAKE_OK;
}

enum fake_error fake_graph_destroy(uint64_t handle, bool executable)
{
    struct fake_handles *handles = executable ? &executables : &graphs;
    struct fake_graph *graph = use_graph(handles, handle);
    if (!graph)
        return FAKE_INVALID_VALUE;
    fake_handle_remove(handles, handle);
    fake_user_objects_release(graph->objects);
    free(graph->nodes);
    free(graph);
    return FAKE_OK;
}

static void await_point(struct fake_stream *stream, struct fake_point point)
{
    fake_submit(stream, &(struct fake_work){.action = FAKE_WAIT, .awaited = point});
}

/* Each branch runs on a stream of its own, as late as its edges allow. */
static void replay(const struct fake_graph *graph, struct fake_stream *stream)
{
    struct fake_stream *branches[FAKE_MAX_BRANCHES] = {0};
    struct fake_point *ends = fake_checked(calloc(graph->count + 1, sizeof *ends));
    for (size_t i = 0; i < graph->branch_count; i++) {
        branches[i] = fake_stream_new(stream->context);
        await_point(branches[i], fake_order(stream));
    }
    for (size_t n = 0; n < graph->count; n++) {
        const struct fake_node *node = &graph->nodes[n];
        struct fake_stream *branch = branches[node->branch];
        for (size_t i = 0; i < graph->branch_count; i++)
            if (i != node->branch && node->clock.after[i])
                await_point(branch, ends[node->clock.after[i] - 1]);
        fake_submit(branch, &node->work);
        ends[n] = fake_order(branch);
    }
    for (size_t i = 0; i < graph->branch_count; i++) {
        await_point(stream, fake_order(branches[i]));
        fake_stream_drop(branches[i]);
    }
    fake_submit(stream,
                &(struct fake_work){.action = FAKE_WAIT, .objects = retain(graph->objects)});
    free(ends);
}

enum fake_error fake_graph_launch(uint64_t executable, uint64_t handle)
{
    const struct fake_graph *graph = use_graph(&executables, executable);
    if (!graph)
        return FAKE_INVALID_VALUE;
    struct fake_stream *stream = NULL;
    enum fake_error error = fake_stream_use(handle, &stream);
    if (!error)
        error = fake_capture_forbid(stream, "a graph was launched into it");
    if (!error)
        replay(graph, stream);
    return error;
}
