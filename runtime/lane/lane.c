/* A lane's life, and allocations that the warm path leaves to it: those with options. */
#include "lane/release.h"

#include "base/error.h"

void lane_init(lane *lane, const lane_setup *setup, lane_owner owner, unsigned flags)
{
    bool defers = setup->limits->is_visible || setup->limits->holds_resources;
    lane->flags = flags | (setup->splits ? 0 : SLOW_EXCLUSIVE) | (defers ? SLOW_DEFERS : 0) |
                  (owner.arena_end ? SLOW_IN_ARENA : 0) | (owner.submissions ? SLOW_FOLLOWS : 0) |
                  (owner.purpose == FOR_PERSISTENT ? SLOW_COUNTED : 0);
    lane->alignment = setup->limits->alignment;
    lane->health = setup->health;
    lane->owner = owner;
    lane->setup = setup;
    if (owner.timeline && timeline_needs_attending(timeline_pin(owner.timeline)))
        lane->flags |= NEEDS_ATTENDING;
    if (owner.submissions)
        timeline_pin(owner.submissions);
    FOR_EACH_BAND(band)
    {
        index_init(&lane->free[band], lane, setup->records);
        index_init(&lane->parked[band], lane, setup->records);
    }
    pending_init(&lane->pending, defers ? owner.timeline : NULL, lane_records(lane),
                 setup->timelines);
    list_init(&lane->claims);
}

void lane_destroy(lane *lane)
{
    ASSERT(!lane_has_handles(lane) && pending_is_empty(&lane->pending));
    tally_forget(lane);
    lane_set_flags(lane, SLOW_CLOSED, true);
    lane_shed(lane);
    timeline_unpin(lane->owner.timeline);
    timeline_unpin(lane->owner.submissions);
}

/* Pending releases have pins on timelines, which are not the pool's. */
void lane_discard(lane *lane)
{
    for (range *left = pending_take_ready(&lane->pending, true); left;) {
        extras *extras = chain_pop(&left)->extras;
        if (extras)
            extras_clear(lane_records(lane), extras);
    }
    FOR_EACH_BAND(band)
    {
        index_close(&lane->free[band]);
        index_close(&lane->parked[band]);
    }
    address_table_trim(&lane->addresses);
    timeline_unpin(lane->owner.timeline);
    timeline_unpin(lane->owner.submissions);
}

void lane_set_flags(lane *lane, unsigned flags, bool on)
{
    HOLD_LANE(lane);
    lane->flags = on ? lane->flags | flags : lane->flags & ~flags;
    if (flags & SLOW_ASLEEP)
        lane_note_change(lane);
}

static void shed(free_index *index, bool may_close)
{
    records_return(index_records(index), 0, SIZE_MAX);
    if (may_close && !index_bytes(index))
        index_close(index);
}

/* The warm release counts on an open lane's index, so only a closed lane can do without one. */
void lane_shed(lane *lane)
{
    HOLD_LANE(lane);
    address_table_trim(&lane->addresses);
    lane->entry.highest_live = 0;
    if (lane->entry.counted.highest > lane->live_bytes)
        lane_note_change(lane);
    FOR_EACH_BAND(band)
    {
        shed(&lane->parked[band], true);
        shed(&lane->free[band], lane_is(lane, SLOW_CLOSED));
    }
}

range *lane_find_hole(const lane *lane, const free_index *index, uint64_t span, size_t looks)
{
    range *hole = index_find(index, span, looks);
    if (hole && !lane->setup->splits &&
        hole->size > block_size_for(lane->setup->ledger, span + (span >> EXCLUSIVE_WASTE_SHIFT)))
        return NULL;
    return hole;
}

/* This may pass the lane's ceiling, which tally_settle then deals with. */
static range *finish_buffer(lane *lane, const request *request, range *buffer, uint64_t extent)
{
    if (request->tag)
        extras_set_text(lane_records(lane), extras_of(lane_records(lane), buffer), request->tag);
    if (lane->owner.submissions)
        extras_add_own_use(lane_records(lane), buffer, lane->owner.submissions);
    lane_count_allocation(lane, request->size, extent);
    lane_note_change(lane);
    return buffer;
}

range *lane_make_composite(lane *lane, const request *request, range *pieces, unsigned block,
                           uint64_t address, uint64_t extent)
{
    range *buffer = record_take(lane_records(lane));
    *buffer = (range){.address = round_up(address, request->alignment) + request->lead,
                      .block = block & BLOCK_ID_MASK};
    lane_make_buffer(lane, buffer, RANGE_COMPOSITE, request->size);
    extras_of(lane_records(lane), buffer)->pieces = pieces;
    for (range *piece = pieces; piece; piece = piece->chain) {
        piece->extras = buffer->extras;
        buffer->ready_at = most(buffer->ready_at, piece->ready_at);
    }
    return finish_buffer(lane, request, buffer, extent);
}

static bool fits_aligned(const range *hole, const request *request)
{
    return round_up(hole->address, request->alignment) + request->extent <=
           hole->address + hole->size;
}

gpumem_status lane_take_from(lane *lane, const request *request, range *hole, range **out)
{
    ASSERT_HELD(RANK_LANE);
    *out = NULL;
    if (lane_is(lane, SLOW_ASLEEP))
        return FAIL_ASLEEP();
    if (!hole || !fits_aligned(hole, request))
        return GPUMEM_OK;
    free_index *index = &lane->free[range_band(hole)];
    if (!records_ensure(lane_records(lane), RECORDS_FOR_A_BUFFER) ||
        !records_ensure(index_records(index), 2))
        return FAIL_NO_HOST_MEMORY("a buffer's record");
    bool splits = lane->setup->splits;
    uint64_t address = most(request->address, round_up(hole->address, request->alignment));
    if (!splits)
        block_of(lane->setup->ledger, hole)->seen_idle = false;
    range *taken = splits ? index_carve(index, hole, address, request->extent)
                          : index_carve(index, hole, hole->address, hole->size);
    if (taken->address != address || request->is_composite)
        *out =
            lane_make_composite(lane, request, taken, taken->block, address, range_extent(taken));
    else
        *out =
            finish_buffer(lane, request, lane_make_buffer(lane, taken, RANGE_LIVE, request->size),
                          range_extent(taken));
    return GPUMEM_OK;
}

/* A hole that happens to lie well needs no room for the alignment. */
static range *find_for(lane *lane, const request *request, size_t looks)
{
    const free_index *index = &lane->free[request_band(lane, request)];
    range *hole = lane_find_hole(lane, index, request->extent, looks);
    if (request->alignment == lane->alignment || (hole && fits_aligned(hole, request)))
        return hole;
    hole = lane_find_hole(lane, index, request_span(lane, request), looks);
    if (hole || !lane->setup->splits)
        return hole;
    for (hole = index_first(index); hole && looks && hole->size >= request->extent / 2;
         hole = index_next(index, hole), looks--)
        if (fits_aligned(hole, request))
            return hole;
    return NULL;
}

gpumem_status lane_take(lane *lane, const request *request, size_t looks, range **out)
{
    HOLD_LANE(lane);
    if (lane_is(lane, SLOW_DEFERS))
        lane_drain(lane, false);
    return lane_take_from(lane, request, find_for(lane, request, looks), out);
}

void lane_count_commitment(lane *lane, uint64_t change)
{
    ASSERT_HELD(RANK_LANE);
    lane->live_bytes += change;
    lane->padded_bytes += change;
    lane->highest_live = most(lane->highest_live, lane->live_bytes);
    lane->lowest_live = least(lane->lowest_live, lane->live_bytes);
    lane_note_change(lane);
}

gpumem_status lane_make_handle(lane *lane, range_state state, uint64_t size, range **out)
{
    ASSERT_HELD(RANK_LANE);
    if (!records_ensure(lane_records(lane), RECORDS_FOR_A_BUFFER))
        return FAIL_NO_HOST_MEMORY("a buffer's record");
    range *handle = record_take(lane_records(lane));
    *handle = (range){0};
    *out = lane_make_buffer(lane, handle, state, size);
    lane->other_handles++;
    return GPUMEM_OK;
}

gpumem_status lane_make_slice(range *root, uint64_t address, uint64_t size, range **out)
{
    gpumem_status status = lane_make_handle(root->lane, RANGE_SLICE, size, out);
    if (status)
        return status;
    (*out)->parent = root;
    (*out)->address = address;
    (*out)->block = root->block;
    return GPUMEM_OK;
}

lane_figures lane_look(lane *lane)
{
    HOLD_LANE(lane);
    const range *oldest = pending_oldest(&lane->pending);
    lane_figures figures = {.calls = lane->allocations + lane->releases,
                            .held_bytes = lane->padded_bytes + lane->pending_bytes,
                            .highest = most(lane->entry.highest_live, lane->highest_live),
                            .recent_use = lane->entry.recent_use,
                            .below_highest = most(lane->entry.highest_live, lane->highest_live) -
                                             lane->live_bytes,
                            .oldest_release = oldest ? oldest->ready_at : 0,
                            .has_handles = lane_has_handles(lane),
                            .is_empty = !lane_free_bytes(lane) && pending_is_empty(&lane->pending)};
    FOR_EACH_BAND(band)
    {
        figures.free_bytes[band] = index_bytes(&lane->free[band]);
        figures.parked_bytes[band] = index_bytes(&lane->parked[band]);
    }
    return figures;
}

bool lane_begin_holding_device(lane *lane)
{
    ASSERT_HELD(RANK_LANE);
    if (!lane_has_handles(lane) || lane_is(lane, SLOW_HOLDS_DEVICE) ||
        lane->owner.purpose == FOR_TRANSFERS)
        return false;
    lane->flags |= SLOW_HOLDS_DEVICE;
    return true;
}

/* What the lane counts for once its stream is gone. The lock is held. */
static uint64_t stranded_bytes(lane *lane)
{
    uint64_t released = lane_free_bytes(lane) +
                        (lane->owner.is_for_graphs ? lane->pending.bytes : lane->pending_bytes);
    bool holds_memory = released || lane_has_handles(lane) || !pending_is_empty(&lane->pending);
    return holds_memory && timeline_needs_device(lane->owner.timeline) &&
                   timelines_unsignalled_device(lane->setup->timelines)
               ? most(released, STRANDED_A_LANE)
               : 0;
}

void lane_abandon(lane *lane, unsigned flag, bool ends_arena)
{
    HOLD_LANE(lane);
    lane->flags |= flag;
    if (ends_arena)
        lane->owner.arena_end = NULL;
    lane_note_change(lane);
    lane->setup->tally->stranded += stranded_bytes(lane);
}

void lane_take_over(lane *lane, bool is_still_counted)
{
    HOLD_LANE(lane);
    if (is_still_counted && lane_is(lane, SLOW_ORPHANED))
        tally_unstrand(lane->setup->tally, stranded_bytes(lane));
    lane->flags &= ~(unsigned)SLOW_ORPHANED;
}

#ifdef GPUMEM_ASSERTIONS
size_t lane_validate(lane *lane)
{
    ASSERT(lane->lowest_live <= lane->live_bytes && lane->live_bytes <= lane->highest_live);
    ASSERT(lane->live_bytes <= lane->padded_bytes && lane->releases <= lane->allocations);
    ASSERT(lane->is_listed ||
           (lane->live_bytes == lane->entry.counted.live && lane->ceiling <= lane->live_bytes));
    pending_validate(&lane->pending);
    size_t holes = 0;
    FOR_EACH_BAND(band)
    holes += index_validate(&lane->free[band]) + index_validate(&lane->parked[band]);
    return holes;
}
#endif
