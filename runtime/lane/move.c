/* Moving memory between two lanes of a pool, as it is mapped. */
#include "lane/move.h"

#include "lane/release.h"

static void lock_both(lane *one, lane *other)
{
    ASSERT_HELD(RANK_POOL);
    lane_lock(one);
    if (other != one)
        lane_lock(other);
}

static void unlock_both(lane *one, lane *other)
{
    if (other != one)
        lane_unlock(other);
    lane_unlock(one);
}

static record_cache *spare_of(const lane *lane)
{
    return lane_records(lane->setup->common);
}

/* Both lanes are locked. Splitting a hole of the common lane takes a spare record too. */
static bool move_front(free_index *from, free_index *to, range *hole, uint64_t size,
                       uint64_t ready_at)
{
    lane *giver = index_lane(from);
    if (!index_open(to) || (size < hole->size && !records_ensure(index_records(from), 1)) ||
        !span_prepare(spare_of(giver), size < hole->size ? 2 : 1))
        return false;
    range *moved = index_take_front(from, hole, size);
    moved->state = RANGE_PIECE;
    span_move(spare_of(giver), moved, from, to);
    index_put(to, moved, ready_at == KEEP_READY_AT ? moved->ready_at : ready_at);
    return true;
}

/* What a lane receives, it may have to give to others, so the tally hears of it. */
static void note_receipt(lane *receiver)
{
    if (receiver->owner.timeline)
        lane_note_change(receiver);
    else
        FOR_EACH_BAND(band)
    records_return(index_records(&receiver->free[band]), COMMON_RECORDS, SIZE_MAX);
}

move lane_move_holes(free_index *from, free_index *to, move move)
{
    lane *receiver = index_lane(to);
    size_t small_count = move.small_count;
    size_t looks = move.looks;
    move.latest_left = 0;
    lock_both(index_lane(from), receiver);
    for (range *hole = index_first(from), *following; hole && looks; hole = following, looks--) {
        following = index_next(from, hole);
        if (hole->size < move.small_size) {
            if (small_count)
                small_count--;
            else if (size_class(hole->size) < size_class(move.small_size))
                break;
            else
                continue;
        }
        if (move.only_persistent && !block_of(receiver->setup->ledger, hole)->persistent)
            continue;
        if (hole->ready_at > move.ready_by)
            move.latest_left = most(move.latest_left, hole->ready_at);
        else if (move_front(from, to, hole, hole->size, move.new_ready_at))
            move.moved = true;
    }
    if (move.moved)
        note_receipt(receiver);
    unlock_both(index_lane(from), receiver);
    return move;
}

uint64_t lane_take_one(free_index *to, free_index *from, uint64_t span, uint64_t size, size_t looks)
{
    lane *taker = index_lane(to);
    lock_both(index_lane(from), taker);
    range *hole = lane_find_hole(taker, from, span, looks);
    if (hole)
        size = taker->setup->splits ? least(size, hole->size) : hole->size;
    bool moved = hole && move_front(from, to, hole, size, KEEP_READY_AT);
    if (moved)
        note_receipt(taker);
    unlock_both(index_lane(from), taker);
    return moved ? size : 0;
}

/* Makes a pending release, whose work the taker's stream now waits for, one of the taker's own. If
 * it is in a view, the taker gets a claim on that. Both lanes are locked. */
static bool take_over(lane *taker, lane *lender, range *buffer)
{
    extras *extras = buffer->extras;
    size_t count = 2;
    for (const range *piece = extras->pieces; piece; piece = piece->chain)
        count++;
    band band = range_band(extras->pieces ? extras->pieces : buffer);
    if (!index_open(&taker->free[band]) || !span_prepare(spare_of(taker), count))
        return false;
    if (extras->claim) {
        claim *lenders = extras->claim;
        lenders->buffers--;
        extras->claim = record_take(spare_of(taker));
        *extras->claim = (claim){.view = lenders->view, .lane = taker, .buffers = 1};
        list_put_before(&lenders->of_view, &extras->claim->of_view);
        list_put_before(&taker->claims, &extras->claim->of_lane);
    }
    if (!extras->pieces)
        span_move(spare_of(taker), buffer, &lender->free[band], &taker->free[band]);
    for (range *piece = extras->pieces; piece; piece = piece->chain)
        span_move(spare_of(taker), piece, &lender->free[band], &taker->free[band]);
    lane_recycle(taker, buffer, timeline_now(taker->owner.timeline));
    records_return(lane_records(taker), 0, RECORDS_FOR_A_BUFFER);
    note_receipt(taker);
    return true;
}

static bool can_follow(lane *lender, const range *buffer)
{
    for (const use *each = uses_of(buffer); each; each = each->next)
        if (!timeline_can_be_followed(each->timeline, each->value))
            return false;
    return timeline_can_be_followed(lender->owner.timeline, buffer->ready_at);
}

static gpumem_status borrow_pending(lane *taker, lane *lender, bool *moved)
{
    timeline *own = taker->owner.timeline;
    range *all = pending_take_all(&lane_lock(lender)->pending);
    lane_unlock(lender);
    gpumem_status status = GPUMEM_OK;
    for (range *buffer; (buffer = chain_pop(&all));) {
        bool lent = !status && can_follow(lender, buffer);
        if (lent)
            status = timeline_follow(own, lender->owner.timeline, buffer->ready_at);
        for (const use *each = uses_of(buffer); each && lent && !status; each = each->next)
            status = timeline_follow(own, each->timeline, each->value);
        lock_both(lender, taker);
        if (lent && !status && take_over(taker, lender, buffer))
            *moved = true;
        else
            pending_add_always(&lender->pending, buffer, lender->owner.timeline);
        unlock_both(lender, taker);
    }
    return status;
}

gpumem_status lane_borrow(lane *taker, lane *lender, bool *moved)
{
    ASSERT(!lane_is(lender, SLOW_DEFERS));
    lane_lock(lender);
    move move = {.ready_by = lane_ready_at(lender), .looks = SIZE_MAX};
    lane_unlock(lender);
    *moved = false;
    if (lender->owner.arena_end || !timeline_can_be_followed(lender->owner.timeline, move.ready_by))
        return GPUMEM_OK;
    if (lender != taker) {
        gpumem_status status =
            timeline_follow(taker->owner.timeline, lender->owner.timeline, move.ready_by);
        if (status)
            return status;
        move.new_ready_at = timeline_now(taker->owner.timeline);
        FOR_EACH_BAND(band)
        {
            move = lane_move_holes(&lender->free[band], &taker->free[band], move);
            move = lane_move_holes(&lender->parked[band], &taker->free[band], move);
        }
        *moved = move.moved;
    }
    return borrow_pending(taker, lender, moved);
}
