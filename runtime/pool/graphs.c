/* The arenas that gpumem opens by itself, for graphs that are captured outside one. Each lasts
 * until the driver says that its graph can no longer be launched. */
#include "pool/internal.h"

#include <stdlib.h>

typedef struct graph {
    struct graph *_Atomic next;
    uint64_t capture;
    gpumem_arena *arena;
    timeline *end; /* NULL once the graph is known to be gone, which its arena may outlast */
    const bare_identity *bare; /* of the stream that allocated first, if that is bare */
    /* The manager's list and the driver. The driver lets go on a thread that may not call it back,
     * and perhaps after the device has closed, so it touches nothing of the device's. */
    atomic_uint owners;
} graph;

/* On all devices. While this stays the same, a miss need not look at the graphs. */
static _Atomic uint64_t events;

void graphs_note_event(void)
{
    events++;
}

static void let_go(void *record)
{
    if (atomic_fetch_sub(&((graph *)record)->owners, 1) == 1)
        free(record);
    graphs_note_event();
}

static bool is_gone(graph *record)
{
    return atomic_load(&record->owners) == 1;
}

static void reach_end(graph *record)
{
    if (record->end)
        timeline_close(record->end);
    record->end = NULL;
}

/* Takes over the arena of a graph that the bare stream made earlier, if one is gone. */
static gpumem_arena *take_spare(manager *manager, const bare_identity *bare)
{
    HOLD_LOCK(&manager->lock);
    graph *_Atomic *link = &manager->graphs;
    while (*link && !(bare && (*link)->bare == bare && is_gone(*link)))
        link = &(*link)->next;
    graph *found = *link;
    if (!found)
        return NULL;
    *link = found->next;
    gpumem_arena *arena = found->arena;
    reach_end(found);
    free(found);
    return arena;
}

static graph *find(manager *manager, uint64_t capture)
{
    ASSERT_HELD(RANK_MANAGER);
    graph *found = manager->graphs;
    while (found && found->capture != capture)
        found = found->next;
    return found;
}

static gpumem_arena *hold_known(manager *manager, uint64_t capture)
{
    HOLD_LOCK(&manager->lock);
    graph *found = find(manager, capture);
    return found ? arena_hold(found->arena) : NULL;
}

timeline *graphs_pin_end(gpumem_device *device, uint64_t capture)
{
    HOLD_LOCK(&device->manager->lock);
    graph *found = find(device->manager, capture);
    return found && found->end ? timeline_pin(found->end) : NULL;
}

/* Two threads may each add one for the same capture, which does no harm. */
static gpumem_status add(stream_state *state, void *native, uint64_t capture, gpumem_arena **out)
{
    gpumem_device *device = state->stream.device;
    const driver *driver = &device->driver;
    graph *added = malloc(sizeof *added);
    if (!added)
        return FAIL_NO_HOST_MEMORY("a graph's record");
    *added = (graph){.capture = capture,
                     .arena = take_spare(device->manager, state->bare),
                     .bare = state->bare,
                     .owners = 2};
    gpumem_status status = added->arena ? GPUMEM_OK : arena_create(device, &added->arena);
    if (!status) {
        added->arena->is_for_graphs = true;
        status = timeline_open(&device->manager->timelines, OF_ARENA_END, NULL, 0, &added->end);
    }
    if (status || (status = driver->queues.watch_graph(driver->device, native, let_go, added))) {
        reach_end(added);
        arena_drop(added->arena);
        free(added);
        return health_note(device->health, status);
    }
    *out = arena_hold(added->arena);
    HOLD_LOCK(&device->manager->lock);
    added->next = device->manager->graphs;
    device->manager->graphs = added;
    graphs_note_event();
    return GPUMEM_OK;
}

gpumem_status graphs_hold_arena(gpumem_stream *stream, void *native, gpumem_arena **out)
{
    const driver *driver = &stream->device->driver;
    if (!driver->queues.watch_graph)
        return timeline_fail_capturing();
    gpumem_stream_facts facts = {.struct_size = sizeof facts};
    gpumem_status status = driver->queues.inspect(driver->device, native, true, &facts);
    if (status)
        return health_note(stream->device->health, status);
    *out = hold_known(stream->device->manager, facts.capture);
    return *out ? GPUMEM_OK : add((stream_state *)stream, native, facts.capture, out);
}

/* That there is a graph means that bare streams keep their caches, whether or not the whole
 * device's timeline has found that out yet. */
static bool is_to_end(graph *record, trim_reach reach)
{
    return is_gone(record) &&
           !(record->bare && !record->bare->is_orphaned && trim_spares(reach, record->bare));
}

static bool drop_arenas(manager *manager, trim_reach reach, bool all)
{
    graph *ended = NULL;
    lock_take(&manager->lock);
    for (graph *_Atomic *link = &manager->graphs; *link;) {
        graph *each = *link;
        bool ends = all || is_to_end(each, reach);
        if (ends || is_gone(each))
            reach_end(each);
        if (ends) {
            *link = each->next;
            each->next = ended;
            ended = each;
        } else {
            link = &each->next;
        }
    }
    lock_release(&manager->lock);
    bool any = ended;
    for (graph *each = ended; each; each = ended) {
        ended = each->next;
        arena_drop(each->arena);
        let_go(each);
    }
    return any;
}

bool graphs_exist(const gpumem_device *device)
{
    return device->manager->graphs;
}

bool graphs_collect(gpumem_device *device, trim_reach reach)
{
    uint64_t now = events;
    return graphs_exist(device) &&
           (atomic_exchange(&device->manager->graph_events_seen, now) != now ||
            reach.caches != TRIM_NO_CACHE) &&
           drop_arenas(device->manager, reach, false);
}

void graphs_drop_all(gpumem_device *device)
{
    drop_arenas(device->manager, TRIM_FULLY, true);
}
