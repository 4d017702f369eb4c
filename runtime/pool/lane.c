/* A lane's work beyond the warm path: requests with options, proxies and deferred releases. */
#include "pool/lane.h"

#include "base/error.h"
#include "pool/details.h"
#include "pool/manager.h"

/* An exclusive block serves requests that are up to an eighth smaller than it. */
enum {
    EXCLUSIVE_WASTE_SHIFT = 3
};

void lane_init(lane *lane, pool *pool, member *member)
{
    lane->splits = pool->heap != HEAP_EXCLUSIVE;
    lane->stream_ordered = pool->kind == GPUMEM_KIND_STORAGE;
    lane->has_addresses = pool->manager->driver->info.capabilities & GPUMEM_DEVICE_ADDRESSES;
    lane_set_detour(lane, DETOUR_OVER_BUDGET, pool->over_budget);
    lane_set_detour(lane, DETOUR_WATCHED, pool->manager->watched);
    lane->is_private = member && member->origin;
    lane->always_exposed = pool->kind == GPUMEM_KIND_UNIFORM;
    lane->alignment = pool->alignment;
    lane->stock.depot = &pool->depot;
    if (member)
        lane->timeline =
            lane->stream_ordered ? member_timeline(member) : &member_stream(member)->timeline;
    lane->needs_attending = member && lane->timeline->needs_attending;
    lane->health = &pool->manager->health;
    lane->pool = pool;
    lane->member = member;
    for (int i = 0; i < SHELF_COUNT; i++)
        lane->shelves[i].lane = lane;
    lane_note_state(lane);
}

range *lane_find_hole(const lane *lane, const shelf *shelf, uint64_t span, size_t looks)
{
    range *hole = shelf_find(shelf, span, looks);
    if (hole && !lane->splits &&
        hole->size > block_size_for(lane->pool, span + (span >> EXCLUSIVE_WASTE_SHIFT)))
        return NULL;
    return hole;
}

static void apply_options(lane *lane, range *buffer, const request *request)
{
    if (!request->persistent && !request->tag && !request->ample)
        return;
    details *details = details_of(lane, buffer);
    details->persistent = request->persistent;
    details->is_piece = request->ample;
    lane->piece_bytes += details->is_piece ? buffer->size : 0;
    if (request->tag)
        details_set_text(lane, details, request->tag);
}

/* This may pass the lane's ceiling, which peak_settle then deals with. */
static void count_allocation(lane *lane, uint64_t size, uint64_t extent)
{
    lane_count_allocation(lane, size, extent);
    if (!lane->is_listed)
        peak_list(lane);
}

range *lane_make_proxy(lane *lane, const request *request, range *pieces, unsigned block,
                       uint64_t address, uint64_t extent)
{
    range *proxy = &stock_take(&lane->stock)->range;
    *proxy = (range){.address = round_up(address, request->alignment) + request->lead,
                     .block = block & BLOCK_ID_MASK};
    lane_make_buffer(lane, proxy, RANGE_PROXY, request->size);
    details_of(lane, proxy)->pieces = pieces;
    for (range *piece = pieces; piece; piece = piece->chain) {
        piece->details = proxy->details;
        proxy->tag = most(proxy->tag, piece->tag);
    }
    apply_options(lane, proxy, request);
    count_allocation(lane, request->size, extent);
    return proxy;
}

static range *take_from_hole(lane *lane, const request *request, range *hole)
{
    shelf *shelf = request_shelf(lane, request);
    uint64_t address = round_up(hole->address, request->alignment);
    if (!lane->splits)
        block_of(lane->pool, hole)->seen_idle = false;
    else if (belongs_at_back(hole, request_span(lane, request)))
        address = round_down(hole->address + hole->size - request->extent, request->alignment);
    range *taken = lane->splits ? shelf_carve(shelf, &lane->stock, hole, address, request->extent)
                                : shelf_carve(shelf, &lane->stock, hole, hole->address, hole->size);
    if (taken->address != address || request->checked)
        return lane_make_proxy(lane, request, taken, taken->block, address, range_extent(taken));
    lane_make_buffer(lane, taken, RANGE_LIVE, request->size);
    apply_options(lane, taken, request);
    count_allocation(lane, request->size, range_extent(taken));
    return taken;
}

static bool fits_aligned(const range *hole, const request *request)
{
    return round_up(hole->address, request->alignment) + request->extent <=
           hole->address + hole->size;
}

/* A hole that happens to lie well needs no room for the alignment. */
static range *find_for(lane *lane, const request *request, size_t looks)
{
    shelf *shelf = request_shelf(lane, request);
    range *hole = lane_find_hole(lane, shelf, request->extent, looks);
    if (hole && fits_aligned(hole, request))
        return hole;
    if (request->alignment == lane->alignment)
        return NULL;
    hole = lane_find_hole(lane, shelf, request_span(lane, request), looks);
    if (hole || !lane->splits)
        return hole;
    for (hole = shelf_first(shelf); hole && looks && hole->size >= request->extent / 2;
         hole = shelf_next(shelf, hole), looks--)
        if (fits_aligned(hole, request))
            return hole;
    return NULL;
}

gpumem_status lane_take(lane *lane, const request *request, size_t looks, range **out)
{
    *out = NULL;
    spin_acquire(&lane->lock);
    if (!lane->stream_ordered)
        lane_drain(lane, false);
    bool stocked = stock_ensure(&lane->stock, CELLS_FOR_A_BUFFER);
    range *hole = stocked ? find_for(lane, request, looks) : NULL;
    if (hole)
        *out = take_from_hole(lane, request, hole);
    spin_release(&lane->lock);
    return stocked ? GPUMEM_OK : FAIL_NO_HOST_MEMORY("a buffer's record");
}

static range *make_handle(lane *lane, range_state state, uint64_t size)
{
    if (!stock_ensure(&lane->stock, 2))
        return NULL;
    range *handle = &stock_take(&lane->stock)->range;
    *handle = (range){0};
    lane_make_buffer(lane, handle, state, size);
    if (state == RANGE_PROXY)
        details_of(lane, handle)->imported = true;
    lane->other_handles++;
    return handle;
}

gpumem_status lane_make_handle(lane *lane, range_state state, uint64_t size, range **out)
{
    spin_acquire(&lane->lock);
    *out = make_handle(lane, state, size);
    spin_release(&lane->lock);
    return *out ? GPUMEM_OK : FAIL_NO_HOST_MEMORY("a buffer's record");
}

gpumem_status lane_make_slice(lane *lane, range *root, uint64_t address, uint64_t size, range **out)
{
    range *slice = make_handle(lane, RANGE_SLICE, size);
    if (!slice)
        return FAIL_NO_HOST_MEMORY("a slice's record");
    slice->parent = root;
    slice->address = address;
    slice->block = root->block;
    *out = slice;
    return GPUMEM_OK;
}

range *queue_remove(range_queue *queue, range *previous)
{
    range **link = previous ? &previous->chain : &queue->first;
    range *removed = *link;
    *link = removed->chain;
    if (queue->last == removed)
        queue->last = previous;
    return removed;
}

void lane_recycle(lane *lane, range *buffer, uint64_t tag)
{
    details *details = buffer->details;
    shelf *shelf = &lane->shelves[details && details->persistent ? SHELF_PERSISTENT : SHELF_MAIN];
    if (details && details->is_piece)
        lane->piece_bytes -= buffer->size;
    if (details && details->claim) {
        details->claim->buffers--;
        details->claim->tag = most(details->claim->tag, tag);
    }
    if (details && details->pieces) {
        for (range *piece = details->pieces, *following; piece; piece = following) {
            following = piece->chain;
            shelf_put(shelf, &lane->stock, piece, tag);
        }
        stock_put(&lane->stock, buffer);
    } else {
        shelf_put(shelf, &lane->stock, buffer, tag);
    }
    details_free(lane, details);
}

static uint64_t extent_of(const lane *lane, const range *buffer)
{
    if (buffer->state != RANGE_PROXY && !(buffer->details && buffer->details->pieces))
        return range_extent(buffer);
    if (!buffer->details->pieces)
        return block_of(lane->pool, buffer)->native.size;
    uint64_t extent = 0;
    for (const range *piece = buffer->details->pieces; piece; piece = piece->chain)
        extent += range_extent(piece);
    return extent;
}

/* The host-visible memory on a shelf is clear of all work, so it needs no tag. */
static void recycle_deferred(lane *lane, range *buffer)
{
    if (!lane->stream_ordered)
        lane->deferred_bytes -= extent_of(lane, buffer);
    lane_recycle(lane, buffer, lane->stream_ordered ? buffer->tag : 0);
}

/* A graph reads and writes the host's memory again at each launch. */
static bool keeps_releases(const lane *lane)
{
    return lane->lacks_gate || (lane->is_private && !lane->stream_ordered);
}

void lane_drain(lane *lane, bool all)
{
    if (keeps_releases(lane))
        return;
    range *kept = NULL;
    for (range *buffer = lane->deferred.first; buffer;
         buffer = kept ? kept->chain : lane->deferred.first) {
        /* Tags rise along the queue, so the rest is pending too. */
        if (!lane->stream_ordered && !timeline_reached(lane->timeline, buffer->tag))
            return;
        if (uses_are_over(buffer->details))
            recycle_deferred(lane, queue_remove(&lane->deferred, kept));
        else if (all)
            kept = buffer;
        else
            return;
    }
}

/* Sets the values that the buffer's work ends at. Nobody else holds the buffer any more. */
static void stamp(lane *lane, range *buffer)
{
    if (lane->stream_ordered || lane->always_exposed || buffer->tag == EXPOSED)
        buffer->tag = timeline_now(lane->timeline);
    for (use *each = buffer->details ? buffer->details->uses : NULL; each; each = each->next) {
        timeline_attend(each->timeline);
        each->value = timeline_now(each->timeline);
    }
}

/* For memory that somebody waits for, or that would be dear to replace: work that is queued later
 * should not hold it up. A signal that fails here is tried again when the memory is wanted. */
static void signal_at_once(lane *lane, const range *buffer)
{
    saved_error saved;
    error_save(&saved);
    if (!lane->timeline->stand_in)
        timeline_probe(lane->timeline, buffer->tag);
    for (use *each = buffer->details ? buffer->details->uses : NULL; each; each = each->next)
        timeline_probe(each->timeline, each->value);
    error_restore(&saved);
}

static void release_foreign(lane *lane, range *buffer)
{
    if (buffer->details->imported)
        lane->other_handles--;
    else
        lane_count_release(lane, buffer->size, extent_of(lane, buffer));
    buffer->details->released = true;
    queue_append(&lane->foreign, buffer);
    atomic_fetch_add(&lane->pool->manager->foreign_count, 1);
}

static void release_pooled(lane *lane, range *buffer)
{
    uint64_t extent = extent_of(lane, buffer);
    lane_count_release(lane, buffer->size, extent);
    if (!keeps_releases(lane) && uses_are_over(buffer->details) &&
        (lane->stream_ordered || timeline_reached(lane->timeline, buffer->tag))) {
        lane_recycle(lane, buffer, lane->stream_ordered ? buffer->tag : 0);
        return;
    }
    if (buffer->details)
        buffer->details->released = true;
    lane->deferred_bytes += lane->stream_ordered ? 0 : extent;
    queue_append(&lane->deferred, buffer);
}

bool lane_release(lane *lane, range *buffer)
{
    bool foreign = buffer->state == RANGE_PROXY && !buffer->details->pieces;
    bool has_memory = buffer->state != RANGE_SLICE && buffer->state != RANGE_EMPTY;
    if (has_memory)
        stamp(lane, buffer);
    if (lane_release_signals(buffer))
        signal_at_once(lane, buffer);
    spin_acquire(&lane->lock);
    if (lane->gate && has_memory && !details_add_gate(lane, buffer, lane->gate))
        lane->lacks_gate = true;
    if (foreign) {
        release_foreign(lane, buffer);
    } else if (!has_memory) {
        lane->other_handles--;
        stock_put(&lane->stock, buffer);
    } else {
        release_pooled(lane, buffer);
    }
    bool was_last = (lane->closed || lane->holds_device) && !lane_has_handles(lane);
    if (was_last) {
        lane->holds_device = false;
        lane_note_state(lane);
    }
    spin_release(&lane->lock);
    return was_last;
}
