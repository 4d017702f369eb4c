/* The chunked and exclusive heaps, which are made of plain driver blocks. */
#include "heap/internal.h"

/* A search for idle blocks to free. */
typedef struct cull {
    uint64_t bytes; /* still to be freed */
    bool ageing;    /* also free what was idle at the last ageing */
    size_t looks;   /* at holes that are not freed, in one index */
    block *found;
    uint64_t found_bytes;
} cull;

static void take_out(heap *heap, free_index *index, range *hole, cull *cull)
{
    block *idle = block_of(heap->ledger, hole);
    cull->bytes = excess(cull->bytes, hole->size);
    cull->found_bytes += hole->size;
    heap->chunked.largest_freed = most(heap->chunked.largest_freed, hole->size);
    heap->chunked.bytes[idle->persistent] -= idle->is_chunk ? hole->size : 0;
    range *whole = index_take_front(index, hole, hole->size);
    whole->state = RANGE_PIECE;
    span_vacate(heap->spare, &idle->ranges, whole, index);
    span_close_block(heap->spare, &idle->ranges);
    idle->next = cull->found;
    cull->found = idle;
}

/* Returns the latest `ready_at` that kept an idle block from being freed, or 0. */
static uint64_t cull_index(heap *heap, free_index *index, cull *cull)
{
    uint64_t pending = 0;
    size_t looks = cull->looks;
    HOLD_LANE(index_lane(index));
    for (range *hole = index_first(index), *following;
         hole && looks && (cull->bytes || cull->ageing); hole = following, looks--) {
        following = index_next(index, hole);
        block *idle = block_of(heap->ledger, hole);
        if (idle->role != BLOCK_PLAIN || !span_is_whole_block(hole))
            continue;
        if (!cull->bytes && !idle->seen_idle) {
            idle->seen_idle = true;
        } else if (hole->ready_at &&
                   !timeline_reached(owner_of(index_lane(index))->timeline, hole->ready_at)) {
            pending = most(pending, hole->ready_at);
        } else if (span_prepare(heap->spare, 1)) {
            take_out(heap, index, hole, cull);
            looks += looks < cull->looks;
        }
    }
    return pending;
}

static uint64_t free_found(heap *heap, const cull *cull)
{
    if (cull->found)
        records_return(heap->spare, 0, SIZE_MAX);
    block_free_all(cull->found, heap->pool_lock);
    return cull->found_bytes;
}

uint64_t chunked_trim(heap *heap, uint64_t bytes)
{
    cull cull = {.bytes = bytes, .looks = bytes > LARGEST_EXTENT ? SIZE_MAX : HOLES_A_MISS};
    FOR_EACH_BAND(band)
    cull_index(heap, lane_index(heap->common, band), &cull);
    return free_found(heap, &cull);
}

uint64_t chunked_excess(heap *heap, const request *request, uint64_t added)
{
    uint64_t least_slack = heap->limits->holds_resources ? RESOURCE_IDLE_SLACK : IDLE_SLACK;
    return excess(
        ledger_balance(heap->ledger).all.reserved + added,
        most(heap_justified(heap, request, least_slack,
                            heap->choice == HEAP_CHUNKED ? WIDEST_IDLE_SLACK : least_slack),
             demand_with(heap, request) + IDLE_ALLOWANCE));
}

/* No idle block fits the request, so before the kind grows far past its demand they go. */
static void make_room(heap *heap, lane *lane, const request *request, uint64_t size)
{
    cull cull = {.bytes = chunked_excess(heap, request, size),
                 .ageing = heap->choice == HEAP_EXCLUSIVE &&
                           ++heap->chunked.blocks_since_ageing % BLOCKS_AN_AGEING == 0};
    cull.looks = cull.ageing ? 2 * BLOCKS_AN_AGEING + HOLES_A_MISS : request_looks(request);
    bool may_cull_own = !owner_of(lane)->arena_end && !lane_keeps_memory(lane);
    FOR_EACH_BAND(band)
    {
        cull_index(heap, lane_index(heap->common, band), &cull);
        uint64_t pending = may_cull_own ? cull_index(heap, lane_index(lane, band), &cull) : 0;
        cull.ageing = false;
        if (pending && timeline_probe(owner_of(lane)->timeline, pending))
            cull_index(heap, lane_index(lane, band), &cull);
    }
    free_found(heap, &cull);
}

/* Blocks count from when they are requested, so threads that grow the heap at once see
 * each other. */
bool heap_has_ample(heap *heap, const lane *lane)
{
    return owner_of(lane)->purpose == FOR_TRANSFERS &&
           ledger_balance(heap->ledger).all.reserved >=
               heap->load->counted.all.padded + AMPLE_STAGING;
}

/* Blocks are whole units, so one for several of a loader's equal batches may waste less. */
static uint64_t lengthen_for_batches(heap *heap, uint64_t size, uint64_t span)
{
    uint64_t longest =
        least(ledger_balance(heap->ledger).own.reserved / BATCHES_AHEAD_DIVISOR + span,
              heap->limits->largest_block);
    for (uint64_t filled = size - size % span; filled <= longest; filled += span) {
        uint64_t longer = block_size_for(heap->ledger, filled);
        if (longer % span <= longer / CHUNK_WASTE_DIVISOR)
            return longer;
    }
    return size;
}

/* Where no fence covers the device, a bare stream keeps the whole of a chunk that it has freed
 * into. So its own memory bounds the next, or each new stream would add half of all the others'. */
static uint64_t largest_chunk_for(lane *lane)
{
    if (owner_of(lane)->timeline != timelines_unsignalled_device(setup_of(lane)->timelines))
        return LARGEST_CHUNK;
    lane_figures own = lane_look(lane);
    return clamp(UNSHARED_CHUNK_FACTOR * (own.held_bytes + own.free_bytes[BAND_LARGE]),
                 SMALLEST_CHUNK, LARGEST_CHUNK);
}

/* Chunks grow with the memory that is in chunks already. A request that is large beside them gets a
 * block of its own size, which has no bearing on later ones. Chunks do not grow for an arena, which
 * would keep their unused ends, for transfers, whose memory is bounded, or outside the large band.
 */
static uint64_t chunk_size(heap *heap, lane *lane, band band, uint64_t span)
{
    bool for_transfers = owner_of(lane)->purpose == FOR_TRANSFERS;
    uint64_t share = heap->chunked.bytes[is_persistent(lane)] /
                     (is_persistent(lane) ? CHUNK_DIVISOR_PERSISTENT : CHUNK_DIVISOR);
    if (for_transfers || owner_of(lane)->arena_end || band != BAND_LARGE)
        share = 0;
    uint64_t size = (uint64_t)1 << top_bit(clamp(share, SMALLEST_CHUNK, largest_chunk_for(lane)));
    bool is_exact = heap_has_ample(heap, lane);
    if (!is_exact && for_transfers && span >= SMALLEST_PIECE)
        size = BLOCK_FOR_PIECES;
    else if (is_exact || span > size / 2)
        size = span;
    else if (span == heap->chunked.last_span && size % span > size / CHUNK_WASTE_DIVISOR &&
             lane_is(lane, SLOW_DEFERS))
        size -= size % span;
    size = least(most(size, ledger_size_floor(heap->ledger)), heap->limits->largest_block);
    size = block_size_for(heap->ledger, most(size, span));
    bool is_batch = heap->limits->kind == GPUMEM_KIND_PINNED && !owner_of(lane)->arena_end &&
                    span == heap->chunked.last_span;
    return is_batch && size % span > size / CHUNK_WASTE_DIVISOR
               ? lengthen_for_batches(heap, size, span)
               : size;
}

/* Resources come and go in any order, so each chunk should be able to take any of them. */
static uint64_t resource_chunk_size(heap *heap, uint64_t span)
{
    uint64_t reserved = ledger_balance(heap->ledger).own.reserved;
    if (span <= LARGEST_CHUNK)
        heap->chunked.largest_span = most(heap->chunked.largest_span, span);
    uint64_t size =
        most(reserved / RESOURCE_CHUNK_DIVISOR, least(heap->chunked.largest_span, reserved));
    size = most(round_up(clamp(size, SMALLEST_CHUNK, LARGEST_CHUNK), SMALLEST_CHUNK),
                ledger_size_floor(heap->ledger));
    return block_size_for(heap->ledger, most(least(size, heap->limits->largest_block), span));
}

/* Bands cost a model's steady buffers a little memory, so a chunked lane takes to them only once it
 * has to grow though much of its memory is free. */
static void notice_scattering(heap *heap, lane *lane, const request *request)
{
    uint64_t scattered =
        most(SCATTERED_FACTOR * request->extent, demand_with(heap, request) / SCATTERED_DIVISOR);
    HOLD_LANE(lane);
    if (heap->load->counted.own.buffers >= BUFFERS_WHEN_SCATTERED &&
        index_bytes(lane_index(lane, BAND_LARGE)) >= most(scattered, LARGEST_CHUNK))
        lane_use_bands(lane, BAND_HUGE);
}

gpumem_status chunked_serve(heap *heap, lane *lane, const request *request, range **out)
{
    bool splits = heap->choice != HEAP_EXCLUSIVE;
    uint64_t span = request_span(lane, request);
    uint64_t exact = block_size_for(heap->ledger, span);
    bool for_resources = heap->limits->holds_resources;
    if (!for_resources)
        notice_scattering(heap, lane, request);
    band band = request_band(lane, request);
    uint64_t size = !splits         ? exact
                    : for_resources ? resource_chunk_size(heap, span)
                                    : chunk_size(heap, lane, band, span);
    debt_settle(heap);
    if (span <= heap->chunked.largest_freed && band != BAND_SMALL && heap->choice == HEAP_CHUNKED)
        heap->debt.owed_ns += REPLACING_NS;
    heap->chunked.last_span = span;
    make_room(heap, lane, request, size);

    exact = block_size_within_limit(heap->ledger, exact, span);
    size = block_size_within_limit(heap->ledger, size, span);
    block *added = NULL;
    gpumem_status status = block_allocate(heap->ledger, BLOCK_PLAIN, size, heap->pool_lock, &added);
    while (is_lack_of_room(status) && size > exact) {
        size = most(exact, block_size_for(heap->ledger, size / 4));
        status = block_allocate(heap->ledger, BLOCK_PLAIN, size, heap->pool_lock, &added);
    }
    if (status)
        return status;
    if ((status = prepare(heap, lane, band, 2))) {
        block_free_all(added, heap->pool_lock);
        return status;
    }
    added->band = band;
    added->is_chunk = splits && band == BAND_LARGE && span <= LARGEST_CHUNK / 2;
    added->persistent = is_persistent(lane);
    heap->chunked.bytes[added->persistent] += added->is_chunk ? size : 0;
    range *gap = span_open_block(heap->spare, &added->ranges, block_id_in_band(added),
                                 added->native.address, size);
    HOLD_LANE(lane);
    return lane_take_from(lane, request,
                          span_fill(heap->spare, &added->ranges, gap, size, lane_index(lane, band)),
                          out);
}
