/* Makes and runs a random program. It keeps the rules of an allocator with a cache for each stream,
 * and no others:
 *  - An owner is a client on a stream. Freed memory may serve its owner at once, so a stream waits
 *    for the unrecorded readers of its freed memory, but only just before the owner next allocates.
 *  - Those allocators know a stream by its handle, so a new stream with a destroyed one's handle
 *    owes its waits. It does not wait for the destroyed stream's own work, though.
 *  - A trim and running out wait for the whole device, so they may come at any time.
 *  - A graph may name a freed workspace until a trim, running out, or its owner's next allocation.
 */
#include "program.h"

#include "adapter.h"
#include "driver.h"
#include "stamps.h"

#include <stdlib.h>

#define MIB (UINT64_C(1) << 20)
#define MOST_LIVE (48 * MIB)
#define BUDGET (96 * MIB)

enum {
    STEPS = 400,
    TENSORS = 12,
    GRAPHS = 2,
    ALLOCATING_LANES = 5, /* the default stream, two of PyTorch's own and two external ones */
    LANES = 7,            /* and one of each kind that only reads */
    MOST_QUEUES = 64,     /* a set of queues is a uint64_t */
    UPLOADER = MOST_QUEUES * CLIENT_COUNT
};

/* A stream from its creation to the program's end. A lane holds one queue at a time. */
struct queue {
    struct stream stream;
    void *read_event; /* follows the last reading */
    unsigned last_reading;
    struct queue *first; /* that had its handle, and keeps the owed waits of all that have */
    uint64_t owed_waits[CLIENT_COUNT];
    unsigned freed_reading[CLIENT_COUNT]; /* an unrecorded one, of memory that has been freed */
};

struct tensor {
    gpumem_buffer *buffer; /* NULL in an empty slot */
    enum client client;
    struct queue *home;
    uint32_t stamp;
    void *written_event;
    uint64_t unrecorded_readers;
    unsigned unrecorded_reading;
};

struct graph {
    void *executable;    /* NULL in an empty slot */
    gpumem_arena *arena; /* PyTorch's pool; CuPy has none */
    gpumem_buffer *workspace;
    void *done_event; /* follows the last launch */
};

static struct {
    unsigned short random[3];
    bool has_graphs, has_budget;
    gpumem_device *device;
    gpumem_stream *uploads;
    struct queue queues[MOST_QUEUES];
    unsigned queue_count;
    struct queue *lanes[LANES];
    struct tensor tensors[TENSORS];
    struct graph graphs[GRAPHS];
    uint64_t live_bytes;
    struct tally *tally;
} world;

static unsigned below(unsigned limit)
{
    return (unsigned)nrand48(world.random) / 16 % limit;
}

static uint64_t any_size(void)
{
    static const uint64_t units[] = {512, 64 << 10, MIB, 2 * MIB};
    uint64_t unit = units[below(4)];
    return unit * (1 + below(4));
}

static unsigned number_of(const struct queue *queue)
{
    return (unsigned)(queue - world.queues);
}

static unsigned owner_of(const struct queue *queue, enum client client)
{
    return number_of(queue) * CLIENT_COUNT + client;
}

static struct queue *add_queue(void *native, bool is_external)
{
    struct queue *queue = &world.queues[world.queue_count++];
    queue->stream = (struct stream){.native = native, .is_external = is_external};
    queue->read_event = driver_new_event();
    queue->first = world.queues;
    while (queue->first->stream.native != native)
        queue->first++;
    return queue;
}

static void count_allocation(const gpumem_buffer *buffer, unsigned owner)
{
    bool exposed = false;
    for (unsigned other = 0; other < world.queue_count * CLIENT_COUNT; other++) {
        const struct queue *queue = &world.queues[other / CLIENT_COUNT];
        exposed |= other != owner && reading_is_queued(queue->freed_reading[other % CLIENT_COUNT]);
    }
    world.tally->exposed += exposed;
    world.tally->passed += stamp_is_foreign(buffer, owner);
}

/* ---- Tensors */

static void allocate(struct tensor *tensor)
{
    uint64_t size = any_size();
    if (world.live_bytes + size > MOST_LIVE)
        return;
    struct queue *home = world.lanes[below(ALLOCATING_LANES)];
    enum client client = below(3) ? PYTORCH : CUPY;
    void *native = home->stream.native;
    for (unsigned i = 0; i < world.queue_count; i++)
        if (home->first->owed_waits[client] >> i & 1)
            DRIVER(cuStreamWaitEvent, native, world.queues[i].read_event, 0);
    home->first->owed_waits[client] = 0;

    gpumem_buffer *buffer = adapter_allocate(world.device, &home->stream, client, size, NULL);
    count_allocation(buffer, owner_of(home, client));
    *tensor = (struct tensor){.buffer = buffer,
                              .client = client,
                              .home = home,
                              .stamp = stamp_write(buffer, native, owner_of(home, client)),
                              .written_event = driver_new_event()};
    DRIVER(cuEventRecord, tensor->written_event, native);
    world.live_bytes += size;
    /* Nothing runs until it is needed, and a write can do harm only if it overtakes a reader. */
    if (below(2))
        DRIVER(cuStreamSynchronize, native);
}

static void read_on_any_stream(struct tensor *tensor)
{
    struct queue *reader = world.lanes[below(LANES)];
    void *native = reader->stream.native;
    DRIVER(cuStreamWaitEvent, native, tensor->written_event, 0);
    reader->last_reading = reading_queue(tensor->buffer, native, tensor->stamp);
    DRIVER(cuEventRecord, reader->read_event, native);
    if (reader == tensor->home)
        return;
    /* record_stream does nothing for an array that PyTorch took from CuPy. */
    if (tensor->client == PYTORCH && below(4) == 0) {
        adapter_record_stream(tensor->buffer, &reader->stream);
    } else {
        tensor->unrecorded_readers |= UINT64_C(1) << number_of(reader);
        tensor->unrecorded_reading = reader->last_reading;
    }
}

static void release(struct tensor *tensor)
{
    tensor->home->first->owed_waits[tensor->client] |= tensor->unrecorded_readers;
    if (tensor->unrecorded_reading)
        tensor->home->freed_reading[tensor->client] = tensor->unrecorded_reading;
    world.live_bytes -= gpumem_buffer_size(tensor->buffer);
    gpumem_buffer_release(tensor->buffer);
    tensor->buffer = NULL;
    DRIVER(cuEventDestroy_v2, tensor->written_event);
}

static void step_tensor(struct tensor *tensor)
{
    if (!tensor->buffer) {
        allocate(tensor);
        return;
    }
    if (below(4))
        read_on_any_stream(tensor);
    if (below(3))
        release(tensor);
}

/* ---- Graphs */

/* The capture has a stream of its own, which never allocates again. */
static void capture(struct graph *graph)
{
    /* No allocator can free its caches during a capture, so torch.cuda.graph does that first. */
    if (world.has_budget)
        GPUMEM(gpumem_device_trim(world.device));
    /* On a wrapped stream, only an arena can serve a capture. */
    enum client client = below(2) && adapter_keeps_the_contract ? CUPY : PYTORCH;
    struct queue *queue = add_queue(driver_new_stream(), client == CUPY);
    struct stream *stream = &queue->stream;
    *graph = (struct graph){.workspace =
                                adapter_allocate(world.device, stream, client, any_size(), NULL),
                            .done_event = queue->read_event};
    DRIVER(cuEventRecord, graph->done_event, stream->native);
    if (client == PYTORCH) {
        GPUMEM(gpumem_arena_create(world.device, &graph->arena));
        GPUMEM(stream_wrap_once(world.device, stream));
        GPUMEM(gpumem_arena_enter(graph->arena, stream->wrapped));
    }

    unsigned owner = owner_of(queue, client);
    DRIVER(cuStreamBeginCapture_v2, stream->native, 0);
    uint32_t workspace_stamp = stamp_write(graph->workspace, stream->native, owner);
    for (int i = 0; i < 2; i++) {
        gpumem_buffer *temporary =
            adapter_allocate(world.device, stream, client, 512U << below(13), graph->arena);
        reading_queue(temporary, stream->native, stamp_write(temporary, stream->native, owner));
        gpumem_buffer_release(temporary);
    }
    reading_queue(graph->workspace, stream->native, workspace_stamp);
    void *captured = NULL;
    DRIVER(cuStreamEndCapture, stream->native, &captured);

    if (graph->arena)
        GPUMEM(gpumem_arena_leave(graph->arena, stream->wrapped));
    DRIVER(cuGraphInstantiateWithFlags, &graph->executable, captured, 0);
    DRIVER(cuGraphDestroy, captured);
}

static void launch(struct graph *graph)
{
    void *native = world.lanes[below(LANES)]->stream.native;
    DRIVER(cuStreamWaitEvent, native, graph->done_event, 0);
    DRIVER(cuGraphLaunch, graph->executable, native);
    DRIVER(cuEventRecord, graph->done_event, native);
    world.tally->stale_launches += !graph->workspace;
    if (below(2))
        DRIVER(cuStreamSynchronize, native);
}

/* An executable may be destroyed while it runs, but an arena has to outlast the launches. */
static void destroy_graph(struct graph *graph)
{
    DRIVER(cuGraphExecDestroy, graph->executable);
    if (graph->arena)
        DRIVER(cuEventSynchronize, graph->done_event);
    gpumem_arena_release(graph->arena);
    gpumem_buffer_release(graph->workspace);
    *graph = (struct graph){0};
}

static void step_graph(struct graph *graph)
{
    if (!graph->executable) {
        if (world.queue_count < MOST_QUEUES) {
            capture(graph);
            launch(graph);
        }
    } else if (below(8) == 0) {
        destroy_graph(graph);
    } else if (graph->workspace && !world.has_budget && below(2)) {
        gpumem_buffer_release(graph->workspace);
        graph->workspace = NULL;
    } else {
        launch(graph);
    }
}

/* ---- Everything else that may want freed memory */

static void upload(void)
{
    void *native = gpumem_stream_native(world.uploads);
    gpumem_buffer *buffer = NULL;
    GPUMEM(gpumem_alloc(world.uploads, any_size(), &buffer));
    count_allocation(buffer, UPLOADER);
    uint32_t stamp = stamp_write(buffer, native, UPLOADER);
    if (below(2))
        GPUMEM(gpumem_stream_sync(world.uploads));
    reading_queue(buffer, native, stamp);
    gpumem_buffer_release(buffer);
}

static void empty_cache(void)
{
    for (struct graph *graph = world.graphs; graph < world.graphs + GRAPHS; graph++)
        if (graph->executable && !graph->workspace)
            destroy_graph(graph);
    GPUMEM(gpumem_device_trim(world.device));
}

/* The fake driver gives the new stream the old one's handle. The old one's tensors live on. */
static void replace_external_stream(struct queue **lane)
{
    struct stream *old = &(*lane)->stream;
    if (!old->is_external || world.queue_count == MOST_QUEUES)
        return;
    world.tally->busy_destroyed += reading_is_queued((*lane)->last_reading);
    gpumem_stream_release(old->wrapped);
    old->wrapped = NULL;
    if (below(2))
        GPUMEM(gpumem_device_end_stream(world.device, old->native));
    DRIVER(cuStreamDestroy_v2, old->native);
    *lane = add_queue(driver_new_stream(), true);
}

static void step(void)
{
    unsigned choice = below(100);
    if (choice < 1)
        empty_cache();
    else if (choice < 6)
        upload();
    else if (choice < 12)
        replace_external_stream(&world.lanes[below(LANES)]);
    else if (choice < 15)
        DRIVER(cuStreamSynchronize, world.lanes[below(LANES)]->stream.native);
    else if (choice < 16)
        driver.control->run();
    else if (choice < 24 && world.has_graphs)
        step_graph(&world.graphs[below(GRAPHS)]);
    else
        step_tensor(&world.tensors[below(TENSORS)]);
}

/* The seed's remainders choose the conditions, so that a few seeds meet most combinations. */
static void start(unsigned seed)
{
    static const unsigned patience[] = {0, 8, 1000};
    world.random[1] = (unsigned short)seed;
    world.random[2] = (unsigned short)(seed >> 16);
    world.has_graphs = seed % 2;
    world.has_budget = seed / 2 % 2;
    driver_start();
    driver.control->set_patience(patience[seed % 3]);
    stamps_start();
    GPUMEM(gpumem_device_open(NULL, "cuda:0", &world.device));
    if (world.has_budget)
        GPUMEM(gpumem_device_set_budget(world.device, GPUMEM_KIND_STORAGE, BUDGET));
    GPUMEM(gpumem_stream_create(world.device, &world.uploads));
    for (unsigned i = 0; i < LANES; i++)
        world.lanes[i] = add_queue(i ? driver_new_stream() : NULL, i % 2);
}

static void finish(void)
{
    for (struct tensor *tensor = world.tensors; tensor < world.tensors + TENSORS; tensor++)
        if (tensor->buffer) {
            read_on_any_stream(tensor);
            release(tensor);
        }
    for (struct graph *graph = world.graphs; graph < world.graphs + GRAPHS; graph++)
        if (graph->executable)
            destroy_graph(graph);
    world.tally->wrong = readings_wrong();

    GPUMEM(gpumem_device_trim(world.device));
    gpumem_stats stats = {.struct_size = sizeof stats};
    GPUMEM(gpumem_device_stats(world.device, GPUMEM_KIND_STORAGE, &stats));
    if (stats.reserved_bytes)
        give_up("after the last release and a trim", "memory is still reserved");
    for (unsigned i = 0; i < world.queue_count; i++)
        gpumem_stream_release(world.queues[i].stream.wrapped);
    gpumem_stream_release(world.uploads);
    gpumem_device_release(world.device);
}

void program_run(unsigned seed, struct tally *tally)
{
    world.tally = tally;
    start(seed);
    for (int i = 0; i < STEPS; i++)
        step();
    finish();
}
