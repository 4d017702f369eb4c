/* Serving a request at the limit, where the budget or the driver has refused the pool more memory.
 *
 * In this order it tries: all completed memory of every lane; pending memory, behind a wait on the
 * device; giving idle memory back to the driver; the holes of other bands; and waiting on the host.
 * Only here does the slow path look at every lane, hole and pending release. */
#include "pool/internal.h"

#include <inttypes.h>
#include <stdio.h>

/* The wait has to go into the stream, which a capture may forbid. */
static bool may_borrow(const miss *miss, borrow_choice choice)
{
    const lane *lane = &miss->taker->lane;
    timeline *own = owner_of(lane)->timeline;
    return choice == BORROW_ON && !lane_is(lane, SLOW_DEFERS) && !miss->request.own_block &&
           timeline_can_be_followed(own, timeline_now(own));
}

static bool has_hole_for(lane *lender, const request *request)
{
    uint64_t span = request_span(lender, request);
    band band = request_band(lender, request);
    HOLD_LANE(lender);
    return lane_find_hole(lender, lane_index(lender, band), span, SIZE_MAX) ||
           lane_find_hole(lender, lane_parked(lender, band), span, SIZE_MAX);
}

/* A lender with a hole that fits goes first, so that the stream waits for as few others as it can.
 * `status` is the lack of room to report if nothing helps. */
static gpumem_status borrow(miss *miss, gpumem_status status)
{
    list *lanes = &miss->pool->lanes;
    for (int round = 0; round < 2; round++) {
        for (list *link = lanes->next; link != lanes && is_lack_of_room(status);
             link = link->next) {
            pool_lane *lender = LIST_ITEM(pool_lane, lanes, link, of_pool);
            if (!round && !has_hole_for(&lender->lane, &miss->request))
                continue;
            bool moved = false;
            gpumem_status failure = lane_borrow(&miss->taker->lane, &lender->lane, &moved);
            if (failure)
                return failure;
            lender->pins++;
            if (moved)
                status = supply_from_heap(miss);
            lender->pins--;
        }
    }
    return status;
}

/* Whether the request would fit if all pending work were over. If not, waiting is pointless. */
static bool could_fit(const miss *miss, gpumem_status lack)
{
    gpumem_pool *pool = miss->pool;
    const driver *driver = &pool->facts.device->driver;
    balance now = ledger_balance(&pool->ledger);
    uint64_t free_bytes = 0;
    if (lack == GPUMEM_ERROR_OUT_OF_MEMORY && pool->facts.limits->kind == GPUMEM_KIND_STORAGE &&
        !pool->facts.limits->is_visible && driver->free_memory &&
        driver->free_memory(driver->device, &free_bytes) == GPUMEM_OK)
        now.limit = least(now.limit, now.all.reserved + free_bytes);
    return tally_sample(&pool->kind->tally, &pool->totals).all.padded + miss->request.extent <=
           now.limit;
}

static gpumem_status search(miss *miss, bool borrows)
{
    gpumem_pool *pool = miss->pool;
    borrow_choice choice = pool->facts.device->settings->pools[pool->facts.limits->kind].borrow;
    HOLD_LOCK(&pool->lock);
    pool_sample(pool);
    gpumem_status status = supply_search(miss);
    if (is_lack_of_room(status) && borrows && may_borrow(miss, choice) && could_fit(miss, status))
        status = borrow(miss, status);
    if (is_lack_of_room(status) && !borrows)
        status = supply_from_any_band(miss, status);
    pool_validate(pool, false);
    return status;
}

/* Memory of another kind helps only when it is the driver that has run out. */
static gpumem_status without_waiting(miss *miss, bool borrows)
{
    gpumem_status lack = search(miss, borrows);
    if (!is_lack_of_room(lack) || !could_fit(miss, GPUMEM_ERROR_OVER_BUDGET))
        return lack;
    FOR_ALL_POOLS (each, miss->pool->facts.device) {
        if (each->kind != miss->pool->kind && lack != GPUMEM_ERROR_OUT_OF_MEMORY)
            continue;
        HOLD_LOCK(&each->lock);
        trim_completed(each, each->kind == miss->pool->kind ? TRIM_FULLY : TRIM_SPARINGLY);
    }
    return search(miss, false);
}

static uint64_t calls_so_far(gpumem_pool *pool)
{
    return tally_sample(&pool->kind->tally, &pool->totals).all.calls;
}

typedef enum news {
    NO_NEWS,
    WORK_COMPLETED,
    OTHERS_CALLED /* other threads allocated or released while the work went on */
} news;

/* Waits until some of the work has completed. After `patience_ns` it waits only for the work of the
 * request's own stream, and of the submissions that it follows. */
static gpumem_status await_work(const miss *miss, const waits *waits, uint64_t patience_ns,
                                uint64_t calls, news *out)
{
    const timeline *own =
        miss->stream ? miss->stream->timeline : owner_of(&miss->taker->lane)->timeline;
    for (unsigned slices = 1;; slices++) {
        *out = waits_probe(waits) ? WORK_COMPLETED : NO_NEWS;
        const wait_point *point = waits_first_open(waits, clock_ns() < patience_ns ? NULL : own);
        if (!point && miss->stream && miss->stream->submissions)
            point = waits_first_open(waits, miss->stream->submissions);
        if (*out || !point)
            return GPUMEM_OK;
        *out = OTHERS_CALLED;
        if (slices % SLICES_A_TRY == 0 && calls_so_far(miss->pool) != calls)
            return GPUMEM_OK;
        gpumem_status status = wait_for_point(point, WAIT_SLICE_NS);
        if (status && status != GPUMEM_ERROR_TIMEOUT)
            return status;
    }
}

/* Adds to the message of a lack of room whose work the host has given up waiting for, if any. */
static gpumem_status name_late_stream(const waits *waits, gpumem_status lack)
{
    const wait_point *late = waits_first_open(waits, NULL);
    if (!late)
        return lack;
    char stream[32] = "one of the device's streams";
    if (timeline_number(late->timeline))
        (void)snprintf(stream, sizeof stream, "stream %" PRIu64, timeline_number(late->timeline));
    return FAIL(lack,
                "%s. Released memory might make room, but the work on %s still uses it and did not "
                "end in %d s",
                gpumem_last_error(), stream, PATIENCE_S);
}

/* Each piece of work that completes gets its own try, so that the host waits for no more than it
 * has to. So does whatever other threads did meanwhile, as they may have been in the way. With
 * `borrow = off` a stream never comes to depend on another, not through the host either.
 *
 * What a request borrows in vain is pending again, on its own stream. So it borrows anew only after
 * something was allocated or released, or rivals would pass the same memory round for ever. */
gpumem_status pressure_serve(miss *miss)
{
    gpumem_pool *pool = miss->pool;
    gpumem_device *device = pool->facts.device;
    gpumem_kind kind = pool->facts.limits->kind;
    borrow_choice choice = device->settings->pools[kind].borrow;
    uint64_t deadline_ns = clock_ns() + PATIENCE_S * NS_A_SECOND;
    uint64_t patience_ns = choice == BORROW_AUTO ? deadline_ns
                           : choice == BORROW_ON ? UINT64_MAX
                                                 : 0;
    uint64_t calls_at_borrowing = UINT64_MAX;
    news news = NO_NEWS;
    WAITS(waits);
    miss->request.thorough = true;
    for (unsigned contested = 0;;) {
        /* All three are taken before the try, so that nothing which changes during it is missed. */
        uint64_t calls = calls_so_far(pool);
        balance before = ledger_balance(&pool->ledger);
        if (news != OTHERS_CALLED) {
            waits_clear(&waits);
            FOR_EACH_POOL (each, device, kind)
                pool_list_waits(each, &waits);
        }
        unpooled_collect(device, COLLECT_READY);
        gpumem_status status = without_waiting(miss, calls != calls_at_borrowing);
        calls_at_borrowing = calls;
        if (!is_lack_of_room(status) || !could_fit(miss, status))
            return status;

        saved_error lack;
        error_save(&lack);
        gpumem_status failure = await_work(miss, &waits, patience_ns, calls, &news);
        if (failure)
            return failure;
        bool others_called = calls_so_far(pool) != calls;
        contested += news == NO_NEWS || (news == WORK_COMPLETED && others_called);
        if (contested > MOST_CONTESTED_TRIES ||
            !(news || others_called || ledger_await_change(&pool->ledger, &before, deadline_ns))) {
            graphs_await_end(device, owner_of(&miss->taker->lane));
            bool awaits_submission = waits_check_submitted(&waits);
            error_restore(&lack);
            if (awaits_submission)
                return FAIL(status,
                            "%s. Some released memory is freed only after the next call of "
                            "gpumem_vulkan_submitted",
                            gpumem_last_error());
            return choice == BORROW_AUTO && clock_ns() >= patience_ns
                       ? name_late_stream(&waits, status)
                       : status;
        }
    }
}
