/* A lane: one stream's share of one pool, and the warm path through it.
 *
 * A lane has its own lock, counters, records and free index, so a warm allocation or release
 * touches nothing that another stream uses. Nobody calls the driver while holding a lane's lock. */
#ifndef GPUMEM_LANE_LANE_H
#define GPUMEM_LANE_LANE_H

#include "base/spin.h"
#include "lane/pending.h"
#include "lane/tally.h"
#include "memory/block.h"
#include "ranges/address_table.h"

/* Plain data: what all lanes of one pool have in common. */
typedef struct lane_setup {
    gpumem_pool *pool;
    gpumem_device *device;
    const memory_limits *limits;
    ledger *ledger;
    record_pool *records;
    tally *tally;
    totals *totals;
    timeline_set *timelines;
    health *health;
    bool splits; /* false in an exclusive heap, where a block holds one buffer */
    /* The lane of no stream. It holds memory whose work has all completed, and its record cache,
     * which the pool's lock guards, serves the pool's slow path. */
    lane *common;
} lane_setup;

/* Plain data: which bare stream some lanes stand for. It lasts as long as the device. */
typedef struct bare_identity {
    _Atomic uint64_t client;
    _Atomic uint64_t slot;
    _Atomic uint64_t serial; /* 0 while its stream has been seen only in a capture */
    atomic_bool is_current;  /* it is not known to have ended */
    /* A later stream has been seen in its slot, and could not take the record over. */
    atomic_bool is_orphaned;
    atomic_size_t users; /* calls and arenas' lanes that need it to stay what it is */
} bare_identity;

/* Plain data: whose lane it is. */
typedef struct lane_owner {
    timeline *timeline; /* that its `ready_at` values are on; pinned, and NULL in the common lane */
    timeline *submissions; /* that its stream follows, which use its buffers; pinned, or NULL */
    uint64_t stream_number;
    lane_purpose purpose;
    bare_identity *bare;
    /* In an arena's lane, which keeps all memory that it is given: the arena's end. It changes with
     * both the pool's lock and the lane's held. */
    timeline *arena_end;
    bool is_for_graphs; /* it is in an arena that gpumem opened, or it was */
} lane_owner;

/* Slow flags: the reasons for a call to leave the warm path, so that it tests one word. */
enum {
    SLOW_EXCLUSIVE = 1 << 0,   /* its blocks cannot be split */
    SLOW_OVER_BUDGET = 1 << 1, /* the kind holds more than its budget, as after that was lowered */
    SLOW_OBSERVED = 1 << 2,    /* the device is checked or recorded */
    SLOW_IN_ARENA = 1 << 3,    /* it is an arena's, or its stream is in one */
    /* Released memory serves not even its own stream until its work is over. The host would write
     * it without waiting for the stream, or it has a resource to destroy. */
    SLOW_DEFERS = 1 << 4,
    SLOW_CLOSED = 1 << 5,       /* its stream, pool or arena was released */
    SLOW_HOLDS_DEVICE = 1 << 6, /* its buffers keep the device open */
    SLOW_ORPHANED = 1 << 7,     /* see bare_identity */
    NEEDS_ATTENDING = 1 << 8,   /* see timeline_attend */
    LACKS_ADDRESSES = 1 << 9,   /* its backend has none to give out */
    /* It is counted after each allocation and before each release, so that beside its stream's
     * ordinary lane the peak stays exact. */
    SLOW_COUNTED = 1 << 10,
    SLOW_ASLEEP = 1 << 11,  /* its pool is asleep, or its memory is being moved */
    SLOW_FOLLOWS = 1 << 12, /* its stream follows the application's own submissions */
    SLOW_TO_ALLOCATE = SLOW_FOLLOWS | SLOW_EXCLUSIVE | SLOW_OVER_BUDGET | SLOW_OBSERVED |
                       SLOW_IN_ARENA | SLOW_ASLEEP,
    SLOW_TO_RELEASE = SLOW_OBSERVED | SLOW_IN_ARENA | SLOW_DEFERS | SLOW_CLOSED |
                      SLOW_HOLDS_DEVICE | SLOW_ORPHANED | SLOW_COUNTED | SLOW_ASLEEP
};

struct lane {
    _Alignas(2 * CACHE_LINE) spin_lock lock;
    bool is_listed; /* among the lanes that the tally has to look at */
    atomic_uint flags;
    uint64_t alignment;
    uint32_t largest_small; /* these extents are 0 if the lane does not use that band */
    uint32_t largest_tiny;
    health *health;
    uint64_t allocations;
    uint64_t releases;
    uint64_t live_bytes;
    uint64_t padded_bytes;
    uint64_t ceiling;      /* of the live bytes on the warm path */
    uint64_t highest_live; /* since the tally last counted the lane */
    uint64_t lowest_live;
    lane_owner owner;
    free_index free[BAND_COUNT];
    address_table addresses;
    const lane_setup *setup;

    pending pending;
    uint64_t pending_bytes;     /* in a lane that defers */
    uint64_t unsignalled_bytes; /* released after uses, since those streams were last signalled */
    uint64_t other_handles;     /* slices, imports and empty buffers */
    /* Holes that another stream asked for while their work was pending. Here later releases cannot
     * merge with them and so put off the moment when they are ready. */
    free_index parked[BAND_COUNT];
    list claims; /* on views */
    tally_entry entry;
};

/* ---- The lock, and what can be read without it ---- */

static inline bool lane_try_lock(lane *lane)
{
    if (UNLIKELY(!spin_try_acquire(&lane->lock)))
        return false;
    rank_note_taken(RANK_LANE);
    return true;
}

static inline lane *lane_lock(lane *lane)
{
    rank_note_taken(RANK_LANE);
    spin_acquire(&lane->lock);
    return lane;
}

static inline void lane_unlock(lane *lane)
{
    rank_note_released(RANK_LANE);
    spin_release(&lane->lock);
}

static inline void lane_unlock_at_exit(lane *const *held)
{
    lane_unlock(*held);
}

/* Holds the lock until the end of the enclosing block. */
#define HOLD_LANE(taken)                                                                           \
    __attribute__((cleanup(lane_unlock_at_exit), unused)) struct lane *const held_lane =           \
        lane_lock(taken)

/* In a forked child the lock may be held for ever, by a thread that the child does not have. */
static inline bool lane_lock_unless_inherited(lane *lane)
{
    return LIKELY(lane_try_lock(lane)) || (!health_is_inherited(lane->health) && lane_lock(lane));
}

static inline bool lane_is(const lane *lane, unsigned flags)
{
    return atomic_load_explicit(&lane->flags, memory_order_relaxed) & flags;
}

static inline const lane_setup *setup_of(const lane *lane)
{
    return lane->setup;
}

static inline const lane_owner *owner_of(const lane *lane)
{
    return &lane->owner;
}

/* The parts that heap/ and pool/ work on, with the lock held. */
static inline free_index *lane_index(lane *lane, band band)
{
    return &lane->free[band];
}

static inline band band_for(const lane *lane, uint64_t extent)
{
    _Static_assert(BAND_LARGE == 0 && BAND_SMALL == 1 && BAND_TINY == 2, "counted below");
    return (band)((extent <= lane->largest_small) + (extent <= lane->largest_tiny));
}

/* As lane_index, for the warm path. Otherwise the compiler works the address out anew at each use.
 */
ALWAYS_INLINE free_index *warm_index(lane *lane, band band)
{
    free_index *index = &lane->free[band];
    __asm__("" : "+r"(index));
    return index;
}

static inline free_index *lane_parked(lane *lane, band band)
{
    return &lane->parked[band];
}

static inline address_table *lane_addresses(lane *lane)
{
    return &lane->addresses;
}

static inline list *lane_claims(lane *lane)
{
    return &lane->claims;
}

/* For all records but those that an index needs to split a hole. */
#define lane_records(lane) index_records(lane_index(lane, BAND_LARGE))

/* The bytes in its holes, parked or not. */
static inline uint64_t lane_free_bytes(const lane *lane)
{
    uint64_t bytes = 0;
    FOR_EACH_BAND(band)
    bytes += index_bytes(&lane->free[band]) + index_bytes(&lane->parked[band]);
    return bytes;
}

/* ---- The warm path. The caller holds the lock. ---- */

/* Follows each change to the lane that the tally would not otherwise hear of. */
static inline void lane_note_change(lane *lane)
{
    if (UNLIKELY(!lane->is_listed))
        tally_list(lane);
}

static inline void lane_count_allocation(lane *lane, uint64_t size, uint64_t extent)
{
    lane->allocations++;
    lane->padded_bytes += extent;
    lane->live_bytes += size;
    lane->highest_live = most(lane->highest_live, lane->live_bytes);
}

static inline void lane_count_release(lane *lane, uint64_t size, uint64_t extent)
{
    ASSERT(size <= lane->live_bytes && extent <= lane->padded_bytes);
    lane->releases++;
    lane->padded_bytes -= extent;
    lane->live_bytes -= size;
    lane->lowest_live = least(lane->lowest_live, lane->live_bytes);
    lane_note_change(lane);
}

static inline range *lane_make_buffer(lane *lane, range *taken, range_state state, uint64_t size)
{
    taken->size = size;
    taken->lane = lane;
    taken->extras = NULL;
    taken->state = state;
    atomic_store_explicit(&taken->references, 1, memory_order_relaxed);
    return taken;
}

/* The warm allocation, of 1 to LARGEST_EXTENT bytes; NULL leaves it to the slow path. */
ALWAYS_INLINE range *lane_take_warm(lane *lane, uint64_t size)
{
    ASSERT_HELD(RANK_LANE);
    uint64_t extent = round_up(size, lane->alignment);
    free_index *index = warm_index(lane, band_for(lane, extent));
    range *hole = index_find(index, extent, WARM_LOOKS);
    if (UNLIKELY(!hole || !records_have_one(index_records(index)) ||
                 lane->live_bytes + size > lane->ceiling || lane_is(lane, SLOW_TO_ALLOCATE) ||
                 health_is_lost(lane->health)))
        return NULL;
    ASSERT(lane->is_listed);
    range *taken = index_take_front(index, hole, extent);
    lane_count_allocation(lane, size, extent);
    return lane_make_buffer(lane, taken, RANGE_LIVE, size);
}

/* The warm release of a buffer whose last reference is gone. It records no event: the hole is ready
 * at the timeline's next value. False leaves the release to the slow path. */
ALWAYS_INLINE bool lane_put_warm(lane *lane, range *buffer)
{
    ASSERT_HELD(RANK_LANE);
    if (UNLIKELY(buffer->state != RANGE_LIVE || buffer->extras || lane_is(lane, SLOW_TO_RELEASE)))
        return false;
    lane_count_release(lane, buffer->size, range_extent(buffer));
    index_put(warm_index(lane, range_band(buffer)), buffer, timeline_now(lane->owner.timeline));
    return true;
}

/* ---- Allocating off the warm path (lane.c) ---- */

/* The lane is zeroed. */
void lane_init(lane *lane, const lane_setup *setup, lane_owner owner, unsigned flags);

/* The lane has no handles, holes or pending releases. The caller holds no lane's lock. */
void lane_destroy(lane *lane);

/* The device is closing, and the lane's memory and records go with its pool. */
void lane_discard(lane *lane);

void lane_set_flags(lane *lane, unsigned flags, bool on);

/* A hole of this size serves the request wherever it starts. */
static inline uint64_t request_span(const lane *lane, const request *request)
{
    return request->extent + request->alignment - lane->alignment;
}

/* The caller holds the lane's lock or its pool's. The warm path knows no huge band, so a huge
 * request comes here only if the large band has no hole for it. */
static inline band request_band(const lane *lane, const request *request)
{
    uint64_t span = request_span(lane, request);
    bool is_huge = span >= SMALLEST_HUGE_BUFFER && lane->largest_small && !lane->largest_tiny;
    band own = is_huge ? BAND_HUGE : band_for(lane, span);
    return (band)((own + request->bands_on) % BAND_COUNT);
}

/* Serves the request from the lane's own holes, comparing up to `looks` of them, or leaves *out
 * NULL. It takes the lock. */
gpumem_status lane_take(lane *lane, const request *request, size_t looks, range **out);

/* Hands the lane's spare records back, and frees its tables where they are empty. Takes
 * the lock. */
void lane_shed(lane *lane);

/* The callers of the rest hold the lock. */

/* The hole in an index of this lane's pool that would serve `span` bytes, or NULL. */
range *lane_find_hole(const lane *lane, const free_index *index, uint64_t span, size_t looks);

/* Serves the request from one of the lane's holes, or leaves *out NULL if it does not fit. */
gpumem_status lane_take_from(lane *lane, const request *request, range *hole, range **out);

/* Readies the lane to take back its own buffers. Only a closed lane frees the indexes that those
 * came from. False if the host is out of memory. */
static inline bool lane_reopen(lane *lane)
{
    FOR_EACH_BAND(band)
    if (lane_is(lane, SLOW_CLOSED) && !index_open(&lane->free[band]))
        return false;
    return true;
}

/* Sets the bands that the lane's buffers go to from now on: large alone, or large, small and
 * `last`. It does nothing unless the lane has storage that can be split. The caller holds the
 * pool's lock too. */
static inline void lane_use_bands(lane *lane, band last)
{
    if (lane_is(lane, SLOW_EXCLUSIVE) || lane->setup->limits->kind != GPUMEM_KIND_STORAGE)
        return;
    lane->largest_small = last == BAND_LARGE ? 0 : LARGEST_SMALL_BUFFER;
    lane->largest_tiny = last == BAND_TINY ? LARGEST_TINY_BUFFER : 0;
}

/* When the last of its holes is ready. This looks at every one. */
static inline uint64_t lane_ready_at(const lane *lane)
{
    uint64_t latest = 0;
    FOR_EACH_BAND(band)
    latest =
        most(latest, most(index_ready_at(&lane->free[band]), index_ready_at(&lane->parked[band])));
    return latest;
}

/* Makes a counted buffer that stands for `pieces`, or with none for a whole block. It needs
 * RECORDS_FOR_A_BUFFER. */
range *lane_make_composite(lane *lane, const request *request, range *pieces, unsigned block,
                           uint64_t address, uint64_t extent);

/* Counts bytes of a growing buffer as live, or with a change that wraps around as no longer so. */
void lane_count_commitment(lane *lane, uint64_t change);

/* Makes a slice, an import or an empty buffer, which no statistic counts. It leaves
 * RECORDS_FOR_A_BUFFER less one in the cache. */
gpumem_status lane_make_handle(lane *lane, range_state state, uint64_t size, range **out);

static inline bool lane_has_handles(const lane *lane)
{
    return lane->allocations != lane->releases || lane->other_handles;
}

/* The slice takes over one of the caller's references to `root`, unless this fails. */
gpumem_status lane_make_slice(range *root, uint64_t address, uint64_t size, range **out);

/* Marks the lane as holding the device, if it has handles of the application's and is not so
 * marked. True if it did. */
bool lane_begin_holding_device(lane *lane);

/* ---- What a lane keeps when others ask (surplus.c) ---- */

/* Whether only a trim or the pool's limit may take the lane's free storage, though its work has
 * completed. The frameworks' allocators keep it that long, and a graph may name it. It needs no
 * lock. */
bool lane_keeps_memory(const lane *lane);

/* How much free memory it keeps when others ask, short of the limit. */
uint64_t lane_kept_bytes(const lane *lane);

/* Whether another lane that is short of memory would do well to look at this one. */
bool lane_has_surplus(const lane *lane);

/* ---- Looking at a lane, and its end (lane.c) ---- */

/* Plain data: a lane's figures at one moment. */
typedef struct lane_figures {
    uint64_t calls;
    uint64_t free_bytes[BAND_COUNT];
    uint64_t parked_bytes[BAND_COUNT];
    uint64_t held_bytes; /* by buffers, and by host-visible releases that are pending */
    uint64_t recent_use;
    uint64_t highest; /* of its live bytes, since the last trim */
    uint64_t below_highest;
    uint64_t oldest_release; /* when its oldest pending release is ready, or 0 */
    bool has_handles;
    bool is_empty; /* of holes and pending releases */
} lane_figures;

/* This and the next two take the lock. */
lane_figures lane_look(lane *lane);

/* Its stream is gone, or its arena. `flag` is SLOW_CLOSED or SLOW_ORPHANED. An arena's lane becomes
 * an ordinary one if `ends_arena`, for which the caller holds the pool's lock. */
void lane_abandon(lane *lane, unsigned flag, bool ends_arena);

/* A later bare stream gets the lane. Its memory is still counted as stranded unless the host has
 * waited for the device meanwhile. */
void lane_take_over(lane *lane, bool is_still_counted);

#ifdef GPUMEM_ASSERTIONS
/* Checks the lane's indexes and counts, and returns how many holes it has. The lock is held. */
size_t lane_validate(lane *lane);
#endif

#endif
