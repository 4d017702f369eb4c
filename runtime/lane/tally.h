/* The tally: the sums of the lanes' counts for one kind of memory, and their peak.
 *
 * The warm path shares no counter, and adding up must not cost more with many streams. So the tally
 * keeps what each lane had when it was last counted, and a list of the lanes that may have changed
 * since. Counting takes an idle lane off that list, and the lane's next call puts it back.
 *
 * Each lane also has a ceiling on its live bytes, and the ceilings add up to less than 1% more than
 * the peak. While the lanes stay below theirs, the peak cannot be wrong by more than that. An
 * allocation that passes its lane's ceiling counts again, and shares the room out anew. */
#ifndef GPUMEM_LANE_TALLY_H
#define GPUMEM_LANE_TALLY_H

#include "base/list.h"
#include "base/lock.h"

#include <stdatomic.h>
#include <stdint.h>

typedef struct lane lane;

/* Plain data: the counts of a lane, a pool or a kind. */
typedef struct counts {
    uint64_t buffers;
    uint64_t calls; /* allocations and releases */
    uint64_t live;
    uint64_t asleep;  /* the part of `live` that has no memory, and that no count below includes */
    uint64_t highest; /* the sum of each lane's own live peak since the last trim */
    uint64_t padded;  /* the live bytes with their padding */
    uint64_t pending; /* released host-visible bytes that work may still use */
    uint64_t in_arenas;   /* released bytes that arenas keep */
    uint64_t in_transfer; /* the pieces of transfers, live or pending */
} counts;

/* The sums over one pool, or over the whole kind. The tally's lock guards them. */
typedef struct totals {
    counts now;
    uint64_t peak;
    list givers; /* of a pool: lanes that may have memory to give; see tally_take_giver */
    /* While the room is shared out: what is left, and how much of it how many lanes use. */
    uint64_t room;
    uint64_t used;
    uint64_t users;
} totals;

typedef struct tally {
    lock lock;
    lane *_Atomic changed;
    totals all;
    uint64_t demand;
    /* Released bytes that wait for the whole device, and how far that was when they were reset. */
    _Atomic uint64_t stranded;
    _Atomic uint64_t stranded_since;
    _Atomic uint64_t unstranded; /* all that waits for the device have ever taken off the count */
} tally;

/* A lane's part in the tally, which its lock and the tally's guard together. */
typedef struct tally_entry {
    lane *next_changed;
    list giver; /* the tally's lock alone guards this */
    counts counted;
    uint64_t highest_live; /* since the last trim */
    uint64_t recent_use;   /* how far its live bytes have lately risen and fallen */
} tally_entry;

/* Plain data: the tally at one moment. */
typedef struct sample {
    counts own; /* of one pool */
    counts all;
    uint64_t own_peak;
    uint64_t all_peak;
    /* The kind's peak since the last trim, padding included. Growth is measured against it. */
    uint64_t demand;
} sample;

#define EMPTY_TALLY ((tally){.lock = LOCK_OF_RANK(RANK_TALLY)})

void totals_init(totals *totals);

/* Puts the lane on the list of those that have changed. The caller holds the lane's lock. */
void tally_list(lane *lane);

/* The callers of the rest hold no lane's lock. */

/* Counts again if the lane has passed its ceiling. It follows each allocation off the warm path. */
void tally_settle(lane *lane);

sample tally_sample(tally *tally, const totals *pool);

/* Starts the pool's peak again from what is live now, and the kind's too if `of_kind`. */
void tally_reset_peak(tally *tally, totals *pool, bool of_kind);

/* After a trim, growth is measured against what comes and not against what was. So the demand falls
 * by `bytes`, but not below what is live. */
void tally_lower_demand(tally *tally, uint64_t bytes);

/* Takes the next lane that may have memory to give off the pool's list, or gives NULL. Lanes that
 * have changed lately come first. tally_offer puts one back, last, if it still has some. */
lane *tally_take_giver(tally *tally, totals *pool);
void tally_offer(lane *lane);

/* The lane has no buffers, and is about to be freed. */
void tally_forget(lane *lane);

/* A signal now covers these bytes, so they no longer count. */
void tally_unstrand(tally *tally, uint64_t bytes);

/* The stranded bytes since the whole device was last seen at another value than `completed`. */
uint64_t tally_stranded(tally *tally, uint64_t completed);

#endif
