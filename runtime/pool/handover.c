/* Passing free memory between streams, as it is mapped. */
#include "pool/handover.h"

#include "pool/pending.h"
#include "pool/span.h"
#include "pool/view.h"

#define SMALLEST_DRAW (64 * KIB)
#define SMALLEST_PERSISTENT_DRAW (8 * MIB)
#define SMALLEST_PARKED (4 * MIB)
#define SMALL_HOLE (64 * KIB)
#define KEPT_BY_A_LANE (256 * KIB)
#define BUSY_MARGIN (16 * MIB)
#define KEEP_TAG UINT64_MAX

enum {
    SMALL_HOLES_A_HARVEST = 256,
    COMMON_STOCK = 48,
    BUSY_WATCH_NS = 2000,
    /* A thread that was back for its memory this soon had only been held up, so other threads leave
     * the lane alone for a while. */
    QUICK_RETURN_NS = 200000,
    GUARD_NS = 20000000
};

static void lock_both(lane *one, lane *other)
{
    spin_acquire(&one->lock);
    if (other != one)
        spin_acquire(&other->lock);
}

static void unlock_both(lane *one, lane *other)
{
    if (other != one)
        spin_release(&other->lock);
    spin_release(&one->lock);
}

static shelf *common_shelf(const lane *lane)
{
    return &lane->pool->common.shelves[SHELF_MAIN];
}

/* Both lanes are locked. */
static bool move_front(shelf *from, shelf *to, range *hole, uint64_t size, uint64_t tag)
{
    pool *pool = from->lane->pool;
    if (!span_prepare(pool, 1) || (size < hole->size && !stock_ensure(&from->lane->stock, 1)))
        return false;
    range *moved = shelf_take_front(from, &from->lane->stock, hole, size);
    moved->state = RANGE_PIECE;
    span_move(pool, moved, from, to);
    shelf_put(to, &to->lane->stock, moved, tag == KEEP_TAG ? moved->tag : tag);
    return true;
}

typedef struct move {
    uint64_t latest_tag; /* holes with later tags stay */
    uint64_t new_tag;
    /* Of the holes below this size, only so many are moved: there can be millions. */
    uint64_t small_size;
    size_t small_count;
    bool only_persistent; /* holes in blocks that were added for temporaries stay */
} move;

typedef struct outcome {
    bool moved;
    uint64_t latest_left; /* the latest tag that made a hole stay, or 0 */
} outcome;

static void move_holes(shelf *from, shelf *to, move move, outcome *outcome)
{
    lock_both(from->lane, to->lane);
    for (range *hole = shelf_first(from), *following; hole; hole = following) {
        following = shelf_next(from, hole);
        if (hole->size < move.small_size) {
            if (move.small_count)
                move.small_count--;
            else if (size_class(hole->size) < size_class(move.small_size))
                break;
            else
                continue;
        }
        if (move.only_persistent && !block_of(from->lane->pool, hole)->persistent)
            continue;
        if (hole->tag > move.latest_tag)
            outcome->latest_left = most(outcome->latest_left, hole->tag);
        else if (move_front(from, to, hole, hole->size, move.new_tag))
            outcome->moved = true;
    }
    unlock_both(from->lane, to->lane);
    if (outcome->moved && !to->lane->member)
        stock_limit(&to->lane->stock, COMMON_STOCK);
}

static uint64_t completed_on(lane *lane)
{
    return health_is_lost(lane->health) ? UINT64_MAX : atomic_load(&lane->timeline->completed);
}

bool handover_settle(lane *lane)
{
    if (!pending_want_queue(lane, &lane->deferred, !lane->stream_ordered))
        return false;
    pending_probe(lane->pool->manager);
    spin_acquire(&lane->lock);
    lane_drain(lane, true);
    spin_release(&lane->lock);
    return true;
}

static uint64_t free_bytes_of(lane *lane, int shelf)
{
    spin_acquire(&lane->lock);
    uint64_t bytes = lane->shelves[shelf].free_bytes;
    spin_release(&lane->lock);
    return bytes;
}

static uint64_t calls_of(lane *lane)
{
    spin_acquire(&lane->lock);
    uint64_t calls = lane->allocations + lane->releases;
    spin_release(&lane->lock);
    return calls;
}

/* Whether another thread is cycling through the lane's free memory at this moment. Taking it would
 * only send that thread here to take it back. */
static bool is_busy(lane *lane)
{
    uint64_t missing = atomic_load(&lane->missing);
    if (pthread_equal(lane->thread, pthread_self()) ||
        free_bytes_of(lane, SHELF_MAIN) > 2 * most(lane->recent_swing, missing) + BUSY_MARGIN)
        return false;
    uint64_t start = clock_ns();
    if (missing || start < lane->guarded_until)
        return true;
    if (!lane->recently_active)
        return false;
    uint64_t calls = calls_of(lane);
    while (clock_ns() - start < BUSY_WATCH_NS)
        spin_pause();
    return calls_of(lane) != calls || atomic_load(&lane->missing);
}

void handover_note_miss(lane *lane, uint64_t began_ns)
{
    lane->thread = pthread_self();
    if (lane->harvested && began_ns < lane->harvested_ns + QUICK_RETURN_NS)
        lane->guarded_until = began_ns + GUARD_NS;
}

/* One signal at a time is outstanding for a busy stream: while memory is parked behind it, asking
 * for a later one would gain nothing. */
static bool harvest_shelf(shelf *from, move move)
{
    lane *lane = from->lane;
    outcome outcome = {0};
    move.latest_tag = completed_on(lane);
    move_holes(from, common_shelf(lane), move, &outcome);
    uint64_t pending = outcome.latest_left;
    shelf *parked = &lane->shelves[SHELF_PARKED];
    if (!pending || (from != parked && parked->free_bytes))
        return outcome.moved;
    if (timeline_probe(lane->timeline, pending)) {
        move.latest_tag = completed_on(lane);
        move_holes(from, common_shelf(lane), move, &outcome);
    } else if (from != parked && !atomic_load(&lane->timeline->cannot_signal)) {
        struct move park = {
            .latest_tag = pending, .new_tag = KEEP_TAG, .small_size = SMALLEST_PARKED};
        move_holes(from, parked, park, &outcome);
    }
    return outcome.moved;
}

static bool spares_persistent(lane *lane, bool forced)
{
    return forced || free_bytes_of(lane, SHELF_PERSISTENT) > PERSISTENT_RESERVE;
}

static void harvest_lane(lane *lane, move move, bool forced)
{
    handover_settle(lane);
    if (!forced && lane_keeps_memory(lane))
        return;
    if (lane->shelves[SHELF_PARKED].free_bytes)
        harvest_shelf(&lane->shelves[SHELF_PARKED], move);
    if (spares_persistent(lane, forced))
        harvest_shelf(&lane->shelves[SHELF_PERSISTENT], move);
    if (free_bytes_of(lane, SHELF_MAIN) > (forced ? 0 : KEPT_BY_A_LANE) &&
        (forced || !is_busy(lane)) && harvest_shelf(&lane->shelves[SHELF_MAIN], move)) {
        lane->harvested = true;
        lane->harvested_ns = clock_ns();
        lane->drawn = 0;
        lane->pool->shared = true;
    }
}

static move harvest_move(bool forced)
{
    return (move){.small_size = forced ? 0 : SMALL_HOLE, .small_count = SMALL_HOLES_A_HARVEST};
}

static void harvest_others(lane *taker, bool forced)
{
    for (lane *lane = pool_first_lane(taker->pool); lane; lane = pool_next_lane(lane))
        if (lane != taker && !lane->is_private)
            harvest_lane(lane, harvest_move(forced), forced);
    taker->pool->calls_at_harvest = taker->pool->calls;
}

void handover_reclaim(lane *taker, const request *request)
{
    harvest_others(taker, false);
    move move = {.latest_tag = UINT64_MAX,
                 .new_tag = KEEP_TAG,
                 .small_size = request->extent,
                 .only_persistent = true};
    shelf *to = &taker->shelves[SHELF_PERSISTENT];
    move_holes(&taker->shelves[SHELF_MAIN], to, move, &(outcome){0});
    move_holes(&taker->shelves[SHELF_PARKED], to, move, &(outcome){0});
    move_holes(common_shelf(taker), to, move, &(outcome){0});
}

void handover_harvest(lane *taker, const request *request, bool forced)
{
    harvest_others(taker, forced);

    /* The taker's other shelf is on the same stream, so nothing has to complete. */
    if (request->persistent || spares_persistent(taker, forced)) {
        move move = harvest_move(forced);
        move.latest_tag = UINT64_MAX;
        move.new_tag = KEEP_TAG;
        move_holes(&taker->shelves[request->persistent ? SHELF_MAIN : SHELF_PERSISTENT],
                   &taker->shelves[SHELF_PARKED], move, &(outcome){0});
    }
}

bool handover_surrender(lane *lane)
{
    if (lane->is_private)
        return false;
    handover_settle(lane);
    for (int round = 0; round < 2; round++) {
        outcome outcome = {0};
        for (int i = 0; i < SHELF_COUNT; i++)
            move_holes(&lane->shelves[i], common_shelf(lane),
                       (move){.latest_tag = completed_on(lane)}, &outcome);
        if (!outcome.latest_left || round)
            break;
        timeline_probe(lane->timeline, outcome.latest_left);
    }
    lane->drawn = 0;

    spin_acquire(&lane->lock);
    bool empty = !lane->deferred.first && !lane->foreign.first;
    for (int i = 0; i < SHELF_COUNT; i++)
        empty = empty && !lane->shelves[i].free_bytes;
    spin_release(&lane->lock);
    return empty;
}

static bool draw_from(shelf *from, lane *taker, const request *request)
{
    uint64_t span = request_span(taker, request);
    uint64_t smallest = request->persistent ? SMALLEST_PERSISTENT_DRAW : SMALLEST_DRAW;
    uint64_t size = round_up(most(most(span, smallest), taker->is_private ? 0 : taker->drawn),
                             taker->alignment);
    lock_both(from->lane, taker);
    range *hole = lane_find_hole(taker, from, span, SIZE_MAX);
    if (hole)
        size = taker->splits ? least(size, hole->size) : hole->size;
    bool drawn = hole && move_front(from, request_shelf(taker, request), hole, size, KEEP_TAG);
    unlock_both(from->lane, taker);
    if (drawn)
        taker->drawn = least(taker->drawn + size, LARGEST_EXTENT);
    return drawn;
}

bool handover_draw(lane *taker, const request *request)
{
    return draw_from(&taker->shelves[SHELF_PARKED], taker, request) ||
           draw_from(common_shelf(taker), taker, request);
}

void handover_gather(lane *taker, const request *request)
{
    move all = {.latest_tag = UINT64_MAX, .new_tag = KEEP_TAG};
    shelf *to = request_shelf(taker, request);
    move_holes(&taker->shelves[SHELF_PARKED], to, all, &(outcome){0});
    move_holes(common_shelf(taker), to, all, &(outcome){0});
}

uint64_t handover_own_bytes(lane *lane)
{
    return free_bytes_of(lane, SHELF_MAIN);
}

bool handover_could_lend(lane *lender, const request *request)
{
    bool could = false;
    spin_acquire(&lender->lock);
    for (int i = 0; i < SHELF_COUNT && !could; i++)
        could =
            lane_find_hole(lender, &lender->shelves[i], request_span(lender, request), SIZE_MAX);
    spin_release(&lender->lock);
    return could;
}

/* Makes a deferred buffer, whose work the taker's stream now waits for, one of the taker's own
 * releases. Both lanes are locked. */
static bool take_over(lane *taker, const request *request, lane *lender, range *buffer)
{
    pool *pool = taker->pool;
    details *details = buffer->details;
    size_t count = 1;
    for (const range *piece = details->pieces; piece; piece = piece->chain)
        count++;
    claim *claim = details->claim ? view_claim(details->claim->view, taker) : NULL;
    if (!span_prepare(pool, count) || (details->claim && !claim))
        return false;
    if (claim) {
        details->claim->buffers--;
        claim->buffers++;
        details->claim = claim;
    }
    shelf *from = &lender->shelves[details->persistent ? SHELF_PERSISTENT : SHELF_MAIN];
    shelf *to = request_shelf(taker, request);
    if (!details->pieces)
        span_move(pool, buffer, from, to);
    for (range *piece = details->pieces; piece; piece = piece->chain)
        span_move(pool, piece, from, to);
    details->persistent = request->persistent;
    lane_recycle(taker, buffer, timeline_now(taker->timeline));
    stock_return(&taker->stock, CELLS_FOR_A_BUFFER);
    return true;
}

static bool can_follow(lane *lender, const range *buffer)
{
    for (use *each = buffer->details->uses; each; each = each->next)
        if (!timeline_can_be_followed(each->timeline, each->value))
            return false;
    return timeline_can_be_followed(lender->timeline, buffer->tag);
}

static gpumem_status borrow_deferred(lane *taker, const request *request, lane *lender, bool *moved)
{
    spin_acquire(&lender->lock);
    range_queue queue = {0};
    if (!lender->lacks_gate) {
        queue = lender->deferred;
        lender->deferred = (range_queue){0};
    }
    spin_release(&lender->lock);

    gpumem_status status = GPUMEM_OK;
    while (queue.first) {
        range *buffer = queue_remove(&queue, NULL);
        bool lent = !status && can_follow(lender, buffer);
        if (lent)
            status = timeline_follow(taker->timeline, lender->timeline, buffer->tag);
        for (use *each = buffer->details->uses; each && lent && !status; each = each->next)
            status = timeline_follow(taker->timeline, each->timeline, each->value);
        lock_both(lender, taker);
        if (lent && !status && take_over(taker, request, lender, buffer))
            *moved = true;
        else
            queue_append(&lender->deferred, buffer);
        unlock_both(lender, taker);
    }
    return status;
}

gpumem_status handover_borrow(lane *taker, const request *request, lane *lender, bool *moved)
{
    outcome outcome = {0};
    gpumem_status status = GPUMEM_OK;
    uint64_t latest = pending_latest_hole(lender);
    *moved = false;
    if (lender->is_private || !timeline_can_be_followed(lender->timeline, latest))
        return GPUMEM_OK;
    if (lender != taker) {
        status = timeline_follow(taker->timeline, lender->timeline, latest);
        move move = {.latest_tag = latest, .new_tag = timeline_now(taker->timeline)};
        for (int i = 0; i < SHELF_COUNT && !status; i++)
            move_holes(&lender->shelves[i], request_shelf(taker, request), move, &outcome);
    }
    *moved = outcome.moved;
    return status ? status : borrow_deferred(taker, request, lender, moved);
}
