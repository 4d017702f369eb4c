/* A pool's live peak over all of its streams. */
#include "pool/peak.h"

#include "pool/manager.h"

enum {
    TOLERANCE_SHIFT = 7, /* the ceilings may add up to 1/128 more than the peak */
    LOCK_TRIES = 256
};

void peak_list(lane *lane)
{
    peak *peak = &lane->pool->peak;
    lane->is_listed = true;
    lane->peak.next = atomic_load(&peak->listed);
    while (!atomic_compare_exchange_weak(&peak->listed, &lane->peak.next, lane))
        continue;
}

static bool try_lock(lane *lane)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (spin_try_acquire(&lane->lock))
            return true;
        spin_pause();
    }
    return false;
}

/* Takes all lanes off the list and locks them, so that their counts are of one moment. The holder
 * of the manager's lock takes several lanes' locks in another order, so this lets go of all that it
 * has before it waits for one. */
static lane *lock_listed(peak *peak)
{
    lane *first = NULL;
    lane **link = &first;
    while (*link || (*link = atomic_exchange(&peak->listed, NULL))) {
        lane *next = *link;
        if (try_lock(next)) {
            link = &next->peak.next;
            continue;
        }
        for (lane *held = first; held != next; held = held->peak.next)
            spin_release(&held->lock);
        *link = next->peak.next;
        next->peak.next = first;
        first = next;
        spin_acquire(&next->lock);
        link = &next->peak.next;
    }
    return first;
}

/* Gives a locked lane that much room above its live bytes, and unlocks it. */
static void grant(lane *lane, uint64_t room)
{
    lane->ceiling = lane->live_bytes + room;
    lane->peak.calls = lane->allocations + lane->releases;
    lane->is_listed = false;
    if (room)
        peak_list(lane);
    spin_release(&lane->lock);
}

/* The room that a lane has been using, or none if it has made no call since it was last counted. */
static uint64_t room_in_use(const lane *lane)
{
    if (lane->allocations + lane->releases == lane->peak.calls)
        return 0;
    return excess(least(lane->ceiling, lane->highest_live), lane->live_bytes);
}

/* Other lanes keep the room that they use, or if there is too little an equal part of half of it.
 * The lane that is growing gets the rest. */
static void share_out(lane *locked, lane *growing, uint64_t room)
{
    uint64_t used = 0;
    uint64_t users = 0;
    for (const lane *each = locked; each; each = each->peak.next) {
        uint64_t own = each == growing ? 0 : room_in_use(each);
        used += own;
        users += own != 0;
    }
    uint64_t most_kept = used > room && users ? room / 2 / users : room;
    bool has_growing = false;
    for (lane *each = locked, *next; each; each = next) {
        next = each->peak.next;
        if (each == growing) {
            has_growing = true;
            continue;
        }
        uint64_t kept = least(room_in_use(each), most_kept);
        room -= kept;
        grant(each, kept);
    }
    if (has_growing)
        grant(growing, room);
}

/* Holds the peak's lock. */
static void recount(peak *peak, lane *growing, uint64_t earlier_peak)
{
    lane *locked = lock_listed(peak);
    for (lane *each = locked; each; each = each->peak.next) {
        peak->counted += each->live_bytes - each->peak.counted;
        each->peak.counted = each->live_bytes;
    }
    uint64_t bytes = most(earlier_peak, peak->counted);
    atomic_store(&peak->bytes, bytes);
    share_out(locked, growing, bytes + (bytes >> TOLERANCE_SHIFT) - peak->counted);
}

void peak_settle(lane *lane)
{
    spin_acquire(&lane->lock);
    bool is_over = lane->live_bytes > lane->ceiling;
    spin_release(&lane->lock);
    if (!is_over)
        return;
    peak *peak = &lane->pool->peak;
    pthread_mutex_lock(&peak->lock);
    recount(peak, lane, atomic_load(&peak->bytes));
    pthread_mutex_unlock(&peak->lock);
}

void peak_reset(peak *peak)
{
    pthread_mutex_lock(&peak->lock);
    recount(peak, NULL, 0);
    pthread_mutex_unlock(&peak->lock);
}

/* A lane that seems to have made no call gets no room, and so leaves the list. */
void peak_forget(lane *lane)
{
    peak *peak = &lane->pool->peak;
    pthread_mutex_lock(&peak->lock);
    lane->peak.calls = lane->allocations + lane->releases;
    if (lane->is_listed)
        recount(peak, NULL, atomic_load(&peak->bytes));
    pthread_mutex_unlock(&peak->lock);
}
