/* The arenas that gpumem opens by itself, for graphs that are captured outside one. */
#include "objects/graphs.h"

#include "base/error.h"
#include "objects/arena.h"
#include "objects/process.h"
#include "pool/obstacle.h"

#include <stdlib.h>

typedef struct graph {
    struct graph *_Atomic next;
    uint64_t capture;
    gpumem_arena *arena;
    lane *cache; /* of the bare stream that allocated first, or NULL for another stream */
    /* The device's list and the driver. The driver lets go on a thread that may not call it back,
     * and perhaps after the device has closed, so it touches nothing but this record. */
    atomic_uint owners;
} graph;

static void let_go(void *record)
{
    if (atomic_fetch_sub(&((graph *)record)->owners, 1) == 1)
        free(record);
}

static bool is_gone(graph *record)
{
    return atomic_load(&record->owners) == 1;
}

/* Takes over the arena of a graph that the bare stream made earlier, if one is gone. */
static gpumem_arena *take_spare(gpumem_stream *stream)
{
    gpumem_device *device = stream->device;
    pthread_mutex_lock(&device->manager.lock);
    graph *_Atomic *link = &device->graphs;
    while (*link && !((*link)->cache == stream_storage(stream) && is_gone(*link)))
        link = &(*link)->next;
    graph *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&device->manager.lock);
    gpumem_arena *arena = found ? found->arena : NULL;
    free(found);
    return arena;
}

static gpumem_arena *retain_known(gpumem_device *device, uint64_t capture)
{
    pthread_mutex_lock(&device->manager.lock);
    graph *found = device->graphs;
    while (found && found->capture != capture)
        found = found->next;
    gpumem_arena *arena = found ? gpumem_arena_retain(found->arena) : NULL;
    pthread_mutex_unlock(&device->manager.lock);
    return arena;
}

/* Two threads may each add one for the same capture, which does no harm. */
static gpumem_status add(gpumem_stream *stream, void *native, uint64_t capture, gpumem_arena **out)
{
    gpumem_device *device = stream->device;
    const driver *driver = &device->driver;
    graph *added = malloc(sizeof *added);
    if (!added)
        return FAIL_NO_HOST_MEMORY("a graph's record");
    *added = (graph){.capture = capture,
                     .arena = take_spare(stream),
                     .cache = stream->member.device_timeline ? stream_storage(stream) : NULL,
                     .owners = 2};
    gpumem_status status = added->arena ? GPUMEM_OK : gpumem_arena_create(device, &added->arena);
    if (status || (status = driver->queues.watch_graph(driver->device, native, let_go, added))) {
        gpumem_arena_release(added->arena);
        free(added);
        return health_note(&device->manager.health, status);
    }
    *out = gpumem_arena_retain(added->arena);
    pthread_mutex_lock(&device->manager.lock);
    added->next = device->graphs;
    device->graphs = added;
    pthread_mutex_unlock(&device->manager.lock);
    return GPUMEM_OK;
}

gpumem_status graphs_hold_annex(gpumem_stream *stream, void *native, member **out)
{
    gpumem_device *device = stream->device;
    const driver *driver = &device->driver;
    if (!driver->queues.watch_graph)
        return obstacle_fail(CAPTURING);
    gpumem_stream_facts facts = {.struct_size = sizeof facts};
    gpumem_status status = driver->queues.inspect(driver->device, native, true, &facts);
    if (status)
        return health_note(&device->manager.health, status);
    gpumem_arena *arena = retain_known(device, facts.capture);
    if (arena || !(status = add(stream, native, facts.capture, &arena)))
        status = arena_hold_annex(arena, stream, out);
    gpumem_arena_release(arena);
    return status;
}

/* Holds the manager's lock. That there is a graph means that caches are kept, whether or not the
 * device timeline has found that out yet. */
static bool is_to_end(graph *record, trim_reach reach)
{
    return is_gone(record) &&
           !(record->cache && record->cache->is_cache && trim_spares(reach, record->cache));
}

static bool release_arenas(gpumem_device *device, trim_reach reach, bool all)
{
    if (!device->graphs)
        return false;
    graph *ended = NULL;
    pthread_mutex_lock(&device->manager.lock);
    for (graph *_Atomic *link = &device->graphs; *link;) {
        graph *each = *link;
        if (all || is_to_end(each, reach)) {
            *link = each->next;
            each->next = ended;
            ended = each;
        } else {
            link = &each->next;
        }
    }
    pthread_mutex_unlock(&device->manager.lock);
    bool any = ended;
    for (graph *each = ended; each; each = ended) {
        ended = each->next;
        gpumem_arena_release(each->arena);
        let_go(each);
    }
    return any;
}

bool graphs_collect(gpumem_device *device, trim_reach reach)
{
    return release_arenas(device, reach, false);
}

/* Whoever sets `has_collector` goes on until it has cleared it, and then seen no more need. */
static bool claim_collecting(gpumem_device *device)
{
    return device->graphs && !atomic_load(&device->users) &&
           !atomic_exchange(&device->has_collector, true);
}

static bool collect_while_unused(void *argument)
{
    gpumem_device *device = argument;
    if (!atomic_load(&device->users))
        graphs_collect(device, TRIM_FULLY);
    atomic_store(&device->has_collector, false);
    if (claim_collecting(device))
        return false;
    device_release_without_waiting(device);
    return true;
}

/* The application may destroy a wrapped device next, and its graphs with it, so that cannot stay
 * open for them. */
void graphs_outlive_users(gpumem_device *device)
{
    release_arenas(device, TRIM_FULLY, device->driver.wrapped);
    if (claim_collecting(device) &&
        !process_repeat_in_background(collect_while_unused, device_hold(device))) {
        atomic_store(&device->has_collector, false);
        device_release_without_waiting(device);
    }
}
