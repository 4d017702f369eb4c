/* The arenas that gpumem opens by itself, for graphs that are captured outside one. Each lasts
 * until the driver says that its graph can no longer be launched. */
#include "pool/internal.h"

#include <stdlib.h>
#include <time.h>

typedef struct graph {
    struct graph *_Atomic next;
    uint64_t capture;
    gpumem_arena *arena;
    timeline *end; /* NULL once the graph is known to be gone, which its arena may outlast */
    const bare_identity *bare; /* whose cache the arena is once the graph is gone, or NULL */
    bool is_withheld;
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

uint64_t graphs_count_changes(const gpumem_device *device)
{
    return device->manager->graph_changes;
}

bool graphs_have_changed(const gpumem_device *device, uint64_t earlier_count)
{
    while (device->manager->graphs_leaving)
        nanosleep(&(struct timespec){.tv_nsec = WAIT_SLICE_NS}, NULL);
    return graphs_count_changes(device) != earlier_count;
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

/* As is_gone, and lets go of what waited for that. */
static bool has_ended(graph *record)
{
    if (is_gone(record))
        reach_end(record);
    return !record->end;
}

/* Whether the arena may serve later captures. It would keep a released pool from ending. */
static bool is_cache(const graph *record)
{
    if (!record->bare || record->is_withheld)
        return false;
    FOR_EACH (pool_lane, each, &record->arena->lanes, of_arena)
        if (pool_of(&each->lane)->is_released)
            return false;
    return true;
}

/* Takes over the arena of a graph that the bare stream made earlier, if one is gone. */
static gpumem_arena *take_spare(manager *manager, const bare_identity *bare)
{
    HOLD_LOCK(&manager->lock);
    graph *_Atomic *link = &manager->graphs;
    while (*link && !(bare && (*link)->bare == bare && has_ended(*link) && is_cache(*link) &&
                      inherit_arena((*link)->arena)))
        link = &(*link)->next;
    graph *found = *link;
    if (!found)
        return NULL;
    *link = found->next;
    gpumem_arena *arena = found->arena;
    free(found);
    return arena;
}

void graphs_bequeath(lane *heir)
{
    ASSERT_HELD(RANK_MANAGER);
    for (graph *each = setup_of(heir)->device->manager->graphs; each; each = each->next)
        inherit_from(heir, each->arena, has_ended(each) && !each->is_withheld);
}

static graph *find(manager *manager, uint64_t capture)
{
    ASSERT_HELD(RANK_MANAGER);
    graph *found = manager->graphs;
    while (found && found->capture != capture)
        found = found->next;
    return found;
}

static gpumem_arena *hold_known(manager *manager, uint64_t capture, bool may_cache)
{
    HOLD_LOCK(&manager->lock);
    graph *found = find(manager, capture);
    if (found && !may_cache)
        found->bare = NULL;
    return found ? arena_hold(found->arena) : NULL;
}

void graphs_withhold(const gpumem_arena *arena)
{
    HOLD_LOCK(&arena->device->manager->lock);
    for (graph *each = arena->device->manager->graphs; each; each = each->next)
        each->is_withheld |= each->arena == arena;
}

bool graphs_need_freeing_stream(const range *root)
{
    const lane_owner *owner = owner_of(root->lane);
    return owner->is_for_graphs && owner->bare && !owner->bare->client;
}

timeline *graphs_pin_end(gpumem_device *device, uint64_t capture)
{
    HOLD_LOCK(&device->manager->lock);
    graph *found = find(device->manager, capture);
    return found && found->end ? timeline_pin(found->end) : NULL;
}

timeline *graphs_pin_end_of(const range *root)
{
    if (!owner_of(root->lane)->is_for_graphs)
        return NULL;
    HOLD_LOCK(&setup_of(root->lane)->device->manager->lock);
    const timeline *arena_end = owner_of(lane_lock(root->lane))->arena_end;
    lane_unlock(root->lane);
    graph *found = setup_of(root->lane)->device->manager->graphs;
    while (found && found->arena->end != arena_end)
        found = found->next;
    return found && found->end ? timeline_pin(found->end) : NULL;
}

gpumem_status graphs_free_again(gpumem_device *device, uint64_t address, timeline *user)
{
    gpumem_status status = GPUMEM_ERROR_NOT_FOUND;
    HOLD_LOCK(&device->manager->lock);
    for (graph *record = device->manager->graphs; record; record = record->next)
        FOR_EACH (pool_lane, each, &record->arena->lanes, of_arena)
            if (status == GPUMEM_ERROR_NOT_FOUND && !is_gone(record))
                status = lane_release_again(&each->lane, address, user);
    return status;
}

/* A stream that captures: its handle, or for a caller who has none its timeline. */
typedef struct capturer {
    uint64_t capture;
    const bare_identity *bare;
    void *native;
    timeline *timeline;
} capturer;

static gpumem_status watch(const driver *driver, capturer by, graph *record)
{
    return by.timeline ? timeline_watch_graph(by.timeline, by.capture, let_go, record)
                       : driver->queues.watch_graph(driver->device, by.native, let_go, record);
}

/* Two threads may each add one for the same capture, which does no harm. */
static gpumem_status hold_or_add(gpumem_device *device, capturer by, gpumem_arena **out)
{
    if ((*out = hold_known(device->manager, by.capture, by.bare)))
        return GPUMEM_OK;
    graph *added = malloc(sizeof *added);
    if (!added)
        return FAIL_NO_HOST_MEMORY("a graph's record");
    *added = (graph){.capture = by.capture,
                     .arena = take_spare(device->manager, by.bare),
                     .bare = by.bare,
                     .owners = 2};
    gpumem_status status = added->arena ? GPUMEM_OK : arena_create(device, &added->arena);
    if (!status) {
        added->arena->graphs_served++;
        status = timeline_open(&device->manager->timelines, OF_ARENA_END, NULL, 0, &added->end);
    }
    if (status || (status = watch(&device->driver, by, added))) {
        reach_end(added);
        arena_drop(added->arena);
        free(added);
        return health_note(device->health, status);
    }
    *out = arena_hold(added->arena);
    HOLD_LOCK(&device->manager->lock);
    added->next = device->manager->graphs;
    device->manager->graphs = added;
    device->manager->graph_changes++;
    graphs_note_event();
    return GPUMEM_OK;
}

gpumem_status graphs_hold_arena(gpumem_device *device, void *native, gpumem_stream *cache,
                                gpumem_arena **out)
{
    const driver *driver = &device->driver;
    if (!driver->queues.watch_graph)
        return timeline_fail_capturing();
    gpumem_stream_facts facts = {.struct_size = sizeof facts};
    gpumem_status status = driver->queues.inspect(driver->device, native, true, &facts);
    if (status)
        return health_note(device->health, status);
    capturer by = {facts.capture, cache ? ((stream_state *)cache)->bare : NULL, .native = native};
    return hold_or_add(device, by, out);
}

gpumem_status graphs_hold_arena_of(gpumem_device *device, timeline *stream, uint64_t capture,
                                   gpumem_arena **out)
{
    return hold_or_add(device, (capturer){capture, .timeline = stream}, out);
}

/* That there is a graph means that bare streams keep their caches, whether or not the whole
 * device's timeline has found that out yet. */
static bool is_to_end(graph *record, trim_reach reach)
{
    return is_gone(record) &&
           !(is_cache(record) && !record->bare->is_orphaned && trim_spares(reach, record->bare));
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
            manager->graphs_leaving++;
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
        manager->graph_changes++;
        manager->graphs_leaving--;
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

/* Whether a graph could end, other than one that the taker is capturing, and none has yet. A stream
 * of gpumem's that is not capturing never waits for the whole device. */
static bool is_end_awaited(manager *manager, const lane_owner *taker)
{
    bool may_wait = taker->bare;
    bool has_others = false;
    HOLD_LOCK(&manager->lock);
    for (graph *each = manager->graphs; each; each = each->next) {
        if (is_gone(each))
            return false;
        may_wait |= each->arena->end == taker->arena_end;
        has_others |= each->arena->end != taker->arena_end;
    }
    return may_wait && has_others;
}

void graphs_await_end(gpumem_device *device, const lane_owner *taker)
{
    timeline *everything = NULL;
    if (!is_end_awaited(device->manager, taker) || device_timeline(device, &everything) ||
        health_note(device->health, device->driver.queues.finish(timeline_queue(everything))))
        return;
    uint64_t deadline_ns = clock_ns() + GRAPH_NOTICE_NS;
    while (is_end_awaited(device->manager, taker) && clock_ns() < deadline_ns)
        nanosleep(&(struct timespec){.tv_nsec = WAIT_SLICE_NS}, NULL);
}

gpumem_status graphs_free_again_in(gpumem_device *device, uint64_t address, uint64_t capture)
{
    timeline *everything = NULL;
    timeline *end = graphs_pin_end(device, capture);
    gpumem_status status = graphs_free_again(device, address, end);
    if (!status && !(status = device_timeline(device, &everything)))
        status = graphs_free_again(device, address, everything);
    timeline_unpin(end);
    return status;
}

void graphs_drop_all(gpumem_device *device)
{
    drop_arenas(device->manager, TRIM_FULLY, true);
}
