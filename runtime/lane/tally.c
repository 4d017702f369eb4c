/* The tally: the sums of the lanes' counts for one kind of memory, and their peak. */
#include "lane/lane.h"

#define FOR_EACH_LOCKED(each)                                                                      \
    for (lane * (each) = locked; (each); (each) = (each)->entry.next_changed)

void totals_init(totals *totals)
{
    list_init(&totals->givers);
}

void tally_list(lane *lane)
{
    ASSERT_HELD(RANK_LANE);
    ASSERT(!lane->is_listed);
    tally *tally = lane->setup->tally;
    lane->is_listed = true;
    lane->entry.next_changed = atomic_load(&tally->changed);
    while (!atomic_compare_exchange_weak(&tally->changed, &lane->entry.next_changed, lane))
        continue;
}

static bool try_lock(lane *lane)
{
    for (int tries = 0; tries < SPINS; tries++) {
        if (lane_try_lock(lane))
            return true;
        spin_pause();
    }
    return false;
}

/* Takes all lanes off the list and locks them, so that their counts are of one moment. A pool's
 * slow path takes several lanes' locks in another order, so this lets go of all that it has before
 * it waits for one. */
static lane *lock_changed(tally *tally)
{
    lane *first = NULL;
    lane **link = &first;
    while (*link || (*link = atomic_exchange(&tally->changed, NULL))) {
        lane *next = *link;
        if (!try_lock(next)) {
            for (lane *held = first; held != next; held = held->entry.next_changed)
                lane_unlock(held);
            *link = next->entry.next_changed;
            next->entry.next_changed = first;
            first = lane_lock(next);
        }
        link = &next->entry.next_changed;
    }
    return first;
}

static void add_change(counts *sum, const counts *now, const counts *before)
{
    sum->buffers += now->buffers - before->buffers;
    sum->calls += now->calls - before->calls;
    sum->live += now->live - before->live;
    sum->asleep += now->asleep - before->asleep;
    sum->highest += now->highest - before->highest;
    sum->padded += now->padded - before->padded;
    sum->pending += now->pending - before->pending;
    sum->in_arenas += now->in_arenas - before->in_arenas;
    sum->in_transfer += now->in_transfer - before->in_transfer;
}

static void count_as(tally *tally, lane *lane, counts now)
{
    add_change(&lane->setup->totals->now, &now, &lane->entry.counted);
    add_change(&tally->all.now, &now, &lane->entry.counted);
    lane->entry.counted = now;
}

static counts counts_of(const lane *lane)
{
    counts counted = {.buffers = lane->allocations - lane->releases,
                      .calls = lane->allocations + lane->releases,
                      .live = lane->live_bytes,
                      .asleep = lane->live_bytes};
    if (lane_is(lane, SLOW_ASLEEP))
        return counted;
    uint64_t kept = lane->pending_bytes + lane_free_bytes(lane);
    return (counts){
        .buffers = counted.buffers,
        .calls = counted.calls,
        .live = counted.live,
        .highest = lane_is(lane, SLOW_CLOSED) ? lane->live_bytes
                                              : most(lane->entry.highest_live, lane->highest_live),
        .padded = lane->padded_bytes,
        .pending = lane->owner.arena_end ? 0 : lane->pending_bytes,
        .in_arenas = lane->owner.arena_end ? kept : 0,
        .in_transfer =
            lane->owner.purpose == FOR_TRANSFERS ? lane->padded_bytes + lane->pending_bytes : 0};
}

/* The live bytes of the pool and of the kind have been `rise` above what they are counted as. */
static void raise_peaks(tally *tally, totals *pool, uint64_t rise)
{
    pool->peak = most(pool->peak, pool->now.live + rise);
    tally->all.peak = most(tally->all.peak, tally->all.now.live + rise);
    tally->demand = most(tally->demand, excess(tally->all.now.live + rise, tally->all.now.asleep));
}

/* The room that a lane has been using, or none if it has made no call since it was last counted. */
static uint64_t room_in_use(const lane *lane)
{
    if (lane->allocations + lane->releases == lane->entry.counted.calls)
        return 0;
    return excess(least(lane->ceiling, lane->entry.highest_live), lane->live_bytes);
}

static void open_room(totals *totals)
{
    totals->room = totals->peak + (totals->peak >> PEAK_TOLERANCE_SHIFT) - totals->now.live;
    totals->used = totals->users = 0;
}

/* Where lanes use more room than there is, each keeps an equal part of half of it. */
static uint64_t most_kept(const totals *totals)
{
    return totals->used > totals->room && totals->users ? totals->room / 2 / totals->users
                                                        : UINT64_MAX;
}

/* Gives a locked lane up to that much room above its live bytes, and unlocks it. */
static void grant(tally *tally, lane *lane, uint64_t room)
{
    totals *pool = lane->setup->totals;
    room = lane_is(lane, SLOW_COUNTED) ? 0 : least(room, least(pool->room, tally->all.room));
    pool->room -= room;
    tally->all.room -= room;
    lane->ceiling = lane->live_bytes + room;
    lane->highest_live = lane->lowest_live = lane->live_bytes;
    lane->is_listed = false;
    if (room)
        tally_list(lane);
    if (!lane->entry.giver.next && lane_has_surplus(lane))
        list_put_before(pool->givers.next, &lane->entry.giver);
    lane_unlock(lane);
}

/* Other lanes keep the room that they use, which their `ceiling` holds at this point. The lane that
 * is growing gets the rest. */
static void share_out(tally *tally, lane *locked, lane *growing)
{
    open_room(&tally->all);
    FOR_EACH_LOCKED (each)
        open_room(each->setup->totals);
    FOR_EACH_LOCKED (each) {
        totals *both[] = {&tally->all, each->setup->totals};
        for (size_t i = 0; i < 2 && each != growing && each->ceiling; i++) {
            both[i]->used += each->ceiling;
            both[i]->users++;
        }
    }
    FOR_EACH_LOCKED (each)
        each->ceiling =
            least(each->ceiling, least(most_kept(&tally->all), most_kept(each->setup->totals)));
    bool has_growing = false;
    for (lane *each = locked; each; each = locked) {
        locked = each->entry.next_changed;
        if (each == growing)
            has_growing = true;
        else
            grant(tally, each, each->ceiling);
    }
    if (has_growing)
        grant(tally, growing, UINT64_MAX);
}

/* When one lane was at its highest, the others were at their lowest or above. That bound is the
 * true peak whenever a single lane was active since the last count. */
static void recount(tally *tally, lane *growing)
{
    ASSERT_HELD(RANK_TALLY);
    lane *locked = lock_changed(tally);
    FOR_EACH_LOCKED (each) {
        tally_entry *entry = &each->entry;
        entry->highest_live = most(entry->highest_live, each->highest_live);
        if (each->allocations + each->releases != entry->counted.calls)
            entry->recent_use = most(entry->recent_use / 2, each->highest_live - each->lowest_live);
        each->ceiling = room_in_use(each);
        counts lowest = counts_of(each);
        lowest.live = each->lowest_live;
        lowest.asleep = lane_is(each, SLOW_ASLEEP) ? each->highest_live : 0;
        count_as(tally, each, lowest);
    }
    FOR_EACH_LOCKED (each)
        raise_peaks(tally, each->setup->totals, each->highest_live - each->lowest_live);
    FOR_EACH_LOCKED (each) {
        count_as(tally, each, counts_of(each));
        raise_peaks(tally, each->setup->totals, 0);
    }
    tally->demand = most(tally->demand, tally->all.now.padded + tally->all.now.pending);
    share_out(tally, locked, growing);
}

void tally_settle(lane *lane)
{
    lane_lock(lane);
    bool is_over = lane->live_bytes > lane->ceiling;
    lane_unlock(lane);
    if (!is_over)
        return;
    HOLD_LOCK(&lane->setup->tally->lock);
    recount(lane->setup->tally, lane);
}

sample tally_sample(tally *tally, const totals *pool)
{
    HOLD_LOCK(&tally->lock);
    recount(tally, NULL);
    return (sample){pool->now, tally->all.now, pool->peak, tally->all.peak, tally->demand};
}

/* The second count cuts the lanes' ceilings down to the new peak. */
void tally_reset_peak(tally *tally, totals *pool, bool of_kind)
{
    HOLD_LOCK(&tally->lock);
    recount(tally, NULL);
    pool->peak = pool->now.live;
    tally->all.peak = of_kind ? tally->all.now.live : tally->all.peak;
    recount(tally, NULL);
}

void tally_lower_demand(tally *tally, uint64_t bytes)
{
    HOLD_LOCK(&tally->lock);
    recount(tally, NULL);
    tally->demand = most(tally->all.now.padded, excess(tally->demand, bytes));
}

lane *tally_take_giver(tally *tally, totals *pool)
{
    HOLD_LOCK(&tally->lock);
    lane *first = FIRST(lane, &pool->givers, entry.giver);
    if (first)
        list_remove(&first->entry.giver);
    return first;
}

void tally_offer(lane *lane)
{
    HOLD_LOCK(&lane->setup->tally->lock);
    if (lane_has_surplus(lane_lock(lane)))
        list_put_before(&lane->setup->totals->givers, &lane->entry.giver);
    lane_unlock(lane);
}

/* With no room in use the lane gets none, and so leaves the list of those that have changed. */
void tally_forget(lane *lane)
{
    HOLD_LOCK(&lane->setup->tally->lock);
    lane->ceiling = 0;
    if (lane->is_listed)
        recount(lane->setup->tally, NULL);
    ASSERT(!lane->is_listed && !lane->entry.counted.padded);
    list_remove(&lane->entry.giver);
}

void tally_unstrand(tally *tally, uint64_t bytes)
{
    uint64_t known = atomic_load(&tally->stranded);
    while (!atomic_compare_exchange_weak(&tally->stranded, &known, excess(known, bytes)))
        continue;
}

uint64_t tally_stranded(tally *tally, uint64_t completed)
{
    if (atomic_exchange(&tally->stranded_since, completed) != completed)
        tally->unstranded += atomic_exchange(&tally->stranded, 0);
    return tally->stranded;
}
