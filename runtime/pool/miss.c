/* The slow path: finding memory for a request that its lane cannot serve.
 *
 * From the cheapest source to the dearest: the stream's own memory; memory whose release on any
 * stream has completed; a view or growth. Then, at the limit: what busy lanes hold; pending memory
 * behind a device-side wait; giving idle memory back to the driver; waiting on the host. */
#include "pool/miss.h"

#include "base/error.h"
#include "pool/foreign.h"
#include "pool/handover.h"
#include "pool/paged.h"
#include "pool/pending.h"
#include "pool/plain.h"
#include "pool/stranded.h"
#include "pool/trim.h"

#include <inttypes.h>
#include <stdio.h>

/* A lane that comes back after this many calls elsewhere starts a new turn, and does best with all
 * free memory in one place. Sooner than that, the streams are working side by side. */
enum {
    CALLS_A_TURN = 256
};

enum {
    MOST_CONTESTED_TRIES = 500,
    NAP_NS = 200000
};

/* A driver's free can wait for work that in turn waits for the thread that is short of memory. */
#define DRIVER_PATIENCE_NS UINT64_C(5000000000)

/* So can another stream's work, as that of a collective does. By default the host waits this long
 * for it. */
#define STREAM_PATIENCE_S 5

/* Other threads on the same stream may take what was added, hence the loop. */
static gpumem_status from_driver(lane *lane, const request *request, range **out)
{
    if (request->dedicated)
        return foreign_dedicate(lane, request, out);
    gpumem_status status = lane_take(lane, request, SIZE_MAX, out);
    while (!status && !*out) {
        status = GPUMEM_ERROR_UNSUPPORTED;
        if (lane->pool->heap == HEAP_PAGED)
            status = paged_serve(lane, request, out);
        if (status == GPUMEM_ERROR_UNSUPPORTED)
            status = plain_grow(lane, request);
        if (!status && !*out)
            status = lane_take(lane, request, SIZE_MAX, out);
    }
    return status;
}

static gpumem_status from_draw(lane *lane, const request *request, range **out)
{
    return handover_draw(lane, request) ? lane_take(lane, request, SIZE_MAX, out) : GPUMEM_OK;
}

/* An arena keeps all that it is given, so it takes no more than the request, and nothing while its
 * own holes would do for a view. */
static gpumem_status for_arena(lane *lane, const request *request, bool forced, range **out)
{
    if (!forced && lane->pool->heap == HEAP_PAGED && handover_own_bytes(lane) >= request->extent)
        return GPUMEM_OK;
    gpumem_status status = from_draw(lane, request, out);
    if (status || *out)
        return status;
    handover_harvest(lane, request, forced);
    return from_draw(lane, request, out);
}

static gpumem_status from_others(lane *lane, const request *request, bool forced, range **out)
{
    if (lane->is_private)
        return for_arena(lane, request, forced, out);
    gpumem_status status = GPUMEM_OK;
    bool new_turn =
        lane->harvested && lane->pool->calls - lane->pool->calls_at_harvest >= CALLS_A_TURN;
    lane->harvested = false;
    if (!forced && !new_turn && ((status = from_draw(lane, request, out)) || *out))
        return status;
    handover_harvest(lane, request, forced);
    /* A stream that is known to use most of it takes all, which saves it coming back for more. */
    uint64_t offered = lane->pool->common.shelves[SHELF_MAIN].free_bytes;
    if (!new_turn || !lane->splits || request->persistent || lane->appetite < offered / 2)
        status = from_draw(lane, request, out);
    if (!status && !*out && lane->splits)
        handover_gather(lane, request);
    return status;
}

/* Persistent buffers move in among temporaries only where those have plenty to spare, and not in
 * chunks, where one would keep the whole chunk from being given back. */
static bool may_share(lane *lane, const request *request)
{
    const pool *pool = lane->pool;
    return !request->persistent ||
           (pool->heap == HEAP_PAGED && pool->free_bytes >= request->extent + PERSISTENT_RESERVE);
}

static gpumem_status search(lane *lane, const request *request, bool forced, range **out)
{
    if (!request->dedicated) {
        if (forced)
            handover_settle(lane);
        gpumem_status status = lane_take(lane, request, SIZE_MAX, out);
        if (!status && !*out && (forced || may_share(lane, request)))
            status = from_others(lane, request, forced, out);
        else if (!status && !*out)
            handover_reclaim(lane, request);
        if (status || *out)
            return status;
    }
    return from_driver(lane, request, out);
}

/* A lender with a hole that fits goes first, so that the stream waits for as few others as it can.
 * `status` is the lack of room to report if nothing helps. */
static gpumem_status borrow(lane *lane, const request *request, gpumem_status status, range **out)
{
    for (int round = 0; round < 2; round++) {
        for (struct lane *lender = pool_first_lane(lane->pool); lender && is_lack_of_room(status);
             lender = pool_next_lane(lender)) {
            if (!round && !handover_could_lend(lender, request))
                continue;
            bool moved = false;
            gpumem_status failure = handover_borrow(lane, request, lender, &moved);
            if (failure)
                return failure;
            /* Growth releases the lock, and the lender must still be listed afterwards. */
            timeline_pin(lender->timeline);
            if (moved)
                status = from_driver(lane, request, out);
            timeline_unpin(lender->timeline);
        }
    }
    return status;
}

/* Whether the request would fit if all pending work were over. If not, waiting is pointless. */
static bool could_fit(pool *pool, const request *request, gpumem_status lack)
{
    const driver *driver = pool->manager->driver;
    uint64_t limit = pool_limit(pool);
    uint64_t free_bytes = 0;
    if (lack == GPUMEM_ERROR_OUT_OF_MEMORY && pool->kind == GPUMEM_KIND_STORAGE &&
        driver->free_memory && driver->free_memory(driver->device, &free_bytes) == GPUMEM_OK)
        limit = least(limit, pool->reserved + free_bytes);
    pool_sample(pool);
    return pool->padded_bytes + request->extent <= limit;
}

/* Another pool's memory helps only when it is the driver that has run out. */
static void trim_for(pool *pool, gpumem_status lack)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        if (kind == (int)pool->kind ? pool->reserved > pool->padded_bytes
                                    : lack == GPUMEM_ERROR_OUT_OF_MEMORY)
            trim_completed(&pool->manager->pools[kind],
                           kind == (int)pool->kind ? TRIM_FULLY : (trim_reach){TRIM_NO_CACHE, 0});
}

/* The wait has to go into the stream, which a capture may forbid. */
static bool may_borrow(lane *lane, const request *request)
{
    return lane->pool->borrow == BORROW_ON && lane->stream_ordered && !request->dedicated &&
           timeline_can_be_followed(lane->timeline, timeline_now(lane->timeline));
}

static gpumem_status without_waiting(lane *lane, const request *request, bool borrows, range **out)
{
    pool *pool = lane->pool;
    gpumem_status status = search(lane, request, true, out);
    if (!is_lack_of_room(status))
        return status;
    if (could_fit(pool, request, status) && borrows && may_borrow(lane, request))
        status = borrow(lane, request, status, out);
    if (is_lack_of_room(status) && pool->padded_bytes + request->extent <= pool_limit(pool)) {
        trim_for(pool, status);
        status = search(lane, request, true, out);
    }
    return status;
}

/* Gives other threads time. A block that one of them has with the driver stays in the account until
 * that call returns, however long it takes. The lock is released meanwhile. */
static void stand_back(pool *pool, uint64_t deadline_ns)
{
    uint64_t driver_calls = pool->driver_calls;
    do {
        pthread_mutex_unlock(&pool->manager->lock);
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
        pthread_mutex_lock(&pool->manager->lock);
    } while (pool->blocks_with_driver && pool->driver_calls == driver_calls &&
             clock_ns() < deadline_ns);
}

/* Until when the host waits for other streams' work. */
static uint64_t end_of_patience(const pool *pool)
{
    if (pool->borrow == BORROW_AUTO)
        return clock_ns() + STREAM_PATIENCE_S * UINT64_C(1000000000);
    return pool->borrow == BORROW_ON ? UINT64_MAX : 0;
}

/* Adds to the message of a lack of room whose work the host has given up waiting for, if any. */
static gpumem_status name_late_stream(pool *pool, gpumem_status lack)
{
    const member *late = pool->borrow == BORROW_AUTO ? pending_first(pool->manager) : NULL;
    if (!late)
        return lack;
    char stream[32] = "one of the device's streams";
    if (!late->timeline.covers_device)
        (void)snprintf(stream, sizeof stream, "stream %" PRIu64, late->number);
    return FAIL(lack, "%s, and the work on %s that released memory waits for did not end in %d s",
                gpumem_last_error(), stream, STREAM_PATIENCE_S);
}

/* Each piece of work that completes gets its own try, so that the host waits for no more than it
 * has to. So does whatever other threads did meanwhile, as they may have been in the way. With
 * `borrow = off` a stream never comes to depend on another, not through the host either.
 *
 * What a request borrows in vain is pending again, on its own stream. So it borrows anew only after
 * something was allocated or released, or rivals would pass the same memory round for ever. Until
 * then no new memory becomes pending, so only a stream whose pending memory is now free has brought
 * news, however much other work completes. */
static gpumem_status at_the_limit(lane *lane, const request *request, range **out)
{
    pool *pool = lane->pool;
    manager *manager = pool->manager;
    uint64_t calls_at_borrowing = UINT64_MAX;
    uint64_t deadline_ns = clock_ns() + DRIVER_PATIENCE_NS;
    uint64_t patience_ns = end_of_patience(pool);
    const member *own = member_stream(lane->member);
    for (unsigned contested = 0;;) {
        pool_sample(pool);
        uint64_t calls = pool->calls;
        uint64_t progress = pending_progress(manager);
        bool in_flux = pool->blocks_with_driver || manager->collectors;
        bool borrows = calls != calls_at_borrowing;
        size_t pending = borrows ? SIZE_MAX : pending_count(pool);
        gpumem_status status = without_waiting(lane, request, borrows, out);
        calls_at_borrowing = calls;
        if (!is_lack_of_room(status) || !could_fit(pool, request, status))
            return status;

        saved_error lack;
        error_save(&lack);
        bool waited = false;
        gpumem_status failure = pending_wait_for_some(pool, own, patience_ns, &waited);
        if (failure)
            return failure;
        in_flux = in_flux || pool->blocks_with_driver || manager->collectors;
        bool changed = calls != pool->calls || foreign_any_finished(pool) ||
                       (progress != pending_progress(manager) && pending_count(pool) < pending);
        contested += !waited || calls != pool->calls;
        if (!(waited || changed || in_flux) || contested > MOST_CONTESTED_TRIES) {
            error_restore(&lack);
            return clock_ns() < patience_ns ? status : name_late_stream(pool, status);
        }
        if (in_flux && !waited)
            stand_back(pool, deadline_ns);
        pthread_mutex_unlock(&manager->lock);
        foreign_collect(manager, COLLECT_READY);
        pthread_mutex_lock(&manager->lock);
    }
}

/* While a pool holds more than its budget, as after that was lowered, every request comes here. */
static gpumem_status enforce_budget(pool *pool, const request *request)
{
    if (pool->reserved > pool->budget)
        trim_completed(pool, TRIM_FULLY);
    pool_sample(pool);
    pool_note_budget(pool);
    return pool->over_budget && pool->padded_bytes + request->extent > pool->budget
               ? block_charge(pool, request->extent, 0)
               : GPUMEM_OK;
}

/* The lane's own memory comes first because it costs the same however many streams there are. */
static gpumem_status serve(lane *lane, const request *request, range **out)
{
    pool *pool = lane->pool;
    gpumem_status status = GPUMEM_OK;
    if (!request->dedicated && !pool->over_budget && handover_settle(lane) &&
        ((status = lane_take(lane, request, SIZE_MAX, out)) || *out))
        return status;
    if ((status = stranded_limit(lane)))
        return status;
    manager_sweep(pool->manager);
    if ((status = enforce_budget(pool, request)))
        return status;
    status = search(lane, request, pool_has_ample(pool, request), out);
    if (is_lack_of_room(status))
        status = at_the_limit(lane, request, out);
    if (!status && pool->manager->members->next)
        pool_sample(pool);
    return status;
}

gpumem_status miss_serve(lane *lane, const request *request, range **out)
{
    pool *pool = lane->pool;
    manager *manager = pool->manager;
    *out = NULL;
    foreign_collect(manager, COLLECT_IF_CHEAP);

    uint64_t began_ns = clock_ns();
    atomic_store(&lane->missing, request->extent);
    pthread_mutex_lock(&manager->lock);
    pool->misses++;
    handover_note_miss(lane, began_ns);
    gpumem_status status = serve(lane, request, out);
    atomic_store(&lane->missing, 0);
    pthread_mutex_unlock(&manager->lock);
    return status;
}
