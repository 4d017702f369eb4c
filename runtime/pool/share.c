/* Passing free memory between the lanes of a pool: which to take, from whom, and how much.
 *
 * Memory whose work has completed goes through the common lane. Memory of another lane on the same
 * stream needs no wait, and moves directly. The caller holds the pool's lock and no lane's. */
#include "pool/internal.h"

static free_index *common_index(gpumem_pool *pool, band band)
{
    return lane_index(&pool->common, band);
}

/* Whether another thread is cycling through the lane's free memory at this moment. Taking it would
 * only send that thread here to take it back. */
static bool is_busy(pool_lane *giver, band band, const lane_figures *figures)
{
    uint64_t missing = atomic_load(&giver->missing);
    if (pthread_equal(giver->thread, pthread_self()) ||
        figures->free_bytes[band] > 2 * most(figures->recent_use, missing) + BUSY_MARGIN)
        return false;
    uint64_t start = clock_ns();
    if (missing || start < giver->left_alone_until_ns)
        return true;
    while (clock_ns() - start < BUSY_WATCH_NS)
        spin_pause();
    return lane_look(&giver->lane).calls != figures->calls || atomic_load(&giver->missing);
}

void share_note_miss(pool_lane *taker, uint64_t began_ns)
{
    taker->thread = pthread_self();
    if (began_ns < taker->given_ns + QUICK_RETURN_NS)
        taker->left_alone_until_ns = began_ns + LEFT_ALONE_NS;
    taker->given_ns = 0;
}

static bool is_mostly_parked(lane *lane, band band)
{
    HOLD_LANE(lane);
    return index_bytes(lane_parked(lane, band)) > index_bytes(lane_index(lane, band));
}

/* Moves an index's completed holes to the common lane, after asking the driver if some are pending.
 * One signal at a time is outstanding for a busy stream: while most of its free memory is parked
 * behind it, asking for a later one would gain little. */
static bool take_completed(free_index *from, band band, move move, bool parks)
{
    lane *giver = index_lane(from);
    timeline *own = owner_of(giver)->timeline;
    free_index *parked = lane_parked(giver, band);
    move.ready_by = timeline_completed(own);
    move = lane_move_holes(from, common_index(pool_of(giver), band), move);
    if (!move.latest_left || (parks && is_mostly_parked(giver, band)))
        return move.moved;
    if (timeline_probe(own, move.latest_left)) {
        move.ready_by = timeline_completed(own);
        return lane_move_holes(from, common_index(pool_of(giver), band), move).moved;
    }
    if (!parks || own == timelines_unsignalled_device(setup_of(giver)->timelines))
        return move.moved;
    struct move park = {.ready_by = move.latest_left,
                        .new_ready_at = KEEP_READY_AT,
                        .looks = move.looks,
                        .small_size = SMALLEST_PARKED};
    return lane_move_holes(from, parked, park).moved || move.moved;
}

static bool has_to_spare(const lane *giver, uint64_t free_bytes, bool forced)
{
    return free_bytes > (forced ? 0 : lane_kept_bytes(giver));
}

static bool keeps_band(pool_lane *giver, band band, const lane_figures *figures, asking asking)
{
    if (!has_to_spare(&giver->lane, figures->free_bytes[band], asking.forced))
        return true;
    return !asking.forced && !lane_is(&giver->lane, SLOW_CLOSED) &&
           ((asking.stay_apart &&
             figures->free_bytes[band] <= KEPT_APART_FACTOR * figures->highest) ||
            is_busy(giver, band, figures));
}

static bool take_band(pool_lane *giver, band band, asking asking)
{
    lane *lane = &giver->lane;
    move move = {.looks = asking.thorough ? SIZE_MAX : HOLES_A_MISS,
                 .small_size = asking.forced || lane_is(lane, SLOW_CLOSED) ? 0 : SMALL_HOLE,
                 .small_count = SMALL_HOLES_A_MOVE};
    lane_figures figures = lane_look(lane);
    bool unparked =
        figures.parked_bytes[band] && take_completed(lane_parked(lane, band), band, move, false);
    if (keeps_band(giver, band, &figures, asking) ||
        !take_completed(lane_index(lane, band), band, move, true))
        return unparked;
    giver->has_given[band] = true;
    giver->given_ns = clock_ns();
    giver->bytes_taken[band] = 0;
    return true;
}

/* A miss leaves other bands alone, unless the lane is closed and has no use for them. False if the
 * lane had nothing to give or to park. */
static bool take_idle(pool_lane *giver, asking asking)
{
    bool gave = false;
    lane_settle(&giver->lane, asking.thorough);
    FOR_EACH_BAND(band)
    if ((band == asking.band || asking.band == BAND_COUNT || lane_is(&giver->lane, SLOW_CLOSED)) &&
        (asking.forced || !lane_keeps_memory(&giver->lane)))
        gave |= take_band(giver, band, asking);
    return gave;
}

/* Lanes go back on the list of givers only at the end, so that none is visited twice. */
static void visit_givers(gpumem_pool *pool, const pool_lane *taker, asking asking)
{
    lane *visited[LANES_A_MISS];
    size_t count = 0;
    for (size_t visits = 0, fruitless = 0; visits < LANES_A_MISS && fruitless < FRUITLESS_LANES;
         visits++) {
        pool_lane *giver = (pool_lane *)tally_take_giver(&pool->kind->tally, &pool->totals);
        if (!giver)
            break;
        bool is_new = true;
        for (size_t i = 0; i < count; i++)
            is_new = is_new && visited[i] != &giver->lane;
        bool gave = giver == taker || (is_new && take_idle(giver, asking));
        if (!is_new || lane_free_if_done(giver))
            continue;
        fruitless += !gave;
        visited[count++] = &giver->lane;
    }
    for (size_t i = 0; i < count; i++)
        tally_offer(visited[i]);
}

void share_take_idle(gpumem_pool *pool, const pool_lane *taker, asking asking)
{
    ASSERT_HELD(RANK_POOL);
    if (!asking.thorough) {
        visit_givers(pool, taker, asking);
        return;
    }
    FOR_EACH (pool_lane, each, &pool->lanes, of_pool) {
        if (each == taker || owner_of(&each->lane)->arena_end)
            continue;
        take_idle(each, asking);
        lane_free_if_done(each);
    }
}

bool share_give_all(pool_lane *giver)
{
    lane *lane = &giver->lane;
    if (owner_of(lane)->arena_end)
        return false;
    lane_settle(lane, true);
    FOR_EACH_BAND(band)
    {
        take_completed(lane_index(lane, band), band, (move){.looks = SIZE_MAX}, false);
        take_completed(lane_parked(lane, band), band, (move){.looks = SIZE_MAX}, false);
        giver->bytes_taken[band] = 0;
    }
    return lane_look(lane).is_empty;
}

void share_give_parked(lane *giver)
{
    FOR_EACH_BAND(band)
    take_completed(lane_parked(giver, band), band, (move){.looks = SIZE_MAX}, false);
    lane_note_change(lane_lock(giver));
    lane_unlock(giver);
}

static uint64_t common_bytes(gpumem_pool *pool)
{
    uint64_t bytes = 0;
    FOR_EACH_BAND(band)
    bytes += index_bytes(common_index(pool, band));
    return bytes;
}

uint64_t share_close_lane(lane *lane, bool ends_arena)
{
    gpumem_pool *pool = pool_of(lane);
    HOLD_LOCK(&pool->lock);
    uint64_t before = common_bytes(pool);
    if (owner_of(lane)->bare && !ends_arena)
        owner_of(lane)->bare->users++;
    lane_abandon(lane, SLOW_CLOSED, ends_arena);
    if (lane_begin_holding_device(lane_lock(lane)))
        device_hold(setup_of(lane)->device);
    lane_unlock(lane);
    share_give_all((pool_lane *)lane);
    lane_free_if_done((pool_lane *)lane);
    return excess(common_bytes(pool), before);
}

/* The indexes whose holes the miss can use without a wait. */
typedef struct sources {
    free_index *indexes[2 * PURPOSE_COUNT];
    size_t count;
    band band;
} sources;

static sources find_sources(const miss *miss, bool forced)
{
    lane *taker = &miss->taker->lane;
    band band = request_band(taker, &miss->request);
    sources found = {{lane_parked(taker, band), common_index(miss->pool, band)}, 2, band};
    for (lane_purpose purpose = 0; purpose < PURPOSE_COUNT && !owner_of(taker)->arena_end;
         purpose++) {
        lane *other = stream_find_lane(miss->stream, miss->pool, purpose);
        if (!other || other == taker)
            continue;
        lane_settle(other, miss->request.thorough);
        found.indexes[found.count++] = lane_parked(other, band);
        if (has_to_spare(other, lane_look(other).free_bytes[band],
                         forced || purpose != FOR_PERSISTENT))
            found.indexes[found.count++] = lane_index(other, band);
    }
    return found;
}

/* Takes a hole for the request, with room to spare: the more, the more often the lane asks. An
 * arena keeps all that it is given, so it takes no more than the least. */
static gpumem_status take_one(miss *miss, const sources *from)
{
    lane *taker = &miss->taker->lane;
    const lane_owner *owner = owner_of(taker);
    uint64_t span = request_span(taker, &miss->request);
    uint64_t size = most(span, owner->purpose == FOR_PERSISTENT && from->band == BAND_LARGE
                                   ? LEAST_TAKEN_PERSISTENT
                                   : LEAST_TAKEN);
    size = round_up(
        most(size, owner->arena_end
                       ? 0
                       : miss->taker->bytes_taken[from->band] /
                             (miss->pool->facts.heap == HEAP_PAGED ? TAKEN_AHEAD_DIVISOR : 1)),
        miss->pool->facts.limits->alignment);
    size_t looks = request_looks(&miss->request);
    for (size_t i = 0; i < from->count; i++) {
        uint64_t taken =
            lane_take_one(lane_index(taker, from->band), from->indexes[i], span, size, looks);
        miss->taker->bytes_taken[from->band] =
            least(miss->taker->bytes_taken[from->band] + taken, LARGEST_EXTENT);
        if (taken)
            return lane_take(taker, &miss->request, looks, miss->out);
    }
    return GPUMEM_OK;
}

static void take_all(const miss *miss, const sources *from, move move)
{
    move.ready_by = UINT64_MAX;
    move.new_ready_at = KEEP_READY_AT;
    move.looks = request_looks(&miss->request);
    for (size_t i = 0; i < from->count; i++)
        lane_move_holes(from->indexes[i], lane_index(&miss->taker->lane, from->band), move);
}

/* Persistent buffers move in among temporaries only where those have plenty to spare, and not in
 * chunks, where one would keep the whole chunk from being given back. */
static bool keeps_apart(miss *miss)
{
    gpumem_pool *pool = miss->pool;
    const counts *own = &pool->load.counted.own;
    return owner_of(&miss->taker->lane)->purpose == FOR_PERSISTENT &&
           (pool->facts.heap != HEAP_PAGED || ledger_balance(&pool->ledger).own.reserved <
                                                  own->padded + own->pending + own->in_arenas +
                                                      miss->request.extent + KEPT_PERSISTENT);
}

/* Whether the lanes could each have enough for their own peak within the pool's slack. A new lane
 * has yet to show its peak, and starts with what others can spare. */
static bool can_stay_apart(const miss *miss, const lane_figures *own)
{
    gpumem_pool *pool = miss->pool;
    return own->calls >= CALLS_A_TURN &&
           pool->load.counted.own.highest + excess(miss->request.extent, own->below_highest) <=
               heap_justified(pool->heap, &miss->request, LEAST_SLACK_APART, MOST_SLACK_APART) +
                   ALLOWANCE_APART;
}

gpumem_status share_find(miss *miss, bool forced)
{
    gpumem_pool *pool = miss->pool;
    pool_lane *taker = miss->taker;
    sources from = find_sources(miss, forced);
    if (!forced && from.band == BAND_LARGE && keeps_apart(miss)) {
        share_take_idle(pool, taker, (asking){.band = from.band});
        take_all(miss, &from, (move){.small_size = miss->request.extent, .only_persistent = true});
        return GPUMEM_OK;
    }
    gpumem_status status = GPUMEM_OK;
    if (owner_of(&taker->lane)->is_for_graphs && ((status = inherit_take(miss)) || *miss->out))
        return status;
    /* An arena takes nothing while its own holes would do for a view. */
    bool in_arena = owner_of(&taker->lane)->arena_end;
    lane_figures own = lane_look(&taker->lane);
    if (in_arena && !forced && pool->facts.heap == HEAP_PAGED &&
        own.free_bytes[from.band] >= miss->request.extent)
        return GPUMEM_OK;

    /* Resources are large beside their chunks, and pack well only with all holes to choose from. */
    if (pool->facts.limits->holds_resources && pool->setup.splits && !in_arena) {
        share_take_idle(
            pool, taker,
            (asking){.band = from.band, .forced = forced, .thorough = miss->request.thorough});
        take_all(miss, &from, (move){0});
        return GPUMEM_OK;
    }
    bool new_turn =
        taker->has_given[from.band] &&
        pool->load.counted.own.calls - pool->last_taking.calls[from.band] >= CALLS_A_TURN;
    taker->has_given[from.band] = false;
    if ((in_arena || (!forced && !new_turn)) && ((status = take_one(miss, &from)) || *miss->out))
        return status;
    pool->last_taking.calls[from.band] = pool->load.counted.own.calls;
    share_take_idle(
        pool, taker,
        (asking){from.band, forced, miss->request.thorough, can_stay_apart(miss, &own)});
    /* A stream that is known to use most of it takes all, which saves it coming back for more. */
    bool splits = pool->setup.splits;
    if (!new_turn || !splits || owner_of(&taker->lane)->purpose == FOR_PERSISTENT ||
        own.below_highest < index_bytes(common_index(pool, from.band)) / 2)
        status = take_one(miss, &from);
    if (!status && !*miss->out && splits && !in_arena)
        take_all(miss, &from, (move){0});
    return status;
}
