/* The pool manager: setting the pools up, keeping their members and adding up their counts. */
#include "pool/manager.h"

#include "base/error.h"
#include "pool/foreign.h"
#include "pool/handover.h"
#include "pool/obstacle.h"
#include "pool/trim.h"
#include "pool/view.h"

#include <stdlib.h>
#include <string.h>

const char *heap_name(heap_choice heap)
{
    static const char *const names[] = {"auto", "paged", "chunked", "exclusive"};
    return names[heap];
}

static gpumem_status choose_heap(pool *pool, heap_choice wanted)
{
    uint32_t flags = pool->properties->flags;
    bool can_share = !(flags & GPUMEM_MEMORY_EXCLUSIVE);
    bool can_page = can_share && pool->paging->reserve && pool->properties->page_unit;
    const char *reason = wanted == HEAP_PAGED ? pool->properties->why_not_paged : NULL;
    if ((wanted == HEAP_PAGED && !can_page) || (wanted == HEAP_CHUNKED && !can_share))
        return FAIL(
            GPUMEM_ERROR_CONFIG,
            "[%s] has heap = %s, but this %s device cannot %s that memory%s%s; use heap = auto",
            gpumem_kind_name(pool->kind), heap_name(wanted), pool->manager->driver->info.backend,
            wanted == HEAP_PAGED ? "page" : "divide", reason ? ": " : "", reason ? reason : "");
    if (wanted != HEAP_AUTO)
        pool->heap = wanted;
    else if (can_page && !(flags & GPUMEM_MEMORY_PAGING_OPT_IN))
        pool->heap = HEAP_PAGED;
    else
        pool->heap = can_share ? HEAP_CHUNKED : HEAP_EXCLUSIVE;
    return GPUMEM_OK;
}

static uint64_t limit_or(uint64_t limit, uint64_t otherwise)
{
    return limit ? least(limit, otherwise) : otherwise;
}

static void set_limits(pool *pool, const pool_settings *settings)
{
    const gpumem_memory_properties *properties = pool->properties;
    /* Buffers never share a flush atom, or invalidating one could undo a write to the other. */
    pool->alignment = most(most(properties->alignment, properties->flush_atom), SMALLEST_EXTENT);
    pool->page_unit = most(properties->page_unit, pool->alignment);
    pool->capacity = limit_or(properties->capacity, LARGEST_EXTENT);
    pool->most_blocks = limit_or(properties->max_blocks, BLOCK_ID_MASK);
    pool->largest_block =
        round_down(limit_or(properties->max_block, pool->capacity), pool->alignment);
    pool->largest_range =
        round_down(limit_or(properties->max_range, 2 * LARGEST_EXTENT), pool->page_unit);
    pool->largest_allocation = pool->largest_block;
    if (pool->heap == HEAP_PAGED)
        pool->largest_allocation =
            most(pool->largest_block, least(pool->largest_range, pool->capacity));
    pool->budget = settings->budget_is_share ? millionths_of(pool->capacity, settings->budget)
                                             : settings->budget;
}

static gpumem_status pool_init(pool *pool, manager *manager, gpumem_kind kind,
                               const pool_settings *settings)
{
    const driver *driver = manager->driver;
    pool->manager = manager;
    pool->kind = kind;
    pool->device = driver->device;
    pool->controller = &driver->controllers[kind];
    pool->paging = &driver->paging;
    pool->properties = &driver->properties[kind];
    pool->stays_mapped =
        kind != GPUMEM_KIND_STORAGE &&
        !(kind == GPUMEM_KIND_STAGING && (pool->properties->flags & GPUMEM_MEMORY_EXCLUSIVE));
    pool->borrow = settings->borrow;
    pool->peak.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool->slack = settings->slack;
    gpumem_status status = choose_heap(pool, settings->heap);
    if (status)
        return status;
    set_limits(pool, settings);
    depot_init(&pool->depot);
    lane_init(&pool->common, pool, NULL);
    return GPUMEM_OK;
}

gpumem_status manager_init(manager *manager, const driver *driver, const device_settings *settings)
{
    manager->driver = driver;
    manager->watched = settings->check != CHECK_OFF;
    manager->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    manager->collected = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    gpumem_status status = GPUMEM_OK;
    for (gpumem_kind kind = 0; kind < (gpumem_kind)KIND_COUNT && !status; kind++)
        status = pool_init(&manager->pools[kind], manager, kind, &settings->pools[kind]);
    return status;
}

static void member_free(member *member)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        lane *lane = &member->lanes[kind];
        view_forget_lane(lane);
        peak_forget(lane);
        registry_trim(&lane->registry);
        stock_return(&lane->stock, SIZE_MAX);
    }
    timeline_destroy(&member->timeline);
    free(member);
}

bool manager_is_idle(manager *manager)
{
    bool idle = true;
    pthread_mutex_lock(&manager->lock);
    for (member *each = manager->members; each && idle; each = each->next)
        idle = timeline_probe(&each->timeline, timeline_last_value(&each->timeline));
    pthread_mutex_unlock(&manager->lock);
    return idle;
}

bool manager_finish(manager *manager)
{
    bool finished = true;
    for (member *each = manager->members; each; each = each->next)
        finished = timeline_finish(&each->timeline) && finished;
    return finished;
}

/* Nothing here can be put off or allowed to fail, so the blocks are given back without the
 * bookkeeping of a trim, which needs host memory. */
void manager_destroy(manager *manager)
{
    for (member *each = manager->members; each; each = each->next)
        atomic_store(&each->timeline.completed, UINT64_MAX);
    foreign_collect(manager, COLLECT_THOROUGHLY);
    pthread_mutex_lock(&manager->lock);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        trim_abandon(&manager->pools[kind]);
    while (manager->members) {
        member *first = manager->members;
        manager->members = first->next;
        member_free(first);
    }
    pthread_mutex_unlock(&manager->lock);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        block_table_destroy(&manager->pools[kind].blocks);
        depot_destroy(&manager->pools[kind].depot);
    }
    pthread_cond_destroy(&manager->collected);
    pthread_mutex_destroy(&manager->lock);
}

void manager_add_member(manager *manager, member *added, void *queue, bool owns_stream)
{
    const gpumem_queues *queues = &manager->driver->queues;
    timeline *own = &added->timeline;
    timeline_init(own, queues, queue, &manager->health, &manager->frozen_count);
    own->owns_stream = owns_stream;
    own->needs_attending = !owns_stream && queues->attend && timeline_is_global(own);
    added->number = ++manager->members_ever;
    manager_list_member(manager, added);
}

/* Holds the lock. */
static gpumem_status add_device_timeline(manager *manager)
{
    const driver *driver = manager->driver;
    if (!driver->queues.create_device_queue)
        return FAIL(GPUMEM_ERROR_UNSUPPORTED,
                    "the %s backend cannot wait for all of a device's streams, which bare streams "
                    "need; use gpumem_stream_create or gpumem_stream_wrap",
                    driver->info.backend);
    member *added = aligned_alloc(_Alignof(member), sizeof *added);
    if (!added)
        return FAIL_NO_HOST_MEMORY("the device's timeline");
    void *queue = NULL;
    gpumem_status status = driver->queues.create_device_queue(driver->device, &queue);
    if (status) {
        free(added);
        return health_note(&manager->health, status);
    }
    memset(added, 0, sizeof *added);
    timeline_init(&added->timeline, &driver->queues, queue, &manager->health,
                  &manager->frozen_count);
    added->timeline.covers_device = true;
    manager_list_member(manager, added);
    atomic_store(&manager->device_timeline, &added->timeline);
    return GPUMEM_OK;
}

gpumem_status manager_device_timeline(manager *manager, timeline **out)
{
    gpumem_status status = health_check(&manager->health);
    if (!status && !atomic_load(&manager->device_timeline)) {
        pthread_mutex_lock(&manager->lock);
        if (!atomic_load(&manager->device_timeline))
            status = add_device_timeline(manager);
        pthread_mutex_unlock(&manager->lock);
    }
    *out = atomic_load(&manager->device_timeline);
    return status;
}

void manager_list_member(manager *manager, member *added)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        lane_init(&added->lanes[kind], &manager->pools[kind], added);
    atomic_init(&added->holds, 1);
    member **end = &manager->members;
    while (*end)
        end = &(*end)->next;
    *end = added;
}

void member_close(member *member)
{
    if (!member->origin)
        timeline_close(&member->timeline, member->lanes[0].pool->manager->device_timeline);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        lane *lane = &member->lanes[kind];
        spin_acquire(&lane->lock);
        lane->closed = true;
        lane_note_state(lane);
        if (lane_has_handles(lane))
            atomic_fetch_add(&member->holds, 1);
        spin_release(&lane->lock);
    }
}

bool member_empty(member *member)
{
    bool empty = true;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        lane *lane = &member->lanes[kind];
        if (lane->highest_live)
            pool_sample(lane->pool);
        empty = handover_surrender(lane) && empty;
    }
    return empty;
}

static bool member_is_done(member *member)
{
    if (atomic_load(&member->holds))
        return false;
    if (!member->last_value)
        member->last_value = timeline_now(member_timeline(member));
    return timeline_probe(member_timeline(member), member->last_value) && member_empty(member) &&
           !atomic_load(&member->timeline.pins);
}

void manager_sweep(manager *manager)
{
    for (member **link = &manager->members; *link;) {
        member *each = *link;
        if (member_is_done(each)) {
            *link = each->next;
            if (each->origin)
                timeline_unpin(&each->origin->timeline);
            member_free(each);
        } else {
            link = &each->next;
        }
    }
}

void pool_note_budget(pool *pool)
{
    bool over = pool->reserved > pool->budget;
    if (over == pool->over_budget)
        return;
    pool->over_budget = over;
    for (lane *lane = pool_first_lane(pool); lane; lane = pool_next_lane(lane))
        lane_set_detour(lane, DETOUR_OVER_BUDGET, over);
}

void pool_lock_lanes(pool *pool)
{
    for (lane *lane = pool_first_lane(pool); lane; lane = pool_next_lane(lane))
        spin_acquire(&lane->lock);
}

void pool_unlock_lanes(pool *pool)
{
    for (lane *lane = pool_first_lane(pool); lane; lane = pool_next_lane(lane))
        spin_release(&lane->lock);
}

/* When one lane was at its highest, the others were at their lowest or above. That bound is the
 * true peak whenever a single lane was active between two samples. */
void pool_sample_locked(pool *pool)
{
    uint64_t sum_of_lowest = 0;
    uint64_t widest_swing = 0;
    pool->live_count = pool->live_bytes = pool->padded_bytes = pool->deferred_bytes =
        pool->piece_bytes = pool->arena_bytes = 0;
    pool->free_bytes = pool->common.shelves[SHELF_MAIN].free_bytes;
    for (lane *lane = pool_first_lane(pool); lane; lane = pool_next_lane(lane)) {
        uint64_t calls = lane->allocations + lane->releases;
        pool->calls += calls - lane->calls_seen;
        lane->recently_active = calls != lane->calls_seen;
        lane->calls_seen = calls;
        if (lane->recently_active)
            lane->recent_swing = lane->highest_live - lane->lowest_live;
        widest_swing = most(widest_swing, lane->highest_live - lane->lowest_live);
        sum_of_lowest += lane->lowest_live;
        lane->peak_live = most(lane->peak_live, lane->highest_live);
        lane->appetite = lane->peak_live - lane->live_bytes;
        lane->highest_live = lane->lowest_live = lane->live_bytes;
        pool->live_count += lane->allocations - lane->releases;
        pool->live_bytes += lane->live_bytes;
        pool->padded_bytes += lane->padded_bytes;
        *(lane->is_private ? &pool->arena_bytes : &pool->deferred_bytes) += lane->deferred_bytes;
        pool->piece_bytes += lane->piece_bytes;
        for (int i = 0; i < SHELF_COUNT; i++)
            *(lane->is_private ? &pool->arena_bytes : &pool->free_bytes) +=
                lane->shelves[i].free_bytes;
    }
    uint64_t peak = most(pool->live_bytes, sum_of_lowest + widest_swing);
    pool->peak_live = most(pool->peak_live, peak);
    pool->demand = most(pool->demand, most(peak, pool->padded_bytes + pool->deferred_bytes));
}
