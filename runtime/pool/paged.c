/* The paged heap: when and where it grows, and how it shrinks. */
#include "pool/paged.h"

#include "base/error.h"
#include "pool/span.h"
#include "pool/stitch.h"
#include "pool/view.h"

/* The driver charges by the page whatever its size, and a hole's partly used pages are lost to
 * views. So pages are a fixed share of the heap, within bounds. */
#define SMALLEST_FULL_PAGE (4 * MIB)
#define LARGEST_PAGE (128 * MIB)
#define LARGEST_LEAST_STEP (8 * MIB)
#define SHORT_HOME (1 * GIB)
#define SKIP_ALLOWANCE (2 * MIB)

enum {
    PAGES_A_HEAP = 128,
    STEPS_A_HEAP = 512,
    /* Streams that pass memory around keep changing its layout, so views keep being built. After
     * this many the pool trades memory for time: its slack and its pages double twice. */
    VIEWS_BEFORE_WIDENING = 8,
    DOUBLINGS_FOR_SHARING = 2,
    /* Sizes that creep upwards need a new view every few calls. A page's mapping is paid off by so
     * many calls, and each time the debt reaches its limit the slack doubles. */
    CALLS_A_MAPPING = 64,
    VIEW_DEBT_LIMIT = 3072,
    MOST_DOUBLINGS = 4,
    WIDEST_SLACK = 320000
};

/* Where the heap can grow: a gap, and the lane's hole that ends at it. */
typedef struct site {
    range *gap;
    uint64_t hole_size;
} site;

static void settle_view_debt(pool *pool)
{
    uint64_t paid = (pool->calls - pool->calls_paid) / CALLS_A_MAPPING;
    pool->calls_paid += paid * CALLS_A_MAPPING;
    if (paid > pool->view_debt + VIEW_DEBT_LIMIT)
        pool->doublings = 0;
    pool->view_debt = excess(pool->view_debt, paid);
    if (pool->view_debt >= VIEW_DEBT_LIMIT) {
        pool->view_debt = VIEW_DEBT_LIMIT * 3 / 4;
        pool->doublings += pool->doublings < MOST_DOUBLINGS;
    }
}

static uint64_t widening(const pool *pool)
{
    bool sharing = pool->shared && pool->views_built >= VIEWS_BEFORE_WIDENING;
    return (uint64_t)1 << most(pool->doublings, sharing ? DOUBLINGS_FOR_SHARING : 0);
}

static uint64_t full_page(const pool *pool, const request *request)
{
    uint64_t share = demand_with(pool, request) *
                     least(widening(pool), 1 << DOUBLINGS_FOR_SHARING) / PAGES_A_HEAP;
    uint64_t size = (uint64_t)1 << top_bit(clamp(share, SMALLEST_FULL_PAGE, LARGEST_PAGE));
    size = round_up(most(size, block_size_floor(pool)), pool->page_unit);
    return clamp(round_down(pool->largest_block, pool->page_unit), pool->page_unit, size);
}

/* How much the pool may grow before it should stitch instead. */
static uint64_t allowance(const pool *pool, const request *request)
{
    uint64_t slack = most(pool->slack, least(pool->slack * widening(pool), WIDEST_SLACK));
    uint64_t demand = demand_with(pool, request);
    return excess(demand + millionths_of(demand, slack), pool->reserved);
}

/* Holds the lane's lock. */
static uint64_t hole_before(const range *gap, const shelf *shelf)
{
    const range *tail = gap->previous;
    if (!tail || tail->owner != shelf || tail->previous->state != RANGE_FREE)
        return 0;
    return tail->previous->size;
}

/* Of the sites where a hole can grow to `size`, the one that takes the least new memory, and of
 * those the lowest. Persistent buffers have homes of their own. */
static site find_site(lane *lane, const request *request, uint64_t size)
{
    site best = {0};
    spin_acquire(&lane->lock);
    for (const block *home = lane->pool->homes; home; home = home->next) {
        for (range *gap = home->persistent == request->persistent ? home->gaps : NULL; gap;
             gap = gap->chain) {
            uint64_t hole_size = hole_before(gap, request_shelf(lane, request));
            if (hole_size + gap->size >= size &&
                (!best.gap || hole_size > best.hole_size ||
                 (hole_size == best.hole_size && gap->block == best.gap->block &&
                  gap->address < best.gap->address)))
                best = (site){gap, hole_size};
        }
    }
    spin_release(&lane->lock);
    return best;
}

/* After a refusal the ranges stay short, since whatever address space is left is scarce. */
static gpumem_status add_home(pool *pool, const request *request, uint64_t needed, site *out)
{
    needed = round_up(needed, pool->page_unit);
    if (needed > pool->largest_range)
        return GPUMEM_ERROR_UNSUPPORTED;
    if (!span_prepare(pool, 1))
        return FAIL_NO_HOST_MEMORY("a block's record");
    uint64_t size = pool->addresses_are_short ? SHORT_HOME : 2 * pool->capacity;
    block *home = NULL;
    for (;;) {
        size = clamp(round_up(size, pool->page_unit), needed, pool->largest_range);
        gpumem_status status = block_reserve(pool, BLOCK_HOME, size, &home);
        if (!status)
            break;
        if (status == GPUMEM_ERROR_DEVICE_LOST)
            return status;
        pool->addresses_are_short = true;
        if (size == needed)
            return GPUMEM_ERROR_UNSUPPORTED;
        size = least(round_down(size / 4, pool->page_unit), SHORT_HOME);
    }
    home->persistent = request->persistent;
    block **end = &pool->homes;
    while (*end)
        end = &(*end)->next;
    *end = home;
    *out = (site){.gap = span_open_block(pool, home)};
    return GPUMEM_OK;
}

static gpumem_status add_pages(lane *lane, const request *request, range *gap, uint64_t bytes)
{
    pool *pool = lane->pool;
    if (!span_prepare(pool, 1))
        return FAIL_NO_HOST_MEMORY("a page's record");
    gpumem_status status =
        pages_add(pool, block_of(pool, gap), gap->address, bytes, full_page(pool, request));
    if (status)
        return status;
    spin_acquire(&lane->lock);
    span_fill(pool, gap, bytes, request_shelf(lane, request));
    spin_release(&lane->lock);
    return GPUMEM_OK;
}

/* A large heap grows by more than a small request needs, if there is room for that. */
static gpumem_status grow(lane *lane, const request *request, range *gap, uint64_t needed)
{
    pool *pool = lane->pool;
    uint64_t step = least(demand_with(pool, request) / STEPS_A_HEAP, LARGEST_LEAST_STEP);
    if (widening(pool) > 1)
        step = most(step, least(full_page(pool, request), allowance(pool, request)));
    step = least(round_down(most(step, block_size_floor(pool)), pool->page_unit), gap->size);
    if (step > needed) {
        gpumem_status status = add_pages(lane, request, gap, step);
        if (!is_lack_of_room(status))
            return status;
    }
    return add_pages(lane, request, gap, needed);
}

/* A buffer of whole page units needs as many new pages whether or not it uses the odd bytes in
 * front of them. Skipping those makes its pages wholly free when it is released. */
static gpumem_status grow_to_fit(lane *lane, const request *request, site site, uint64_t needed,
                                 range **out)
{
    pool *pool = lane->pool;
    gpumem_status status = grow(lane, request, site.gap, needed);
    uint64_t odd = site.hole_size % pool->page_unit;
    if (status || !odd || request->extent % pool->page_unit || request->alignment > odd ||
        pool->bytes_skipped + odd > SKIP_ALLOWANCE)
        return status;
    pool->bytes_skipped += odd;
    struct request on_edge = *request;
    on_edge.alignment = pool->page_unit;
    return lane_take(lane, &on_edge, SIZE_MAX, out);
}

gpumem_status paged_serve(lane *lane, const request *request, range **out)
{
    pool *pool = lane->pool;
    uint64_t size = request_span(lane, request);
    gpumem_status status = stitch_reuse(lane, request, out);
    if (status || *out)
        return status;

    settle_view_debt(pool);
    site site = find_site(lane, request, size);
    if (!site.gap && (status = add_home(pool, request, size, &site)))
        return status;
    uint64_t end =
        round_up(site.gap->address - site.hole_size, request->alignment) + request->extent;
    if (end <= site.gap->address)
        return GPUMEM_OK; /* another thread has released it meanwhile */
    uint64_t needed = round_up(end - site.gap->address, pool->page_unit);
    bool grow_first = (!lane->is_private && needed <= allowance(pool, request)) ||
                      request->extent <= pool->page_unit;
    if (grow_first && !is_lack_of_room(status = grow_to_fit(lane, request, site, needed, out)))
        return status;

    uint64_t lacking = 0;
    status = stitch_build(lane, request, &lacking, out);
    if (status == GPUMEM_ERROR_UNSUPPORTED)
        lacking = needed;
    else if (status || !lacking)
        return status;
    lacking = round_up(lacking, pool->page_unit);
    if (lacking < needed)
        return grow(lane, request, site.gap, lacking);
    /* What is left of a budget may be less than a page and still enough. */
    uint64_t room = excess(pool_limit(pool), pool->reserved);
    if (size <= room && needed > room)
        return GPUMEM_ERROR_UNSUPPORTED;
    return grow_to_fit(lane, request, site, needed, out);
}

/* Dooms the pages that lie whole in a hole of the common lane, and makes a gap of them. */
static void doom_pages(pool *pool, range *hole)
{
    const block *home = block_of(pool, hole);
    size_t first = page_index(home, hole->address);
    first += first < home->page_count && home->pages[first]->address < hole->address;
    size_t end = page_index(home, hole->address + hole->size);
    if (first >= end || !span_prepare(pool, 2))
        return;
    for (size_t i = first; i < end; i++)
        home->pages[i]->doomed = true;
    uint64_t start = home->pages[first]->address;
    uint64_t size = home->pages[end - 1]->address + home->pages[end - 1]->native.size - start;
    shelf *common = &pool->common.shelves[SHELF_MAIN];
    span_vacate(pool, shelf_carve(common, &pool->common.stock, hole, start, size), common);
}

void paged_release_common(pool *pool)
{
    const shelf *common = &pool->common.shelves[SHELF_MAIN];
    for (range *hole = shelf_first(common), *following; hole && hole->size >= pool->page_unit;
         hole = following) {
        following = shelf_next(common, hole);
        doom_pages(pool, hole);
    }
    views_unmap_doomed(pool);
    for (block **link = &pool->homes; *link;) {
        block *home = *link;
        pages_remove_doomed(pool, home);
        if (home->page_count) {
            link = &home->next;
            continue;
        }
        *link = home->next;
        span_close_block(pool, home);
        block_unreserve(pool, home);
    }
}

void paged_abandon(pool *pool)
{
    views_abandon(pool);
    while (pool->homes) {
        block *home = pool->homes;
        pool->homes = home->next;
        for (size_t i = 0; i < home->page_count; i++)
            home->pages[i]->doomed = true;
        pages_remove_doomed(pool, home);
        block_unreserve(pool, home);
    }
}
