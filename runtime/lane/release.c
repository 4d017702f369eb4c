/* Releases that the warm path leaves alone, and what becomes of them while they are pending. */
#include "lane/release.h"

#include "base/error.h"

static bool has_memory(const range *buffer)
{
    return buffer->state != RANGE_SLICE && buffer->state != RANGE_EMPTY;
}

/* Whether queued work on the lane's own stream may use the buffer. */
static bool may_be_in_use(const range *buffer)
{
    return !tracks_exposure(buffer->lane->setup->limits) || buffer->is_exposed;
}

static bool is_piece_in_use(const range *buffer)
{
    return buffer->lane->owner.purpose == FOR_TRANSFERS && may_be_in_use(buffer);
}

bool lane_is_graphs_memory(const range *buffer)
{
    return buffer->lane->owner.is_for_graphs && has_memory(buffer);
}

/* The whole device's timeline is that of a bare stream's storage, where a use by it still matters:
 * it keeps the memory from serving that stream again at once. */
gpumem_status lane_note_use(range *root, timeline *user, timeline *arena_end, use **out)
{
    ASSERT_HELD(RANK_LANE);
    const lane_owner *owner = owner_of(root->lane);
    record_cache *records = lane_records(root->lane);
    if ((arena_end && arena_end != owner->arena_end && !extras_add_use(records, root, arena_end)) ||
        ((user != owner->timeline || timeline_needs_device(user)) &&
         !(*out = extras_add_use(records, root, user))))
        return FAIL_NO_HOST_MEMORY("the record of a buffer's use");
    return GPUMEM_OK;
}

/* Pieces share a signal until they add up. A pool of resources signals once for each submission
 * instead; see pool/resources.c. A graph's memory may next be wanted when its stream captures. */
static bool always_signals(const range *buffer)
{
    return buffer_is_unpooled(buffer) ||
           (lane_is_graphs_memory(buffer) && !buffer->lane->owner.bare) ||
           (has_memory(buffer) && lane_is(buffer->lane, SLOW_DEFERS) &&
            !buffer->lane->setup->limits->holds_resources && !is_piece_in_use(buffer) &&
            buffer->size >= SIGNALLED_AT_ONCE && (may_be_in_use(buffer) || uses_of(buffer)));
}

bool lane_release_may_signal(const range *buffer)
{
    return always_signals(buffer) ||
           (has_memory(buffer) && (uses_of(buffer) || is_piece_in_use(buffer)));
}

/* A signal that fails here is tried again when the memory is wanted. */
static void signal_at_once(timeline *own, const range *buffer)
{
    KEEP_ERROR();
    if (!timeline_stand_in(own) && (always_signals(buffer) || is_piece_in_use(buffer)))
        timeline_probe(own, buffer->ready_at);
    for (const use *each = uses_of(buffer); each; each = each->next)
        if (each->timeline != own)
            timeline_probe(each->timeline, each->value);
}

bool lane_owes_signal(lane *lane, uint64_t released, uint64_t least_due)
{
    HOLD_LANE(lane);
    lane->unsignalled_bytes += released;
    if (lane->unsignalled_bytes < most(least_due, lane->live_bytes / UNSIGNALLED_DIVISOR))
        return false;
    lane->unsignalled_bytes = 0;
    return true;
}

/* If the streams that used released buffers were signalled only at a miss, that miss would find
 * nothing ready, however long ago the work ended, and the pool would keep growing. */
static bool is_signal_due(const range *buffer)
{
    lane *lane = buffer->lane;
    uint64_t least_due = is_piece_in_use(buffer) && timeline_batches(lane->owner.timeline)
                             ? MOST_UNSUBMITTED
                             : SIGNALLED_AT_ONCE;
    for (const use *each = uses_of(buffer); each; each = each->next)
        if (timeline_needs_device(each->timeline))
            least_due = UNSIGNALLED_FOR_THE_DEVICE;
    return lane_owes_signal(lane, buffer->size, least_due);
}

static void stamp_stand_in(use *record)
{
    timeline *stand_in = timeline_stand_in(record->timeline);
    record->stand_in_value = stand_in ? timeline_now(stand_in) : 0;
}

timeline *lane_stamp(range *buffer)
{
    timeline *own = buffer->lane->owner.timeline;
    if (!has_memory(buffer))
        return NULL;
    if (may_be_in_use(buffer))
        buffer->ready_at = timeline_now(own);
    for (use *each = uses_of(buffer); each; each = each->next) {
        timeline_attend(each->timeline);
        each->value = each->timeline == own && buffer_is_unpooled(buffer)
                          ? buffer->ready_at
                          : timeline_now(each->timeline);
        stamp_stand_in(each);
    }
    if (always_signals(buffer) ||
        ((uses_of(buffer) ? !buffer->extras->has_resource : is_piece_in_use(buffer)) &&
         is_signal_due(buffer)))
        signal_at_once(own, buffer);
    return timeline_pin_arena_end(own);
}

static uint64_t extent_of(const lane *lane, const range *buffer)
{
    if (buffer_is_unpooled(buffer))
        return block_of(lane->setup->ledger, buffer)->native.size;
    if (!buffer->extras || !buffer->extras->pieces)
        return range_extent(buffer);
    uint64_t extent = 0;
    for (const range *piece = buffer->extras->pieces; piece; piece = piece->chain)
        extent += range_extent(piece);
    return extent;
}

void lane_recycle(lane *lane, range *buffer, uint64_t ready_at)
{
    ASSERT_HELD(RANK_LANE);
    extras *extras = buffer->extras;
    if (extras && !extras->has_resource && extras->claim) {
        extras->claim->buffers--;
        extras->claim->ready_at = most(extras->claim->ready_at, ready_at);
    }
    if (extras && extras->pieces) {
        for (range *piece; (piece = chain_pop(&extras->pieces));)
            index_put(&lane->free[range_band(piece)], piece, ready_at);
        record_put(lane_records(lane), buffer);
    } else {
        index_put(&lane->free[range_band(buffer)], buffer, ready_at);
    }
    if (extras) {
        extras_clear(lane_records(lane), extras);
        record_put(lane_records(lane), extras);
    }
}

/* In a lane that defers, memory is recycled only when all of its work is over, so it is ready at
 * once. */
static void recycle_pending(lane *lane, range *buffer)
{
    bool defers = lane_is(lane, SLOW_DEFERS);
    lane->pending_bytes -= defers ? extent_of(lane, buffer) : 0;
    lane_recycle(lane, buffer, defers ? 0 : buffer->ready_at);
}

void lane_drain(lane *lane, bool thorough)
{
    if (pending_is_empty(&lane->pending) || !lane_reopen(lane))
        return;
    range *ready = pending_take_ready(&lane->pending, thorough);
    if (ready)
        lane_note_change(lane);
    while (ready)
        recycle_pending(lane, chain_pop(&ready));
}

/* Keeps the buffer's memory until the arena ends. False if the host is out of memory. */
static bool keep_for_arena(lane *lane, range *buffer, timeline *arena_end)
{
    use *record = arena_end ? extras_add_use(lane_records(lane), buffer, arena_end) : NULL;
    if (record)
        record->value = timeline_now(arena_end);
    return record || !arena_end;
}

/* Counts the buffer as stranded if nobody can have it before the host has waited for the whole
 * device. Each user that is the cause has a share, which a bare one's signal takes back. */
static void note_release(const lane *lane, const range *buffer, uint64_t size)
{
    uint64_t causes = 0;
    for (const use *each = uses_of(buffer); each; each = each->next)
        causes += timeline_needs_device(each->timeline);
    bool is_abandoned = lane_is(lane, SLOW_CLOSED | SLOW_ORPHANED) && !lane->owner.arena_end &&
                        timeline_needs_device(lane->owner.timeline);
    /* An abandoned lane's memory stays stranded after a user's signal, which one byte asks for. */
    for (const use *each = uses_of(buffer); causes && each; each = each->next)
        timeline_note_release(each->timeline, is_abandoned ? 1 : (size + causes - 1) / causes);
    if ((causes || is_abandoned) && timelines_unsignalled_device(lane->setup->timelines))
        lane->setup->tally->stranded += size;
}

/* A graph may name a buffer that is released while its stream is in an arena. An arena's own
 * storage can serve that arena again, but a graph reads the host's memory anew at each launch. */
static void end_memory(lane *lane, range *buffer, timeline *arena_end, pending *unpooled)
{
    bool is_pooled = !buffer_is_unpooled(buffer);
    bool defers = lane_is(lane, SLOW_DEFERS);
    timeline *own_arena = lane->owner.arena_end;
    bool recorded = keep_for_arena(lane, buffer, arena_end == own_arena ? NULL : arena_end) &&
                    keep_for_arena(lane, buffer, is_pooled && !defers ? NULL : own_arena) &&
                    (!is_pooled || lane_reopen(lane));
    uint64_t size = buffer->size;
    uint64_t extent = extent_of(lane, buffer);
    if (!is_pooled && block_of(lane->setup->ledger, buffer)->role == BLOCK_GROWING)
        size = extent = block_of(lane->setup->ledger, buffer)->committed_bytes;
    note_release(lane, buffer, size);
    if (buffer->extras && buffer->extras->imported)
        lane->other_handles--;
    else
        lane_count_release(lane, size, extent);
    if (buffer->extras)
        buffer->extras->released = true;
    lane->pending_bytes += is_pooled && defers ? extent : 0;

    pending *set = is_pooled ? &lane->pending : unpooled;
    if (!recorded)
        pending_add_unsorted(set, buffer);
    else if (!is_pooled)
        pending_add_always(set, buffer, lane->owner.timeline);
    else if (!pending_add(set, buffer))
        recycle_pending(lane, buffer);
}

bool lane_end_buffer(lane *lane, range *buffer, timeline *arena_end, pending *unpooled)
{
    ASSERT_HELD(RANK_LANE);
    if (has_memory(buffer)) {
        end_memory(lane, buffer, arena_end, unpooled);
    } else {
        lane->other_handles--;
        record_put(lane_records(lane), buffer);
    }
    timeline_unpin(arena_end);
    if (!lane_is(lane, SLOW_HOLDS_DEVICE) || lane_has_handles(lane))
        return false;
    lane->flags &= ~(unsigned)SLOW_HOLDS_DEVICE;
    lane_note_change(lane);
    return true;
}

void lane_defer(lane *lane, range *buffer)
{
    uint64_t extent = range_extent(buffer);
    lane_count_release(lane, buffer->size, extent);
    lane->pending_bytes += extent;
    buffer->ready_at = timeline_now(lane->owner.timeline);
    if (!pending_add(&lane->pending, buffer))
        recycle_pending(lane, buffer);
}

bool lane_put_uniform(lane *lane, range *buffer)
{
    if (lane->setup->limits->kind != GPUMEM_KIND_UNIFORM || buffer->size >= SIGNALLED_AT_ONCE ||
        lane_is(lane, SLOW_TO_RELEASE & ~SLOW_DEFERS))
        return false;
    lane_defer(lane, buffer);
    return true;
}

bool lane_settle(lane *lane, bool thorough)
{
    WAITS(waits);
    bool any = !pending_is_empty(&lane_lock(lane)->pending);
    pending_list_waits(&lane->pending, thorough, &waits);
    lane_unlock(lane);
    if (!any)
        return false;
    waits_probe(&waits);
    HOLD_LANE(lane);
    lane_drain(lane, thorough);
    return true;
}

void lane_list_waits(lane *lane, waits *waits)
{
    HOLD_LANE(lane);
    if (!lane->owner.arena_end || lane->owner.is_for_graphs)
        pending_list_waits(&lane->pending, true, waits);
    if (lane->owner.arena_end) {
        FOR_EACH_BAND(band)
        waits_add(waits, lane->owner.timeline, index_ready_at(lane_parked(lane, band)));
        return;
    }
    waits_add(waits, lane->owner.timeline, pending_latest(&lane->pending));
    waits_add(waits, lane->owner.timeline, lane_ready_at(lane));
}

/* False if no pending buffer has the address. */
static bool probe_other_users(lane *lane, uint64_t address, const timeline *user)
{
    WAITS(waits);
    const range *buffer = pending_find(&lane_lock(lane)->pending, address);
    for (const use *each = buffer && user ? uses_of(buffer) : NULL; each; each = each->next)
        if (each->timeline != user)
            waits_add(&waits, each->timeline, each->value);
    lane_unlock(lane);
    waits_probe(&waits);
    return buffer;
}

/* Each free may be on a new stream, so the uses that are over must go. */
gpumem_status lane_release_again(lane *lane, uint64_t address, timeline *user)
{
    if (!probe_other_users(lane, address, user))
        return GPUMEM_ERROR_NOT_FOUND;
    HOLD_LANE(lane);
    range *buffer = user ? pending_find(&lane->pending, address) : NULL;
    if (!buffer)
        return GPUMEM_OK;
    extras_drop_ended_uses(lane_records(lane), buffer);
    use *record = extras_add_use(lane_records(lane), buffer, user);
    if (!record)
        return FAIL_NO_HOST_MEMORY("the record of a buffer's use");
    if (!record->value && user == timelines_unsignalled_device(lane->setup->timelines))
        lane->setup->tally->stranded += buffer->size;
    record->value = timeline_now(user);
    stamp_stand_in(record);
    timeline_note_release(user, 1);
    return GPUMEM_OK;
}

uint64_t lane_bytes_in_use(lane *lane)
{
    HOLD_LANE(lane);
    return lane->padded_bytes + lane->pending.bytes;
}

bool lane_has_had_release(lane *lane)
{
    HOLD_LANE(lane);
    return lane->releases;
}

uint64_t lane_latest_release(lane *lane)
{
    HOLD_LANE(lane);
    return pending_latest(&lane->pending);
}
