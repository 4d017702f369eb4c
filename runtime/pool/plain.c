/* The chunked and exclusive heaps, which are made of plain driver blocks. */
#include "pool/plain.h"

#include "base/error.h"
#include "pool/span.h"

#define SMALLEST_CHUNK (2 * MIB)
#define LARGEST_CHUNK (256 * MIB)
#define IDLE_ALLOWANCE (32 * MIB)

enum {
    IDLE_ALLOWANCE_SHIFT = 2, /* or a quarter of the demand, if that is more */
    BLOCKS_AN_AGEING = 256
};

typedef struct cull {
    uint64_t bytes; /* still to be freed */
    bool ageing;    /* also free what was idle at the last ageing */
    block *doomed;
} cull;

/* Returns the latest tag that kept an idle block from being freed, or 0. */
static uint64_t cull_shelf(shelf *shelf, cull *cull)
{
    lane *lane = shelf->lane;
    pool *pool = lane->pool;
    uint64_t pending = 0;
    spin_acquire(&lane->lock);
    for (range *hole = shelf_first(shelf), *following; hole && (cull->bytes || cull->ageing);
         hole = following) {
        following = shelf_next(shelf, hole);
        block *idle = block_of(pool, hole);
        if (idle->role != BLOCK_PLAIN || !span_is_whole_block(hole))
            continue;
        if (!cull->bytes && !idle->seen_idle) {
            idle->seen_idle = true;
        } else if (hole->tag && !timeline_reached(lane->timeline, hole->tag)) {
            pending = most(pending, hole->tag);
        } else if (span_prepare(pool, 1)) {
            cull->bytes = excess(cull->bytes, hole->size);
            span_vacate(pool, shelf_take_front(shelf, &lane->stock, hole, hole->size), shelf);
            span_close_block(pool, idle);
            idle->next = cull->doomed;
            cull->doomed = idle;
        }
    }
    spin_release(&lane->lock);
    return pending;
}

static void free_doomed(pool *pool, const cull *cull)
{
    if (!cull->doomed)
        return;
    stock_return(&pool->common.stock, SIZE_MAX);
    block_free_all(pool, cull->doomed);
}

void plain_release_common(pool *pool)
{
    cull all = {.bytes = UINT64_MAX};
    cull_shelf(&pool->common.shelves[SHELF_MAIN], &all);
    free_doomed(pool, &all);
}

/* No idle block fits the request, so before the pool grows far past demand they go. */
static void make_room(lane *lane, const request *request, uint64_t size)
{
    pool *pool = lane->pool;
    uint64_t demand = demand_with(pool, request);
    uint64_t allowed = demand + most(demand >> IDLE_ALLOWANCE_SHIFT, IDLE_ALLOWANCE);
    cull cull = {.bytes = excess(pool->reserved + size, allowed),
                 .ageing = !lane->splits && ++pool->blocks_since_ageing % BLOCKS_AN_AGEING == 0};
    cull_shelf(&pool->common.shelves[SHELF_MAIN], &cull);
    int last = request->persistent ? SHELF_PERSISTENT : SHELF_MAIN;
    bool keeps = lane->is_private || lane_keeps_memory(lane);
    for (shelf *own = &lane->shelves[SHELF_MAIN]; own <= &lane->shelves[last] && !keeps; own++) {
        uint64_t pending = cull_shelf(own, &cull);
        cull.ageing = false;
        if (pending && timeline_probe(lane->timeline, pending))
            cull_shelf(own, &cull);
    }
    free_doomed(pool, &cull);
}

/* Blocks count from when they are charged, so threads that grow the pool at once see each other. */
bool pool_has_ample(const pool *pool, const request *request)
{
    return request->ample && excess(pool->reserved, pool->padded_bytes) >= request->ample;
}

/* Chunks grow with the memory that is in chunks already. A request that is large beside them gets a
 * block of its own size, which has no bearing on later ones. Persistent chunks grow on their own
 * and more slowly, since no trim gives back their unused ends; an arena's do not grow at all. */
static uint64_t chunk_size(const lane *lane, const request *request, uint64_t span)
{
    const pool *pool = lane->pool;
    bool persistent = request->persistent;
    uint64_t share = request->ample || lane->is_private
                         ? 0
                         : pool->chunk_bytes[persistent] / (persistent ? 8 : 2);
    uint64_t size = (uint64_t)1 << top_bit(clamp(share, SMALLEST_CHUNK, LARGEST_CHUNK));
    if (pool_has_ample(pool, request))
        size = span;
    else
        size = most(span > size / 2 ? span : size, request->least_block);
    size = least(most(size, block_size_floor(pool)), pool->largest_block);
    return block_size_for(pool, most(size, span));
}

gpumem_status plain_grow(lane *lane, const request *request)
{
    pool *pool = lane->pool;
    uint64_t span = request_span(lane, request);
    uint64_t exact = block_size_for(pool, span);
    uint64_t size = lane->splits ? chunk_size(lane, request, span) : exact;
    make_room(lane, request, size);

    exact = block_size_within_limit(pool, exact, span);
    size = block_size_within_limit(pool, size, span);
    block *added = NULL;
    gpumem_status status = block_allocate(pool, BLOCK_PLAIN, size, &added);
    while (is_lack_of_room(status) && size > exact) {
        size = most(exact, block_size_for(pool, size / 4));
        status = block_allocate(pool, BLOCK_PLAIN, size, &added);
    }
    if (status)
        return status;
    if (!span_prepare(pool, 2)) {
        block_free_all(pool, added);
        return FAIL_NO_HOST_MEMORY("a block's record");
    }
    added->is_chunk = lane->splits && span <= LARGEST_CHUNK / 2;
    added->persistent = request->persistent;
    pool->chunk_bytes[added->persistent] += added->is_chunk ? size : 0;
    spin_acquire(&lane->lock);
    span_fill(pool, span_open_block(pool, added), size, request_shelf(lane, request));
    spin_release(&lane->lock);
    return GPUMEM_OK;
}
