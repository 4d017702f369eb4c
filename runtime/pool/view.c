/* Views: address ranges in which pages from all over the heap lie side by side. */
#include "pool/view.h"

#include "base/error.h"

#include <stdlib.h>

/* Past either limit the view that was used longest ago goes, so address space stays bounded. */
enum {
    MOST_VIEWS = 256,
    MOST_VIEW_BYTES_PER_BYTE = 64
};

claim *view_claim(view *view, lane *lane)
{
    for (claim *each = view->claims; each; each = each->next)
        if (each->lane == lane)
            return each;
    stock *stock = &lane->pool->common.stock;
    if (!stock_ensure(stock, 1))
        return NULL;
    claim *added = &stock_take(stock)->claim;
    *added = (claim){.next = view->claims, .view = view, .lane = lane};
    view->claims = added;
    return added;
}

static void remove_claim(pool *pool, claim **link)
{
    claim *removed = *link;
    *link = removed->next;
    stock_put(&pool->common.stock, removed);
}

static bool is_idle(const view *view)
{
    for (const claim *each = view->claims; each; each = each->next) {
        spin_acquire(&each->lane->lock);
        claim seen = *each;
        spin_release(&each->lane->lock);
        if (seen.buffers || seen.lane->is_private || !timeline_probe(seen.lane->timeline, seen.tag))
            return false;
    }
    return true;
}

/* Whether the view has no buffers, and stays only because a graph may name an address in it. */
static bool is_kept(const view *view)
{
    bool kept = false;
    for (const claim *each = view->claims; each; each = each->next) {
        spin_acquire(&each->lane->lock);
        bool used = each->buffers;
        spin_release(&each->lane->lock);
        if (used)
            return false;
        kept = kept || lane_keeps_memory(each->lane);
    }
    return kept;
}

static bool is_to_go(const page *mapped, bool only_doomed)
{
    return mapped && (mapped->doomed || !only_doomed);
}

static void unmap_pages(pool *pool, view *view, bool only_doomed)
{
    uint64_t offset = 0;
    for (size_t first = 0; first < view->count;) {
        size_t end = first;
        while (end < view->count && is_to_go(view->pages[end], only_doomed))
            view->pages[end++] = NULL;
        if (end > first)
            pool->paging->unmap(pool->device, &view->block->native, offset, view->natives + first,
                                end - first);
        pool->driver_calls += end - first;
        for (end = (size_t)most(end, first + 1); first < end; first++)
            offset += view->natives[first].size;
    }
}

static void destroy(pool *pool, view **link)
{
    view *doomed = *link;
    *link = doomed->next;
    pool->view_count--;
    pool->view_bytes -= doomed->block->native.size;
    unmap_pages(pool, doomed, false);
    block_unreserve(pool, doomed->block);
    while (doomed->claims)
        remove_claim(pool, &doomed->claims);
    free(doomed);
}

/* The least recently used of the views that were last used after `after`. */
static view **oldest_after(pool *pool, uint64_t after)
{
    view **oldest = NULL;
    for (view **link = &pool->views; *link; link = &(*link)->next)
        if ((*link)->last_used > after && (!oldest || (*link)->last_used < (*oldest)->last_used))
            oldest = link;
    return oldest;
}

static bool has_room(const pool *pool, uint64_t size)
{
    return pool->view_count < MOST_VIEWS &&
           pool->view_bytes + size <= MOST_VIEW_BYTES_PER_BYTE * pool->reserved;
}

/* Views that are in use may pass the limits, as their buffers bound their number. Kept ones would
 * gather without end, so if those are in the way this is false. */
static bool make_room(pool *pool, uint64_t size)
{
    uint64_t after = 0;
    int kept = 0;
    int tries = 0;
    for (view **oldest;
         tries < MOST_VIEWS && !has_room(pool, size) && (oldest = oldest_after(pool, after));
         tries++) {
        after = (*oldest)->last_used;
        if (is_kept(*oldest))
            kept++;
        else if (is_idle(*oldest))
            destroy(pool, oldest);
    }
    return has_room(pool, size) || kept <= tries / 2;
}

static gpumem_status reserve(pool *pool, uint64_t size, block **out)
{
    if (size > pool->largest_range || !make_room(pool, size))
        return GPUMEM_ERROR_UNSUPPORTED;
    gpumem_status status = block_reserve(pool, BLOCK_VIEW, size, out);
    if (status && status != GPUMEM_ERROR_DEVICE_LOST && pool->views) {
        views_drop_idle(pool, true);
        status = block_reserve(pool, BLOCK_VIEW, size, out);
    }
    return !status || status == GPUMEM_ERROR_DEVICE_LOST ? status : GPUMEM_ERROR_UNSUPPORTED;
}

gpumem_status view_create(pool *pool, page *const *pages, size_t count, view **out)
{
    view *added = calloc(1, sizeof *added + count * (sizeof(gpumem_page) + sizeof(page *)));
    if (!added)
        return FAIL_NO_HOST_MEMORY("a view's record");
    added->count = count;
    added->pages = (page **)(added->natives + count);
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        added->pages[i] = pages[i];
        added->natives[i] = pages[i]->native;
        size += pages[i]->native.size;
    }

    gpumem_status status = reserve(pool, size, &added->block);
    if (!status) {
        pool->driver_calls += count;
        status = pool->paging->map(pool->device, &added->block->native, 0, added->natives, count);
        if (health_note(&pool->manager->health, status))
            block_unreserve(pool, added->block);
    }
    if (status) {
        free(added);
        return status;
    }
    view **end = &pool->views;
    while (*end)
        end = &(*end)->next;
    *end = *out = added;
    added->last_used = pool->misses;
    pool->view_count++;
    pool->view_bytes += size;
    pool->views_built++;
    pool->view_debt += count;
    return GPUMEM_OK;
}

void views_drop_idle(pool *pool, bool spares_kept)
{
    for (view **link = &pool->views; *link;) {
        if (!(spares_kept && is_kept(*link)) && is_idle(*link))
            destroy(pool, link);
        else
            link = &(*link)->next;
    }
}

/* A doomed page is wholly free and its work has completed, through whichever address. */
void views_unmap_doomed(pool *pool)
{
    for (view *each = pool->views; each; each = each->next)
        unmap_pages(pool, each, true);
}

void view_forget_lane(lane *lane)
{
    for (view *each = lane->pool->views; each; each = each->next) {
        for (claim **link = &each->claims; *link;) {
            if ((*link)->lane == lane)
                remove_claim(lane->pool, link);
            else
                link = &(*link)->next;
        }
    }
}

void views_abandon(pool *pool)
{
    while (pool->views)
        destroy(pool, &pool->views);
}
